"""The buffer between a capture process and its reader, for when the pipe is full."""

from collections.abc import Callable


class Outbox:
    """A bounded queue of bytes, which takes each block whole or not at all.

    n_overruns counts the runs of blocks that were dropped.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._bytes = bytearray()
        self._capacity = capacity_bytes
        self._is_dropping = False
        self.n_overruns = 0

    def write_or_drop(self, block: bytes) -> None:
        if len(self._bytes) + len(block) > self._capacity:
            if not self._is_dropping:
                self.n_overruns += 1
            self._is_dropping = True
            return
        self._is_dropping = False
        self._bytes += block

    def drain(self, write: Callable[[bytearray], int]) -> None:
        """Give write as much as it will take without waiting."""
        while self._bytes:
            try:
                n_taken = write(self._bytes)
            except BlockingIOError:
                return
            del self._bytes[:n_taken]
