"""The buffer between the audio callback and whoever reads its blocks."""

from collections.abc import Callable


class Ring:
    """A preallocated queue of bytes, which takes each block whole or not at all.

    n_overruns counts the runs of blocks that were dropped.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._bytes = memoryview(bytearray(capacity_bytes))
        self._capacity = capacity_bytes
        self._n_written = 0
        self._n_read = 0
        self._is_dropping = False
        self.n_overruns = 0

    def write_or_drop(self, block: bytes) -> None:
        n_held = self._n_written - self._n_read
        if n_held + len(block) > self._capacity:
            if not self._is_dropping:
                self.n_overruns += 1
            self._is_dropping = True
            return
        self._is_dropping = False
        start = self._n_written % self._capacity
        n_before_wrap = min(len(block), self._capacity - start)
        self._bytes[start : start + n_before_wrap] = block[:n_before_wrap]
        self._bytes[: len(block) - n_before_wrap] = block[n_before_wrap:]
        self._n_written += len(block)

    def drain(self, write: Callable[[memoryview], int]) -> None:
        """Give write as much as it will take without waiting."""
        while self._n_read < self._n_written:
            start = self._n_read % self._capacity
            n_held = self._n_written - self._n_read
            try:
                # The slice stops at the buffer's end, and the next pass takes what has wrapped.
                self._n_read += write(self._bytes[start : start + n_held])
            except BlockingIOError:
                return
        # Starting again from the top keeps the same few pages in use.
        self._n_read = 0
        self._n_written = 0
