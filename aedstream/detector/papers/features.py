"""The features of Xia et al. 2018 (table 2) and of Yu et al. 2017."""

import numpy as np

from ...kernels.cache import kernel
from ...kernels.fft import Spectrum
from ..features import SILENCE_RMS, FeatureSpec, MelPower

_N_SUB_BANDS = 4


@kernel
def _describe(
    samples: np.ndarray,
    power: np.ndarray,
    filters: np.ndarray,
    window: int,
    hop: int,
    silence: float,
    out: np.ndarray,
) -> None:
    """Fill out (n_frames, 3 * n_bands + 12) with means over each frame's sub-frames.

    samples is (n_frames, frame length) and power (n_frames, n_sub_frames, n_bins). In order: log
    bands, their two derivatives, zero-crossing rate, bandwidth and centroid as shares of the
    Nyquist frequency, four log sub-band energies, their four fluxes, and the log energy.
    """
    n_sub, n_bins = power.shape[1:]
    n = filters.shape[0]
    bands, energy, flux = np.empty(n), np.empty(_N_SUB_BANDS), np.empty(_N_SUB_BANDS)
    levels = np.empty((n_sub, n))
    for frame in range(out.shape[0]):
        total = np.zeros(out.shape[1])
        for sub in range(n_sub):
            bands[:], energy[:], flux[:] = silence, silence, 0.0
            mass, first, second = silence, 0.0, 0.0
            for k in range(n_bins):
                value, place = power[frame, sub, k], k / (n_bins - 1)
                part = min(_N_SUB_BANDS - 1, int(place * _N_SUB_BANDS))
                for band in range(n):
                    bands[band] += filters[band, k] * value
                energy[part] += value
                if sub:
                    flux[part] += (np.sqrt(value) - np.sqrt(power[frame, sub - 1, k])) ** 2
                mass, first, second = mass + value, first + place * value, second + place**2 * value
            piece = samples[frame, sub * hop : sub * hop + window]
            mean, crossings, spread = piece.mean(), 0, 0.0
            for i in range(window):
                spread += (piece[i] - mean) ** 2
                crossings += i > 0 and (piece[i] > mean) != (piece[i - 1] > mean)
            for band in range(n):
                levels[sub, band] = np.log(bands[band])
                total[band] += levels[sub, band] / n_sub
            total[3 * n] += crossings / (window - 1) / n_sub
            total[3 * n + 1] += np.sqrt(max(0.0, second / mass - (first / mass) ** 2)) / n_sub
            total[3 * n + 2] += first / mass / n_sub
            for part in range(_N_SUB_BANDS):
                total[3 * n + 3 + part] += np.log(energy[part]) / n_sub
                total[3 * n + 7 + part] += flux[part] / energy[part] / (n_sub - 1)
            total[3 * n + 11] += np.log(spread / window + SILENCE_RMS**2) / n_sub
        for band in range(n):
            # The mean of successive differences depends on the two ends alone.
            track = levels[:, band]
            total[n + band] = (track[-1] - track[0]) / (n_sub - 1)
            total[2 * n + band] = (track[-1] - track[-2] - track[1] + track[0]) / (n_sub - 2)
        for i in range(total.size):
            out[frame, i] = total[i]


@kernel
def _subtract_floor(levels: np.ndarray, rise: float, fall: float, floor: np.ndarray) -> None:
    """Overwrite levels (n_streams, n_frames, n); carry floor (n_streams, n) forward in place."""
    for stream in range(levels.shape[0]):
        for frame in range(levels.shape[1]):
            for i in range(levels.shape[2]):
                excess = levels[stream, frame, i] - floor[stream, i]
                # A dropout, however deep, lowers the floor only a little.
                floor[stream, i] += excess * rise if excess > 0 else max(excess, -1.0) * fall
                levels[stream, frame, i] = excess


class _Floor:
    """Measures log levels from a running noise floor, unless the spec keeps the floor still."""

    def __init__(self, spec: FeatureSpec) -> None:
        self._rates = float(spec.floor_rise), float(spec.floor_fall)
        self.level: np.ndarray | None = None

    def subtract(self, levels: np.ndarray) -> np.ndarray:
        if any(self._rates):
            levels = levels.copy()
            if self.level is None:
                # The first frame may be half empty, and a floor that starts too low rises slowly.
                self.level = levels[:, 0] + np.float32(1)
            _subtract_floor(levels, *self._rates, self.level)
        return levels


class XiaFeatures:
    """Takes one or more whole frames, which do not overlap."""

    def __init__(self, spec: FeatureSpec) -> None:
        self._spec, self._filters = spec, spec.filterbank()
        bins = np.eye(self._filters.shape[1], dtype=np.float32)
        self._spectrum = Spectrum(spec.window_samples, spec.sub_hop_samples, bins)
        self._floor, n = _Floor(spec), spec.n_bands
        self._levels = np.r_[:n, 3 * n + 3 : 3 * n + 7, 3 * n + 11]
        self._silence = float(SILENCE_RMS**2 * self._spectrum.window @ self._spectrum.window)

    def push(self, samples: np.ndarray) -> np.ndarray:
        spec = self._spec
        frames = np.ascontiguousarray(samples, np.float32).reshape(-1, spec.hop_samples)
        out = np.empty((len(frames), spec.frame_shape[1]), np.float32)
        sizes = spec.window_samples, spec.sub_hop_samples
        _describe(frames, self._spectrum.measure(frames), self._filters, *sizes, self._silence, out)
        streams = out.reshape(len(samples), -1, out.shape[1])
        streams[..., self._levels] = self._floor.subtract(streams[..., self._levels])
        return streams[:, :, None]

    def reset(self) -> None:
        self._floor.level = None


class YuFeatures:
    """Log-mel bands, and their change since the frame before."""

    _last: np.ndarray | None

    def __init__(self, spec: FeatureSpec, n_streams: int) -> None:
        self._mel, self._floor = MelPower(spec, n_streams), _Floor(spec)
        self.reset()

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Takes at least one whole frame."""
        levels = np.log(self._mel.push(samples) + self._mel.silence)
        before = levels[:, :1] if self._last is None else self._last
        self._last = levels[:, -1:].copy()
        return np.stack(
            [self._floor.subtract(levels), np.diff(levels, axis=1, prepend=before)], axis=-1
        )

    def reset(self) -> None:
        self._mel.reset()
        self._floor.level = None
        self._last = None
