"""Whether one source is being heard, and how loud it is."""

import logging
from math import log10

import numpy as np

from ..kernels.moments import mean_and_mean_square
from ..messages.events import State
from ..sources.silences import SILENT_AFTER_S, SILENT_DBFS
from .audio_history import AudioHistory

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
METER_S = 0.1
# A status gives the level of the audio since the last status, up to this much.
_MAX_STATUS_LEVEL_S = 1.5
_STATE_MESSAGES = {
    "listening": "listening again",
    "silent": "the input is silent; check that it is not muted",
    "lost": "no audio is arriving; waiting for it to return",
}


class Health:
    """Times such as now are on time.monotonic()."""

    def __init__(self, name: str, history: AudioHistory, now: float) -> None:
        # None until the first audio comes, or fails to.
        self.state: State | None = None
        self.last_audio_at = now
        self._name = name
        self._history = history
        self._burst_s = 0.0
        self._last_status_s = 0.0

    def note_audio(self, duration_s: float, now: float) -> None:
        left_s = max(0, self._burst_s - _BURST_SPEED * (now - self.last_audio_at))
        self._burst_s = min(_MAX_BURST_S, left_s + duration_s)
        self.last_audio_at = now

    def usual_pause_s(self, *, can_catch_up: bool) -> float:
        """After a longer one, the source is lost."""
        if can_catch_up:
            return LOST_AFTER_S + _PAUSE_PER_BURST * self._burst_s
        return LOST_AFTER_S

    def change_to(self, state: State) -> None:
        """And say so in the log."""
        before = self.state or "listening"  # the first audio is no news
        self.state = state
        if state != before:
            level = logging.INFO if state == "listening" else logging.WARNING
            log.log(level, "%s: %s", self._name, _STATE_MESSAGES[state])

    def level_over(self, seconds: float) -> float:
        if self.state in ("lost", "ended"):
            return _FLOOR_DBFS
        return _dbfs(self._history.last(seconds))

    def level_for_status(self, clock_s: float) -> float:
        """That of the audio since the last call, which also shows if the input is silent."""
        new_audio_s = min(_MAX_STATUS_LEVEL_S, clock_s - self._last_status_s)
        level_dbfs = self.level_over(new_audio_s or METER_S)
        self._last_status_s = clock_s
        if self.state in ("listening", "silent"):
            is_silent = level_dbfs < SILENT_DBFS and self._is_silent()
            self.change_to("silent" if is_silent else "listening")
        return level_dbfs

    def _is_silent(self) -> bool:
        samples = self._history.last(SILENT_AFTER_S)
        is_enough = samples.size > 0.99 * SILENT_AFTER_S * self._history.rate_hz
        return (is_enough or self.state == "silent") and _dbfs(samples) < SILENT_DBFS


def _dbfs(samples: np.ndarray) -> float:
    """The level without any DC offset. Samples that are not finite make it the lowest."""
    if not samples.size:
        return _FLOOR_DBFS
    mean, mean_square = mean_and_mean_square(samples)
    power = mean_square - mean * mean
    if power <= 0:
        return _FLOOR_DBFS
    return max(_FLOOR_DBFS, 10 * log10(power))
