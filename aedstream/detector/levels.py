"""How loud each event was: the RMS level of its loudest 125 ms."""

from collections.abc import Iterable
from math import isfinite, log10

import numpy as np

from ..errors import AedstreamError
from ..kernels.cache import kernel
from ..kernels.moments import mean_and_mean_square
from ..model.features import FeatureSpec
from .unclaimed import Decision

# A window is as long as a sound level meter's "fast" setting, and one ends with every slice.
_SLICE_S = 0.005
_WINDOW_SLICES = 25
# An onset may be placed a little after the attack, which holds most of a knock's energy.
_ATTACK_SLICES = 6
# Longer than a start can follow its onset, or an end its offset and merge gap.
_HISTORY_S = 30
# Samples wait until there are this many seconds of them, since a call costs more than its sums.
_BATCH_S = 3.0
_LEAST_POWER = 1e-12
_MAX_SPL_OFFSET_DB = 200


def check_spl_offset(offset_db: float | None) -> None:
    if offset_db is not None and not 0 <= offset_db <= _MAX_SPL_OFFSET_DB:
        raise AedstreamError(
            f"the SPL offset is {offset_db}; give dB SPL less dBFS, from 0 to {_MAX_SPL_OFFSET_DB}"
        )


def as_spl(level_dbfs: float | None, offset_db: float | None) -> float | None:
    if level_dbfs is None or offset_db is None:
        return None
    return round(level_dbfs + offset_db, 1)


class LevelMeter:
    """Measures each decision after the samples that led to it, and before any more."""

    def __init__(self, spec: FeatureSpec, longest_gap_frames: float = 0) -> None:
        self._hop_samples = spec.hop_samples
        self._slice_samples = max(1, round(_SLICE_S * spec.sample_rate_hz))
        self._batch_samples = round(_BATCH_S * spec.sample_rate_hz)
        self._history_slices = self._slice_at(_HISTORY_S * spec.frame_rate_hz + longest_gap_frames)
        self.reset()

    def reset(self) -> None:
        self._waiting: list[np.ndarray] = []
        self._n_waiting = 0
        # (mean and mean square, slice): the latest slices, for the windows that end in later ones.
        self._last_slices = _no_slices()
        # The power of the window that ends with each slice, from _first_slice on.
        self._power = np.zeros(0, np.float32)
        self._first_slice = 0
        # For each open event: the frame of its onset, and its peak in audio that is no longer held.
        self._onsets: dict[str, int] = {}
        self._earlier_peaks: dict[str, float] = {}

    def push(self, samples: np.ndarray) -> None:
        """It keeps the array, which the caller must then leave as it is."""
        if self._n_waiting >= self._batch_samples:
            self._catch_up()
        if len(self._power) > self._history_slices:
            self._forget_old_windows()
        self._waiting.append(samples)
        self._n_waiting += samples.size

    def measure(self, decision: Decision) -> float:
        """In dBFS. A start has the level so far, and an end that of the whole event."""
        self._catch_up()
        decided = self._slice_at(decision.decided)
        if decision.is_end:
            self._onsets.pop(decision.label, None)
            one_window_on = self._slice_at(decision.onset) + _WINDOW_SLICES
            until = min(decided, max(self._slice_at(decision.offset), one_window_on))
        else:
            self._onsets[decision.label] = decision.onset
            until = decided
        until = min(until, self._first_slice + self._power.size)
        first = min(self._first_window(decision.onset), until - 1)
        peak = max(self._peak(first, until), self._earlier_peaks.pop(decision.label, 0.0))
        return round(10 * log10(max(peak, _LEAST_POWER)), 1)

    def take_over(self, old: "LevelMeter", going_on: set[str]) -> None:
        """Go on from where old is. going_on holds the labels whose open events are kept."""
        old._catch_up()
        self._waiting = list(old._waiting)
        self._n_waiting = old._n_waiting
        self._last_slices = old._last_slices.copy()
        self._power = old._power
        self._first_slice = old._first_slice
        for label in going_on & old._onsets.keys():
            self._onsets[label] = old._onsets[label]
            self._earlier_peaks[label] = old._earlier_peaks.get(label, 0.0)

    def inherit(self, old: "LevelMeter", labels: Iterable[str]) -> None:
        """These labels' open events began under old, whose clock is another."""
        old._catch_up()
        for label in labels:
            self._earlier_peaks[label] = old._open_peak(label, old._first_slice + old._power.size)

    def _slice_at(self, frame: float) -> int:
        return int(frame * self._hop_samples) // self._slice_samples

    def _first_window(self, onset: int) -> int:
        """Earlier windows hold what came before the sound, which may have been louder."""
        return self._slice_at(onset) - _ATTACK_SLICES + _WINDOW_SLICES - 1

    def _peak(self, first: int, until: int) -> float:
        begin = max(0, first - self._first_slice)
        end = max(0, until - self._first_slice)
        return float(self._power[begin:end].max(initial=0))

    def _open_peak(self, label: str, until: int) -> float:
        peak = self._peak(self._first_window(self._onsets[label]), until)
        return max(peak, self._earlier_peaks.get(label, 0.0))

    def _forget_old_windows(self) -> None:
        n_old = self._power.size - self._history_slices
        for label in self._onsets:
            self._earlier_peaks[label] = self._open_peak(label, self._first_slice + n_old)
        self._power = self._power[n_old:]
        self._first_slice += n_old

    def _catch_up(self) -> None:
        """Turn the waiting samples into the power of windows."""
        if self._n_waiting < self._slice_samples:
            return
        samples = np.concatenate(self._waiting, dtype=np.float32)
        self._n_waiting = samples.size % self._slice_samples
        n_used = samples.size - self._n_waiting
        self._waiting = [samples[n_used:].copy()]
        slices = samples[:n_used].reshape(-1, self._slice_samples)
        self._power = np.concatenate([self._power, _window_powers(slices, self._last_slices)])


def load_kernel() -> None:
    _window_powers(np.zeros((1, 1), np.float32), _no_slices())


def _no_slices() -> np.ndarray:
    return np.full((2, _WINDOW_SLICES - 1), np.nan)


@kernel
def _window_powers(slices: np.ndarray, last_slices: np.ndarray) -> np.ndarray:
    """The power of the window that ends with each of slices (slice, sample).

    last_slices is carried forward in place, and is NaN before the first call.
    """
    n_new = len(slices)
    n_old = _WINDOW_SLICES - 1
    moments = np.empty((2, n_old + n_new))
    for i in range(n_new):
        moments[0, n_old + i], moments[1, n_old + i] = mean_and_mean_square(slices[i])
    for i in range(n_old):
        if isfinite(last_slices[0, i]):
            moments[0, i] = last_slices[0, i]
            moments[1, i] = last_slices[1, i]
        else:  # before the stream there was silence, at the same DC offset
            moments[0, i] = moments[0, n_old]
            moments[1, i] = moments[0, n_old] * moments[0, n_old]
    power = np.empty(n_new, np.float32)
    for i in range(n_new):
        mean = 0.0
        mean_square = 0.0
        for j in range(_WINDOW_SLICES):
            mean += moments[0, i + j]
            mean_square += moments[1, i + j]
        mean /= _WINDOW_SLICES
        power[i] = mean_square / _WINDOW_SLICES - mean * mean
    for i in range(n_old):
        last_slices[0, i] = moments[0, n_new + i]
        last_slices[1, i] = moments[1, n_new + i]
    return power
