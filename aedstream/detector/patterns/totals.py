"""Running totals of what beeps are judged by, so that the mean of any window takes two reads.

One stream's totals are a ring, shaped (frame, measure, band). They are whole numbers that wrap
around, so a difference is as exact after a year as after a second.
"""

from typing import Any

import numpy as np

from ...kernels.cache import inline_kernel, lean_kernel
from ...kernels.simd import load_difference, splat
from ...model.patterns import LOWEST_BEEP_BAND, TONE_REACH
from ..spectrum import quick_decibels
from .history import LEAST_POWER, pitch_offset

# A band's level, and its tone: how far it stands above nearby bands. Both are in dB.
LEVEL = 0
TONE = 1
PITCH = 2
N_MEASURES = 3
# The loudest possible level still fits in a window of 20 s.
_UNITS = np.float32(4096)


@inline_kernel
def _add(totals: np.ndarray, measure: int, now: int, values: np.ndarray) -> None:
    mask = len(totals) - 1
    before = totals[(now - 1) & mask, measure]
    after = totals[now & mask, measure]
    for i in range(values.size):
        after[i] = before[i] + np.int32(np.rint(values[i] * _UNITS))


@lean_kernel
def add_frame(totals: np.ndarray, power: np.ndarray, scratch: np.ndarray, now: int) -> None:
    """Add the frame power (n_bands,) that ends at now. scratch is (N_MEASURES, n_bands)."""
    n_bands = power.size
    level = scratch[LEVEL]
    for band in range(n_bands):
        level[band] = quick_decibels(power[band] + LEAST_POWER)
    _add(totals, LEVEL, now, level)

    # A tone leaks into the very next bands, so those are left out. The lowest have none below.
    end_band = n_bands - TONE_REACH
    tone = scratch[TONE]
    for band in range(LOWEST_BEEP_BAND, TONE_REACH):
        tone[band] = level[band] - (level[band + 2] + level[band + TONE_REACH]) / np.float32(2)
    for band in range(TONE_REACH, end_band):
        below = level[band - TONE_REACH] + level[band - 2]
        above = level[band + 2] + level[band + TONE_REACH]
        tone[band] = level[band] - (below + above) / np.float32(4)
    _add(totals, TONE, now, tone)

    # Counted from the band itself, since only its changes matter.
    pitch = scratch[PITCH]
    for band in range(1, n_bands - 1):
        pitch[band] = pitch_offset(power[band - 1], power[band], power[band + 1])
    _add(totals, PITCH, now, pitch)


@inline_kernel
def mean_before(totals: np.ndarray, measure: int, end: int, n_frames: int, band: int) -> float:
    """The mean of the n_frames before end."""
    mask = len(totals) - 1
    at_end = totals[end & mask, measure, np.uint64(band)]
    at_start = totals[(end - n_frames) & mask, measure, np.uint64(band)]
    return float(np.int32(at_end - at_start) / (_UNITS * n_frames))


@inline_kernel
def window_mean(totals: np.ndarray, now: int, window: Any, band: int, measure: int) -> float:
    n_frames = window.oldest - window.youngest
    return mean_before(totals, measure, now - window.youngest, n_frames, band)


@inline_kernel
def window_means(totals: np.ndarray, now: int, window: Any, band: int, measure: int) -> Any:
    """A vector of them, from this band up. Lanes past the last band hold nonsense."""
    n_frames, _, n_bands = totals.shape
    first = measure * n_bands + band
    at_end = first + ((now - window.youngest) & (n_frames - 1)) * N_MEASURES * n_bands
    at_start = first + ((now - window.oldest) & (n_frames - 1)) * N_MEASURES * n_bands
    per_unit = np.float32(1) / (_UNITS * np.float32(window.oldest - window.youngest))
    return load_difference(totals, at_end, at_start) * splat(per_unit)
