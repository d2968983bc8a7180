"""Python's arithmetic, bitwise and comparison operators on SIMD vectors."""

import operator
from typing import Any

from numba import types

from fastcart.kernels.simd.vector import (
    CodeEmitter,
    SimdVector,
    Type,
    Value,
    broadcast_type,
    define_builtin,
    promote_element_types,
)

# The `IRBuilder` methods for floats, for signed integers, and for unsigned integers and masks.
INSTRUCTIONS: dict[Any, tuple[str | None, str | None, str | None]] = {
    operator.add: ("fadd", "add", "add"),
    operator.sub: ("fsub", "sub", "sub"),
    operator.mul: ("fmul", "mul", "mul"),
    operator.truediv: ("fdiv", None, None),
    operator.and_: (None, "and_", "and_"),
    operator.or_: (None, "or_", "or_"),
    operator.xor: (None, "xor", "xor"),
    operator.lshift: (None, "shl", "shl"),
    operator.rshift: (None, "ashr", "lshr"),
}
COMPARISON_INSTRUCTIONS = "fcmp_ordered", "icmp_signed", "icmp_unsigned"
COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.eq: "==", operator.ge: ">=", operator.gt: ">"}

OPERAND_PATTERNS = [
    (SimdVector, SimdVector),
    (SimdVector, types.Number),
    (SimdVector, types.Boolean),
    (types.Number, SimdVector),
    (types.Boolean, SimdVector),
]


def _register_binary_operator(function: Any) -> None:
    def define_operator(left_type: Type, right_type: Type) -> Any:
        dtype = promote_element_types(left_type, right_type)
        operand_type = broadcast_type(dtype, left_type, right_type)
        column = 0 if dtype in types.real_domain else 1 if dtype in types.signed_domain else 2
        method_name = INSTRUCTIONS.get(function, COMPARISON_INSTRUCTIONS)[column]
        if method_name is None:
            return None

        def emit(code: CodeEmitter, left: Value, right: Value) -> Value:
            operands = code.cast(left, left_type, operand_type), code.cast(right, right_type, operand_type)
            method = getattr(code.builder, method_name)
            return method(COMPARISONS[function], *operands) if function in COMPARISONS else method(*operands)

        return (broadcast_type(types.boolean, operand_type) if function in COMPARISONS else operand_type), emit

    define_builtin(function, define_operator, *OPERAND_PATTERNS)


for _function in (*INSTRUCTIONS, *COMPARISONS):
    _register_binary_operator(_function)
define_builtin(operator.neg, lambda vector: (vector, lambda code, value: code.builder.fneg(value)), [SimdVector])
define_builtin(abs, lambda vector: (vector, lambda code, value: code.call("fabs", value)), [SimdVector])
