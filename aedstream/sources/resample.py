"""Any rate to the model's rate."""

import math
from functools import lru_cache

import numpy as np

from ..errors import AedstreamError
from ..kernels.polyphase import polyphase_filter

# Rates beyond these come from a damaged header, and would take much memory to resample.
MIN_RATE_HZ = 1_000
MAX_RATE_HZ = 768_000
# The filter is a sinc under a Kaiser window, with the figures that FFmpeg's has.
# From 48 to 16 kHz it loses 0.4 dB at 7 kHz, 2 dB at 7.4 kHz, 61 dB at 9 kHz and 90 dB from 9.4.
_CUTOFF_OF_NYQUIST = 0.97
_ZERO_CROSSINGS = 16
_KAISER_BETA = 9
# Rows of taps are whole vectors on any processor.
_TAPS_MULTIPLE = 16
# Only an odd and high rate, such as 96,001 Hz, needs more. Its outputs then share rows of taps,
# which moves them by a nanosecond or two.
_MAX_TAPS = 1 << 21
# Designing all of those at once would take over 100 MB.
_PHASES_AT_ONCE = 64


@lru_cache(8)
def _design_taps(up: int, down: int) -> tuple[np.ndarray, int]:
    """Return taps (n_phases, n_taps), and how many of them lie after the output's place."""
    cutoff = min(1, _CUTOFF_OF_NYQUIST * up / down)
    n_after = math.ceil(_ZERO_CROSSINGS / cutoff)
    n_taps = _TAPS_MULTIPLE * math.ceil(2 * n_after / _TAPS_MULTIPLE)
    n_phases = min(up, _MAX_TAPS // n_taps)
    taps = np.zeros((n_phases, n_taps), np.float32)
    for first in range(0, n_phases, _PHASES_AT_ONCE):
        phases = np.arange(first, min(first + _PHASES_AT_ONCE, n_phases))
        distances = np.arange(1 - n_after, 1 + n_after) - phases[:, None] / n_phases
        window = np.i0(_KAISER_BETA * np.sqrt(1 - (distances / n_after) ** 2))
        weights = np.sinc(cutoff * distances) * window
        taps[phases, -2 * n_after :] = weights / weights.sum(axis=1, keepdims=True)
    return taps, n_after


class Resampler:
    """Holds back about 1 ms, and shifts no sample in time.

    The result does not depend on how the input is cut.
    """

    def __init__(self, from_hz: int, to_hz: int) -> None:
        if not MIN_RATE_HZ <= from_hz <= MAX_RATE_HZ:
            raise AedstreamError(
                f"the sample rate is {from_hz} Hz; use {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz"
            )
        common_hz = math.gcd(from_hz, to_hz)
        self._up = to_hz // common_hz
        self._down = from_hz // common_hz
        if self._up != self._down:
            self._taps, self._n_after = _design_taps(self._up, self._down)
            # The kernel is loaded now, so that the first block is on time.
            nothing = np.empty(0, np.float32)
            polyphase_filter(nothing, self._taps, self._up, self._down, 0, nothing)
        self.reset()

    def reset(self) -> None:
        # The input from the first sample that the next output reads, and that output's phase.
        self._held = np.empty(0, np.float32)
        self._phase = 0

    def push(self, samples: np.ndarray) -> np.ndarray:
        """Resample mono float32."""
        if self._up == self._down or not samples.size:
            return samples
        n_taps = self._taps.shape[1]
        if not self._held.size:
            # The first sample is drawn out backwards, so that a DC offset makes no click.
            self._held = np.full(n_taps - self._n_after - 1, samples[0], np.float32)
        samples = np.concatenate([self._held, samples], dtype=np.float32)
        n_starts = max(0, samples.size - n_taps + 1)
        n_out = max(0, math.ceil((n_starts * self._up - self._phase) / self._down))
        out = np.empty(n_out, np.float32)
        polyphase_filter(samples, self._taps, self._up, self._down, self._phase, out)
        n_used, self._phase = divmod(self._phase + n_out * self._down, self._up)
        self._held = samples[n_used:].copy()
        return out

    def flush(self) -> np.ndarray:
        """Return what was held back, and start a new stream."""
        if not self._held.size:
            return np.empty(0, np.float32)
        tail = self.push(np.full(self._n_after, self._held[-1]))
        self.reset()
        return tail
