"""Finds the stretches of a recording in which nothing could have been heard."""

from typing import NamedTuple

import numpy as np

# A source is silent once it has been below this level for this long.
SILENT_DBFS = -100.0
SILENT_AFTER_S = 2.0
# The level is that of frames this long, without any DC offset.
_FRAME_S = 0.1


class Stretch(NamedTuple):
    first_s: float
    last_s: float


class SilenceFinder:
    """Finds digital silence, and holes of any length. Those that touch are joined."""

    def __init__(self, sample_rate_hz: int) -> None:
        self._rate_hz = sample_rate_hz
        self._frame_samples = round(_FRAME_S * sample_rate_hz)
        self._waiting = np.empty(0, np.float32)
        self._n_judged = 0
        self._found: list[Stretch] = []
        # The sample at which the present silence began, and whether it holds a hole.
        self._silent_from: int | None = None
        self._has_hole = False

    @property
    def clock_s(self) -> float:
        return (self._n_judged + self._waiting.size) / self._rate_hz

    def push(self, samples: np.ndarray, *, is_hole: bool = False) -> None:
        if is_hole:
            self._judge_waiting()
            self._advance(samples.size, is_silent=True)
            self._has_hole = True
            return
        samples = np.concatenate([self._waiting, samples])
        n_whole = samples.size - samples.size % self._frame_samples
        self._waiting = samples[n_whole:]
        self._judge(samples[:n_whole].reshape(-1, self._frame_samples))

    def flush(self) -> list[Stretch]:
        """Return all that were found."""
        self._judge_waiting()
        self._advance(0, is_silent=False)
        return self._found

    def _judge_waiting(self) -> None:
        if self._waiting.size:
            self._judge(self._waiting[None])
            self._waiting = self._waiting[:0]

    def _judge(self, frames: np.ndarray) -> None:
        """frames is (frame, sample). One with a sample that is not finite is silent."""
        with np.errstate(all="ignore"):
            powers = (frames - frames[:, :1]).var(axis=1)
        for is_heard in (powers >= 10 ** (SILENT_DBFS / 10)).tolist():
            self._advance(frames.shape[1], is_silent=not is_heard)

    def _advance(self, n_samples: int, *, is_silent: bool) -> None:
        if is_silent and self._silent_from is None:
            self._silent_from = self._n_judged
        elif not is_silent and self._silent_from is not None:
            is_long = self._n_judged - self._silent_from >= SILENT_AFTER_S * self._rate_hz
            if is_long or self._has_hole:
                first_s = self._silent_from / self._rate_hz
                self._found.append(Stretch(first_s, self._n_judged / self._rate_hz))
            self._silent_from = None
            self._has_hole = False
        self._n_judged += n_samples
