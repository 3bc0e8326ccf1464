"""Kernels that count no references, which would cost a small one more than its work."""

from collections.abc import Callable
from typing import Any

from .cache import _compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no array, and gets none from a call."""
    return _compiled(function, _nrt=False, forceinline=False)
