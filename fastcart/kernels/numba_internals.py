"""Every use of Numba's private interfaces. Review this module before raising the cap on Numba in pyproject.toml."""

# ruff: noqa: TID251

import contextlib
import functools
import gc
import logging
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils, typed_passes, untyped_passes
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, DefaultPassBuilder
from numba.core.imputils import RefType, iternext_impl
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import is_jitted, lower_builtin

# Without Numba's runtime no array can be allocated, and none is reference-counted in a hot loop.
NO_RUNTIME_OPTIONS = frozendict(_nrt=False, no_cfunc_wrapper=True)

# Passes for features that no kernel uses. Most of them repeat the liveness analysis even if they change nothing.
UNUSED_PASSES = (
    untyped_passes.WithLifting,  # `with` blocks
    untyped_passes.InlineClosureLikes,  # comprehensions, and functions defined inside compiled code
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,  # `njit(inline="always")`
    untyped_passes.FindLiterallyCalls,  # `literally`
    untyped_passes.LiteralUnroll,  # `literal_unroll`
    untyped_passes.LiteralPropagationSubPipelinePass,  # `isinstance` and `hasattr`
    typed_passes.NopythonRewrites,  # array expressions
)

logger = logging.getLogger("fastcart")


class CompileTarget(NamedTuple):
    """What LLVM generates code for. `features` is a comma-separated list such as "+avx2,-avx512f"."""

    triple: str
    cpu_name: str
    features: str


def get_compile_target() -> CompileTarget:
    """Return the target of this process, which `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` can override."""
    return CompileTarget(*cpu_target.target_context.codegen().magic_tuple())


class _IrOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Unoptimised LLVM IR. Numba's own library would optimise it and generate machine code that nothing calls."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # There is no machine code to store it in.

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@contextlib.contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector, and restore its state afterwards."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class KernelCompiler(Compiler):  # type: ignore[misc]
    """A `pipeline_class` without `UNUSED_PASSES`.

    It suspends garbage collection, which would repeatedly traverse Numba's long-lived modules and IR.
    """

    @_suspend_garbage_collection()
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)  # The first call imports most of Numba.

    @_suspend_garbage_collection()
    def compile_extra(self, function: Any) -> Any:
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [(stage, title) for stage, title in pipeline.passes if stage not in UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


class IrOnlyCompiler(KernelCompiler):
    """A `pipeline_class` that stops at LLVM IR, for functions that are only linked into kernels."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _IrOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _FaultTolerantCache(FunctionCache):  # type: ignore[misc]
    """A disk cache that treats a corrupt entry or a failed write as a cache miss."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba would add a pickle of the closure, which can differ between processes.
        return sig

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler, which takes longer than most training runs.
        rtsys.initialize(target_context)
        try:
            compile_result = self._load_overload(sig, target_context)
        except Exception:  # Unpickling a truncated file can raise nearly any exception.
            compile_result = None
            with contextlib.suppress(OSError):
                self.flush()
        if compile_result is None:
            logger.info("Compiling a kernel for this machine; later calls load it from the cache.")
        return compile_result

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def enable_disk_cache(dispatcher: Any) -> None:
    """Cache a dispatcher's machine code, keyed on its function's `__qualname__` and the signature only."""
    with contextlib.suppress(RuntimeError):  # No cache directory is writable.
        dispatcher._cache = _FaultTolerantCache(dispatcher.py_func)


@functools.cache  # The key also keeps the dispatcher, and so its machine code, alive.
def get_entry_point(dispatcher: Any, signature: tuple[Any, ...]) -> Callable[..., Any]:
    """Compile or load one signature, and return a function that calls it without inspecting the arguments' types.

    Type dispatch takes most of the time of a short call. The caller must pass exactly the types in `signature`.
    """
    return dispatcher.compile(signature) if is_jitted(dispatcher) else dispatcher  # type: ignore[no-any-return]


def register_typing(function: Any, infer_signature: Callable[[Sequence[Any]], Any]) -> None:
    """Type calls of `function` with `infer_signature(argument_types)`, which returns None to reject them."""
    members = {"key": function, "generic": lambda _template, argument_types, _keywords: infer_signature(argument_types)}
    infer_global(function, types.Function(type(function.__name__, (AbstractTemplate,), members)))


def register_iternext(iterator_type: type, lower: Callable[..., None]) -> None:
    """Lower `next` on an iterator type with `lower(context, builder, signature, arguments, result)`."""
    lower_builtin("iternext", iterator_type)(iternext_impl(RefType.UNTRACKED)(lower))


def emit_stack_variable(builder: Any, initial_value: Any) -> Any:
    """Allocate a variable in the function's entry block, initialise it here, and return its address."""
    return cgutils.alloca_once_value(builder, initial_value)


def emit_bounds_check(context: Any, builder: Any, index: Any, length: Any) -> None:
    """Raise IndexError at run time unless `0 <= index < length`."""
    cgutils.do_boundscheck(context, builder, index, length)


def emit_range_loop(builder: Any, count: Any) -> Any:
    """Return a context manager that emits its body as a loop over `range(count)`; its value has the `index`."""
    return cgutils.for_range(builder, count)


def emit_unpack_tuple(builder: Any, value: Any) -> list[Any]:
    """Return the members of a tuple."""
    return list(cgutils.unpack_tuple(builder, value))
