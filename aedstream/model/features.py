"""Specs for the features slot, whose stage turns audio into frames."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from .spec import Share, Spec, require

# The dither of 16-bit audio lies just under this level, and anything quieter reads as silence.
SILENCE_RMS = 2e-5
# Relative frames hold each band's level below the recent peak, and above the noise floor.
N_CHANNELS = 2
# The mel scale is linear below about this frequency, and logarithmic above it.
_MEL_CORNER_HZ = 700


class FeatureSpec(Spec, frozen=True, kw_only=True):
    """What every kind of features has. Frame n ends at sample (n + 1) * hop_samples."""

    sample_rate_hz: Annotated[int, Meta(ge=1000, le=384_000)] = 16000
    window_samples: Annotated[int, Meta(ge=16, le=16384)] = 480
    hop_samples: Annotated[int, Meta(ge=1)] = 160
    n_bands: Annotated[int, Meta(ge=1, le=512)] = 64
    low_hz: float = 60.0
    high_hz: float = 7400.0

    @property
    def frame_shape(self) -> tuple[int, int]:
        """(bands, channels)"""
        raise NotImplementedError

    @property
    def fft_size(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()

    @property
    def frame_rate_hz(self) -> float:
        return self.sample_rate_hz / self.hop_samples

    def check(self) -> None:
        self.check_limits()
        require(0 <= self.low_hz < self.high_hz <= self.sample_rate_hz / 2, "band")
        self._check_hop()

    def _check_hop(self) -> None:
        require(self.hop_samples <= self.window_samples, "hop")

    def for_display(self) -> "RelativeMelSpec":
        """The usual number of mel bands over the same range, whatever this kind of frame holds."""
        return RelativeMelSpec(
            sample_rate_hz=self.sample_rate_hz,
            window_samples=self.window_samples,
            hop_samples=min(self.hop_samples, self.window_samples),
            low_hz=self.low_hz,
            high_hz=self.high_hz,
        )

    def band_edges_hz(self) -> np.ndarray:
        """Band b rises from edge b, peaks at edge b + 1 and falls to edge b + 2."""
        low = self.low_hz + _MEL_CORNER_HZ
        high = self.high_hz + _MEL_CORNER_HZ
        return np.geomspace(low, high, self.n_bands + 2) - _MEL_CORNER_HZ

    def band_centres_hz(self) -> np.ndarray:
        return self.band_edges_hz()[1:-1]

    def filterbank(self) -> np.ndarray:
        """Triangular weights, shaped (n_bands, fft_size // 2 + 1)."""
        bins_hz = np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate_hz)
        edges = self.band_edges_hz()
        bands = [np.interp(bins_hz, edges[b : b + 3], [0, 1, 0]) for b in range(self.n_bands)]
        return np.array(bands, np.float32)


class RelativeMelSpec(FeatureSpec, frozen=True, kw_only=True, tag="relative"):
    """Log-mel levels that do not depend on the microphone's gain. The built-in model has these.

    Anything over range_db below the recent peak reads as silence, and that peak falls by
    peak_fall_db a frame. Each frame, a band's noise floor moves toward its level by the share
    floor_rise or floor_fall.
    """

    range_db: Annotated[float, Meta(ge=1, le=200)] = 64.0
    peak_fall_db: Annotated[float, Meta(ge=0, le=200)] = 0.08
    floor_rise: Share = 0.002
    floor_fall: Share = 0.06

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.n_bands, N_CHANNELS
