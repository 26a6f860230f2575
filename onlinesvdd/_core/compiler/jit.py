"""The decorators for compiled code: its flags and its cache."""

import contextlib
import functools
import hashlib
import importlib
import inspect
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar, cast

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher

from onlinesvdd._core.compiler import cache
from onlinesvdd._core.compiler.linking import Entry
from onlinesvdd._core.compiler.pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath flag is allowed: they spoil `exp`, hide NaN, or make rounding depend on inlining.
# Compiled code allocates nothing, so it needs no runtime to count references.
_FLAGS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_CORE_IMPORT = re.compile(r"^from (onlinesvdd\._core\.\w+\.\w+) import", re.MULTILINE)


@functools.cache
def source_digest(module: str) -> str:
    """Digest a module's source together with every compiled module that it imports."""
    source = inspect.getsource(importlib.import_module(module))  # This also reads from a zip.
    digest = hashlib.sha256(source.encode())
    for imported in _CORE_IMPORT.findall(source):
        digest.update(source_digest(imported).encode())
    return digest.hexdigest()[:12]


class _Library(JITCodeLibrary):
    """An entry's code, optimised in one round where Numba has two to prune reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes = self._passes(unrolls=True)
                passes.getFunctionPassManager().run(function, passes)

    def _optimize_final_module(self) -> None:
        # Loops of a fixed length are unrolled by now. The others are mostly short, and unrolling
        # them only adds code and branches.
        passes = self._passes(unrolls=False)
        passes.getModulePassManager().run(self._final_module, passes)

    def _passes(self, *, unrolls: bool) -> Any:
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.loop_unrolling = unrolls
        return binding.create_pass_builder(self._codegen._tm, options)


class _LinkOnlyLibrary(_Library):
    """Code that only waits to be linked into an entry.

    Numba would optimise it and emit machine code again at every level of the call tree, which
    doubles the cold compile.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        # With no machine code there is no environment pointer to set.
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class _EntryCompiler(Pipeline):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _LinkOnlyCompiler(Pipeline):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


class Inner(CPUDispatcher):
    """A function that only compiled code can call."""

    def __call__(self, *args: Any) -> NoReturn:
        raise TypeError(f"Python cannot call {self.__name__}; make it an @entry")


def jit(function: Function) -> Function:
    """Compile `function` as part of each entry that calls it."""
    options = _FLAGS | {"no_cpython_wrapper": True}
    return cast(Function, Inner(function, targetoptions=options, pipeline_class=_LinkOnlyCompiler))


def entry(function: Function, *, nogil: bool = False) -> Function:
    """Compile `function` when it is first called, by Python too, and keep the result on disk.

    Its callers share that one copy, so this also suits a large function with many callers.
    """
    # Numba checks only the function's own file, and would reuse code whose callee has changed.
    function.__qualname__ += "_" + source_digest(function.__module__)
    options = _FLAGS | {"nogil": nogil}
    dispatcher = Entry(function, targetoptions=options, pipeline_class=_EntryCompiler)
    # With no writable folder Numba raises, and each process compiles for itself.
    with contextlib.suppress(RuntimeError, ValueError, OSError):
        dispatcher._cache = cache.Cache(function)
    return dispatcher


def entry_nogil(function: Function) -> Function:
    """Like `entry`, for a loop over many rows: other threads run meanwhile."""
    return entry(function, nogil=True)
