"""Makes sure that numba has somewhere to keep its compiled kernels."""

import atexit
import logging
import os
import sys
from pathlib import Path


def _is_writable(path: Path) -> bool:
    """Whether the folder can be written to, or made."""
    nearest = next(p for p in (path, *path.parents) if os.path.exists(p))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def ensure_kernel_cache() -> None:
    """numba tries the package, then the user's cache, and then refuses to define any kernel."""
    user = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()
    places = Path(__file__).parent / "detector" / "__pycache__", user
    if (
        sys.platform != "linux"
        or os.environ.get("NUMBA_CACHE_DIR")
        or any(map(_is_writable, places))
    ):
        return
    import shutil
    import tempfile

    from numba.core.config import reload_config

    os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="aedstream-")
    reload_config()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    logging.getLogger(__name__).warning(
        "no cache is writable, so every start compiles; set NUMBA_CACHE_DIR to a folder of your own"
    )
