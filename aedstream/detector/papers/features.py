"""The features of Xia et al. 2018 (table 2) and of Yu et al. 2017."""

import numpy as np

from ...kernels.cache import kernel
from ...kernels.fft import band_power, plan_fft
from ...model.features import SILENCE_RMS
from ...model.papers import PaperFeatureSpec, XiaFeatureSpec, YuFeatureSpec
from ..spectrum import silent_power
from ..stage import Stage

_N_SUB_BANDS = 4
# Xia's frame has the log bands, their first derivatives, their second ones, and then these.
_CROSSINGS = 0
_BANDWIDTH = 1
_CENTROID = 2
_SUB_BAND_ENERGY = 3
_SUB_BAND_FLUX = _SUB_BAND_ENERGY + _N_SUB_BANDS
_ENERGY = _SUB_BAND_FLUX + _N_SUB_BANDS
# A dropout, however deep, lowers the noise floor as if it were this deep. Levels are natural logs.
_DEEPEST_DROP = -1.0
# The first frame may be half empty, and a floor that starts too low rises slowly.
_FIRST_FLOOR_MARGIN = np.float32(1)


@kernel
def _add_bands(power: np.ndarray, filters: np.ndarray, silence: float, out: np.ndarray) -> None:
    """Add the mean log bands and their derivatives to out. power is (sub-frame, bin)."""
    n_sub_frames, n_bins = power.shape
    n_bands = len(filters)
    levels = np.empty(n_sub_frames)
    for band in range(n_bands):
        for sub_frame in range(n_sub_frames):
            total = silence
            for k in range(n_bins):
                total += filters[band, k] * power[sub_frame, k]
            levels[sub_frame] = np.log(total)
            out[band] += levels[sub_frame] / n_sub_frames
        # The mean of successive differences depends on the two ends alone.
        out[n_bands + band] = (levels[-1] - levels[0]) / (n_sub_frames - 1)
        change_of_slope = levels[-1] - levels[-2] - levels[1] + levels[0]
        out[2 * n_bands + band] = change_of_slope / (n_sub_frames - 2)


@kernel
def _add_spectral_shape(power: np.ndarray, silence: float, extras: np.ndarray) -> None:
    """Add bandwidth and centroid, as shares of the Nyquist frequency, and the sub-bands."""
    n_sub_frames, n_bins = power.shape
    for sub_frame in range(n_sub_frames):
        energy = np.full(_N_SUB_BANDS, silence)
        flux = np.zeros(_N_SUB_BANDS)
        mass = silence
        first_moment = 0.0
        second_moment = 0.0
        for k in range(n_bins):
            value = power[sub_frame, k]
            place = k / (n_bins - 1)
            sub_band = min(_N_SUB_BANDS - 1, int(place * _N_SUB_BANDS))
            energy[sub_band] += value
            if sub_frame > 0:
                flux[sub_band] += (np.sqrt(value) - np.sqrt(power[sub_frame - 1, k])) ** 2
            mass += value
            first_moment += place * value
            second_moment += place**2 * value
        centroid = first_moment / mass
        extras[_BANDWIDTH] += np.sqrt(max(0.0, second_moment / mass - centroid**2)) / n_sub_frames
        extras[_CENTROID] += centroid / n_sub_frames
        for sub_band in range(_N_SUB_BANDS):
            relative_flux = flux[sub_band] / energy[sub_band]
            extras[_SUB_BAND_ENERGY + sub_band] += np.log(energy[sub_band]) / n_sub_frames
            extras[_SUB_BAND_FLUX + sub_band] += relative_flux / (n_sub_frames - 1)


@kernel
def _add_waveform(window: np.ndarray, n_sub_frames: int, extras: np.ndarray) -> None:
    """Add one sub-frame's share of the zero-crossing rate and the log energy."""
    mean = window.mean()
    n_crossings = 0
    sum_of_squares = 0.0
    for i in range(window.size):
        sum_of_squares += (window[i] - mean) ** 2
        if i > 0 and (window[i] > mean) != (window[i - 1] > mean):
            n_crossings += 1
    extras[_CROSSINGS] += n_crossings / (window.size - 1) / n_sub_frames
    extras[_ENERGY] += np.log(sum_of_squares / window.size + SILENCE_RMS**2) / n_sub_frames


@kernel
def _describe_frames(
    samples: np.ndarray,
    power: np.ndarray,
    filters: np.ndarray,
    window_samples: int,
    sub_hop_samples: int,
    silence: float,
    out: np.ndarray,
) -> None:
    """Add to out (frame, value), from samples (frame, sample) and power (frame, sub-frame, bin)."""
    n_frames, n_sub_frames, _ = power.shape
    for frame in range(n_frames):
        extras = out[frame, 3 * len(filters) :]
        _add_bands(power[frame], filters, silence, out[frame])
        _add_spectral_shape(power[frame], silence, extras)
        for sub_frame in range(n_sub_frames):
            start = sub_frame * sub_hop_samples
            _add_waveform(samples[frame, start : start + window_samples], n_sub_frames, extras)


@kernel
def _subtract_floor(levels: np.ndarray, rise: float, fall: float, floor: np.ndarray) -> None:
    """Overwrite levels (n_streams, n_frames, n); carry floor (n_streams, n) forward in place."""
    for stream in range(levels.shape[0]):
        for frame in range(levels.shape[1]):
            for i in range(levels.shape[2]):
                excess = levels[stream, frame, i] - floor[stream, i]
                if excess > 0:
                    floor[stream, i] += excess * rise
                else:
                    floor[stream, i] += max(excess, _DEEPEST_DROP) * fall
                levels[stream, frame, i] = excess


class _NoiseFloor:
    """Measures log levels from a running noise floor, unless the spec keeps the floor still."""

    def __init__(self, spec: PaperFeatureSpec) -> None:
        self._rise = float(spec.floor_rise)
        self._fall = float(spec.floor_fall)
        self._floor: np.ndarray | None = None

    def subtract(self, levels: np.ndarray) -> np.ndarray:
        if not self._rise and not self._fall:
            return levels
        if self._floor is None:
            self._floor = levels[:, 0] + _FIRST_FLOOR_MARGIN
        above_floor = levels.copy()
        _subtract_floor(above_floor, self._rise, self._fall, self._floor)
        return above_floor

    def reset(self) -> None:
        self._floor = None


class XiaFeatures(Stage):
    """Means over the sub-frames of frames that do not overlap."""

    reads = "samples"

    def __init__(self, spec: XiaFeatureSpec, n_streams: int = 1) -> None:
        self._spec = spec
        self._filters = spec.filterbank()
        each_bin_alone = np.eye(self._filters.shape[1], dtype=np.float32)
        self._plan = plan_fft(spec.window_samples, spec.sub_hop_samples, each_bin_alone)
        self._silence = float(SILENCE_RMS**2 * self._plan.window @ self._plan.window)
        self._floor = _NoiseFloor(spec)
        extra_levels = np.array([*range(_SUB_BAND_ENERGY, _SUB_BAND_FLUX), _ENERGY])
        self._level_columns = np.r_[: spec.n_bands, 3 * spec.n_bands + extra_levels]

    def push(self, samples: np.ndarray) -> np.ndarray:
        spec = self._spec
        n_values = spec.frame_shape[1]
        by_frame = np.ascontiguousarray(samples, np.float32).reshape(-1, spec.hop_samples)
        values = np.zeros((len(by_frame), n_values))
        _describe_frames(
            by_frame,
            band_power(self._plan, by_frame),
            self._filters,
            spec.window_samples,
            spec.sub_hop_samples,
            self._silence,
            values,
        )
        frames = values.astype(np.float32).reshape(len(samples), -1, n_values)
        frames[..., self._level_columns] = self._floor.subtract(frames[..., self._level_columns])
        return frames[:, :, None]

    def reset(self) -> None:
        self._floor.reset()


class YuFeatures(Stage):
    """Log-mel bands, and their change since the frame before."""

    reads = "spectrum"

    def __init__(self, spec: YuFeatureSpec, n_streams: int = 1) -> None:
        self._silence = silent_power(spec)
        self._floor = _NoiseFloor(spec)
        self._last: np.ndarray | None = None

    def push(self, power: np.ndarray) -> np.ndarray:
        levels = np.log(power + self._silence)
        before = levels[:, :1] if self._last is None else self._last
        self._last = levels[:, -1:].copy()
        changes = np.diff(levels, axis=1, prepend=before)
        return np.stack([self._floor.subtract(levels), changes], axis=-1)

    def reset(self) -> None:
        self._floor.reset()
        self._last = None
