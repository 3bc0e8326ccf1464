"""How numba compiles a kernel, which depends on who calls it.

Called from Python, a kernel becomes machine code that holds every kernel that it calls. So those
need no machine code of their own, nor a wrapper for Python. numba would make both at every level
of the calls, which is over half of its work.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _EntryLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do all of this again."""
        module.data_layout = self._codegen._data_layout


class _CalleeLibrary(_EntryLibrary):
    """Code that is only ever linked into a caller's, and optimised there."""

    @property
    def codegen(self) -> "_CalleeLibrary":
        return self

    def set_env(self, _name: str, _environment: Any) -> None:
        """It is for Python's objects, which only a wrapper uses."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _EntryCompiler(Compiler):
    library_class: type[_EntryLibrary] = _EntryLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)


class _CalleeCompiler(_EntryCompiler):
    library_class = _CalleeLibrary


class _Callee(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Otherwise each constant that is passed would get a version of its own."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class _Entry(CPUDispatcher):
    callee: _Callee

    @property
    def _numba_type_(self) -> Any:
        """What another kernel finds under this one's name."""
        return types.Dispatcher(self.callee)


def make_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """As njit with these options. Division by zero gives what it does in NumPy."""
    options = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options
    entry = _Entry(function, targetoptions=options | {"nogil": True}, pipeline_class=_EntryCompiler)
    entry.callee = _Callee(
        function,
        targetoptions=options | {"no_cpython_wrapper": True},
        pipeline_class=_CalleeCompiler,
    )
    return entry
