"""Fetches a URL at an interval, so that an outside monitor notices when the daemon is dead."""

import logging
from math import inf

from ..queued import QueuedSink
from .http import Receiver
from .settings import Heartbeat

log = logging.getLogger(__name__)
# One failed fetch should not use up a monitor's patience.
_RETRY_S = 10.0


class HeartbeatSink(QueuedSink[float]):
    """It has no timer of its own: without calls of beat, it falls silent."""

    def __init__(self, settings: Heartbeat) -> None:
        self._receiver = Receiver(settings.url, {})
        super().__init__("heartbeat", capacity=1)
        self._interval_s = settings.interval_s
        self._last_beat_s = -inf
        self._thread.start()

    def beat(self, now_s: float) -> None:
        interval_s = min(self._interval_s, _RETRY_S) if self.failing else self._interval_s
        if now_s - self._last_beat_s >= interval_s:
            self._last_beat_s = now_s
            self._put(now_s)

    def _work(self) -> None:
        while self._running():
            if not self._take(None):
                continue
            failure = self._receiver.send(None)
            if failure and not self.failing:
                log.warning("heartbeat %s: %s; trying again", self._receiver.shown, failure.text)
            self.failing = failure is not None
