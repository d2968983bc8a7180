"""Control over the element size of masks, on CPUs without mask registers.

There a comparison returns a vector with the element size of its operands. LLVM narrows operands where it can, and packs
masks that it combines into 16-bit elements, so a selection between float64 values can start with several shuffles.
These functions return their argument's values in a type that LLVM cannot change. For scalars, and with AVX-512, they
return the argument itself.
"""

from typing import Any

from numba import types

from fastcart.kernels.compiler import has_avx512
from fastcart.kernels.simd.vector import CodeEmitter, Ints, Mask, SimdVector, Type, Value, compiled_as


def _define_fenced_cast(value_type: Type, integer_type: Type, real_type: Type) -> Any:
    if not isinstance(value_type, SimdVector) or value_type.width == 1 or has_avx512():
        return value_type, lambda _code, value: value
    result_type = SimdVector(integer_type, value_type.width)

    def emit(code: CodeEmitter, value: Value) -> Value:
        # The fence takes only floats. Neither it nor the bit casts emit an instruction.
        integers = code.cast(value, value_type, result_type)
        reals = code.builder.bitcast(integers, code.context.get_value_type(SimdVector(real_type, value_type.width)))
        return code.builder.bitcast(code.call("arithmetic.fence", reals), integers.type)

    return result_type, emit


@compiled_as(lambda value_type: _define_fenced_cast(value_type, types.int64, types.float64))
def widen_integers(value: Ints) -> Ints:
    """Return integers as int64, for a comparison that selects between float64 values."""
    return value


@compiled_as(lambda mask_type: _define_fenced_cast(mask_type, types.int32, types.float32))
def narrow_mask(mask: Mask) -> Ints:
    """Return a mask of float64 values as the int32 values 0 and 1, for logic with masks of 32-bit values."""
    return mask
