"""Arrays for SIMD code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64


def allocate_aligned(
    shape: int | tuple[int, ...], dtype: DTypeLike, allocate: Callable[..., NDArray[Any]] = np.zeros
) -> NDArray[Any]:
    """Return an array that starts on a cache line, so that no vector spans two. `allocate` may be `np.empty`."""
    count = math.prod(shape) if isinstance(shape, tuple) else shape
    memory = allocate(count * np.dtype(dtype).itemsize + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % CACHE_LINE_BYTES)
