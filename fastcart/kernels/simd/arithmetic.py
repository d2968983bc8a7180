"""Arithmetic primitives. Each has a Python body for scalars, and a definition that compiled code uses instead."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastcart.kernels.simd.vector import (
    CodeEmitter,
    Ints,
    Mask,
    Reals,
    Type,
    Value,
    broadcast_type,
    compiled_as,
    promote_element_types,
)

ZERO_IS_UNDEFINED = ir.IntType(1)(True)  # the second argument of LLVM's `ctlz` and `cttz`


def _get_float_result_type(*operand_types: Type) -> Type:
    is_single = promote_element_types(*operand_types) == types.float32
    return broadcast_type(types.float32 if is_single else types.float64, *operand_types)


def _define_where(condition_type: Type, true_type: Type, false_type: Type) -> Any:
    result_type = broadcast_type(promote_element_types(true_type, false_type), condition_type, true_type, false_type)

    def emit(code: CodeEmitter, condition: Value, if_true: Value, if_false: Value) -> Value:
        choices = code.cast(if_true, true_type, result_type), code.cast(if_false, false_type, result_type)
        return code.builder.select(condition, *choices)

    return result_type, emit


@compiled_as(_define_where)
def where(condition: Mask, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` where `condition` holds and `if_false` elsewhere, without a branch."""
    return if_true if condition else if_false


def _define_fma(a_type: Type, b_type: Type, c_type: Type) -> Any:
    result_type = _get_float_result_type(a_type, b_type, c_type)

    def emit(code: CodeEmitter, *operands: Value) -> Value:
        return code.call("fma", *map(code.cast, operands, (a_type, b_type, c_type), [result_type] * 3, strict=True))

    return result_type, emit


@compiled_as(_define_fma)
def fma(a: Reals, b: Reals, c: Reals) -> Reals:
    """Return `a * b + c` with one rounding, which gives the same bits on every CPU, unlike `fastmath`.

    The result is float32 if the vector operands are float32 or, without any, if all three scalars are.
    """
    if all(isinstance(operand, np.float32) for operand in (a, b, c)):
        return _fma_float32(float(a), float(b), float(c))
    try:
        return np.float64(math.fma(a, b, c))
    except OverflowError, ValueError:  # IEEE 754 gives an infinity or NaN.
        return np.float64(a) * b + c


def _fma_float32(a: float, b: float, c: float) -> np.float32:
    """Round to odd in float64, after which rounding to float32 equals a single rounding (Boldo and Melquiond)."""
    total = a * b + c  # The product of two float32 values is exact in float64.
    if math.isfinite(total) and (error := math.fsum((a * b, c, -total))) and total / math.ulp(total) % 2 == 0:
        total = math.nextafter(total, math.copysign(math.inf, error))
    return np.float32(total)


def _define_convert(value_type: Type, dtype: Type) -> Any:
    result_type = broadcast_type(dtype.instance_type, value_type)
    return result_type, lambda code, value, _: code.cast(value, value_type, result_type)


@compiled_as(_define_convert)
def convert(value: Any, dtype: type[np.generic]) -> Any:
    """Return `value` as the NumPy scalar type `dtype`. Floats are truncated to integers, and integers wrap."""
    return np.asarray(value).astype(dtype)[()]


def _define_find_highest_bit(_bits_type: Type) -> Any:
    return types.uint64, lambda code, bits: code.builder.xor(code.builder.ctlz(bits, ZERO_IS_UNDEFINED), bits.type(63))


@compiled_as(_define_find_highest_bit)
def find_highest_bit(bits: Ints) -> Ints:
    """Return the index of the highest set bit of a nonzero uint64."""
    return np.uint64(int(bits).bit_length() - 1)


def _define_find_lowest_bit(_bits_type: Type) -> Any:
    return types.uint64, lambda code, bits: code.builder.cttz(bits, ZERO_IS_UNDEFINED)


@compiled_as(_define_find_lowest_bit)
def find_lowest_bit(bits: Ints) -> Ints:
    """Return the index of the lowest set bit of a nonzero uint64."""
    return find_highest_bit(int(bits) & -int(bits))


def _define_multiply_high(_a_type: Type, _b_type: Type) -> Any:
    def emit(code: CodeEmitter, a: Value, b: Value) -> Value:
        builder, int128 = code.builder, ir.IntType(128)
        product = builder.mul(builder.zext(a, int128), builder.zext(b, int128))
        return builder.trunc(builder.lshr(product, int128(64)), a.type)

    return types.uint64, emit


@compiled_as(_define_multiply_high)
def multiply_high(a: Ints, b: Ints) -> Ints:
    """Return the upper 64 bits of the product of two uint64 values."""
    return np.uint64(int(a) * int(b) >> 64)
