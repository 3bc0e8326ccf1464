"""Decides when to tell that a source gives no audio, and when that it is back."""

from datetime import datetime

from ...messages.events import Status
from .allowance import Allowance
from .notice import Notice

TELL_AFTER_S = 60.0
# A source that works for less than this between faults has not come back.
BACK_AFTER_S = 10.0


class FaultWatch:
    """Watches one source. Give it every status."""

    def __init__(self) -> None:
        self._allowance = Allowance()
        self._previous_s: float | None = None
        self._since: datetime | None = None
        self._faulty_s = 0.0
        self._working_s = 0.0
        self._is_told = False

    def note_status(self, status: Status, now_s: float) -> list[Notice]:
        elapsed_s = 0.0 if self._previous_s is None else now_s - self._previous_s
        self._previous_s = now_s
        if status.state == "listening":
            return self._note_working(status, elapsed_s)
        self._since = self._since or status.time
        self._faulty_s += elapsed_s
        self._working_s = 0.0
        if self._is_told or self._faulty_s < TELL_AFTER_S or not self._allowance.take(now_s):
            return []
        self._is_told = True
        return [
            Notice(kind=status.state, source=status.source, time=status.time, since=self._since)
        ]

    def _note_working(self, status: Status, elapsed_s: float) -> list[Notice]:
        self._working_s += elapsed_s
        if self._working_s < BACK_AFTER_S:
            return []
        self._since = None
        self._faulty_s = 0.0
        if not self._is_told:
            return []
        self._is_told = False
        return [Notice(kind="back", source=status.source, time=status.time)]
