"""A lighter start for the commands that only detect."""

import os


def skip_linear_algebra() -> None:
    """No kernel uses BLAS, yet NumPy's would start idle threads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
