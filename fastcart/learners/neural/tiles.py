"""The register tiles of the matrix products, as LLVM instructions.

Every sum has one order, whatever the tile's shape or the CPU's register width: a chain of fused multiply-adds in
ascending index order and, for a sum over samples, then a fixed tree over the lanes.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from numba import types

from fastcart.kernels.numba_internals import emit_range_loop, emit_stack_variable, emit_unpack_tuple
from fastcart.kernels.simd.memory import LaneSliceType
from fastcart.kernels.simd.vector import INT32, INT64, CodeEmitter, SimdVector, Type, Value, primitive
from fastcart.learners.neural.layout import LANE_COUNT

ROW = SimdVector(types.float32, LANE_COUNT)
FLOATS, INDICES = types.float32[::1], types.int64[::1]

type Factors = tuple[list[Value], list[Value]]


@primitive
def limit_code_size() -> Any:
    """Stop LLVM from unrolling, vectorizing and inlining the calling function, which saves seconds of compile time."""

    def emit(code: CodeEmitter) -> Value:
        code.builder.function.attributes.add("optsize")
        code.builder.function.attributes.add("noinline")
        return code.context.get_dummy_value()

    return types.none, emit


@primitive
def get_row(index: Type) -> Any:
    """The lane slice of row `index` in a flat float32 array."""
    return LaneSliceType(LANE_COUNT), lambda code, row: code.builder.mul(row, INT64(LANE_COUNT))


@primitive
def reinterpret_as_float(bits: Type) -> Any:
    """The float32 row that has the bits of an int32 row."""
    return ROW, lambda code, value: code.builder.bitcast(value, code.context.get_value_type(ROW))


@primitive
def sqrt(row: Type) -> Any:
    """The correctly rounded square root of each lane."""
    return row, lambda code, value: code.call("sqrt", value)


@primitive
def sum_lanes(row: Type) -> Any:
    """The sum of a row's lanes: lane `i` plus lane `i + 8`, then likewise at distances 4, 2 and 1."""
    return types.float32, lambda code, value: code.builder.extract_element(_emit_lane_sums(code, [value]), INT32(0))


def _emit_lane_sums(code: CodeEmitter, vectors: Sequence[Value]) -> Value:
    """Return a vector whose lane `i` is the sum of `vectors[i]`, as in `sum_lanes`. Their number is a power of 2."""
    distance = vectors[0].type.count
    while distance := distance // 2:
        width, half = vectors[0].type.count, len(vectors) // 2
        if half:  # Two vectors merge into one, in which the lanes that have the bit `distance` belong to the second.
            left = [lane + width if lane & distance else lane for lane in range(width)]
            right = [lane + width - distance if lane & distance else lane + distance for lane in range(width)]
        else:
            left = [lane for lane in range(width) if not lane & distance]
            right = [lane + distance for lane in left]
        vectors = [
            code.builder.fadd(code.shuffle(*pair, left), code.shuffle(*pair, right))
            for pair in zip(vectors[: half or 1], vectors[half:], strict=True)
        ]
    return vectors[0]


def _emit_index(code: CodeEmitter, start: Value, *products: tuple[Value | int, Value | int]) -> Value:
    """Return `start + sum(a * b for a, b in products)`."""
    for factors in products:
        product = code.builder.mul(*(INT64(factor) if isinstance(factor, int) else factor for factor in factors))
        start = code.builder.add(start, product)
    return start


def _emit_row_address(code: CodeEmitter, blocks: Value, row: Value) -> Value:
    return code.get_pointer(FLOATS, blocks, code.builder.mul(row, INT64(LANE_COUNT)), LANE_COUNT)


def _emit_index_load(code: CodeEmitter, indices: Value, start: Value, position: Value | int) -> Value:
    return code.builder.load(code.get_pointer(INDICES, indices, _emit_index(code, start, (position, 1)), 1))


def _emit_outer_products(
    code: CodeEmitter, depth: Value, initial_sums: list[Value], load: Callable[[Value], Factors]
) -> list[Value]:
    """Return `initial_sums[i, j] + sum(left[i] * right[j] for left, right in map(load, range(depth)))`, flattened."""
    builder = code.builder
    sums = [emit_stack_variable(builder, value) for value in initial_sums]
    with emit_range_loop(builder, depth) as loop:
        for total, (left, right) in zip(sums, itertools.product(*load(loop.index)), strict=True):
            builder.store(code.call("fma", left, right, builder.load(total)), total)
    return [builder.load(total) for total in sums]


def define_product_tile(unit_count: int, block_count: int, is_transposed: bool) -> Callable[..., None]:
    """Define a tile of `target[unit] = sum(weights[k, unit] * source[k] for k in terms)`, on rows.

    The units are consecutive, and each sum starts with the bias. If `is_transposed`, the factor is `weights[unit, k]`,
    the units come from a list, and there is no bias.

    Its arguments are `weights` and `matrix`, which is (offset, row stride); `blocks` and `rows`, which is (source,
    target, block stride); `indices` and `lists`, which is the first unit or its position in `indices`, the position of
    the first term, and the number of terms.
    """

    def emit(code: CodeEmitter, *arguments: Value) -> Value:
        builder, (weights, matrix, blocks, rows, indices, lists) = code.builder, arguments
        offset, stride = emit_unpack_tuple(builder, matrix)
        source, target, block_stride = emit_unpack_tuple(builder, rows)
        unit_start, term_start, term_count = emit_unpack_tuple(builder, lists)
        if is_transposed:
            units = [_emit_index_load(code, indices, unit_start, i) for i in range(unit_count)]
        else:
            units = [builder.add(unit_start, INT64(i)) for i in range(unit_count)]

        def load_weights(k: Value) -> list[Value]:
            elements = [(unit, k) if is_transposed else (k, unit) for unit in units]
            offsets = [_emit_index(code, offset, (row, stride), (column, 1)) for row, column in elements]
            scalars = [builder.load(code.get_pointer(FLOATS, weights, index, 1)) for index in offsets]
            return [code.cast(scalar, types.float32, ROW) for scalar in scalars]

        def load_factors(position: Value) -> Factors:
            k = _emit_index_load(code, indices, term_start, position)
            inputs = [_emit_index(code, source, (block, block_stride), (k, 1)) for block in range(block_count)]
            return load_weights(k), [builder.load(_emit_row_address(code, blocks, row), align=4) for row in inputs]

        zero = code.context.get_constant_null(ROW)
        biases = [zero] * unit_count if is_transposed else load_weights(INT64(-1))
        initial_sums = [bias for bias in biases for _ in range(block_count)]
        sums = _emit_outer_products(code, term_count, initial_sums, load_factors)
        for total, (unit, block) in zip(sums, itertools.product(units, range(block_count)), strict=True):
            row = _emit_index(code, target, (block, block_stride), (unit, 1))
            builder.store(total, _emit_row_address(code, blocks, row), align=4)
        return code.context.get_dummy_value()

    @primitive
    def multiply_tile(weights: Type, matrix: Type, blocks: Type, rows: Type, indices: Type, lists: Type) -> Any:
        return types.none, emit

    return multiply_tile


@primitive
def multiply_single_sample(weights: Type, matrix: Type, inputs: Type, indices: Type, terms: Type, units: Type) -> Any:
    """The vector `bias[units] + sum(weights[k, units] * inputs[k] for k in terms)`, for a lane slice of `units`.

    `matrix` is (offset, row stride), and `terms` is the position of the first term in `indices` and their number.
    """

    def emit(code: CodeEmitter, *arguments: Value) -> Value:
        builder, (weights, matrix, inputs, indices, terms, first_unit) = code.builder, arguments
        offset, stride = emit_unpack_tuple(builder, matrix)
        term_start, term_count = emit_unpack_tuple(builder, terms)

        def load_weights(k: Value) -> Value:
            index = _emit_index(code, offset, (first_unit, 1), (k, stride))
            return builder.load(code.get_pointer(FLOATS, weights, index, units.width), align=4)

        def load_factors(position: Value) -> Factors:
            k = _emit_index_load(code, indices, term_start, position)
            value = builder.load(code.get_pointer(FLOATS, inputs, k, 1))
            return [code.broadcast(value, units.width)], [load_weights(k)]

        return _emit_outer_products(code, term_count, [load_weights(INT64(-1))], load_factors)[0]

    return SimdVector(types.float32, units.width), emit


def _emit_addition(code: CodeEmitter, array: Value, index: Value, addend: Value) -> None:
    """Add a scalar or a vector to the elements of a float32 array from `index` on."""
    address = code.get_pointer(FLOATS, array, index, getattr(addend.type, "count", 1))
    code.builder.store(code.builder.fadd(code.builder.load(address, align=4), addend), address, align=4)


def _emit_scatter_addition(
    code: CodeEmitter, array: Value, rows: list[tuple[Value, Value]], columns: list[Value], count: Value
) -> None:
    """Add `vector[j]` to `array[start + columns[j]]`, for each (start, vector) in `rows` and each `j` below `count`."""
    builder = code.builder
    is_contiguous = builder.and_(  # The first `count` columns are ascending.
        builder.icmp_signed(">=", count, INT64(len(columns))),
        builder.icmp_signed("==", builder.sub(columns[-1], columns[0]), INT64(len(columns) - 1)),
    )
    with builder.if_else(is_contiguous) as (contiguous, scattered):
        with contiguous:
            for start, vector in rows:
                _emit_addition(code, array, builder.add(start, columns[0]), vector)
        with scattered:
            for j, column in enumerate(columns):
                with builder.if_then(builder.icmp_signed(">", count, INT64(j))):
                    for start, vector in rows:
                        addend = builder.extract_element(vector, INT32(j))
                        _emit_addition(code, array, builder.add(start, column), addend)


def define_gradient_tile(input_count: int, unit_count: int, width: int) -> Callable[..., None]:
    """Define a tile of `gradients[k, unit] += sum(inputs[k] * deltas[unit])`, summed over all samples.

    It makes one pass over the blocks for each `width` lanes of a row. Its arguments are `gradients` and `matrix`, which
    is (offset, stride of `k`); `blocks` and `rows`, which is (inputs, deltas, block stride, block count); `indices` and
    `lists`, which is where in them the tile's values of `k` start, where its units start, and how many units remain.
    """

    def emit(code: CodeEmitter, *arguments: Value) -> Value:
        builder, (gradients, matrix, blocks, rows, indices, lists) = code.builder, arguments
        offset, input_stride = emit_unpack_tuple(builder, matrix)
        inputs, deltas, block_stride, block_count = emit_unpack_tuple(builder, rows)
        input_start, unit_start, remaining_units = emit_unpack_tuple(builder, lists)
        input_indices = [_emit_index_load(code, indices, input_start, i) for i in range(input_count)]
        units = [_emit_index_load(code, indices, unit_start, i) for i in range(unit_count)]

        def load_factors(first_lane: int, block: Value) -> Factors:
            def load_lanes(first_row: Value, offset: Value) -> Value:
                row = _emit_index(code, first_row, (block, block_stride), (offset, 1))
                index = _emit_index(code, INT64(first_lane), (row, LANE_COUNT))
                return builder.load(code.get_pointer(FLOATS, blocks, index, width), align=4)

            return [load_lanes(inputs, k) for k in input_indices], [load_lanes(deltas, unit) for unit in units]

        zeros = [code.context.get_constant_null(SimdVector(types.float32, width))] * (unit_count * input_count)
        passes = [
            _emit_outer_products(code, block_count, zeros, partial(load_factors, lane))
            for lane in range(0, LANE_COUNT, width)
        ]
        sums = _emit_lane_sums(code, [reduce(builder.fadd, parts) for parts in zip(*passes, strict=True)])
        starts = [_emit_index(code, offset, (k, input_stride)) for k in input_indices]
        addends = [
            code.shuffle(sums, sums, lanes) for lanes in itertools.batched(range(len(zeros)), unit_count, strict=True)
        ]
        _emit_scatter_addition(code, gradients, list(zip(starts, addends, strict=True)), units, remaining_units)
        return code.context.get_dummy_value()

    @primitive
    def accumulate_tile(gradients: Type, matrix: Type, blocks: Type, rows: Type, indices: Type, lists: Type) -> Any:
        return types.none, emit

    return accumulate_tile
