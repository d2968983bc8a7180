"""Loads and stores between SIMD vectors and flat, contiguous arrays.

`array[lane_slice]` is consecutive elements, and `array[vector]` gathers or scatters at the vector's indices.
Negative indices do not wrap around. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastcart.kernels.numba_internals import emit_stack_variable, emit_unpack_tuple, register_iternext
from fastcart.kernels.simd.vector import (
    INT32,
    INT64,
    CodeEmitter,
    SimdVector,
    Type,
    Value,
    define_builtin,
    primitive,
)


class LaneSliceType(types.Type):  # type: ignore[misc]
    """`width` consecutive lanes, represented by the index of the first."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"LaneSlice({width})")


class LaneSliceIterator(types.SimpleIteratorType):  # type: ignore[misc]
    """The type that `iter_lane_slices` returns."""

    def __init__(self, width: int) -> None:
        super().__init__(f"LaneSliceIterator({width})", LaneSliceType(width))


@register_model(LaneSliceType)
class _LaneSliceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, slice_type: LaneSliceType) -> None:
        super().__init__(manager, slice_type, INT64)


@register_model(LaneSliceIterator)
class _LaneSliceIteratorModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, iterator_type: LaneSliceIterator) -> None:
        members = [("cursor", types.EphemeralPointer(types.int64)), ("count", types.int64)]
        super().__init__(manager, iterator_type, members)


@primitive
def iter_lane_slices(count_type: Type, width_type: Type) -> Any:
    """Iterate over `count` lanes, a constant `width` at a time. The last slice may extend past `count`."""
    if not isinstance(width_type, types.IntegerLiteral):
        return None
    iterator_type = LaneSliceIterator(width_type.literal_value)

    def emit(code: CodeEmitter, count: Value, _width: Value) -> Value:
        members = emit_stack_variable(code.builder, INT64(0)), code.cast(count, count_type, types.int64)
        iterator = code.context.get_value_type(iterator_type)(ir.Undefined)
        for index, member in enumerate(members):
            iterator = code.builder.insert_value(iterator, member, index)
        return iterator

    return iterator_type, emit


def _emit_next_slice(_context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    cursor, count = emit_unpack_tuple(builder, arguments[0])
    first_lane = builder.load(cursor)
    result.set_valid(builder.icmp_signed("<", first_lane, count))
    result.yield_(first_lane)
    builder.store(builder.add(first_lane, INT64(signature.args[0].yield_type.width)), cursor)


register_iternext(LaneSliceIterator, _emit_next_slice)


@primitive
def make_lane_slice(start_type: Type, width_type: Type) -> Any:
    """Return the slice of a constant `width` that begins at the index `start`."""
    if not isinstance(width_type, types.IntegerLiteral):
        return None
    return LaneSliceType(width_type.literal_value), lambda code, start, _: code.cast(start, start_type, types.int64)


def _get_lane_pointers(code: CodeEmitter, array_type: Type, array: Value, indices: Value, count: int) -> list[Value]:
    """Return a pointer to `count` consecutive elements for each index of a vector."""
    offsets = [code.builder.zext(index, INT64) for index in code.split(indices)]
    return code.get_pointers(array_type, array, offsets, count)


def _define_load(array_type: Type, index_type: Type) -> Any:
    def emit(code: CodeEmitter, array: Value, index: Value) -> Value:
        if isinstance(index_type, LaneSliceType):
            return code.builder.load(code.get_pointer(array_type, array, index, index_type.width), align=1)
        pointers = _get_lane_pointers(code, array_type, array, index, 1)
        return code.join([code.builder.load(pointer) for pointer in pointers])

    return SimdVector(array_type.dtype, index_type.width), emit


def _define_store(array_type: Type, index_type: Type, value_type: Type) -> Any:
    def emit(code: CodeEmitter, array: Value, index: Value, value: Value) -> Value:
        vector = code.cast(value, value_type, SimdVector(array_type.dtype, index_type.width))
        if isinstance(index_type, LaneSliceType):
            code.builder.store(vector, code.get_pointer(array_type, array, index, index_type.width), align=1)
        else:
            pointers = _get_lane_pointers(code, array_type, array, index, 1)
            for element, pointer in zip(code.split(vector), pointers, strict=True):
                code.builder.store(element, pointer)
        return code.context.get_dummy_value()

    return types.none, emit


define_builtin(operator.getitem, _define_load, (types.Array, LaneSliceType), (types.Array, SimdVector))
define_builtin(
    operator.setitem, _define_store, (types.Array, LaneSliceType, types.Type), (types.Array, SimdVector, types.Type)
)


@primitive
def load_pair(array_type: Type, index_type: Type) -> Any:
    """Return `array[index], array[index + 1]` for a vector of indices, with one load per lane."""
    result_type = types.UniTuple(SimdVector(array_type.dtype, index_type.width), 2)

    def emit(code: CodeEmitter, array: Value, index: Value) -> Value:
        pointers = _get_lane_pointers(code, array_type, array, index, 2)
        interleaved = code.concatenate([code.builder.load(pointer, align=1) for pointer in pointers])
        return code.context.make_tuple(code.builder, result_type, code.deinterleave(interleaved))

    return result_type, emit


@primitive
def prefetch(array_type: Type, index_type: Type) -> Any:
    """Start loading `array[index]` into the cache, without waiting for it."""

    def emit(code: CodeEmitter, array: Value, index: Value) -> Value:
        builder, byte_pointer = code.builder, ir.IntType(8).as_pointer()
        pointer = code.get_pointer(array_type, array, code.cast(index, index_type, types.int64), 1)
        signature = ir.FunctionType(ir.VoidType(), [byte_pointer, INT32, INT32, INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        for_reading, highest_locality, data_cache = INT32(0), INT32(3), INT32(1)
        builder.call(function, [builder.bitcast(pointer, byte_pointer), for_reading, highest_locality, data_cache])
        return code.context.get_dummy_value()

    return types.none, emit


def _emit_mask_bits(code: CodeEmitter, mask: Value) -> Value:
    return code.builder.zext(code.builder.bitcast(mask, ir.IntType(getattr(mask.type, "count", 1))), INT64)


@primitive
def get_mask_bits(_mask_type: Type) -> Any:
    """Return a uint64 whose bit `k` is element `k` of the mask."""
    return types.uint64, _emit_mask_bits


@primitive
def get_lane_bits(_mask_type: Type, _slice_type: Type) -> Any:
    """Return `get_mask_bits(mask)` shifted to the lanes of a slice, which must lie within the first 64."""
    return types.uint64, lambda code, mask, first_lane: code.builder.shl(_emit_mask_bits(code, mask), first_lane)
