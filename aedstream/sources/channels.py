"""Any number of channels to one."""

from typing import Any

import numpy as np

from ..errors import AedstreamError
from ..kernels.cache import kernel

# Correlation is measured over about this many samples.
_MEMORY_SAMPLES = 4096
_DECAY = 1 - 1 / _MEMORY_SAMPLES
# A change of polarity takes this long, so that it does not click.
_FADE_SAMPLES = 64
_GAIN_STEP = 2 / _FADE_SAMPLES
# A channel is turned over below the first correlation, and back above the second. The space
# between them keeps it from flipping to and fro.
_TURN_OVER_BELOW = -0.6
_TURN_BACK_ABOVE = -0.3
# A larger product is no audio, and would spoil the running sums for a long time.
_MAX_PRODUCT = 1e30
# Keeps the sums from decaying, in silence, into denormal numbers, which are slow.
_TINY = 1e-18
# What each channel carries forward. The mix is the sum of the channels before it.
_CHANNEL_STATE = np.dtype(
    [
        ("power", np.float64),  # decaying sums, over the changes from sample to sample
        ("mix_power", np.float64),
        ("cross_power", np.float64),
        ("polarity", np.float64),  # 1, or -1 to turn the channel over
        ("gain", np.float64),  # on its way to the polarity
        ("last_sample", np.float64),
        ("last_mix", np.float64),
    ]
)


@kernel
def _add_channel(samples: np.ndarray, state: Any, mix: np.ndarray) -> None:
    """Add one channel's samples to mix, both (n_samples,), and carry its state forward in place."""
    # Local variables stay in registers, which a record's fields would not.
    power = state.power
    mix_power = state.mix_power
    cross_power = state.cross_power
    polarity = state.polarity
    gain = state.gain
    last_sample = state.last_sample
    last_mix = state.last_mix

    for i in range(mix.size):
        sample = np.float64(samples[i])
        # Differences, so that a DC offset says nothing about polarity.
        change = sample - last_sample
        mix_change = mix[i] - last_mix
        last_sample = sample
        last_mix = mix[i]
        if abs(change * mix_change) < _MAX_PRODUCT:  # NaN fails the test too
            power = power * _DECAY + (change * change + _TINY)
            mix_power = mix_power * _DECAY + (mix_change * mix_change + _TINY)
            cross_power = cross_power * _DECAY + (change * mix_change + _TINY)
        limit = _TURN_OVER_BELOW if polarity > 0 else _TURN_BACK_ABOVE
        # This is correlation < limit, squared to spare a root.
        if cross_power < 0 and cross_power * cross_power > limit * limit * power * mix_power:
            polarity = -1.0
        else:
            polarity = 1.0
        if gain != polarity:
            gain += polarity * _GAIN_STEP
        mix[i] += gain * sample

    state.power = power
    state.mix_power = mix_power
    state.cross_power = cross_power
    state.polarity = polarity
    state.gain = gain
    state.last_sample = last_sample
    state.last_mix = last_mix


@kernel
def _mix(samples: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Turn (n_samples, n_channels) into (n_samples,). states is (n_channels,)."""
    n_samples, n_channels = samples.shape
    mix = samples[:, 0].astype(np.float64)
    for channel in range(1, n_channels):
        _add_channel(samples[:, channel], states[channel], mix)
    out = np.empty(n_samples, np.float32)
    for i in range(n_samples):
        out[i] = mix[i] / n_channels
    return out


def _new_states(n_channels: int) -> np.ndarray:
    states = np.zeros(n_channels, _CHANNEL_STATE)
    states["polarity"] = 1
    states["gain"] = 1
    return states


class Downmixer:
    """Averages channels, after turning over any that would cancel those before it.

    Equal channels stay exact, and the result does not depend on how the input is cut. With channel,
    which counts from 1, it takes that one alone.
    """

    def __init__(self, channel: int | None = None) -> None:
        self._channel = channel
        self._states = _new_states(0)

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
        if len(self._states) != samples.shape[1]:
            self._states = _new_states(samples.shape[1])
        return _mix(np.ascontiguousarray(samples, np.float32), self._states)
