"""One source, its detector, and its health."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from math import isfinite, log10

from ..events import Event, Reason, State, Status
from ..sources.base import Audio, Source
from ..stream import Detector

log = logging.getLogger(__name__)
LOST_AFTER_S = 1.5
_SILENT_AFTER_S = 2.0
_SILENT_DBFS, _FLOOR_DBFS = -100.0, -120.0


class Listener:
    """run belongs to the source's own thread. The supervisor calls the rest, even if that hangs."""

    def __init__(
        self, source: Source, detector: Detector, send: Callable[[Event | Status], None]
    ) -> None:
        self.source, self._detector, self._send = source, detector, send
        self.level_dbfs = _FLOOR_DBFS
        self._lock = threading.Lock()
        self._state: State = "listening"
        self._closed = False
        self._heard_at = self._origin = time.monotonic()
        self._sounded_s = self._dropped_s = self._energy = 0.0
        self._n_blocks = 0

    @property
    def name(self) -> str:
        return self._detector.source

    def run(self) -> None:
        """Return when the source ends or is stopped."""
        for audio in self.source.blocks():
            with self._lock:
                if not self._closed:
                    self._hear(audio)

    def check(self, awake_s: float) -> None:
        """Declare the source lost if nothing has come; the process has been running for awake_s."""
        with self._lock:
            if (
                self._state != "lost"
                and min(awake_s, time.monotonic() - self._heard_at) > LOST_AFTER_S
            ):
                self.level_dbfs = _FLOOR_DBFS
                self._publish(self._detector.flush("lost"))
                self._enter("lost")

    def report(self) -> None:
        with self._lock:
            if not self._closed:
                self._report()

    def close(self, reason: Reason) -> None:
        """End the open events, and send a last status."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._publish(self._detector.flush(reason))
                self._state = "lost" if reason == "lost" else self._state
                self._report()

    def _hear(self, audio: Audio) -> None:
        detector = self._detector
        if audio.gap_s or audio.sample_rate_hz != detector.sample_rate_hz:
            self._publish(detector.skip(audio.gap_s, audio.sample_rate_hz))
        if audio.gap_s:
            self._dropped_s += audio.gap_s
            log.warning("%s: %.2f s of audio went missing", self.name, audio.gap_s)
        self._origin = audio.captured_at - detector.clock_s
        self._publish(detector.push(audio.samples))
        self._heard_at = time.monotonic()

        power = float((audio.samples - audio.samples[0]).var())
        power = power if isfinite(power) else 0.0
        self.level_dbfs = _dbfs(power)
        self._energy += power
        self._n_blocks += 1
        if self.level_dbfs > _SILENT_DBFS:
            self._sounded_s = detector.clock_s
        self._enter(
            "silent" if detector.clock_s - self._sounded_s > _SILENT_AFTER_S else "listening"
        )

    def _publish(self, events: Iterable[Event]) -> None:
        for event in events:
            # Both clocks are read afresh, so that a step in the wall clock is followed.
            wall = time.time() - time.monotonic() + self._origin + event.onset
            self._send(replace(event, time=datetime.fromtimestamp(wall, UTC)))

    def _enter(self, state: State) -> None:
        if state != self._state:
            self._state = state
            log.log(
                logging.INFO if state == "listening" else logging.WARNING,
                "%s: %s",
                self.name,
                _NEWS[state],
            )
            self._report()

    def _report(self) -> None:
        level_dbfs = _dbfs(self._energy / self._n_blocks) if self._n_blocks else self.level_dbfs
        self._energy, self._n_blocks = 0.0, 0
        self._send(
            Status(
                run=self._detector.run.name,
                source=self.name,
                state=self._state,
                level_dbfs=round(level_dbfs, 1),
                clock=round(self._detector.clock_s, 3),
                dropped_seconds=round(self._dropped_s, 3),
                overruns=self.source.overruns,
                time=datetime.now(UTC),
                open=self._detector.open_events,
            )
        )


_NEWS = {
    "listening": "listening again",
    "silent": "the input is silent; check that it is not muted",
    "lost": "no audio is arriving; waiting for it to return",
}


def _dbfs(power: float) -> float:
    return max(_FLOOR_DBFS, 10 * log10(power + 1e-30))
