"""Corrections, as folders that `aedstream train` reads."""

import sqlite3
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import safe_files
from ..daemon.near_misses import MARGIN_S
from ..errors import AedstreamError
from ..labels.dataset import DENIAL, folder_for, label_of_folder
from ..labels.spans import label_key
from ..sources.files import find_audio, probe, read_audio, write_clip
from ..store import clips
from ..store.lock import make_folder
from ..store.past_events import CORRECTIONS, example_name

_SHORTEST_EXAMPLE_S = 0.25


class _Audio(NamedTuple):
    samples: np.ndarray
    rate_hz: int


def _read(path: Path) -> _Audio:
    rate_hz = probe(path).sample_rate_hz
    return _Audio(read_audio(path, rate_hz), rate_hz)


def _labels_for(detected: str, verdict: str | None, label: str | None) -> list[str]:
    """The folders in which a verdict on a detected label puts the event."""
    if verdict is None:
        return []
    if verdict == "right":
        return [detected]
    if not label:
        return [DENIAL + detected]
    if label_key(label) == label_key(detected):
        raise AedstreamError(f"it is {detected} already; mark it right instead")
    return [DENIAL + detected, label]


class Corrections:
    """The store's limits never delete from folder. Only the user does."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self.folder = store / CORRECTIONS

    def counts(self) -> dict[str, int]:
        return Counter(path.relative_to(self.folder).parts[0] for path in find_audio(self.folder))

    def _folder_for(self, label: str) -> Path:
        """One that differs only in case or spacing is the same label's."""
        wanted = folder_for(self.folder, label)
        key = label_key(label_of_folder(wanted.name))
        for folder in sorted(self.folder.glob("*/")):
            if label_key(label_of_folder(folder.name)) == key:
                return folder
        return wanted

    def _save(self, path: Path, audio: _Audio) -> None:
        make_folder(self._store)
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with safe_files.replacing(path) as partial:
            write_clip(partial, audio.samples, audio.rate_hz)

    def add_example(self, label: str, samples: np.ndarray, rate_hz: int) -> None:
        if samples.size < _SHORTEST_EXAMPLE_S * rate_hz or not np.ptp(samples):
            raise AedstreamError("the source has been silent, so there is nothing to save")
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.wav"
        self._save(self._folder_for(label) / name, _Audio(samples, rate_hz))

    def set_verdict(self, event: sqlite3.Row, verdict: str | None, label: str | None) -> None:
        """verdict is right, wrong, or None to take one back. With wrong, label is what it was."""
        name = example_name(event)
        labels = _labels_for(event["label"], verdict, label)
        wanted = [self._folder_for(each) / name for each in labels]
        earlier = list(self.folder.glob(f"*/{name}"))
        if wanted:
            audio = _read(earlier[0]) if earlier else self._cut_from_clip(event)
            if audio:
                for path in wanted:
                    self._save(path, audio)
        for path in set(earlier) - set(wanted):
            path.unlink()

    def _cut_from_clip(self, event: sqlite3.Row) -> _Audio | None:
        path = clips.find(self._store, event)
        if not path:
            return None
        samples, rate_hz = _read(path)
        first = round((event["onset"] - MARGIN_S - event["clip_start"]) * rate_hz)
        last = round((event["offset"] + MARGIN_S - event["clip_start"]) * rate_hz)
        return _Audio(samples[max(0, first) : last], rate_hz)
