"""The power in each bin of one long window, since mel bands cannot tell one note from the next.

The FFT in kernels/ fills a vector with many frames, and so costs as much for one as for sixteen.
Here the window is laid out as a square, and its columns and then its rows are transformed directly
(Cooley and Tukey's split, applied once). A vector then holds neighbouring bins of the one frame.
"""

from functools import cache
from math import isqrt
from typing import NamedTuple

import numpy as np

from ...kernels.cache import kernel
from ...kernels.simd import LANES, load, multiply_add, splat, store
from ...model.templates import WINDOW_SAMPLES

_SIDE = isqrt(WINDOW_SAMPLES)
# All but the bin at half the sample rate.
N_BINS = WINDOW_SAMPLES // 2


class SquarePlan(NamedTuple):
    """real and imag (side, side) are a DFT of one side. The twiddles turn what lies between."""

    window: np.ndarray
    real: np.ndarray
    imag: np.ndarray
    twiddle_real: np.ndarray
    twiddle_imag: np.ndarray


@cache
def square_plan() -> SquarePlan:
    turns = np.outer(np.arange(_SIDE), np.arange(_SIDE))
    transform = np.exp(-2j * np.pi * turns / _SIDE)
    twiddles = np.exp(-2j * np.pi * turns / WINDOW_SAMPLES)
    arrays = (
        np.hamming(WINDOW_SAMPLES),
        transform.real,
        transform.imag,
        twiddles.real,
        twiddles.imag,
    )
    return SquarePlan(*(array.astype(np.float32) for array in arrays))


@kernel
def bin_power(plan: SquarePlan, samples: np.ndarray, power: np.ndarray) -> None:
    """Overwrite power (N_BINS,) with that of samples (WINDOW_SAMPLES,) under a Hamming window."""
    tapered = np.empty(WINDOW_SAMPLES, np.float32)
    for i in range(0, WINDOW_SAMPLES, LANES):
        store(tapered, i, load(samples, i) * load(plan.window, i))

    # Both are (column, bin modulo _SIDE).
    turned_real = np.empty((_SIDE, _SIDE), np.float32)
    turned_imag = np.empty((_SIDE, _SIDE), np.float32)
    for column in range(_SIDE):
        for low in range(0, _SIDE, LANES):
            real = splat(0.0)
            imag = splat(0.0)
            for row in range(_SIDE):
                sample = splat(tapered[row * _SIDE + column])
                real = multiply_add(sample, load(plan.real, row * _SIDE + low), real)
                imag = multiply_add(sample, load(plan.imag, row * _SIDE + low), imag)
            place = column * _SIDE + low
            twiddle_real = load(plan.twiddle_real, place)
            twiddle_imag = load(plan.twiddle_imag, place)
            store(turned_real, place, real * twiddle_real - imag * twiddle_imag)
            store(turned_imag, place, real * twiddle_imag + imag * twiddle_real)

    for high in range(N_BINS // _SIDE):
        for low in range(0, _SIDE, LANES):
            real = splat(0.0)
            imag = splat(0.0)
            for column in range(_SIDE):
                factor_real = splat(plan.real[high, column])
                factor_imag = splat(plan.imag[high, column])
                value_real = load(turned_real, column * _SIDE + low)
                value_imag = load(turned_imag, column * _SIDE + low)
                real = real + (value_real * factor_real - value_imag * factor_imag)
                imag = imag + (value_real * factor_imag + value_imag * factor_real)
            store(power, high * _SIDE + low, real * real + imag * imag)
