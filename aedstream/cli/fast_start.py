"""A lighter start for the commands that only detect."""

import os
import sys
from importlib import import_module

_BLAS = "scipy.linalg.cython_blas"


def skip_linear_algebra() -> None:
    """No kernel uses BLAS, yet numba would import SciPy's, and NumPy's would start idle threads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if _BLAS not in sys.modules:
        sys.modules[_BLAS] = None  # type: ignore[assignment]  # importing it now fails at once
        try:
            import_module("numba.np.arraymath")
        finally:
            del sys.modules[_BLAS]
