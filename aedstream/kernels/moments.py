"""The level of some audio, in one pass. NumPy would take five."""

from math import isfinite

import numpy as np

from .cache import lean_kernel
from .simd import LANES, lane_sum, load, multiply_add, splat


@lean_kernel
def mean_and_mean_square(samples: np.ndarray) -> tuple[float, float]:
    """Of one or more contiguous float32. If any is not finite, they count as silence."""
    dc_offset = samples[0]  # or it would swamp a faint sound's sums
    sums = splat(0.0)
    squares = splat(0.0)
    n_in_vectors = samples.size - samples.size % LANES
    for first in range(0, n_in_vectors, LANES):
        values = load(samples, first) - splat(dc_offset)
        sums = sums + values
        squares = multiply_add(values, values, squares)
    total = np.float64(lane_sum(sums))
    total_square = np.float64(lane_sum(squares))
    for i in range(n_in_vectors, samples.size):
        value = samples[i] - dc_offset
        total += value
        total_square += value * value
    if not isfinite(total_square):
        return 0.0, 0.0
    shift = total / samples.size
    variance = total_square / samples.size - shift * shift
    mean = dc_offset + shift
    return mean, variance + mean * mean
