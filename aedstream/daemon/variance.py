"""The power of a source's audio, for its status. NumPy would take five passes over it."""

import numpy as np

from ..kernels.cache import kernel

# Each place in a row of this many samples has sums of its own, so that they run side by side.
_ROW_SAMPLES = 64


@kernel
def variance(samples: np.ndarray) -> float:
    """Of float32 (n_samples,), which must not be empty."""
    dc_offset = samples[0]  # or it would swamp a faint sound's sums
    sums = np.zeros(_ROW_SAMPLES, np.float32)
    squares = np.zeros(_ROW_SAMPLES, np.float32)
    for first in range(0, samples.size, _ROW_SAMPLES):
        row = samples[first : first + _ROW_SAMPLES]
        for i in range(row.size):
            sample = row[i] - dc_offset
            sums[i] += sample
            squares[i] += sample * sample
    mean = 0.0
    mean_square = 0.0
    for i in range(_ROW_SAMPLES):
        mean += sums[i] / samples.size
        mean_square += squares[i] / samples.size
    return mean_square - mean * mean
