"""The buffer between the audio callback and the worker."""

from collections import deque

import numpy as np


class Ring:
    """A preallocated queue of samples for one writer and one reader, with no lock.

    Each side changes only its own counters, and only after it has finished with the samples.
    """

    def __init__(self, capacity: int, n_channels: int) -> None:
        self._samples = np.zeros((capacity, n_channels), np.float32)
        self._n_written = self._n_read = self._n_dropped = 0
        self._gaps: deque[tuple[int, int]] = deque()
        self.n_overruns = 0

    def write_or_drop(self, block: np.ndarray) -> None:
        """Copy block (n_samples, n_channels) in, or note the place and size of its loss."""
        capacity = len(self._samples)
        if self._n_written + len(block) - self._n_read > capacity:
            self.n_overruns += not self._n_dropped
            self._n_dropped += len(block)
            return
        if self._n_dropped:
            self._gaps.append((self._n_written, self._n_dropped))
            self._n_dropped = 0
        at = self._n_written % capacity
        head = min(len(block), capacity - at)
        self._samples[at : at + head] = block[:head]
        if head < len(block):
            self._samples[: len(block) - head] = block[head:]
        self._n_written += len(block)

    def read(self) -> tuple[int, np.ndarray] | None:
        """Return how many samples were lost, and a copy of unbroken audio that follows them."""
        end, n_lost = self._n_written, 0
        if end == self._n_read:
            return None
        if self._gaps and self._gaps[0][0] == self._n_read:
            n_lost = self._gaps.popleft()[1]
        if self._gaps:
            end = min(end, self._gaps[0][0])
        at = self._n_read % len(self._samples)
        samples = self._samples[at : at + end - self._n_read].copy()
        self._n_read += len(samples)
        return n_lost, samples
