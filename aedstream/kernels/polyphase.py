"""A polyphase filter, which gives each output the taps for its place between two inputs."""

import numpy as np

from .cache import kernel
from .lane_sum import lane_sum
from .simd import LANES, load, multiply_add, splat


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
    whole_step = down // up
    phase_step = down % up
    rows_per_phase = n_phases / up
    first = 0
    for i in range(out.size):
        first_tap = int(phase * rows_per_phase) * n_taps
        total = splat(np.float32(0))
        for tap in range(0, n_taps, LANES):
            total = multiply_add(load(samples, first + tap), load(taps, first_tap + tap), total)
        out[i] = lane_sum(total)
        first += whole_step
        phase += phase_step
        if phase >= up:
            phase -= up
            first += 1
