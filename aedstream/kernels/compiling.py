"""How numba compiles a kernel, which depends on who calls it.

Called from Python, a kernel is an *entry*: machine code that holds every kernel that it calls. So
those *callees* need no machine code of their own, nor a wrapper for Python. numba would make both
at every level of the calls, which is about half of its work.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module do all of this again."""
        module.data_layout = self._codegen._data_layout


class _EntryLibrary(_Library):
    def _get_module_for_linking(self) -> Any:
        """Nothing links to an entry, yet this is cached and loaded. So it has the names alone."""
        module = ir.Module()
        for defined in self.get_defined_functions():
            function = ir.Function(module, ir.FunctionType(ir.VoidType(), []), defined.name)
            ir.IRBuilder(function.append_basic_block()).ret_void()
        return binding.parse_assembly(str(module))


class _CalleeLibrary(_Library):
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
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        """numba holds its one lock meanwhile, so all else that it compiles is a callee."""
        codegen = self.state.targetctx.codegen()
        self.state.library = _EntryLibrary(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        codegen._library_class = _CalleeLibrary
        try:
            return super().compile_extra(function)
        finally:
            del codegen._library_class


class _Callee(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Otherwise each constant that is passed would get a version of its own."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class Entry(CPUDispatcher):
    """As njit with these options. Division by zero gives what it does in NumPy."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        self._options = _OPTIONS | options
        # The wrapper counts references, whether or not the kernel does.
        own_options = self._options | {"nogil": True, "_nrt": True}
        super().__init__(function, targetoptions=own_options, pipeline_class=_EntryCompiler)

    @cached_property
    def _callee(self) -> _Callee:
        return _Callee(self.py_func, targetoptions=self._options | {"no_cpython_wrapper": True})

    @property
    def _numba_type_(self) -> Any:
        """What another kernel finds under this one's name."""
        return types.Dispatcher(self._callee)
