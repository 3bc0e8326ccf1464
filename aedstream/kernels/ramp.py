"""A soft threshold, for use inside kernels."""

from .cache import inline_kernel


@inline_kernel
def ramp(value: float, limits: tuple[float, float]) -> float:
    """0 up to the first of limits, 1 from the second on, and a straight line between."""
    low, high = limits
    return min(1.0, max(0.0, (value - low) / (high - low)))
