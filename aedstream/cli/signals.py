"""For the commands that run until stopped: SIGINT and SIGTERM exit with 0, whenever they come."""

import atexit
import signal
from collections.abc import Callable
from typing import Any

from ..console import exit_now


def _handle_with(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def exit_at_once(clean_up: Callable[[], None] = lambda: None) -> None:
    """For the start, when there is nothing to finish and compiling is slow."""

    def on_signal(*_: object) -> None:
        clean_up()
        exit_now()

    _handle_with(on_signal)


def ignore_during_exit() -> None:
    """Python takes its own handlers away as it exits, and a signal would then kill it."""
    atexit.register(_handle_with, signal.SIG_IGN)


class StopRequest:
    """From now on a signal calls stop, and the command has within_s to finish by itself."""

    def __init__(self, stop: Callable[[], None] = lambda: None, *, within_s: int) -> None:
        self.received = False
        self._stop = stop
        self._within_s = within_s
        _handle_with(self._on_signal)

    def _on_signal(self, *_: object) -> None:
        if self.received:
            return
        self.received = True
        signal.signal(signal.SIGALRM, lambda *_: exit_now())
        signal.alarm(self._within_s)
        atexit.register(signal.alarm, 0)
        self._stop()
