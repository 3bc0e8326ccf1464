"""Samples to log-mel frames that do not depend on the microphone's gain or DC offset."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from .simd import LANES, load, multiply_add, splat, store

N_CHANNELS = 2
# The dither of 16-bit audio lies just under this level, and anything quieter reads as silence.
_SILENCE_RMS = 2e-5


@dataclass(frozen=True)
class FeatureSpec:
    """Frame n ends at sample (n + 1) * hop_samples."""

    sample_rate_hz: int = 16000
    window_samples: int = 480
    hop_samples: int = 160
    n_bands: int = 64
    low_hz: float = 60.0
    high_hz: float = 7400.0
    range_db: float = 64.0
    peak_fall_db: float = 0.08
    floor_rise: float = 0.002
    floor_fall: float = 0.06

    @property
    def fft_size(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()

    @property
    def frame_rate_hz(self) -> float:
        return self.sample_rate_hz / self.hop_samples

    def band_edges_hz(self) -> np.ndarray:
        """Band b rises from edge b, peaks at edge b + 1 and falls to edge b + 2."""
        return np.geomspace(self.low_hz + 700, self.high_hz + 700, self.n_bands + 2) - 700

    def filterbank(self) -> np.ndarray:
        """Triangular weights, shaped (n_bands, fft_size // 2 + 1)."""
        bins_hz = np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate_hz)
        edges = self.band_edges_hz()
        bands = [np.interp(bins_hz, edges[b : b + 3], [0, 1, 0]) for b in range(self.n_bands)]
        return np.array(bands, np.float32)


@njit(cache=True, nogil=True, inline="always")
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


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
def _relative_levels(
    power: np.ndarray,
    silence: np.ndarray,
    settings: np.ndarray,
    n_warm_up: int,
    peak: np.ndarray,
    floor: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill out (n_streams, n_frames, n_bands, 2) with each band's level against peak and floor.

    peak (n_streams,) and floor (n_streams, n_bands), in dB, are carried forward in place.
    The floor starts afresh at each of the first n_warm_up frames.
    """
    range_db, peak_fall_db, rise, fall = settings[0], settings[1], settings[2], settings[3]
    scale = np.float32(4 / range_db)
    level = np.empty(silence.size, np.float32)
    for stream in range(power.shape[0]):
        for frame in range(power.shape[1]):
            top = peak[stream] - peak_fall_db
            for band in range(level.size):
                level[band] = np.float32(4.3429448) * np.log(
                    power[stream, frame, band] + silence[band]
                )
                top = max(top, level[band])
            peak[stream] = top
            if frame < n_warm_up:
                floor[stream] = level
            bottom = top - range_db
            for band in range(level.size):
                excess = level[band] - floor[stream, band]
                floor[stream, band] += excess * (rise if excess > 0 else fall)
                audible = max(level[band], bottom)
                out[stream, frame, band, 0] = (audible - bottom) * scale - np.float32(2)
                out[stream, frame, band, 1] = (audible - max(floor[stream, band], bottom)) * scale


class FeatureExtractor:
    """Frames with two channels: level below the recent peak, and level above the noise floor."""

    def __init__(self, spec: FeatureSpec, n_streams: int = 1) -> None:
        self.spec = spec
        n = spec.fft_size // 2
        bits = n.bit_length() - 1
        angles = np.pi * np.arange(n + 1) / n
        window = np.hamming(spec.window_samples).astype(np.float32)
        filters = spec.filterbank()
        used = filters > 0
        self._tables = (
            window,
            np.array([int(f"{i:0{bits}b}"[::-1], 2) for i in range(n)]),
            np.cos(angles).astype(np.float32),
            np.sin(angles).astype(np.float32),
            filters,
            np.stack([used.argmax(1), n + 1 - used[:, ::-1].argmax(1)], axis=1),
        )
        self._silence = np.maximum(filters.sum(1), 1) * np.float32(
            _SILENCE_RMS**2 * window @ window
        )
        self._settings = np.array(
            [spec.range_db, spec.peak_fall_db, spec.floor_rise, spec.floor_fall], np.float32
        )
        self._peak = np.empty(n_streams, np.float32)
        self._floor = np.empty((n_streams, spec.n_bands), np.float32)
        self.reset()

    def reset(self) -> None:
        self._pending: np.ndarray | None = None
        self._peak.fill(-np.inf)
        self._n_warm_up = -(-self.spec.window_samples // self.spec.hop_samples)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Turn finite float32 (n_streams, n_samples) into (n_streams, n_frames, n_bands, 2)."""
        return self.relative_levels(self.band_power(samples))

    def band_power(self, samples: np.ndarray) -> np.ndarray:
        """The first half of push: mel power, shaped (n_streams, n_frames, n_bands)."""
        hop = self.spec.hop_samples
        overlap = self.spec.window_samples - hop
        if len(samples) != self._peak.size:
            raise ValueError(f"expected {self._peak.size} streams, got {len(samples)}")
        if not samples.shape[1]:
            return np.empty((len(samples), 0, self.spec.n_bands), np.float32)
        if self._pending is None:
            # Zeros before a signal with a DC offset would be a click.
            self._pending = np.repeat(samples[:, :1], overlap, axis=1)
        samples = np.concatenate([self._pending, samples], axis=1, dtype=np.float32)
        n_frames = (samples.shape[1] - overlap) // hop
        self._pending = samples[:, n_frames * hop :].copy()
        power = np.empty((len(samples), n_frames, self.spec.n_bands), np.float32)
        _band_power(samples, hop, *self._tables, power)
        return power

    def relative_levels(self, power: np.ndarray) -> np.ndarray:
        """The second half of push. Training imitates microphones between the two."""
        out = np.empty((*power.shape, N_CHANNELS), np.float32)
        _relative_levels(
            power, self._silence, self._settings, self._n_warm_up, self._peak, self._floor, out
        )
        self._n_warm_up = max(0, self._n_warm_up - power.shape[1])
        return out
