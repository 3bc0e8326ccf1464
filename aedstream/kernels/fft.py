"""The power of Hamming-windowed frames, summed into bands."""

from typing import Any

import numpy as np

from .cache import inline_kernel, kernel
from .simd import LANES, load, multiply_add, splat, store


@inline_kernel
def _fft(real: np.ndarray, imag: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """Transform each column of real and imag (n, LANES) in place; rows arrive bit-reversed."""
    n = real.shape[0]
    half = 1
    while half < n:
        for k in range(half):
            c, s = splat(cos[k * (n // half)]), splat(sin[k * (n // half)])
            for row in range(k, n, 2 * half):
                a, b = row * LANES, (row + half) * LANES
                b_re, b_im = load(real, b), load(imag, b)
                t_re, t_im = b_re * c + b_im * s, b_im * c - b_re * s
                a_re, a_im = load(real, a), load(imag, a)
                store(real, a, a_re + t_re)
                store(imag, a, a_im + t_im)
                store(real, b, a_re - t_re)
                store(imag, b, a_im - t_im)
        half *= 2


@kernel
def _band_power(
    samples: np.ndarray,
    hop: int,
    window: np.ndarray,
    order: np.ndarray,
    cos: np.ndarray,
    sin: np.ndarray,
    filters: np.ndarray,
    spans: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill out (n_streams, n_frames, n_bands) from samples (n_streams, n_samples).

    Each lane holds one frame. Even and odd samples share a complex FFT of half the size.
    """
    n = order.size
    n_frames = out.shape[1]
    n_rows = out.shape[0] * n_frames
    frames = np.zeros((2 * n, LANES), np.float32)
    real, imag = np.empty((n, LANES), np.float32), np.empty((n, LANES), np.float32)
    power = np.empty((n + 1, LANES), np.float32)
    bands = np.empty((out.shape[2], LANES), np.float32)
    for first in range(0, n_rows, LANES):
        n_lanes = min(LANES, n_rows - first)
        for lane in range(n_lanes):
            stream, frame = divmod(first + lane, n_frames)
            source = samples[stream, frame * hop :]
            for i in range(window.size):
                frames[i, lane] = source[i]
        total = splat(0.0)
        for i in range(window.size):
            total = total + load(frames, i * LANES)
        mean = total * splat(1 / window.size)
        for i in range(window.size):
            store(frames, i * LANES, (load(frames, i * LANES) - mean) * splat(window[i]))
        for i in range(n):
            store(real, order[i] * LANES, load(frames, 2 * i * LANES))
            store(imag, order[i] * LANES, load(frames, (2 * i + 1) * LANES))
        _fft(real, imag, cos, sin)
        for k in range(n + 1):
            a, b = (k & (n - 1)) * LANES, ((n - k) & (n - 1)) * LANES
            odd_re, odd_im = load(imag, a) + load(imag, b), load(real, b) - load(real, a)
            c, s = splat(cos[k]), splat(sin[k])
            re = load(real, a) + load(real, b) + odd_re * c + odd_im * s
            im = load(imag, a) - load(imag, b) + odd_im * c - odd_re * s
            store(power, k * LANES, (re * re + im * im) * splat(0.25))
        for band in range(bands.shape[0]):
            total = splat(0.0)
            for k in range(spans[band, 0], spans[band, 1]):
                total = multiply_add(load(power, k * LANES), splat(filters[band, k]), total)
            store(bands, band * LANES, total)
        for lane in range(n_lanes):
            stream, frame = divmod(first + lane, n_frames)
            for band in range(bands.shape[0]):
                out[stream, frame, band] = bands[band, lane]


@kernel
def measure(spectrum: Any, samples: np.ndarray) -> np.ndarray:
    """Turn float32 (n_streams, n_samples) into (n_streams, n_frames, n_bands)."""
    hop, window, order, cos, sin, filters, spans = spectrum
    n_frames = max(0, (samples.shape[1] - window.size) // hop + 1)
    power = np.empty((len(samples), n_frames, len(filters)), np.float32)
    _band_power(samples, hop, window, order, cos, sin, filters, spans, power)
    return power


class Spectrum:
    """filters is shaped (n_bands, n_bins), for an FFT whose size is a power of two."""

    def __init__(self, window_samples: int, hop_samples: int, filters: np.ndarray) -> None:
        n = filters.shape[1] - 1
        angles, used = np.pi * np.arange(n + 1) / n, filters > 0
        self.window = np.hamming(window_samples).astype(np.float32)
        self.tables = (
            hop_samples,
            self.window,
            np.array([int(f"{i:0{n.bit_length() - 1}b}"[::-1], 2) for i in range(n)]),
            np.cos(angles).astype(np.float32),
            np.sin(angles).astype(np.float32),
            filters,
            np.stack([used.argmax(1), n + 1 - used[:, ::-1].argmax(1)], axis=1),
        )

    def measure(self, samples: np.ndarray) -> np.ndarray:
        return measure(self.tables, samples)
