"""detect --store: decides what each file adds to a store, adds it, and says what happened."""

import hashlib
import json
import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..daemon.file_clips import cut_clips
from ..detector.archive import digest_of
from ..detector.detector import Detector, Outcome, finished
from ..errors import AedstreamError
from ..messages.events import Event
from ..sinks.settings import Storage
from ..sources.dated_names import recorder_of
from ..sources.dates import Dating
from ..sources.files import probe, read_again
from ..sources.silences import SilenceFinder
from ..store.database import as_storable
from ..store.guest import visit
from ..store.imports import Imports, Recording
from .listening import Failures, counted

log = logging.getLogger(__name__)
_NEW = "imported"
_KNOWN = "already there"
_MOVED = "moved to another time or source"
_REDONE = "detected again with other options"
_GROWN = "replaced with a longer version"


class _Plan(NamedTuple):
    """The file as the store has it, or is to have it, and the labels that it still lacks."""

    recording: Recording
    labels: Sequence[str]


def _digest_of_file(file: str) -> str:
    if os.path.exists(file) and not os.path.isfile(file):
        raise AedstreamError(f"{file}: --store reads a file twice; save the audio as one first")
    probe(file)  # it says what is wrong with a file that is missing, or is not audio
    try:
        with open(file, "rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise AedstreamError(f"{file}: {error.strerror}; copy it again") from None


def _digest_of_silence(digest: str, file: str) -> str:
    """A dead microphone's files may all have the same bytes, so their names tell them apart."""
    return f"{digest} {as_storable(Path(file).name)}"


def _repeats(earlier: Collection[tuple[str, float]], ends: Sequence[Event]) -> bool:
    """Whether most of those labels and onsets are found again, as in the same audio they are."""
    found = {(as_storable(end.label), end.onset) for end in ends}
    return 2 * len(found.intersection(earlier)) >= len(earlier)


class Importer:
    """Call plan, then add with each file's outcome, then report. source is the user's choice."""

    def __init__(
        self,
        storage: Storage,
        source: str | None,
        dating: Dating,
        detector: Detector,
        settings: Mapping[str, Any],
    ) -> None:
        self._storage = storage
        self._source = source
        self._dating = dating
        self._model = detector.model
        # Each label is judged on its own, so that other --labels add to what is there.
        shared = [digest_of({**settings, "labels": None}), settings["spl_offset_db"]]
        self._settings = {label: self._digest_for(label, shared) for label in detector.labels}
        self._plans: dict[str, _Plan] = {}
        self._first_with_digest: dict[str, str] = {}
        self._n_files: Counter[str] = Counter()
        self._n_events = 0
        self._sources: set[str] = set()
        self._has_warned_of_overlap = False

    def _digest_for(self, label: str, shared: Sequence[object]) -> str:
        clips = [self._storage.keeps_clip(label), self._storage.keeps_clip("speech")]
        return hashlib.sha256(json.dumps([*shared, *clips]).encode()).hexdigest()[:8]

    def plan(self, files: Sequence[str], failures: Failures) -> list[str]:
        """Return those that are in the store, or can be. Any that need only be moved are moved."""
        with visit(self._storage.path) as guest:
            imports = Imports(guest)
            for file in dict.fromkeys(files):
                try:
                    self._plans[file] = self._plan(imports, file)
                except AedstreamError as error:
                    failures.report(error)
        return list(self._plans)

    def _plan(self, imports: Imports, file: str) -> _Plan:
        digest = _digest_of_file(file)
        known = imports.find(digest) or imports.find(_digest_of_silence(digest, file))
        if known is None:
            began = self._began(file)
            source = self._source or recorder_of(file)
            new = Recording(digest, os.path.abspath(file), source, began, began, {})
            return _Plan(new, list(self._settings))
        if self._first_with_digest.setdefault(known.digest, file) != file:
            self._note_copy(file, known)
            return _Plan(known, [])
        # What the user chose at an earlier import holds, until they choose again.
        began = self._began(file) if self._dating.is_users_choice else known.began
        source = as_storable(self._source or known.source)
        is_moved = (began, source) != (known.began, known.source)
        if is_moved:
            known = imports.move(known, source, began)
        labels = [key for key, value in self._settings.items() if known.settings.get(key) != value]
        labels = [label for label in labels if not imports.has_lost(known, label)]
        if not labels:
            self._count(_MOVED if is_moved else _KNOWN, known)
        return _Plan(known, labels)

    def _began(self, file: str) -> float:
        start = self._dating.start_of(file)
        if start is None:
            raise AedstreamError(
                f"{file}: --store needs to know when it began; give --start or --time-pattern, or"
                " name it like 20270131_220000.wav"
            )
        return start.timestamp()

    def start_of(self, file: str) -> datetime:
        return datetime.fromtimestamp(self._plans[file].recording.began, UTC)

    def needs(self, file: str) -> bool:
        """Whether the file's events are wanted."""
        return bool(self._plans[file].labels)

    def add(self, outcome: Outcome, failures: Failures) -> None:
        if not self.needs(outcome.file):
            return
        with visit(self._storage.path) as guest:
            try:
                self._add(Imports(guest), outcome)
            except AedstreamError as error:
                if not outcome.failure:
                    failures.report(error)

    def _add(self, imports: Imports, outcome: Outcome) -> None:
        planned, labels = self._plans[outcome.file]
        # A copy, or another command, may have added it since the plan was made.
        known = imports.find(planned.digest)
        if known and not planned.number:
            self._note_copy(outcome.file, known)
            return
        recording = known or planned._replace(number=None, settings={})
        ends = [end for end in finished(outcome.events) if end.label in labels]
        finder = SilenceFinder(self._model.features.sample_rate_hz)
        cut = cut_clips(self._blocks(outcome, finder), outcome.events, self._model, self._storage)
        written = imports.write_clips(recording.began, ends, cut)
        silences = finder.flush()
        recording = recording._replace(
            ended=recording.began + finder.clock_s,
            settings={**recording.settings, **{label: self._settings[label] for label in labels}},
        )
        what = _REDONE
        if not known:
            if silences == [(0, finder.clock_s)]:
                digest = _digest_of_silence(recording.digest, outcome.file)
                recording = recording._replace(digest=digest)
            if imports.find(recording.digest):
                self._count(_KNOWN, recording)
                return
            recording = recording._replace(number=self._shorter_version(imports, recording, ends))
            what = _GROWN if recording.number else _NEW
        imports.save(recording, labels, ends, written, silences)
        self._count(what, recording)
        self._n_events += len(ends)

    def _blocks(self, outcome: Outcome, finder: SilenceFinder) -> Iterator[np.ndarray]:
        """The file's audio, as far as any damage that the detector met too."""
        try:
            for block in read_again(outcome.file, self._model.features.sample_rate_hz):
                finder.push(block.samples, is_hole=block.is_hole)
                yield block.samples
        except AedstreamError as error:
            if str(error) != outcome.failure or not finder.clock_s:
                raise
        else:
            if outcome.failure:
                raise AedstreamError(outcome.failure)  # the detector heard less than there is

    def _shorter_version(
        self, imports: Imports, new: Recording, ends: Sequence[Event]
    ) -> int | None:
        """The number of the same file, if it was imported while it was still being recorded."""
        other = imports.overlapping(new)
        if other is None:
            return None
        is_same_file = (other.name, other.began) == (as_storable(new.name), new.began)
        if is_same_file and other.ended < new.ended and _repeats(imports.onsets(other), ends):
            return other.number
        if not self._has_warned_of_overlap:
            log.warning(
                "%s overlaps %s in time, so sounds may count twice; if they are from two"
                " recorders, import each with its own --name",
                new.name,
                other.name,
            )
            self._has_warned_of_overlap = True
        return None

    def _note_copy(self, file: str, known: Recording) -> None:
        log.info("%s has the same bytes as %s, so it adds nothing", file, known.name)
        self._count(_KNOWN, known)

    def _count(self, what: str, recording: Recording) -> None:
        self._n_files[what] += 1
        self._sources.add(recording.source)

    def report(self) -> None:
        if not self._n_files:
            return
        parts = [f"{counted(n, 'file')} {what}" for what, n in self._n_files.items()]
        log.info(
            "%s: %s; %s written; source %s",
            self._storage.path,
            ", ".join(parts),
            counted(self._n_events, "event"),
            ", ".join(map(repr, sorted(self._sources))),
        )
        with visit(self._storage.path) as guest:
            size_mb = Imports(guest).n_bytes() / 1e6
        if size_mb > self._storage.max_mb:
            log.warning(
                "the store takes %.0f MB: imports never expire, and max_mb limits only what is"
                " heard live; --clips none keeps less",
                size_mb,
            )
