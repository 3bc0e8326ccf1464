"""A lighter start for the commands that only detect."""

import gc
import os
from importlib import import_module


def import_detector() -> None:
    """Nearly all that its libraries make as they load is kept, so no garbage is looked for in it.

    Looking would take a fifth of a short run, some of it at the start and the rest at exit.
    """
    # No kernel uses BLAS, yet NumPy's would start idle threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    import_module("aedstream.detector.detector")
    gc.freeze()
    gc.enable()
