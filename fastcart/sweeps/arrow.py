"""Arrow arrays from NumPy arrays and strings. `pa.array` would import pandas, which takes longer than a small sweep."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

type NullMask = NDArray[np.bool_] | None


def make_primitive_array(values: NDArray[Any], null_mask: NullMask = None) -> Any:
    """Return an array of numbers or booleans. Contiguous numbers are not copied."""
    data = _pack_bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values).data)
    buffers: Any = [_make_validity_buffer(null_mask), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def make_string_array(values: Sequence[str], null_mask: NullMask = None) -> Any:
    """Return an array of UTF-8 strings."""
    text = "".join(values)
    sizes = map(len, values if text.isascii() else map(str.encode, values))
    offsets = np.fromiter(itertools.accumulate(sizes, initial=0), np.int32, len(values) + 1)  # Overflow raises.
    buffers: Any = [_make_validity_buffer(null_mask), pa.py_buffer(offsets.data), pa.py_buffer(text.encode())]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def make_list_array(list_type: Any, items: Any, item_counts: NDArray[np.int64]) -> Any:
    """Return the array of `list_type` whose list `i` holds the next `item_counts[i]` of `items`."""
    offsets = np.zeros(len(item_counts) + 1, np.int64)
    item_counts.cumsum(out=offsets[1:])
    return pa.LargeListArray.from_arrays(make_primitive_array(offsets), items, type=list_type)


def _make_validity_buffer(null_mask: NullMask) -> pa.Buffer | None:
    return None if null_mask is None else _pack_bits(~null_mask)


def _pack_bits(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little").data)
