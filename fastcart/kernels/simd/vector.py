"""The SIMD vector type, and the registration of operations on it with Numba."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from fastcart.kernels.compiler import require_jit
from fastcart.kernels.numba_internals import emit_bounds_check, register_typing

# For annotations. A value is a vector or a scalar, which only Numba's type inference distinguishes.
type Reals = Any
type Ints = Any
type Mask = Any
type LaneSlice = Any

type Type = Any  # a Numba type
type Value = Any  # an LLVM value

# Takes the argument types. Returns the result type and a function `emit(code, *values)`, or None to reject them.
type Definition = Callable[..., tuple[Type, Callable[..., Value]] | None]

INT32, INT64 = ir.IntType(32), ir.IntType(64)


class SimdVector(types.Type):  # type: ignore[misc]
    """`width` values of the scalar type `dtype`."""

    def __init__(self, dtype: Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"SimdVector({dtype}, {width})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        element, width = manager[vector_type.dtype].get_value_type(), vector_type.width
        # LLVM generates poor code for vectors of one element.
        super().__init__(manager, vector_type, ir.VectorType(element, width) if width > 1 else element)


def get_element_type(value_type: Type) -> Type:
    """Return the scalar type of a vector or a scalar."""
    return value_type.dtype if isinstance(value_type, SimdVector) else types.unliteral(value_type)


def broadcast_type(dtype: Type, *operand_types: Type) -> Type:
    """Return a vector of `dtype` if any operand is a vector, and otherwise `dtype` itself."""
    return next((SimdVector(dtype, each.width) for each in operand_types if isinstance(each, SimdVector)), dtype)


def promote_element_types(*operand_types: Type) -> Type:
    """Return the element type of the vector operands or, if all are scalars, NumPy's promotion of their types."""
    element_types = {each.dtype for each in operand_types if isinstance(each, SimdVector)}
    if not element_types:
        return numba.from_dtype(np.result_type(*(str(get_element_type(each)) for each in operand_types)))
    (dtype,) = element_types - {types.boolean} or element_types  # A mask counts as 0 or 1. Other mixtures fail.
    return dtype


class CodeEmitter:
    """Emits LLVM instructions for vectors and scalars alike."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def cast(self, value: Value, source: Type, target: Type) -> Value:
        """Convert `value` as C does. A scalar is broadcast if `target` is a vector."""
        if not isinstance(source, SimdVector):
            value = self.context.cast(self.builder, value, source, get_element_type(target))
            return self.broadcast(value, target.width) if isinstance(target, SimdVector) else value
        old, new, builder = source.dtype, target.dtype, self.builder
        if old == new:
            return value
        if old in types.real_domain:
            resize = builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc
            instruction = resize if new in types.real_domain else builder.fptosi
        elif new in types.real_domain:
            instruction = builder.sitofp if old in types.signed_domain else builder.uitofp
        elif old != types.boolean and new.bitwidth < old.bitwidth:
            instruction = builder.trunc
        else:
            instruction = builder.sext if old in types.signed_domain else builder.zext
        return instruction(value, self.context.get_value_type(target))

    def broadcast(self, scalar: Value, width: int) -> Value:
        """Return a vector of `width` copies of `scalar`."""
        if width == 1:
            return scalar
        undefined = ir.VectorType(scalar.type, width)(ir.Undefined)
        return self.shuffle(self.builder.insert_element(undefined, scalar, INT32(0)), undefined, [0] * width)

    def split(self, vector: Value) -> list[Value]:
        """Return the elements of a vector, or a scalar as the only element."""
        if not isinstance(vector.type, ir.VectorType):
            return [vector]
        return [self.builder.extract_element(vector, INT32(lane)) for lane in range(vector.type.count)]

    def join(self, elements: Sequence[Value]) -> Value:
        """Return a vector of `elements`. This is the inverse of `split`."""
        if len(elements) == 1:
            return elements[0]
        vector = ir.VectorType(elements[0].type, len(elements))(ir.Undefined)
        for lane, element in enumerate(elements):
            vector = self.builder.insert_element(vector, element, INT32(lane))
        return vector

    def shuffle(self, first: Value, second: Value, indices: Sequence[int]) -> Value:
        """Return the elements at `indices` of the concatenation of two vectors."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT32, len(indices))(list(indices)))

    def concatenate(self, vectors: Sequence[Value]) -> Value:
        """Concatenate vectors of equal width, whose count is a power of two."""
        while len(vectors) > 1:
            indices = range(2 * vectors[0].type.count)
            vectors = [self.shuffle(*pair, indices) for pair in zip(vectors[::2], vectors[1::2], strict=True)]
        return vectors[0]

    def deinterleave(self, vector: Value) -> list[Value]:
        """Return the even and the odd elements of a vector."""
        if vector.type.count == 2:
            return self.split(vector)
        return [self.shuffle(vector, vector, range(offset, vector.type.count, 2)) for offset in (0, 1)]

    def call(self, intrinsic: str, *arguments: Value) -> Value:
        """Call the floating-point intrinsic `llvm.<intrinsic>`, whose arguments and result have one type."""
        llvm_type = arguments[0].type
        is_vector = isinstance(llvm_type, ir.VectorType)
        suffix = f"v{llvm_type.count}{llvm_type.element.intrinsic_name}" if is_vector else llvm_type.intrinsic_name
        signature = ir.FunctionType(llvm_type, [llvm_type] * len(arguments))
        function = self.builder.module.declare_intrinsic(f"llvm.{intrinsic}.{suffix}", fnty=signature)
        return self.builder.call(function, arguments)

    def get_pointers(self, array_type: Type, array: Value, indices: Sequence[Value], count: int) -> list[Value]:
        """Return, for each int64 index, a pointer to `count` consecutive elements of a contiguous array."""
        context, builder = self.context, self.builder
        fields = context.make_array(array_type)(context, builder, array)
        if context.enable_boundscheck:
            for index in indices:
                for endpoint in (index, builder.add(index, INT64(count - 1))):
                    emit_bounds_check(context, builder, endpoint, fields.nitems)
        data, pointer_type = fields.data, context.get_value_type(SimdVector(array_type.dtype, count)).as_pointer()
        return [builder.bitcast(builder.gep(data, [index]), pointer_type) for index in indices]

    def get_pointer(self, array_type: Type, array: Value, index: Value, count: int) -> Value:
        """Return the pointer of `get_pointers` for a single `index`."""
        return self.get_pointers(array_type, array, [index], count)[0]


def define_builtin(function: Any, definition: Definition, *patterns: Sequence[Type]) -> None:
    """Register `definition` as the compiled `function`, for arguments that match a pattern of type classes.

    The instructions are emitted at the call site. `numba.extending.overload` would compile a function for every
    operator and type, which takes seconds.
    """

    def infer_signature(argument_types: Sequence[Type]) -> Any:
        is_match = any(
            len(pattern) == len(argument_types) and all(map(isinstance, argument_types, pattern, strict=True))
            for pattern in patterns
        )
        implementation = definition(*argument_types) if is_match else None
        return implementation[0](*argument_types) if implementation else None

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Value]) -> Value:
        implementation = definition(*signature.args)
        assert implementation
        return implementation[1](CodeEmitter(context, builder), *values)

    register_typing(function, infer_signature)
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def compiled_as[Function: Callable[..., Any]](definition: Definition) -> Callable[[Function], Function]:
    """Return a decorator after which compiled code calls `definition` in place of the function's Python body."""

    def register(function: Function) -> Function:
        define_builtin(function, definition, [types.Type] * definition.__code__.co_argcount)
        return function

    return register


def primitive(definition: Definition) -> Callable[..., Any]:
    """Turn a definition into a function that only compiled code can call."""

    @functools.wraps(definition)
    def reject_call(*_arguments: Any) -> Any:
        require_jit("this part of fastcart")
        raise TypeError(f"{definition.__name__} can only be called from compiled code")

    return compiled_as(definition)(reject_call)
