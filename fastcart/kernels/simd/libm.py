"""Calls of the C library's sine and cosine, for the lanes that need them."""

from typing import Any

import numpy as np
from llvmlite import ir

from fastcart.kernels.numba_internals import emit_stack_variable
from fastcart.kernels.simd.arithmetic import ZERO_IS_UNDEFINED
from fastcart.kernels.simd.vector import INT64, CodeEmitter, Definition, Mask, Reals, Type, Value, compiled_as

DOUBLE = ir.DoubleType()


def _emit_libm_call(code: CodeEmitter, name: str, argument: Value) -> Value:
    module = code.builder.module
    function = module.globals.get(name) or ir.Function(module, ir.FunctionType(DOUBLE, [DOUBLE]), name)
    # Without `nobuiltin`, LLVM merges `sin` and `cos` into `sincos`, whose results differ from theirs in glibc 2.34.
    for attribute in ("nobuiltin", "nounwind", "readnone"):
        function.attributes.add(attribute)
    return code.builder.call(function, [argument])


def _make_definition(name: str) -> Definition:
    def emit(code: CodeEmitter, is_exact: Value, estimates: Value, angles: Value) -> Value:
        if not isinstance(angles.type, ir.VectorType):  # For a scalar, the estimate costs more than the call.
            return _emit_libm_call(code, name, angles)
        builder, bits_type = code.builder, ir.IntType(angles.type.count)
        inputs, outputs = (emit_stack_variable(builder, vector) for vector in (angles, estimates))
        pending_lanes = emit_stack_variable(builder, builder.not_(builder.bitcast(is_exact, bits_type)))
        loop_header, loop_body, loop_exit = (builder.append_basic_block() for _ in range(3))
        builder.branch(loop_header)
        with builder.goto_block(loop_header):
            bits = builder.load(pending_lanes)
            builder.cbranch(builder.icmp_unsigned("!=", bits, bits_type(0)), loop_body, loop_exit)
        with builder.goto_block(loop_body):
            lane = builder.zext(builder.cttz(bits, ZERO_IS_UNDEFINED), INT64)
            source, target = (
                builder.gep(builder.bitcast(variable, DOUBLE.as_pointer()), [lane]) for variable in (inputs, outputs)
            )
            builder.store(_emit_libm_call(code, name, builder.load(source)), target)
            builder.store(builder.and_(bits, builder.sub(bits, bits_type(1))), pending_lanes)
            builder.branch(loop_header)
        builder.position_at_end(loop_exit)
        return builder.load(outputs)

    def define_call(_mask_type: Type, estimate_type: Type, _angle_type: Type) -> Any:
        return estimate_type, emit

    return define_call


@compiled_as(_make_definition("sin"))
def complete_sin(is_exact: Mask, estimate: Reals, angle: Reals) -> Reals:
    """Return the C library's sine of a float64 `angle`. A lane in which `is_exact` holds takes `estimate` instead."""
    return np.sin(angle)


@compiled_as(_make_definition("cos"))
def complete_cos(is_exact: Mask, estimate: Reals, angle: Reals) -> Reals:
    """Return the C library's cosine of a float64 `angle`. A lane in which `is_exact` holds takes `estimate` instead."""
    return np.cos(angle)
