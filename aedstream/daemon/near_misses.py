"""The last minutes' near misses, each with its audio. They are only ever in memory."""

import secrets
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ..detector.detector import Detector
from ..messages.events import COMMONPLACE, UNCLAIMED
from .audio_history import AudioHistory, samples_between

_KEPT_S = 600
# Nobody misses these, and their audio is often talk.
_NEVER_LISTED = (*COMMONPLACE, UNCLAIMED)
# Kept on each side of a sound, so that training can tell it from the room.
MARGIN_S = 0.6
_LONGEST_S = 4
_MAX_KEPT = 20
# A sound that keeps almost being heard is listed this often.
_APART_S = 10


@dataclass(frozen=True)
class NearMiss:
    """time_s is its onset, in Unix seconds. samples has a little of the room on each side."""

    source: str
    label: str
    time_s: float
    samples: np.ndarray
    rate_hz: int
    id: str = field(default_factory=lambda: secrets.token_hex(6))


def cut_near_misses(
    detector: Detector, history: AudioHistory, clock_zero_s: float
) -> list[NearMiss]:
    """clock_zero_s is the Unix time at which the detector's clock read zero."""
    misses = []
    for label, onset_s, offset_s in detector.near_misses():
        if label not in _NEVER_LISTED:
            last_s = min(offset_s, onset_s + _LONGEST_S) + MARGIN_S
            samples = samples_between(history.blocks, history.rate_hz, onset_s - MARGIN_S, last_s)
            time_s = clock_zero_s + onset_s
            misses.append(NearMiss(detector.source, label, time_s, samples.copy(), history.rate_hz))
    return misses


class NearMisses:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: list[NearMiss] = []

    def add(self, misses: Iterable[NearMiss]) -> None:
        """Call it often, since it also lets go of those that are too old."""
        oldest_s = time.time() - _KEPT_S
        with self._lock:
            for miss in misses:
                if not self._has_one_like(miss):
                    self._kept.insert(0, miss)
            self._kept = [miss for miss in self._kept[:_MAX_KEPT] if miss.time_s > oldest_s]

    def _has_one_like(self, miss: NearMiss) -> bool:
        return any(
            (kept.source, kept.label) == (miss.source, miss.label)
            and miss.time_s - kept.time_s < _APART_S
            for kept in self._kept
        )

    def latest(self) -> list[NearMiss]:
        """Newest first."""
        with self._lock:
            return list(self._kept)

    def take(self, miss_id: str) -> NearMiss | None:
        with self._lock:
            found = next((miss for miss in self._kept if miss.id == miss_id), None)
            self._kept = [miss for miss in self._kept if miss is not found]
            return found
