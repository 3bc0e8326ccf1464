"""Paces the attempts to reach a device or a server, and logs each problem once."""

import logging
import threading

log = logging.getLogger(__name__)


class Retries:
    """Each wait is twice the one before, from first_s up to longest_s. stopping cuts it short."""

    def __init__(self, stopping: threading.Event, *, first_s: float, longest_s: float) -> None:
        self._stopping = stopping
        self._first_s = first_s
        self._longest_s = longest_s
        self.reset()

    def reset(self) -> None:
        """Call this once it works, so that the next problem is news again."""
        self._wait_s = self._first_s
        self._last_warning = ""

    def wait(self, warning: str, *, at_least_s: float = 0) -> None:
        """Log the warning unless it repeats the last, and wait until the next attempt is due."""
        if warning != self._last_warning and not self._stopping.is_set():
            log.warning("%s", warning)
        self._last_warning = warning
        self._stopping.wait(max(self._wait_s, at_least_s))
        self._wait_s = min(2 * self._wait_s, self._longest_s)
