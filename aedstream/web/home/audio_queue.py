"""Carries a source's audio from its own thread to the server's loop, and never makes it wait."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...daemon.audio_history import Block
from .proposals import PIECE_HEADER

# 16 MB. It is over a minute at any usual rate, in which the tuning process can start.
_MAX_WAITING_SAMPLES = 4_000_000
# A block that begins this near to the end of the last follows on from it.
_SAME_TIME_S = 1e-4


class _Waiting(NamedTuple):
    stretch: int
    rate_hz: int
    samples: np.ndarray


class AudioQueue:
    """It takes wanted_s of audio. What comes while it is full is left out, as a gap is.

    Each attribute is written by one thread only, so there is no lock.
    """

    def __init__(self, wanted_s: float) -> None:
        self.wanted_s = wanted_s
        self.heard_s = 0.0
        self._waiting: deque[_Waiting] = deque()
        self._n_put = 0
        self._n_taken = 0
        self._stretch = 0
        self._end_s = 0.0

    @property
    def has_enough(self) -> bool:
        return self.heard_s >= self.wanted_s

    def put(self, block: Block, rate_hz: int) -> None:
        if self.has_enough or self._n_put - self._n_taken > _MAX_WAITING_SAMPLES:
            return
        if abs(block.start_s - self._end_s) > _SAME_TIME_S:
            self._stretch += 1
        duration_s = block.samples.size / rate_hz
        self._end_s = block.start_s + duration_s
        self._waiting.append(_Waiting(self._stretch, rate_hz, block.samples))
        self._n_put += block.samples.size
        self.heard_s += duration_s

    def take(self) -> Iterator[bytes]:
        """Yield what is waiting, as pieces for the tuning process."""
        blocks = [self._waiting.popleft() for _ in range(len(self._waiting))]
        for (stretch, rate_hz), joined in groupby(blocks, key=lambda x: (x.stretch, x.rate_hz)):
            samples = np.concatenate([each.samples for each in joined], dtype=np.float32)
            yield PIECE_HEADER.pack(stretch, rate_hz, samples.nbytes) + samples.tobytes()
            self._n_taken += samples.size
