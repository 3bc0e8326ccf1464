"""Samples to log-mel frames that do not depend on the microphone's gain or DC offset."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, Protocol

import numpy as np

from ..kernels.cache import kernel
from ..kernels.fft import Spectrum, measure

N_CHANNELS = 2
# The dither of 16-bit audio lies just under this level, and anything quieter reads as silence.
SILENCE_RMS = 2e-5
# Full scale is 1. The limit admits floats that hold 32-bit integers, and keeps their power finite.
_MAX_SAMPLE = np.float32(2**31)


@dataclass(frozen=True)
class FeatureSpec:
    """Frame n ends at sample (n + 1) * hop_samples.

    kind is relative for this module's frames, and xia or yu for those papers'. Xia's frames are
    averages over windows that lie sub_hop_samples apart.
    """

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
    kind: Literal["relative", "xia", "yu"] = "relative"
    sub_hop_samples: int = 160

    @property
    def frame_shape(self) -> tuple[int, int]:
        """(bands, channels)"""
        return (1, 3 * self.n_bands + 12) if self.kind == "xia" else (self.n_bands, N_CHANNELS)

    @property
    def fft_size(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()

    @property
    def frame_rate_hz(self) -> float:
        return self.sample_rate_hz / self.hop_samples

    def for_display(self) -> "FeatureSpec":
        """64 mel bands over the same range, whatever this kind of frame holds."""
        hop = min(self.hop_samples, self.window_samples)
        return FeatureSpec(
            self.sample_rate_hz, self.window_samples, hop, 64, self.low_hz, self.high_hz
        )

    def band_edges_hz(self) -> np.ndarray:
        """Band b rises from edge b, peaks at edge b + 1 and falls to edge b + 2."""
        return np.geomspace(self.low_hz + 700, self.high_hz + 700, self.n_bands + 2) - 700

    def filterbank(self) -> np.ndarray:
        """Triangular weights, shaped (n_bands, fft_size // 2 + 1)."""
        bins_hz = np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate_hz)
        edges = self.band_edges_hz()
        bands = [np.interp(bins_hz, edges[b : b + 3], [0, 1, 0]) for b in range(self.n_bands)]
        return np.array(bands, np.float32)


@kernel
def take_steps(queue: Any, samples: np.ndarray) -> np.ndarray:
    """Return whole steps of what waits and then samples, with absurd ones made zero.

    queue holds the rest (n_streams, step size), how much that is, and each last sample.
    """
    rest, n_waiting, last = queue
    n_old, n_new = n_waiting[0], samples.shape[1]
    n_left = (n_old + n_new) % rest.shape[1]
    steps = np.empty((len(rest), n_old + n_new - n_left), np.float32)
    for stream in range(len(rest) if n_new else 0):
        source, whole, n_taken = samples[stream], steps[stream], max(0, n_new - n_left)
        for i in range(n_old if whole.size else 0):
            whole[i] = rest[stream, i]
        fresh, left = whole[n_old:], rest[stream, n_left - (n_new - n_taken) :]
        for i in range(n_taken):
            fresh[i] = source[i] if abs(source[i]) <= _MAX_SAMPLE else 0  # NaN fails the test too
        for i in range(n_taken, n_new):
            left[i - n_taken] = source[i] if abs(source[i]) <= _MAX_SAMPLE else 0
        last[stream, 0] = rest[stream, n_left - 1] if n_left else whole[-1]
    n_waiting[0] = n_left
    return steps


@kernel
def advance_mel(state: Any, samples: np.ndarray) -> np.ndarray:
    """MelPower.push. state has the samples that later frames need, and their count: -1 at first."""
    spectrum, tail, n_kept = state
    hop, overlap = spectrum[0], spectrum[1].size - spectrum[0]
    if n_kept[0] < 0 and samples.shape[1]:
        n_kept[0] = overlap
        for stream in range(len(tail)):
            tail[stream] = samples[stream, 0]  # zeros before a DC offset would be a click
    n_old = max(0, n_kept[0])
    joined = np.empty((len(tail), n_old + samples.shape[1]), np.float32)
    for stream in range(len(tail)):
        for i in range(n_old):
            joined[stream, i] = tail[stream, i]
        source, target = samples[stream], joined[stream, n_old:]
        for i in range(source.size):
            target[i] = source[i]
    power = measure(spectrum, joined)
    if n_kept[0] >= 0:
        n_kept[0] = joined.shape[1] - power.shape[1] * hop
        for stream in range(len(tail)):
            for i in range(n_kept[0]):
                tail[stream, i] = joined[stream, power.shape[1] * hop + i]
    return power


@kernel
def advance_levels(state: Any, power: np.ndarray) -> np.ndarray:
    """Return (n_streams, n_frames, n_bands, 2): each band's level against peak and floor.

    peak (n_streams,) and floor (n_streams, n_bands), in dB, are carried forward in place.
    The floor starts afresh at each frame until warm_up has been counted down.
    """
    silence, settings, warm_up, peak, floor = state
    out = np.empty((power.shape[0], power.shape[1], power.shape[2], N_CHANNELS), np.float32)
    n_warm_up, warm_up[0] = warm_up[0], max(0, warm_up[0] - power.shape[1])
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
    return out


@lru_cache(8)
def _spectrum_for(spec: FeatureSpec) -> tuple[Spectrum, np.ndarray]:
    """The mel spectrum, and each band's power in silence."""
    filters = spec.filterbank()
    spectrum = Spectrum(spec.window_samples, spec.hop_samples, filters)
    unit = np.float32(SILENCE_RMS**2 * spectrum.window @ spectrum.window)
    return spectrum, np.maximum(filters.sum(1), 1) * unit


class Extractor(Protocol):
    def push(self, samples: np.ndarray) -> np.ndarray:
        """Turn finite float32 (n_streams, n_samples) into (n_streams, n_frames, *frame_shape)."""

    def reset(self) -> None: ...


class MelPower:
    """Any amount of (n_streams, n_samples) in, mel power (n_streams, n_frames, n_bands) out."""

    def __init__(self, spec: FeatureSpec, n_streams: int = 1) -> None:
        spectrum, self.silence = _spectrum_for(spec)
        tail = np.empty((n_streams, spec.window_samples), np.float32)
        self.state = spectrum.tables, tail, np.array([-1])

    def reset(self) -> None:
        self.state[2][0] = -1

    def push(self, samples: np.ndarray) -> np.ndarray:
        if len(samples) != len(self.state[1]):
            raise ValueError(f"expected {len(self.state[1])} streams, got {len(samples)}")
        return advance_mel(self.state, np.ascontiguousarray(samples, np.float32))


class FeatureExtractor:
    """Frames with two channels: level below the recent peak, and level above the noise floor.

    power is the mel power behind the frames that were last returned.
    """

    power: np.ndarray

    def __init__(self, spec: FeatureSpec, n_streams: int = 1) -> None:
        self.spec, self.mel = spec, MelPower(spec, n_streams)
        settings = spec.range_db, spec.peak_fall_db, spec.floor_rise, spec.floor_fall
        self._warm_up, self._peak = np.zeros(1, np.int64), np.empty(n_streams, np.float32)
        floor = np.empty((n_streams, spec.n_bands), np.float32)
        self.state = (
            self.mel.silence,
            np.array(settings, np.float32),
            self._warm_up,
            self._peak,
            floor,
        )
        self.reset()

    def reset(self) -> None:
        self.mel.reset()
        self._peak.fill(-np.inf)
        self._warm_up[0] = -(-self.spec.window_samples // self.spec.hop_samples)

    def push(self, samples: np.ndarray) -> np.ndarray:
        return self.relative_levels(self.mel.push(samples))

    def relative_levels(self, power: np.ndarray) -> np.ndarray:
        """The second half of push. Training imitates microphones between the two."""
        self.power = power
        return advance_levels(self.state, power)
