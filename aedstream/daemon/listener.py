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
from ..sinks.settings import Clips, Storage
from ..sinks.store import Clip
from ..sources.base import Audio, Source
from ..sources.channels import Downmixer
from ..sources.silences import SILENT_AFTER_S, SILENT_DBFS
from .audio_history import CATCH_UP_S, AudioHistory, Block
from .clip_recorder import ClipRecorder
from .near_misses import NearMiss, cut_near_misses

log = logging.getLogger(__name__)
# A source that gives no audio for this long is lost, unless it delivers in bursts.
LOST_AFTER_S = 1.5
# A burst of audio excuses a pause this many times its length, since bursts are uneven.
_PAUSE_PER_BURST = 1.5
# The longest usual HLS segment, with some to spare.
_MAX_BURST_S = 12.0
# Audio counts as a burst as far as it comes faster than this many times real time.
_BURST_SPEED = 2.0
# The lowest level that is reported. Digital silence would be minus infinity.
_FLOOR_DBFS = -120.0
# The meter's level is that of this much audio.
_METER_S = 0.1
# A status gives the level of the audio since the last status, up to this much.
_MAX_STATUS_LEVEL_S = 1.5
# Held audio is analysed this much early, since the resampler's output is not exact to the sample.
_RESAMPLER_LEEWAY_S = 0.002
# Enough to tell what a sound is, and small enough for any service.
_ATTACHED_CLIPS = Clips(max_clip_s=10)
_STATE_MESSAGES = {
    "listening": "listening again",
    "silent": "the input is silent; check that it is not muted",
    "lost": "no audio is arriving; waiting for it to return",
}


def warm_up() -> None:
    """Load the kernel that only live audio needs."""
    Downmixer().push(np.zeros((2, 2), np.float32))


class Listener:
    """run belongs to the source's own thread. Others may call the rest, even if that hangs.

    send takes each status, and each event with its clip. Without storage there are no clips.
    """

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
        # None until the first audio comes, or fails to.
        self.state: State | None = None
        self.closed = False
        # It gets each mono block and its rate on the source's thread, so it must not wait.
        self.on_audio: Callable[[Block, int], None] | None = None
        self._send = send
        self._mixer = Downmixer(channel)
        self._history = AudioHistory()
        self._recorder = ClipRecorder(storage, self._history) if storage else None
        self._attachment_recorder: ClipRecorder | None = None
        self._attach: Callable[[Event, Clip], None] | None = None
        self._lock = threading.Lock()
        # Blocks that the detector has not had yet, and how much more audio it can wait for.
        self._held: list[Audio] = []
        self._wanted_s = 0.0
        self._is_flushed = True
        self._burst_s = 0.0
        # On time.monotonic(): when audio last came, and when the source's clock read zero.
        self._last_audio_at = time.monotonic()
        self._clock_zero_at = self._last_audio_at
        self._dropped_s = 0.0
        self._last_status_s = 0.0

    @property
    def level_dbfs(self) -> float:
        with self._lock:
            return self._level_over(_METER_S)

    def run(self) -> None:
        """Return when the source ends or is stopped."""
        for audio in self.source.blocks():
            with self._lock:
                if not self.closed:
                    self._receive(audio)
                    self._last_audio_at = time.monotonic()

    def check(self, awake_s: float) -> None:
        """Send a status. The source is lost if nothing has come while the process ran, awake_s."""
        with self._lock:
            if not self.closed:
                self._note_pause(min(awake_s, time.monotonic() - self._last_audio_at))
            if self.state:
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

    def send_attachments_to(self, attach: Callable[[Event, Clip], None] | None) -> None:
        """attach gets a short clip of each event, once that is full or the event has ended."""
        with self._lock:
            self._attach = attach
            if not attach:
                self._attachment_recorder = None
            elif not self._attachment_recorder:
                self._attachment_recorder = ClipRecorder(_ATTACHED_CLIPS, self._history)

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
                self.state = "lost" if reason == "lost" else "ended"
                self._send_status()

    def _receive(self, audio: Audio) -> None:
        """Blocks that can decide nothing wait for the next: a call costs more than its sums."""
        duration_s = len(audio.samples) / audio.sample_rate_hz
        self._measure_burst(duration_s)
        if self._held and audio.samples.shape[1:] != self._held[0].samples.shape[1:]:
            self._analyse_held()  # blocks with different numbers of channels cannot be joined
        if audio.gap_s or audio.sample_rate_hz != self.detector.sample_rate_hz:
            self._restart(audio.gap_s, audio.sample_rate_hz)
        self._held.append(audio)
        self._is_flushed = False
        self._wanted_s -= duration_s
        if self._wanted_s < _RESAMPLER_LEEWAY_S:
            self._analyse_held()
        self.source.wanted_s = self._wanted_s - _RESAMPLER_LEEWAY_S
        if self.state in (None, "lost"):
            self._set_state("listening")
            self._send_status()

    def _measure_burst(self, duration_s: float) -> None:
        pause_s = time.monotonic() - self._last_audio_at
        left_s = max(0, self._burst_s - _BURST_SPEED * pause_s)
        self._burst_s = min(_MAX_BURST_S, left_s + duration_s)

    def _restart(self, gap_s: float, sample_rate_hz: int) -> None:
        """End the open events, because what comes next does not follow on from what came before."""
        self._flush("gap")
        self._send_events(self.detector.skip(gap_s, sample_rate_hz))
        self._history.clear()
        self._wanted_s = 0.0
        if gap_s:
            self._dropped_s += gap_s
            log.warning("%s: %.2f s of audio went missing", self.name, gap_s)

    def _analyse_held(self) -> None:
        if not self._held:
            return
        held = self._held
        self._held = []
        newest = held[-1]
        if len(held) == 1:
            samples = newest.samples
        else:
            samples = np.concatenate([audio.samples for audio in held])
        mono = self._mixer.push(samples)
        self._add_to_history(mono)
        events = self.detector.push(mono)
        ended_at = newest.captured_at + len(newest.samples) / self.detector.sample_rate_hz
        self._clock_zero_at = ended_at - self.detector.clock_s
        self._wanted_s = self.detector.wanted_s
        self._send_events(events)

    def _add_to_history(self, mono: np.ndarray) -> None:
        start_s = self.detector.clock_s
        self._history.add(start_s, mono, self.detector.sample_rate_hz)
        on_audio = self.on_audio  # another thread may remove it
        if on_audio:
            on_audio(Block(start_s, mono), self.detector.sample_rate_hz)
        needed_s = start_s - CATCH_UP_S
        if self._recorder:
            needed_s = self._recorder.advance()
        if self._attach and self._attachment_recorder:
            needed_s = min(needed_s, self._attachment_recorder.advance())
            for start, clip in self._attachment_recorder.take_full():
                self._attach(start, clip)
        self._history.drop_before(needed_s)

    def _flush(self, reason: Reason) -> None:
        if self._is_flushed:
            return
        if self.state == "lost":
            reason = "lost"  # the audio had already stopped, and that is what cut the events short
        self._analyse_held()
        self._send_events(self.detector.flush(reason))
        self._is_flushed = True

    def _send_events(self, events: Iterable[Event]) -> None:
        for event in events:
            event = replace(
                event, time=datetime.fromtimestamp(self._unix_time_at(event.onset), UTC)
            )
            clip = None
            if self._recorder:
                clip = self._recorder.clip_for(event, self.detector.model)
            self._send(event, clip)
            if self._attach and self._attachment_recorder:
                attachment = self._attachment_recorder.clip_for(event, self.detector.model)
                # At the end of a long event, the history no longer holds its beginning.
                if attachment and attachment.start_s < event.onset + _ATTACHED_CLIPS.max_clip_s / 2:
                    self._attach(event, attachment)

    def _unix_time_at(self, clock_s: float) -> float:
        # Both clocks are read afresh, so that a step in the wall clock is followed.
        return time.time() - time.monotonic() + self._clock_zero_at + clock_s

    def _note_pause(self, pause_s: float) -> None:
        """Late audio may still be whole, so the detector waits for longer than the state does."""
        max_pause_s = self.source.max_pause_s
        usual_s = LOST_AFTER_S
        if max_pause_s:
            usual_s += _PAUSE_PER_BURST * self._burst_s
        if pause_s > usual_s:
            self._set_state("lost")
            if pause_s > max_pause_s:
                self._flush("lost")

    def _is_silent(self) -> bool:
        samples = self._history.last(SILENT_AFTER_S)
        is_enough = samples.size > 0.99 * SILENT_AFTER_S * self._history.rate_hz
        return (is_enough or self.state == "silent") and _dbfs(samples) < SILENT_DBFS

    def _level_over(self, seconds: float) -> float:
        if self.state in ("lost", "ended"):
            return _FLOOR_DBFS
        return _dbfs(self._history.last(seconds))

    def _set_state(self, state: State) -> None:
        before = self.state or "listening"  # the first audio is no news
        self.state = state
        if state != before:
            level = logging.INFO if state == "listening" else logging.WARNING
            log.log(level, "%s: %s", self.name, _STATE_MESSAGES[state])

    def _send_status(self) -> None:
        new_audio_s = min(_MAX_STATUS_LEVEL_S, self.detector.clock_s - self._last_status_s)
        level_dbfs = self._level_over(new_audio_s or _METER_S)
        self._last_status_s = self.detector.clock_s
        assert self.state
        if self.state in ("listening", "silent"):
            is_silent = level_dbfs < SILENT_DBFS and self._is_silent()
            self._set_state("silent" if is_silent else "listening")
        status = Status(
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
        self._send(status)


def _dbfs(samples: np.ndarray) -> float:
    """The level without any DC offset. Samples that are not finite make it the lowest."""
    if not samples.size:
        return _FLOOR_DBFS
    with np.errstate(all="ignore"):
        power = float((samples - samples[0]).var())
    if not 0 < power < np.inf:
        return _FLOOR_DBFS
    return max(_FLOOR_DBFS, 10 * log10(power))
