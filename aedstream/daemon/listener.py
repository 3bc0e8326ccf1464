"""One source, its detector, and its health."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from math import log10

import numpy as np

from ..detector.detector import Detector
from ..detector.options import PerLabel
from ..messages.events import Event, Reason, State, Status
from ..sources.base import Audio, Source
from ..sources.channels import Downmixer
from .tape import CATCH_UP_S, Tape

log = logging.getLogger(__name__)
LOST_AFTER_S = 1.5
# A burst of audio excuses a pause this many times its length, since bursts are uneven.
_PAUSE_PER_BURST = 1.5
# The longest usual HLS segment, with some to spare.
_MAX_BURST_S = 12.0
# Audio counts as a burst as far as it comes faster than this many times real time.
_BURST_SPEED = 2.0
_SILENT_AFTER_S = 2.0
_FLOOR_DBFS, _SILENT_DBFS = -120.0, -100.0
_METER_S, _LEVEL_S = 0.1, 1.5
_RESAMPLER_LEEWAY_S = 0.002


def warm_up() -> None:
    """Load the kernel that only live audio needs."""
    Downmixer().push(np.zeros((2, 2), np.float32))


class Listener:
    """run belongs to the source's own thread. Others may call the rest, even if that hangs."""

    def __init__(
        self,
        source: Source,
        detector: Detector,
        send: Callable[..., None],
        tape: Tape,
        channel: int | None = None,
    ) -> None:
        self.source, self.detector, self.name = source, detector, detector.source
        self._send, self._tape, self._mixer = send, tape, Downmixer(channel)
        self._lock = threading.Lock()
        # None until the first audio comes, or fails to.
        self.state: State | None = None
        self._burst_s = 0.0
        self._is_flushed = True
        self.closed = False
        self._heard_at = self._origin = time.monotonic()
        self._dropped_s = self._reported_s = self._wanted_s = 0.0
        self._held: list[Audio] = []
        self._adjusted: dict[str, float] | None = None

    @property
    def level_dbfs(self) -> float:
        with self._lock:
            return self._level_over(_METER_S)

    @property
    def sensitivity(self) -> dict[str, float]:
        return self.detector.sensitivity

    def run(self) -> None:
        """Return when the source ends or is stopped."""
        for audio in self.source.blocks():
            with self._lock:
                if not self.closed:
                    self._take(audio)
                    self._heard_at = time.monotonic()

    def check(self, awake_s: float) -> None:
        """Send a status. The source is lost if nothing has come while the process ran, awake_s."""
        with self._lock:
            if not self.closed:
                self._note_pause(min(awake_s, time.monotonic() - self._heard_at))
            if self.state:
                self._report()

    def _note_pause(self, pause_s: float) -> None:
        """Late audio may still be whole, so the detector waits for longer than the state does."""
        max_pause_s = self.source.max_pause_s
        usual_s = LOST_AFTER_S
        if max_pause_s:
            usual_s += _PAUSE_PER_BURST * self._burst_s
        if pause_s > usual_s:
            self._enter("lost")
            if pause_s > max_pause_s:
                self._flush("lost")

    def _flush(self, reason: Reason) -> None:
        if not self._is_flushed:
            self._hear()
            self._publish(self.detector.flush(reason))
            self._is_flushed = True

    def _is_silent(self) -> bool:
        samples = self._tape.last(_SILENT_AFTER_S)
        is_enough = samples.size > 0.99 * _SILENT_AFTER_S * self._tape.rate_hz
        return (is_enough or self.state == "silent") and _dbfs(samples) < _SILENT_DBFS

    def _level_over(self, seconds: float) -> float:
        if self.state in ("lost", "ended"):
            return _FLOOR_DBFS
        return _dbfs(self._tape.last(seconds))

    def swap(self, detector: Detector, *, keep_sensitivity: bool) -> None:
        """Go on with another detector, between one block and the next."""
        with self._lock:
            if self._adjusted and keep_sensitivity:
                known = ("*", *detector.model.labels)
                detector.set_sensitivity({k: v for k, v in self._adjusted.items() if k in known})
            else:
                self._adjusted = None
            if not self.closed:
                self._hear()
                self._wanted_s = 0.0
                recent = self._tape.last(0 if self._is_flushed else CATCH_UP_S)
                events = detector.take_over(self.detector, recent)
                self.detector = detector
                self._publish(events)

    def set_sensitivity(self, sensitivity: PerLabel) -> None:
        with self._lock:
            self.detector.set_sensitivity(sensitivity)
            self._adjusted = self.sensitivity

    def last(self, seconds: float) -> tuple[np.ndarray, int]:
        """The latest samples, and their rate."""
        with self._lock:
            return self._tape.last(seconds), self._tape.rate_hz

    def close(self, reason: Reason) -> None:
        """End the open events, and send a status. A source that has failed stays lost."""
        with self._lock:
            if not self.closed:
                self.closed = True
                # If the audio had already stopped, that is what cut the events short.
                self._flush("lost" if self.state == "lost" else reason)
                self.state = "lost" if reason == "lost" else "ended"
                self._report()

    def _take(self, audio: Audio) -> None:
        """Blocks that can decide nothing wait for the next: a call costs more than its sums."""
        left_s = max(0, self._burst_s - _BURST_SPEED * (time.monotonic() - self._heard_at))
        self._burst_s = min(_MAX_BURST_S, left_s + len(audio.samples) / audio.sample_rate_hz)
        rate_hz = audio.sample_rate_hz
        if self._held and audio.samples.shape[1:] != self._held[0].samples.shape[1:]:
            self._hear()
        if audio.gap_s or rate_hz != self.detector.sample_rate_hz:
            self._flush("lost" if self.state == "lost" else "gap")
            self._publish(self.detector.skip(audio.gap_s, rate_hz))
            self._tape.clear()
            self._wanted_s = 0.0
        if audio.gap_s:
            self._dropped_s += audio.gap_s
            log.warning("%s: %.2f s of audio went missing", self.name, audio.gap_s)
        self._held.append(audio)
        self._is_flushed = False
        self._wanted_s -= len(audio.samples) / rate_hz
        if self._wanted_s < _RESAMPLER_LEEWAY_S:
            self._hear()
        if self.state in (None, "lost"):
            self._enter("listening")
            self._report()

    def _hear(self) -> None:
        if not (held := self._held):
            return
        detector, self._held = self.detector, []
        blocks = [audio.samples for audio in held]
        samples = self._mixer.push(np.concatenate(blocks) if len(held) > 1 else blocks[0])
        self._tape.add(detector.clock_s, samples, detector.sample_rate_hz)
        events = detector.push(samples)
        self._origin = (
            held[-1].captured_at + len(blocks[-1]) / detector.sample_rate_hz - detector.clock_s
        )
        self._wanted_s = detector.wanted_s
        self._publish(events)

    def _publish(self, events: Iterable[Event]) -> None:
        for event in events:
            # Both clocks are read afresh, so that a step in the wall clock is followed.
            wall = time.time() - time.monotonic() + self._origin + event.onset
            event = replace(event, time=datetime.fromtimestamp(wall, UTC))
            self._send(event, self._tape.clip_for(event, self.detector.model))

    def _enter(self, state: State) -> None:
        is_news = state != (self.state or "listening")
        self.state = state
        if is_news:
            level = logging.INFO if state == "listening" else logging.WARNING
            log.log(level, "%s: %s", self.name, _NEWS[state])

    def _report(self) -> None:
        level_dbfs = self._level_over(
            min(_LEVEL_S, self.detector.clock_s - self._reported_s) or _METER_S
        )
        self._reported_s = self.detector.clock_s
        assert self.state
        if self.state in ("listening", "silent"):
            self._enter(
                "silent" if level_dbfs < _SILENT_DBFS and self._is_silent() else "listening"
            )
        self._send(
            Status(
                run=self.detector.run.name,
                source=self.name,
                state=self.state,
                level_dbfs=round(level_dbfs, 1),
                clock=round(self.detector.clock_s, 3),
                dropped_seconds=round(self._dropped_s, 3),
                overruns=self.source.overruns,
                time=datetime.now(UTC),
                open=self.detector.open_events,
            )
        )


_NEWS = {
    "listening": "listening again",
    "silent": "the input is silent; check that it is not muted",
    "lost": "no audio is arriving; waiting for it to return",
}


def _dbfs(samples: np.ndarray) -> float:
    """The level without any DC offset. Samples that are not finite make it the lowest."""
    with np.errstate(all="ignore"):
        power = float((samples - samples[0]).var()) if samples.size else 0.0
    return max(_FLOOR_DBFS, 10 * log10(power)) if 0 < power < np.inf else _FLOOR_DBFS
