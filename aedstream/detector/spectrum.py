"""The spectrum stage: samples to the power in mel bands."""

from functools import lru_cache
from math import log, log10
from typing import NamedTuple

import numpy as np

from ..kernels.cache import inline_kernel, kernel
from ..kernels.fft import FftPlan, band_power, plan_fft
from ..model.features import SILENCE_RMS, FeatureSpec
from .stage import Stage

# 10 * log10(x) is this times the natural logarithm, which is quicker.
_DB_PER_LOG = np.float32(10 / log(10))
_NOT_STARTED = -1
# A float32 ends with this many bits of mantissa.
_MANTISSA_BITS = 23
_BITS_OF_ROOT_HALF = np.sqrt(np.float32(0.5)).view(np.int32)
_DB_PER_DOUBLING = np.float32(10 * log10(2))
# log(m) is 2 * (s + s**3 / 3 + ...), where s = (m - 1) / (m + 1). These are the last terms first.
_LOG_SERIES = tuple(np.float32(2 / power) for power in (7, 5, 3, 1))


class SpectrumState(NamedTuple):
    """kept (n_streams, window_samples) holds n_kept (1,) samples that later frames need."""

    plan: FftPlan
    kept: np.ndarray
    n_kept: np.ndarray


@inline_kernel
def decibels(power: float) -> float:
    return _DB_PER_LOG * np.log(power)


@inline_kernel
def quick_decibels(power: np.float32) -> np.float32:
    """The same for a power above 1e-37. A loop over it runs on vectors, as np.log does not."""
    bits = np.float32(power).view(np.int32)
    n_doublings = np.int32(bits - _BITS_OF_ROOT_HALF) >> _MANTISSA_BITS
    near_one = np.int32(bits - (n_doublings << _MANTISSA_BITS)).view(np.float32)
    ratio = (near_one - np.float32(1)) / (near_one + np.float32(1))
    series = np.float32(0)
    for coefficient in _LOG_SERIES:
        series = series * (ratio * ratio) + coefficient
    return _DB_PER_DOUBLING * np.float32(np.int32(n_doublings)) + _DB_PER_LOG * ratio * series


@inline_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Assigning to a slice would take longer, both to compile and to run."""
    for i in range(source.size):
        target[i] = source[i]


@kernel
def advance_spectrum(state: SpectrumState, samples: np.ndarray) -> np.ndarray:
    """Turn (n_streams, n_samples) into (n_streams, n_frames, n_bands)."""
    kept = state.kept
    n_streams, n_new = samples.shape
    if n_new == 0:
        return np.empty((n_streams, 0, len(state.plan.filters)), np.float32)
    if state.n_kept[0] == _NOT_STARTED:
        state.n_kept[0] = state.plan.window.size - state.plan.hop_samples
        for stream in range(n_streams):
            for i in range(kept.shape[1]):
                kept[stream, i] = samples[stream, 0]  # zeros before a DC offset would be a click

    n_old = state.n_kept[0]
    joined = np.empty((n_streams, n_old + n_new), np.float32)
    for stream in range(n_streams):
        _copy(kept[stream, :n_old], joined[stream])
        _copy(samples[stream], joined[stream, n_old:])
    power = band_power(state.plan, joined)

    n_used = power.shape[1] * state.plan.hop_samples
    state.n_kept[0] = n_old + n_new - n_used
    for stream in range(n_streams):
        _copy(joined[stream, n_used:], kept[stream])
    return power


@lru_cache(8)
def _plan(spec: FeatureSpec) -> FftPlan:
    return plan_fft(spec.window_samples, spec.hop_samples, spec.filterbank())


@lru_cache(8)
def silent_power(spec: FeatureSpec) -> np.ndarray:
    """Each band's power in silence."""
    plan = _plan(spec)
    per_bin = np.float32(SILENCE_RMS**2 * plan.window @ plan.window)
    return np.maximum(plan.filters.sum(axis=1), 1) * per_bin


class MelSpectrum(Stage):
    """Takes any number of samples, not only whole steps."""

    reads = "samples"

    def __init__(self, spec: FeatureSpec, n_streams: int = 1) -> None:
        self.state = SpectrumState(
            plan=_plan(spec),
            kept=np.empty((n_streams, spec.window_samples), np.float32),
            n_kept=np.array([_NOT_STARTED]),
        )

    def push(self, samples: np.ndarray) -> np.ndarray:
        n_streams = len(self.state.kept)
        if len(samples) != n_streams:
            raise ValueError(f"expected {n_streams} streams, got {len(samples)}")
        return advance_spectrum(self.state, np.ascontiguousarray(samples, np.float32))

    def reset(self) -> None:
        self.state.n_kept[0] = _NOT_STARTED
