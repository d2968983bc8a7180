"""Accesses to pairs of adjacent array elements, such as two action values, at a vector of 32-bit indices.

A sum of several pairs per lane is cheapest in interleaved form, with one `deinterleave` at the end.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastcart.kernels.simd.vector import INT64, CodeEmitter, SimdVector, Type, Value, primitive


def _get_pair_pointers(code: CodeEmitter, array_type: Type, array: Value, indices: Value) -> list[Value]:
    builder = code.builder
    if isinstance(indices.type, ir.VectorType):
        # Loads are the bottleneck, so each one fetches two indices. All of Numba's targets are little-endian.
        words = code.split(builder.bitcast(indices, ir.VectorType(INT64, indices.type.count // 2)))
        halves = [(builder.and_(word, INT64(2**32 - 1)), builder.lshr(word, INT64(32))) for word in words]
        offsets = [offset for pair in halves for offset in pair]
    else:
        offsets = [builder.zext(indices, INT64)]
    return code.get_pointers(array_type, array, offsets, 2)


@primitive
def load_interleaved(array_type: Type, index_type: Type) -> Any:
    """Return a vector of twice the width, which has `array[index]` and then `array[index + 1]` for each lane."""

    def emit(code: CodeEmitter, array: Value, index: Value) -> Value:
        pointers = _get_pair_pointers(code, array_type, array, index)
        return code.concatenate([code.builder.load(pointer, align=1) for pointer in pointers])

    return SimdVector(array_type.dtype, 2 * index_type.width), emit


@primitive
def deinterleave(vector_type: Type) -> Any:
    """Return the even and the odd elements of a vector."""
    result_type = types.UniTuple(SimdVector(vector_type.dtype, vector_type.width // 2), 2)
    return result_type, lambda code, vector: code.context.make_tuple(
        code.builder, result_type, code.deinterleave(vector)
    )


@primitive
def add_to_pairs(array_type: Type, _index_type: Type, _first_type: Type, _second_type: Type) -> Any:
    """Add the floats `first` to `array[index]` and `second` to `array[index + 1]`. Lanes may have equal indices."""

    def emit(code: CodeEmitter, array: Value, index: Value, first: Value, second: Value) -> Value:
        builder, pointers = code.builder, _get_pair_pointers(code, array_type, array, index)
        for pointer, *increments in zip(pointers, code.split(first), code.split(second), strict=True):
            builder.store(builder.fadd(builder.load(pointer, align=1), code.join(increments)), pointer, align=1)
        return code.context.get_dummy_value()

    return types.none, emit
