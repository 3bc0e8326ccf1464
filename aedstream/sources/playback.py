"""Recorded audio, delivered at the pace at which a microphone would give it."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from .base import Audio


class Playback:
    overruns = 0
    max_pause_s = 0.0
    wanted_s = 0.0

    def __init__(
        self, name: str, recording: Iterable[np.ndarray], sample_rate_hz: int, block_samples: int
    ) -> None:
        self.name = name
        self._rate_hz = sample_rate_hz
        self._block_samples = block_samples
        # Reading the first piece now makes a bad file an error at start-up.
        pieces = iter(recording)
        first_piece = next(piece for piece in pieces if piece.size)
        self._pieces = chain([first_piece], pieces)
        # A lock that stop releases. Waiting on it costs a tenth of waiting on an Event.
        self._running = threading.Lock()
        self._running.acquire()

    def blocks(self) -> Iterator[Audio]:
        began = time.monotonic()
        n_sent = 0
        for block in self._recut():
            captured_at = began + n_sent / self._rate_hz
            n_sent += block.size
            due = began + n_sent / self._rate_hz
            is_stopped = self._running.acquire(timeout=max(0, due - time.monotonic()))
            if is_stopped:
                return
            yield Audio(block, self._rate_hz, captured_at, gap_s=0.0, arrived=due)

    def stop(self) -> None:
        with suppress(RuntimeError):  # it was stopped already
            self._running.release()

    def _recut(self) -> Iterator[np.ndarray]:
        """The recording in blocks of one length, but for the last."""
        rest = np.empty(0, np.float32)
        for piece in self._pieces:
            rest = np.concatenate([rest, piece]) if rest.size else piece
            while rest.size >= self._block_samples:
                yield rest[: self._block_samples]
                rest = rest[self._block_samples :]
        if rest.size:
            yield rest
