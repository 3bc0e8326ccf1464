"""Keeps a store's groups, and the user's answer to each: a name, a denial, or to ignore it."""

import io
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from ...daemon.near_misses import MARGIN_S
from ...errors import AedstreamError
from ...sources.files import probe, read_audio, write_clip
from ...store import clips
from ...store.clip_events import events_with_clips
from ..corrections import Corrections
from . import saved
from .groups import Events, Findings, Group, Sound, still_in, with_answers_of

_GONE = "that group is no longer there; its sounds were deleted, or grouped afresh"
_ANSWERED = "that group has been answered already; undo that first"
_lock = threading.RLock()


class Answers:
    """Any thread may call it."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._path = store / "groups.json"
        self._corrections = Corrections(store)

    def current(self) -> tuple[Findings, Events]:
        """What has been deleted since the last call leaves the file too."""
        with _lock:
            stored = saved.load(self._path, Findings)
            numbers = (sound.number for group in stored.groups for sound in group.sounds)
            events = events_with_clips(self._store, numbers)
            groups = [self._with_remaining_examples(group) for group in stored.groups]
            findings = replace(stored, groups=still_in(events, groups))
            if findings != stored:
                saved.save(self._path, findings)
            return findings, events

    def forget_deleted(self) -> None:
        if self._path.exists():
            self.current()

    def add(self, found: Findings) -> None:
        with _lock:
            earlier, _ = self.current()
            groups = with_answers_of(earlier.groups, found.groups)
            saved.save(self._path, replace(found, groups=groups))

    def name(self, group_id: str, label: str) -> None:
        """Save its typical sounds as examples. label may be a denial."""
        with _lock:
            group, events = self._find(group_id)
            if group.label == label:
                return
            if group.is_answered:
                raise AedstreamError(_ANSWERED)
            # What has been said of an event already, in History or in another group, stands.
            unmarked = [sound for sound in group.typical if not events[sound.number]["verdict"]]
            paths = []
            for sound in unmarked:
                if not self._examples_of(sound):
                    self._save_example(sound, events[sound.number], label)
                    paths += self._examples_of(sound)
            if not paths:
                raise AedstreamError("its typical sounds are gone, or have been marked already")
            names = [path.name for path in paths]
            self._put(replace(group, label=label, folder=paths[0].parent.name, examples=names))

    def ignore(self, group_id: str) -> None:
        with _lock:
            group, _ = self._find(group_id)
            if group.label:
                raise AedstreamError(_ANSWERED)
            self._put(replace(group, is_ignored=True))

    def undo(self, group_id: str) -> None:
        """The examples go too, except those whose events have been marked since."""
        with _lock:
            group, events = self._find(group_id)
            if group.label:
                marked = {x.example_name for x in group.sounds if events[x.number]["verdict"]}
                folder = self._corrections.folder / group.folder
                for name in set(group.examples) - marked:
                    (folder / name).unlink(missing_ok=True)
            self._put(group.unanswered())

    def audio_of(self, group_id: str, event_number: int) -> bytes | None:
        """A typical sound as a WAV file, without the rest of its clip."""
        group, events = self._find(group_id)
        sound = next((each for each in group.typical if each.number == event_number), None)
        path = clips.find(self._store, events[event_number]) if sound else None
        if not sound or not path:
            return None
        rate_hz = probe(path).sample_rate_hz
        first = max(0, round((sound.onset_s - MARGIN_S) * rate_hz))
        last = round((sound.offset_s + MARGIN_S) * rate_hz)
        file = io.BytesIO()
        write_clip(file, read_audio(path, rate_hz)[first:last], rate_hz)
        return file.getvalue()

    def _find(self, group_id: str) -> tuple[Group, Events]:
        findings, events = self.current()
        for group in findings.groups:
            if group.id == group_id:
                return group, events
        raise AedstreamError(_GONE)

    def _put(self, changed: Group) -> None:
        findings = saved.load(self._path, Findings)
        groups = [changed if group.id == changed.id else group for group in findings.groups]
        saved.save(self._path, replace(findings, groups=groups))

    def _with_remaining_examples(self, group: Group) -> Group:
        """Once all its examples are deleted, as they are with their label, it has no name."""
        if not group.label:
            return group
        folder = self._corrections.folder / group.folder
        names = [name for name in group.examples if (folder / name).is_file()]
        return replace(group, examples=names) if names else group.unanswered()

    def _examples_of(self, sound: Sound) -> list[Path]:
        return list(self._corrections.folder.glob(f"*/{sound.example_name}"))

    def _save_example(self, sound: Sound, event: sqlite3.Row, label: str) -> None:
        """As if the event had been just this sound, detected as label, and marked right."""
        narrowed = dict(event) | {
            "label": label,
            "onset": event["clip_start"] + sound.onset_s,
            "offset": event["clip_start"] + sound.offset_s,
        }
        with suppress(AedstreamError):  # its clip is damaged, and the others will do
            self._corrections.set_verdict(cast(sqlite3.Row, narrowed), "right", None)
