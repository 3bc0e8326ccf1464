"""The spectrum stage: samples to the power in mel bands."""

from functools import lru_cache
from math import log
from typing import NamedTuple

import numpy as np

from ..kernels.cache import inline_kernel, kernel
from ..kernels.fft import FftPlan, band_power, plan_fft
from ..model.features import SILENCE_RMS, FeatureSpec
from .stage import Stage

# 10 * log10(x) is this times the natural logarithm, which is quicker.
_DB_PER_LOG = np.float32(10 / log(10))
_NOT_STARTED = -1


class SpectrumState(NamedTuple):
    """kept (n_streams, window_samples) holds n_kept (1,) samples that later frames need."""

    plan: FftPlan
    kept: np.ndarray
    n_kept: np.ndarray


@inline_kernel
def decibels(power: float) -> float:
    return _DB_PER_LOG * np.log(power)


@kernel
def advance_spectrum(state: SpectrumState, samples: np.ndarray) -> np.ndarray:
    """Turn (n_streams, n_samples) into (n_streams, n_frames, n_bands)."""
    kept = state.kept
    n_streams, n_new = samples.shape
    if n_new == 0:
        return band_power(state.plan, samples)
    if state.n_kept[0] == _NOT_STARTED:
        state.n_kept[0] = state.plan.window.size - state.plan.hop_samples
        for stream in range(n_streams):
            kept[stream] = samples[stream, 0]  # zeros before a DC offset would be a click

    n_old = state.n_kept[0]
    joined = np.empty((n_streams, n_old + n_new), np.float32)
    for stream in range(n_streams):
        for i in range(n_old):
            joined[stream, i] = kept[stream, i]
        source = samples[stream]
        target = joined[stream, n_old:]
        for i in range(n_new):
            target[i] = source[i]
    power = band_power(state.plan, joined)

    n_used = power.shape[1] * state.plan.hop_samples
    state.n_kept[0] = n_old + n_new - n_used
    for stream in range(n_streams):
        for i in range(state.n_kept[0]):
            kept[stream, i] = joined[stream, n_used + i]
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
