"""The compile options and the disk cache of all compiled code.

A `kernel` is an entry point that Python calls. An `inline_function` is inlined into the kernels that call it, and
remains an ordinary function in Python. Neither may use the features listed in `numba_internals.UNUSED_PASSES`.
"""

import functools
import hashlib
import logging
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba.extending import register_jitable

from fastcart.kernels.numba_internals import (
    NO_RUNTIME_OPTIONS,
    IrOnlyCompiler,
    KernelCompiler,
    enable_disk_cache,
    get_compile_target,
)

# `fastmath` is explicit because an inline function would otherwise inherit it from a user's loop.
COMPILE_OPTIONS = frozendict(error_model="numpy", fastmath=False, **NO_RUNTIME_OPTIONS)

COMPILED_PACKAGES = ("kernels", "learners")  # Their sources are hashed into the cache key.
# Numba's settings that have one of these words in their name do not affect the CPU's machine code.
IRRELEVANT_SETTING_WORDS = ("CACHE", "CUDA", "THREAD")

HAS_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
IS_JIT_ENABLED = not numba.config.DISABLE_JIT

logger = logging.getLogger("fastcart")


def inline_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from compiled code, which inlines it."""
    register = register_jitable(forceinline=True, pipeline_class=IrOnlyCompiler, **COMPILE_OPTIONS)
    return cast(Function, register(function))


def shared_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from compiled code without forcing inlining, so that its call sites share one copy."""
    return cast(
        Function, register_jitable(forceinline=False, pipeline_class=IrOnlyCompiler, **COMPILE_OPTIONS)(function)
    )


def kernel[Function: Callable[..., Any]](function: Function, *variant: object, nogil: bool = True) -> Function:
    """Compile a function on its first call, or load it from the disk cache.

    Call a kernel with one signature only. Numba's cache has no lock, so processes that save different signatures
    concurrently can swap their entries.

    Args:
        function: The function to compile.
        variant: For a closure, the values that distinguish it from the other closures of its factory.
        nogil: Whether a call releases the GIL.

    Returns:
        The dispatcher or, with `NUMBA_DISABLE_JIT=1`, the Python function.
    """
    if not IS_JIT_ENABLED:
        return np.errstate(all="ignore")(function)  # Compiled arithmetic wraps and overflows without a warning.
    # Numba keys its cache on the name and on the function's own file, so it would miss an edited callee and confuse
    # the closures of one factory.
    function.__qualname__ = "-".join(map(str, (function.__name__, *variant, _compute_cache_key())))
    dispatcher = numba.njit(nogil=nogil, pipeline_class=KernelCompiler, **COMPILE_OPTIONS)(function)
    enable_disk_cache(dispatcher)
    return cast(Function, dispatcher)


def require_jit(feature: str) -> None:
    """Raise ValueError, naming `feature`, if Numba's compiler is disabled. Code on SIMD vectors needs it."""
    if not IS_JIT_ENABLED:
        raise ValueError(
            f"{feature} runs on SIMD vectors, which need Numba's compiler, but NUMBA_DISABLE_JIT is set; "
            "unset it, and debug a jitted function through its py_func attribute"
        )


@functools.cache
def has_avx512() -> bool:
    """Return whether kernels are compiled for AVX-512."""
    return "+avx512f" in get_compile_target().features


@functools.cache
def warn_if_fma_is_emulated() -> None:
    """Log a warning, once per process, if the target has no fused multiply-add instruction."""
    target = get_compile_target()
    if IS_JIT_ENABLED and target.triple.startswith("x86_64") and "+fma" not in target.features:
        logger.warning(
            'This CPU has no FMA instructions, so arithmetic="fast" and neural networks emulate them: the results '
            'are the same, but tens of times slower. arithmetic="exact" avoids that, except in networks. '
            "A virtual machine can usually expose the host's CPU model instead."
        )


@functools.cache
def _compute_cache_key() -> str:
    """Hash everything that determines the machine code: sources, target, C library, compiler and its settings."""
    root = Path(__file__).parents[1]
    sources = [path.read_bytes() for name in COMPILED_PACKAGES for path in sorted((root / name).rglob("*.py"))]
    settings = {
        name: value
        for name, value in sorted(vars(numba.config).items())
        if name.isupper() and not any(word in name for word in IRRELEVANT_SETTING_WORDS)
    }
    inputs = sources, get_compile_target(), HAS_GLIBC, numba.__version__, llvmlite.__version__, settings
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
