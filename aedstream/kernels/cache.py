"""Compiles kernels with numba, and keeps them on disk for as long as no kernel's source changes.

numba's own cache looks at a kernel's file alone, yet the machine code holds every kernel that it
calls. Here each cached file is named for the content of all the files that use numba or this
module, and of kernels/ and model/. A constant that a kernel reads must be defined in one of those.
"""

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from llvmlite import binding
from numba.core import caching, config
from numba.core.runtime import _nrt_python

from .compiling import Entry

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])
_KERNEL_IMPORTS = (b"from numba", b"import inline_kernel", b"import kernel", b"import lean_kernel")
_FOLDERS_OF_CONSTANTS = ("kernels", "model")


def kernel(function: Function) -> Function:
    """Compile a function, at its first call, to machine code that releases the GIL."""
    return _compiled(function, _nrt=True, forceinline=False)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no array, and gets none from a call. It then counts no references."""
    return _compiled(function, _nrt=False, forceinline=False)


def inline_kernel(function: Function) -> Function:
    """A lean kernel that is copied into each kernel that calls it, for the innermost loops."""
    return _compiled(function, _nrt=False, forceinline=True)


def is_cached(entry: Any) -> bool:
    """Whether some version of this kernel has been compiled for this processor."""
    if config.DISABLE_JIT:
        return True
    processor = entry.targetctx.codegen().magic_tuple()
    return any(key[1] == processor for key in entry.cache._cache_file._load_index())


def say_if_compiling(entry: Any) -> None:
    """Call it before the first of many kernels, to explain the wait if there is to be one."""
    if not entry.overloads and not is_cached(entry):
        log.info("compiling for this processor; that is done once, and can take a minute or more")


@cache
def source_stamp() -> str:
    """A digest of every source file that can change a kernel."""
    digest = hashlib.sha256()
    for path in sorted(Path(str(files("aedstream"))).rglob("*.py")):
        source = path.read_bytes()
        has_kernels = any(marker in source for marker in _KERNEL_IMPORTS)
        if has_kernels or path.parent.name in _FOLDERS_OF_CONSTANTS:
            digest.update(source)
    return digest.hexdigest()[:16]


class _Files(caching.CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{source_stamp()}-{super().get_filename_base(fullname, abiflags)}"

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """The callees' environments are never used, and loading them would import much of numba."""
        *needed, _environments = super().reduce(compiled)
        return *needed, ()


class _Cache(caching.FunctionCache):
    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first set its whole compiler up, which takes 0.1 s and 35 MB."""
        _link_runtime()
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Files of other sources go. A full disk only means compiling again next time."""
        with suppress(OSError):
            for path in Path(self.cache_path).glob("*.nb[ci]"):
                if not path.name.startswith(source_stamp()):
                    path.unlink(missing_ok=True)
            super().save_overload(signature, compiled)


@cache
def _link_runtime() -> None:
    """Tell LLVM where the C functions are by which compiled code manages its arrays."""
    for name, address in _nrt_python.c_helpers.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class _CachedEntry(Entry):
    """Most kernels are never called from Python, so each finds its cache only when it is."""

    @cached_property
    def cache(self) -> _Cache:
        try:
            return _Cache(self.py_func)
        except RuntimeError:  # numba can write neither beside the package nor in the user's cache
            _use_temporary_cache()
            return _Cache(self.py_func)

    def compile(self, signature: Any) -> Any:
        self._cache = self.cache
        return super().compile(signature)


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    return function if config.DISABLE_JIT else _CachedEntry(function, **options)


def _use_temporary_cache() -> None:
    folder = tempfile.mkdtemp(prefix="aedstream-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = folder
    config.reload_config()
    log.warning(
        "no cache is writable, so every start compiles; set NUMBA_CACHE_DIR to a folder of your own"
    )
