"""A polyphase filter, which gives each output the taps for its place between two inputs."""

import numpy as np

from .cache import kernel
from .simd import LANES, lane_sum, load, multiply_add, splat


@kernel
def polyphase_filter(
    samples: np.ndarray, taps: np.ndarray, up: int, down: int, phase: int, out: np.ndarray
) -> None:
    """Fill out (n_out,) from samples (n_samples,), at up / down times their rate.

    Output i lies (phase + i * down) / up samples in. The whole part of that is the first sample
    that it reads, and the fraction picks a row of taps (n_phases, n_taps). n_taps is a multiple of
    LANES, and phase is below up.
    """
    n_phases, n_taps = taps.shape
    for first_out in range(min(up, out.size)):
        first_sample, fraction = divmod(phase + first_out * down, up)
        first_tap = fraction * n_phases // up * n_taps
        # These taps come round again after each period of up outputs and down samples. Four
        # periods share each load of them, and the last one stands in for any that are missing.
        last = (out.size - 1 - first_out) // up
        for a in range(0, last + 1, 4):
            b = min(a + 1, last)
            c = min(a + 2, last)
            d = min(a + 3, last)
            sum_a = sum_b = sum_c = sum_d = splat(np.float32(0))
            for tap in range(0, n_taps, LANES):
                weights = load(taps, first_tap + tap)
                i = first_sample + tap
                sum_a = multiply_add(load(samples, i + a * down), weights, sum_a)
                sum_b = multiply_add(load(samples, i + b * down), weights, sum_b)
                sum_c = multiply_add(load(samples, i + c * down), weights, sum_c)
                sum_d = multiply_add(load(samples, i + d * down), weights, sum_d)
            out[first_out + a * up] = lane_sum(sum_a)
            out[first_out + b * up] = lane_sum(sum_b)
            out[first_out + c * up] = lane_sum(sum_c)
            out[first_out + d * up] = lane_sum(sum_d)
