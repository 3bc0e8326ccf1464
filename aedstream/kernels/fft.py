"""The power of Hamming-windowed frames, summed into bands.

Each lane of a vector holds one frame, so the arrays of a batch are shaped (position, LANES).
"""

from typing import NamedTuple

import numpy as np

from .cache import inline_kernel, kernel
from .simd import LANES, load, multiply_add, splat, store


class FftPlan(NamedTuple):
    """filters is (n_bands, n_bins), and each band's bins run from first_bin up to end_bin.

    order is the bit-reversed order of the half-size FFT. cos and sin cover half a turn.
    """

    hop_samples: int
    window: np.ndarray
    order: np.ndarray
    cos: np.ndarray
    sin: np.ndarray
    filters: np.ndarray
    first_bin: np.ndarray
    end_bin: np.ndarray


def plan_fft(window_samples: int, hop_samples: int, filters: np.ndarray) -> FftPlan:
    """filters is shaped (n_bands, n_bins), for an FFT whose size is a power of two."""
    n_bins = filters.shape[1]
    half_size = n_bins - 1
    n_bits = half_size.bit_length() - 1
    reversed_bits = [f"{index:0{n_bits}b}"[::-1] for index in range(half_size)]
    angles = np.pi * np.arange(n_bins) / half_size
    is_used = filters > 0
    return FftPlan(
        hop_samples=hop_samples,
        window=np.hamming(window_samples).astype(np.float32),
        order=np.array([int(bits, 2) for bits in reversed_bits]),
        cos=np.cos(angles).astype(np.float32),
        sin=np.sin(angles).astype(np.float32),
        filters=filters,
        first_bin=is_used.argmax(axis=1),
        end_bin=n_bins - is_used[:, ::-1].argmax(axis=1),
    )


@inline_kernel
def _apply_window(frames: np.ndarray, window: np.ndarray) -> None:
    """Take each frame's mean away, which removes a DC offset, and taper it, in place."""
    total = splat(0.0)
    for i in range(window.size):
        total = total + load(frames, i * LANES)
    mean = total * splat(1 / window.size)
    for i in range(window.size):
        store(frames, i * LANES, (load(frames, i * LANES) - mean) * splat(window[i]))


@inline_kernel
def _fft(real: np.ndarray, imag: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """A radix-2 transform in place. Positions arrive bit-reversed."""
    size = real.shape[0]
    half = 1
    while half < size:
        for k in range(half):
            twiddle_cos = splat(cos[k * (size // half)])
            twiddle_sin = splat(sin[k * (size // half)])
            for position in range(k, size, 2 * half):
                low = position * LANES
                high = (position + half) * LANES
                high_real = load(real, high)
                high_imag = load(imag, high)
                turned_real = high_real * twiddle_cos + high_imag * twiddle_sin
                turned_imag = high_imag * twiddle_cos - high_real * twiddle_sin
                low_real = load(real, low)
                low_imag = load(imag, low)
                store(real, low, low_real + turned_real)
                store(imag, low, low_imag + turned_imag)
                store(real, high, low_real - turned_real)
                store(imag, high, low_imag - turned_imag)
        half *= 2


@inline_kernel
def _untangle_power(
    real: np.ndarray, imag: np.ndarray, cos: np.ndarray, sin: np.ndarray, power: np.ndarray
) -> None:
    """Fill power from a transform that took even samples as real and odd ones as imaginary."""
    size = real.shape[0]
    for k in range(size + 1):
        here = (k & (size - 1)) * LANES
        mirror = ((size - k) & (size - 1)) * LANES
        even_real = load(real, here) + load(real, mirror)
        even_imag = load(imag, here) - load(imag, mirror)
        odd_real = load(imag, here) + load(imag, mirror)
        odd_imag = load(real, mirror) - load(real, here)
        twiddle_cos = splat(cos[k])
        twiddle_sin = splat(sin[k])
        bin_real = even_real + odd_real * twiddle_cos + odd_imag * twiddle_sin
        bin_imag = even_imag + odd_imag * twiddle_cos - odd_real * twiddle_sin
        # The sums above are twice the true values.
        store(power, k * LANES, (bin_real * bin_real + bin_imag * bin_imag) * splat(0.25))


@kernel
def band_power(plan: FftPlan, samples: np.ndarray) -> np.ndarray:
    """Turn float32 (n_streams, n_samples) into (n_streams, n_frames, n_bands)."""
    window = plan.window
    order = plan.order
    filters = plan.filters
    n_frames = max(0, (samples.shape[1] - window.size) // plan.hop_samples + 1)
    n_bands = len(filters)
    n_all_frames = len(samples) * n_frames
    out = np.empty((len(samples), n_frames, n_bands), np.float32)
    frames = np.zeros((2 * order.size, LANES), np.float32)
    real = np.empty((order.size, LANES), np.float32)
    imag = np.empty((order.size, LANES), np.float32)
    power = np.empty((order.size + 1, LANES), np.float32)
    bands = np.empty((n_bands, LANES), np.float32)
    for first in range(0, n_all_frames, LANES):
        n_lanes = min(LANES, n_all_frames - first)
        for lane in range(n_lanes):
            stream, frame = divmod(first + lane, n_frames)
            source = samples[stream, frame * plan.hop_samples :]
            for i in range(window.size):
                frames[i, lane] = source[i]
        _apply_window(frames, window)

        # Even and odd samples share a complex FFT of half the size.
        for i in range(order.size):
            store(real, order[i] * LANES, load(frames, 2 * i * LANES))
            store(imag, order[i] * LANES, load(frames, (2 * i + 1) * LANES))
        _fft(real, imag, plan.cos, plan.sin)
        _untangle_power(real, imag, plan.cos, plan.sin, power)

        for band in range(n_bands):
            total = splat(0.0)
            for k in range(plan.first_bin[band], plan.end_bin[band]):
                total = multiply_add(load(power, k * LANES), splat(filters[band, k]), total)
            store(bands, band * LANES, total)
        for lane in range(n_lanes):
            stream, frame = divmod(first + lane, n_frames)
            for band in range(n_bands):
                out[stream, frame, band] = bands[band, lane]
    return out
