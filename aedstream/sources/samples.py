"""Arrays of samples, as other programs hand them over."""

import numpy as np

from ..errors import AedstreamError

MAX_CHANNELS = 64


def as_floats(samples: np.ndarray) -> np.ndarray:
    """Check (n_samples,) or (n_samples, n_channels), and scale integer PCM to within ±1."""
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise AedstreamError(
            f"samples are {samples.dtype} {samples.shape}; give an array of numbers"
        )
    if samples.ndim == 2 and not 0 < samples.shape[1] <= MAX_CHANNELS:
        raise AedstreamError(f"samples are shaped {samples.shape}; give (n_samples, n_channels)")
    # No converter has more than 32 bits, so int64 is 16-bit PCM that came through a Python list.
    n_bits = 16 if samples.itemsize == 8 else 8 * samples.itemsize
    return scale_to_floats(samples, n_bits)


def scale_to_floats(samples: np.ndarray, n_bits: int) -> np.ndarray:
    """Return float32. Integers are PCM of n_bits, and are scaled to within ±1."""
    if samples.dtype == np.float32:
        return samples
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return samples.astype(np.float32)
    floats = np.multiply(samples, 2.0 ** (1 - n_bits), dtype=np.float32)
    if samples.dtype.kind == "u":
        floats -= 1  # unsigned PCM is silent at half of its range
    return floats
