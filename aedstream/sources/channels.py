"""Any number of channels to one."""

from typing import Any

import numpy as np

from ..errors import AedstreamError
from ..kernels.cache import kernel
from ..kernels.simd import LANES, lane_sum, load, multiply_add, splat, store

# Polarity is judged after each run of this many samples. A change fades in over the next run, so
# that it does not click.
_RUN_SAMPLES = 32
_FADE = np.arange(1, _RUN_SAMPLES + 1, dtype=np.float32) / _RUN_SAMPLES
# Correlation is measured over about this many samples.
_MEMORY_SAMPLES = 4096
_DECAY = 1 - _RUN_SAMPLES / _MEMORY_SAMPLES
# A channel is turned over below the first correlation, and back above the second. The space
# between them keeps it from flipping to and fro.
_TURN_OVER_BELOW = -0.6
_TURN_BACK_ABOVE = -0.3
# A run with more power is no audio, and would spoil the running sums for a long time.
_MAX_POWER = 1e30
# Keeps the sums from decaying, in silence, into denormal numbers, which are slow.
_TINY = 1e-18
# What each channel carries forward. The mix is the average of the channels before it.
_CHANNEL_STATE = np.dtype(
    [
        ("power", np.float64),  # decaying sums, over the changes from sample to sample
        ("mix_power", np.float64),
        ("cross_power", np.float64),
        ("polarity", np.float32),  # 1, or -1 to turn the channel over
        ("old_polarity", np.float32),  # that of the run before
        ("last_mix", np.float32),  # at the end of the last whole run
        ("held", np.float32, 1 + _RUN_SAMPLES),  # that run's last sample, and those since
    ]
)


@kernel
def _mix(samples: np.ndarray, n_held: int, states: np.ndarray, rows: np.ndarray) -> None:
    """Average samples (n_samples, n_channels), and carry states (n_channels,) forward in place.

    The last n_held samples before these began a run, which is mixed afresh. Each of rows
    (3, n_columns) takes the sample before that run, then the held samples, then the new ones, and
    has room to finish the last run. The mix of channels 0 to c is left in row c % 2.
    """
    n_samples, n_channels = samples.shape
    n_whole = (n_held + n_samples) // _RUN_SAMPLES * _RUN_SAMPLES
    for channel in range(n_channels):
        state = states[channel]
        row = rows[2 if channel else 0]
        for i in range(1 + n_held):
            row[i] = state.held[i]
        new_part = row[1 + n_held :]
        for i in range(n_samples):
            new_part[i] = samples[i, channel]
        for i in range(1 + _RUN_SAMPLES):
            state.held[i] = row[n_whole + i]
        if channel:
            mix = rows[(channel - 1) % 2]
            _add_channel(row, mix, n_whole, channel + 1, state, rows[channel % 2])


@kernel
def _add_channel(
    samples: np.ndarray, mix: np.ndarray, n_whole: int, n_mixed: int, state: Any, out: np.ndarray
) -> None:
    """Fill out with the average of n_mixed channels, of which samples is the last.

    The arrays are rows of _mix. Their first n_whole samples are whole runs, and one more is begun.
    """
    mix[0] = state.last_mix
    state.last_mix = mix[n_whole]
    share = splat(np.float32(1 / n_mixed))
    for first in range(1, n_whole + 2, _RUN_SAMPLES):
        old_gain = splat(state.old_polarity)
        gain_change = splat(state.polarity) - old_gain
        powers = mix_powers = cross_powers = splat(np.float32(0))
        for offset in range(0, _RUN_SAMPLES, LANES):
            i = first + offset
            sample = load(samples, i)
            mixed = load(mix, i)
            gain = multiply_add(gain_change, load(_FADE, offset), old_gain)
            # As a running average, so that equal channels stay exact.
            store(out, i, multiply_add(gain * sample - mixed, share, mixed))
            # Differences, so that a DC offset says nothing about polarity.
            change = sample - load(samples, i - 1)
            mix_change = mixed - load(mix, i - 1)
            powers = multiply_add(change, change, powers)
            mix_powers = multiply_add(mix_change, mix_change, mix_powers)
            cross_powers = multiply_add(change, mix_change, cross_powers)
        if first > n_whole:
            return  # this run is judged once it is whole

        power = lane_sum(powers)
        mix_power = lane_sum(mix_powers)
        if power + mix_power < _MAX_POWER:  # NaN fails the test too
            state.power = state.power * _DECAY + (power + _TINY)
            state.mix_power = state.mix_power * _DECAY + (mix_power + _TINY)
            state.cross_power = state.cross_power * _DECAY + (lane_sum(cross_powers) + _TINY)
        limit = _TURN_OVER_BELOW if state.polarity > 0 else _TURN_BACK_ABOVE
        state.old_polarity = state.polarity
        # This is correlation < limit, squared to spare a root.
        squared_limit = limit * limit * state.power * state.mix_power
        if state.cross_power < 0 and state.cross_power * state.cross_power > squared_limit:
            state.polarity = -1
        else:
            state.polarity = 1


def _new_states(n_channels: int) -> np.ndarray:
    states = np.zeros(n_channels, _CHANNEL_STATE)
    states["polarity"] = 1
    states["old_polarity"] = 1
    return states


class Downmixer:
    """Averages channels, after turning over any that would cancel those before it.

    Equal channels stay exact, and the result does not depend on how the input is cut. With channel,
    which counts from 1, it takes that one alone.
    """

    def __init__(self, channel: int | None = None) -> None:
        self._channel = channel
        self._states = _new_states(0)
        self._n_held = 0

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Turn (n_samples,) or (n_samples, n_channels) into float32 (n_samples,)."""
        if self._channel:
            columns = samples.reshape(len(samples), -1)
            n_channels = columns.shape[1]
            if self._channel > n_channels:
                raise AedstreamError(
                    f"there is no channel {self._channel}; choose 1 to {n_channels}"
                )
            samples = columns[:, self._channel - 1]
        if samples.ndim == 1 or samples.shape[1] == 1:
            return samples.reshape(-1).astype(np.float32, copy=False)
        n_samples, n_channels = samples.shape
        if len(self._states) != n_channels:
            self._states = _new_states(n_channels)
            self._n_held = 0
        first = 1 + self._n_held
        rows = np.empty((3, first + n_samples + _RUN_SAMPLES), np.float32)
        _mix(np.ascontiguousarray(samples, np.float32), self._n_held, self._states, rows)
        self._n_held = (self._n_held + n_samples) % _RUN_SAMPLES
        return rows[(n_channels - 1) % 2, first : first + n_samples].copy()
