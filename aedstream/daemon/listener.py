"""Joins one source to its detector, and sends its events and statuses."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from ..detector.detector import Detector, push_together
from ..detector.options import PerLabel
from ..kernels.moments import mean_and_mean_square
from ..messages.events import Event, Reason, State, Status
from ..sinks.settings import Storage
from ..sources.base import Audio, Source
from ..sources.channels import Downmixer
from ..sources.resample import Resampler
from .audio_history import CATCH_UP_S, Block
from .health import METER_S, Health
from .kept_audio import Attach, KeptAudio
from .near_misses import NearMiss, cut_near_misses

log = logging.getLogger(__name__)
# Held audio is analysed this much early, since the resampler's output is not exact to the sample.
_RESAMPLER_LEEWAY_S = 0.002


def warm_up() -> None:
    """Load the kernels that only live audio needs."""
    mean_and_mean_square(Downmixer().push(np.zeros((2, 2), np.float32)))
    Resampler(8000, 16000)


class Listener:
    """run belongs to the source's own thread. Others may call the rest, even if that hangs.

    send takes each status, and each event with its clip. Without storage there are no clips.
    """

    is_shed = False

    def __init__(
        self,
        source: Source,
        detector: Detector,
        send: Callable[..., None],
        storage: Storage | None = None,
        channel: int | None = None,
    ) -> None:
        self.source = source
        self.detector = detector
        self.name = detector.source
        self.closed = False
        # It gets each mono block and its rate as they are analysed, so it must not wait.
        self.on_audio: Callable[[Block, int], None] | None = None
        self._send = send
        self._mixer = Downmixer(channel)
        self._kept = KeptAudio(storage)
        self._history = self._kept.history
        self._lock = threading.Lock()
        # Blocks that the detector has not had yet, and how much more audio it can wait for.
        self._held: list[Audio] = []
        self._wanted_s = 0.0
        self._is_flushed = True
        # On time.monotonic(): when the source's clock read zero.
        self._clock_zero_at = time.monotonic()
        self._health = Health(self.name, self._history, now=self._clock_zero_at)
        self._dropped_s = 0.0

    @property
    def state(self) -> State | None:
        """None until the first audio comes, or fails to."""
        return self._health.state

    @property
    def level_dbfs(self) -> float:
        with self._lock:
            return self._health.level_over(METER_S)

    def run(self) -> None:
        """Return when the source ends or is stopped."""
        for audio in self.source.blocks():
            self._hear(audio)

    def check(self, awake_s: float) -> None:
        """Send a status. The source is lost if nothing has come while the process ran, awake_s."""
        with self._lock:
            if not self.closed:
                self._note_pause(min(awake_s, time.monotonic() - self._health.last_audio_at))
            if self._health.state:
                self._send_status()

    def swap(self, detector: Detector) -> None:
        """Go on with another detector, between one block and the next."""
        with self._lock:
            if not self.closed:
                self._analyse_held()
                self._wanted_s = 0.0
                recent = self._history.last(0 if self._is_flushed else CATCH_UP_S)
                events = detector.take_over(self.detector, recent)
                self.detector = detector
                self._send_events(events)

    def set_sensitivity(self, sensitivity: PerLabel) -> None:
        with self._lock:
            self.detector.set_sensitivity(sensitivity)

    def send_attachments_to(self, attach: Attach | None) -> None:
        """attach gets a short clip of each event, once that is full or the event has ended."""
        with self._lock:
            self._kept.send_attachments_to(attach)

    def last(self, seconds: float) -> tuple[np.ndarray, int]:
        """The latest samples, and their rate."""
        with self._lock:
            return self._history.last(seconds), self._history.rate_hz

    def near_misses(self) -> list[NearMiss]:
        """Those since the last call."""
        with self._lock:
            return cut_near_misses(self.detector, self._history, self._unix_time_at(0))

    def close(self, reason: Reason) -> None:
        """End the open events, and send a status. A source that has failed stays lost."""
        with self._lock:
            if not self.closed:
                self.closed = True
                self._flush(reason)
                self._health.state = "lost" if reason == "lost" else "ended"
                self._send_status()

    def _hear(self, audio: Audio) -> None:
        with self._lock:
            if not self.closed:
                self._receive(audio)
                if self._wanted_s < 0:
                    self._have_analysed()
                self.source.wanted_s = self._wanted_s

    def _receive(self, audio: Audio) -> None:
        """Blocks that can decide nothing wait for the next: a call costs more than its sums."""
        samples, rate_hz, _, gap_s, _ = audio
        duration_s = len(samples) / rate_hz
        self._health.note_audio(duration_s, time.monotonic())
        if self._held and samples.shape[1:] != self._held[0].samples.shape[1:]:
            self._analyse_held()  # blocks with different numbers of channels cannot be joined
        if gap_s:
            log.warning("%s: %.2f s of audio went missing", self.name, gap_s)
        if gap_s or rate_hz != self.detector.sample_rate_hz:
            self._restart(gap_s, rate_hz)
        self._held.append(audio)
        self._is_flushed = False
        self._wanted_s -= duration_s
        if self._health.state in (None, "lost"):
            self._analyse_held()
            self._health.change_to("listening")
            self._send_status()

    def _restart(self, gap_s: float, sample_rate_hz: int) -> None:
        """End the open events, because what comes next does not follow on from what came before."""
        self._flush("gap")
        self._send_events(self.detector.skip(gap_s, sample_rate_hz))
        self._history.clear()
        self._wanted_s = 0.0
        self._dropped_s += gap_s

    def _have_analysed(self) -> None:
        """What is held may decide something."""
        self._analyse_held()

    def _analyse_held(self) -> None:
        if self._held:
            (events,) = push_together([self.detector], [self._take_held()])
            self._finish(events)

    def _take_held(self) -> np.ndarray:
        """Return it as one mono block, for the detector. Then call _finish."""
        held = self._held
        self._held = []
        samples, rate_hz, captured_at, _, _ = held[-1]
        ended_at = captured_at + len(samples) / rate_hz
        if len(held) > 1:
            samples = np.concatenate([audio.samples for audio in held])
        mono = self._mixer.push(samples)
        start_s = self.detector.clock_s
        self._kept.add(start_s, mono, rate_hz)
        on_audio = self.on_audio  # another thread may remove it
        if on_audio:
            on_audio(Block(start_s, mono), rate_hz)
        self._clock_zero_at = ended_at - self._history.now_s
        return mono

    def _finish(self, events: list[Event]) -> None:
        self._wanted_s = self.detector.wanted_s - _RESAMPLER_LEEWAY_S
        if events:
            self._send_events(events)

    def _flush(self, reason: Reason) -> None:
        if self._is_flushed:
            return
        if self._health.state == "lost":
            reason = "lost"  # the audio had already stopped, and that is what cut the events short
        self._analyse_held()
        self._send_events(self.detector.flush(reason))
        self._is_flushed = True

    def _send_events(self, events: Iterable[Event]) -> None:
        for event in events:
            onset_time = datetime.fromtimestamp(self._unix_time_at(event.onset), UTC)
            event = replace(event, time=onset_time)
            self._send(event, self._kept.clip_for(event, self.detector.model))
            self._kept.attach_to(event, self.detector.model)

    def _unix_time_at(self, clock_s: float) -> float:
        # Both clocks are read afresh, so that a step in the wall clock is followed.
        return time.time() - time.monotonic() + self._clock_zero_at + clock_s

    def _note_pause(self, pause_s: float) -> None:
        """Late audio may still be whole, so the detector waits for longer than the state does."""
        max_pause_s = self.source.max_pause_s
        if pause_s > self._health.usual_pause_s(can_catch_up=max_pause_s > 0):
            self._health.change_to("lost")
            if pause_s > max_pause_s:
                self._flush("lost")

    def _send_status(self) -> None:
        clock_s = self.detector.clock_s
        level_dbfs = self._health.level_for_status(clock_s)
        assert self._health.state
        status = Status(
            run=self.detector.run.name,
            source=self.name,
            state=self._health.state,
            level_dbfs=round(level_dbfs, 1),
            clock=round(clock_s, 3),
            dropped_seconds=round(self._dropped_s, 3),
            overruns=self.source.overruns,
            time=datetime.now(UTC),
            open=self.detector.open_events,
            shed=True if self.is_shed and not self.closed else None,
        )
        self._send(status)
