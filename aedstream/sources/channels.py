"""Any number of channels to one."""

import numpy as np

from ..errors import AedstreamError
from ..kernels.cache import kernel

# Correlation is judged over about this many samples, and a change of polarity takes _FADE.
_MEMORY, _FADE = 4096, 64
_OPPOSED, _NO_LONGER = 0.6, 0.3
# For each channel: its power, that of those before it, their product, the sign wanted, the gain
# on its way there, and the last sample of both.
_FIRST_STATE = (0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0)


@kernel
def _mix(samples: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Turn (n_samples, n_channels) into (n_samples,), and carry states forward in place."""
    out = np.empty(len(samples), np.float32)
    total = samples[:, 0].astype(np.float64)
    for channel in range(1, samples.shape[1]):
        own, rest, cross, sign, gain, last, last_rest = states[channel]
        for i in range(out.size):
            sample = np.float64(samples[i, channel])
            # Differences, so that a DC offset says nothing about polarity.
            a, b = sample - last, total[i] - last_rest
            last, last_rest = sample, total[i]
            if abs(a * b) < 1e30:  # NaN fails the test too
                own = own * (1 - 1 / _MEMORY) + (a * a + 1e-18)
                rest = rest * (1 - 1 / _MEMORY) + (b * b + 1e-18)
                cross = cross * (1 - 1 / _MEMORY) + (a * b + 1e-18)
            limit = _OPPOSED if sign > 0 else _NO_LONGER
            sign = -1.0 if cross < 0 and cross * cross > limit * limit * own * rest else 1.0
            if gain != sign:
                gain += sign * (2 / _FADE)
            total[i] += gain * sample
        for i, value in enumerate((own, rest, cross, sign, gain, last, last_rest)):
            states[channel, i] = value
    for i in range(out.size):
        out[i] = total[i] / samples.shape[1]
    return out


class Downmixer:
    """Averages channels, after turning over any that would cancel those before it.

    Equal channels stay exact, and the result does not depend on how the input is cut. With channel,
    which counts from 1, it takes that one alone.
    """

    def __init__(self, channel: int | None = None) -> None:
        self._channel = channel
        self._states = np.empty(0)

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Turn (n_samples,) or (n_samples, n_channels) into float32 (n_samples,)."""
        if self._channel:
            columns = samples.reshape(len(samples), -1)
            if self._channel > (count := columns.shape[1]):
                raise AedstreamError(f"there is no channel {self._channel}; choose 1 to {count}")
            samples = columns[:, self._channel - 1]
        if samples.ndim == 1 or samples.shape[1] == 1:
            return samples.reshape(-1).astype(np.float32, copy=False)
        if len(self._states) != samples.shape[1]:
            self._states = np.tile(_FIRST_STATE, (samples.shape[1], 1))
        return _mix(np.ascontiguousarray(samples, np.float32), self._states)
