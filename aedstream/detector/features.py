"""The default features stage: band power to levels that do not depend on the microphone's gain."""

from math import ceil
from typing import NamedTuple

import numpy as np

from ..kernels.cache import kernel, lean_kernel
from ..model.features import N_CHANNELS, RelativeMelSpec
from .spectrum import quick_decibels, silent_power
from .stage import Stage

_BELOW_PEAK = 0
_ABOVE_FLOOR = 1
# The range below the peak is scaled to -2 to 2, which suits a net's input.
_SCALED_RANGE = 4
_SCALED_BOTTOM = np.float32(-_SCALED_RANGE / 2)


class LevelState(NamedTuple):
    """peak_db (n_streams,) and floor_db (n_streams, n_bands) are carried forward in place.

    The first windows are partly padding, so the floor starts afresh for n_warm_up (1,) frames.
    """

    silence: np.ndarray
    range_db: np.float32
    peak_fall_db: np.float32
    floor_rise: np.float32
    floor_fall: np.float32
    n_warm_up: np.ndarray
    peak_db: np.ndarray
    floor_db: np.ndarray


@lean_kernel
def _scale_frame(
    state: LevelState,
    level_db: np.ndarray,
    peak_db: np.float32,
    floor_db: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill out (n_bands * N_CHANNELS,), and move floor_db on. It and level_db are by band."""
    scale = np.float32(_SCALED_RANGE / state.range_db)
    bottom_db = peak_db - state.range_db
    for band in range(level_db.size):
        excess_db = level_db[band] - floor_db[band]
        rate = state.floor_rise if excess_db > 0 else state.floor_fall
        floor_db[band] += excess_db * rate
        audible_db = max(level_db[band], bottom_db)
        over_bottom_db = audible_db - bottom_db
        over_floor_db = audible_db - max(floor_db[band], bottom_db)
        out[N_CHANNELS * band + _BELOW_PEAK] = over_bottom_db * scale + _SCALED_BOTTOM
        out[N_CHANNELS * band + _ABOVE_FLOOR] = over_floor_db * scale


@kernel
def advance_levels(state: LevelState, power: np.ndarray) -> np.ndarray:
    """Turn (n_streams, n_frames, n_bands) into (n_streams, n_frames, n_bands, N_CHANNELS)."""
    n_streams, n_frames, n_bands = power.shape
    silence = state.silence
    n_warm_up = state.n_warm_up[0]
    state.n_warm_up[0] = max(0, n_warm_up - n_frames)
    level_db = np.empty(n_bands, np.float32)
    out = np.empty((n_streams, n_frames, n_bands * N_CHANNELS), np.float32)
    for stream in range(n_streams):
        floor_db = state.floor_db[stream]
        for frame in range(n_frames):
            for band in range(n_bands):
                level_db[band] = quick_decibels(power[stream, frame, band] + silence[band])
            peak_db = state.peak_db[stream] - state.peak_fall_db
            for band in range(n_bands):
                peak_db = max(peak_db, level_db[band])
            state.peak_db[stream] = peak_db
            if frame < n_warm_up:
                for band in range(n_bands):
                    floor_db[band] = level_db[band]
            _scale_frame(state, level_db, peak_db, floor_db, out[stream, frame])
    return out.reshape(n_streams, n_frames, n_bands, N_CHANNELS)


class RelativeMel(Stage):
    """Frames with two channels: level below the recent peak, and level above the noise floor."""

    reads = "spectrum"

    def __init__(self, spec: RelativeMelSpec, n_streams: int = 1) -> None:
        self._n_warm_up = ceil(spec.window_samples / spec.hop_samples)
        self.state = LevelState(
            silence=silent_power(spec),
            range_db=np.float32(spec.range_db),
            peak_fall_db=np.float32(spec.peak_fall_db),
            floor_rise=np.float32(spec.floor_rise),
            floor_fall=np.float32(spec.floor_fall),
            n_warm_up=np.zeros(1, np.int64),
            peak_db=np.empty(n_streams, np.float32),
            floor_db=np.empty((n_streams, spec.n_bands), np.float32),
        )
        self.reset()

    def push(self, power: np.ndarray) -> np.ndarray:
        if power.shape[::2] != self.state.floor_db.shape:
            raise ValueError(f"power {power.shape} has the wrong number of streams or bands")
        return advance_levels(self.state, power)

    def reset(self) -> None:
        self.state.peak_db.fill(-np.inf)
        self.state.n_warm_up[0] = self._n_warm_up
