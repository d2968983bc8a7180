"""Option values as text and as plain data: the one notation of flags, TOML files, labels and stored plans.

`0.3`, `none`, `true`, `double-q`, `4,2,8,4`, `[1, 1, [-0.1, 0, 0.1], 6]`, `exponential(1, 0.995, floor=0.01)`
"""

import ast
import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastcart.utils import validation

CONSTANTS = {"none": None, "true": True, "false": False}
LEADING_ZERO = re.compile(r",\s*(0\d+)")


@dataclasses.dataclass(frozen=True)
class CallSpec:
    """A value that is written as a call. A subclass gives each of its fields a validator in `VALIDATORS`.

    The names of subclasses and of their fields are hashed into config ids, so they must never change.
    """

    SUBCLASSES: ClassVar[dict[str, type[CallSpec]]] = {}
    VALIDATORS: ClassVar[dict[str, validation.Validator]]
    NAME: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if "VALIDATORS" in vars(cls):
            cls.NAME = re.sub("(?<=.)([A-Z])", r"_\1", cls.__name__).lower()
            CallSpec.SUBCLASSES[cls.NAME] = cls

    def __post_init__(self) -> None:
        for field, validator in self.VALIDATORS.items():
            object.__setattr__(self, field, validator(f"{self.NAME}'s {field}", getattr(self, field)))

    def __str__(self) -> str:
        return f"{self.NAME}({', '.join(f'{key}={format_value(getattr(self, key))}' for key in self.VALIDATORS)})"


@dataclasses.dataclass(frozen=True, repr=False)
class FrozenArray:
    """An array of float64 that can be hashed and compared. `np.asarray` reads it."""

    data: bytes
    shape: tuple[int, ...]
    edges: Any = dataclasses.field(default=None, compare=False)  # of the agent whose table this is, if any

    @classmethod
    def from_value(cls, name: str, value: Any) -> FrozenArray:
        try:
            array = np.asarray(value).astype("<f8", casting="same_kind")
        except TypeError, ValueError:
            raise validation.make_value_error(name, "contain only numbers, in rows of equal length", value) from None
        return cls(array.tobytes(), array.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.float64]:
        return np.array(np.frombuffer(self.data, "<f8").reshape(self.shape), dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<{' x '.join(map(str, self.shape))} values, {hashlib.sha256(self.data).hexdigest()[:12]}>"


def _parse_tree(source: str) -> ast.expr | None:
    if match := LEADING_ZERO.search(source):
        raise ValueError(
            f"{source!r} has the list item {match[1]} with a leading zero; commas separate values, so write numbers "
            "with a decimal point and without thousands separators"
        )
    try:
        return ast.parse(source, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:  # The last two mean deep nesting.
        return None


def parse_value(source: str) -> Any:
    """Parse a value. Text that is not in the notation is returned as text, for the option's validator."""
    source = source.strip()
    tree = _parse_tree(source)
    return source if tree is None else _convert_node(tree, source)


def split_values(source: str) -> list[str]:
    """Split text at the commas that are outside all brackets."""
    source = f"[{source}]"
    match _parse_tree(source):
        case ast.List(items):
            return [ast.get_source_segment(source, item) or "" for item in items]
    raise ValueError(f"{source[1:-1]!r} is not a list of values separated by commas")


def _convert_node(node: ast.expr, source: str) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd(), ast.Constant(int() | float())):
            return ast.literal_eval(node)
        case ast.Tuple(items) | ast.List(items):
            return [_convert_node(item, source) for item in items]
        case ast.Name(word) if word.lower() in CONSTANTS:
            return CONSTANTS[word.lower()]
        case ast.Call(ast.Name("dict"), [], keywords):
            return {str(keyword.arg): _convert_node(keyword.value, source) for keyword in keywords}
        case ast.Call(ast.Name(name), arguments, keywords):
            spec_class = _find_spec_class(name)
            fields = {str(keyword.arg): _convert_node(keyword.value, source) for keyword in keywords}
            if len(fields) == len(keywords):
                with contextlib.suppress(TypeError):
                    return spec_class(*(_convert_node(argument, source) for argument in arguments), **fields)
            call = ast.get_source_segment(source, node)
            raise ValueError(f"{spec_class.NAME} takes {', '.join(spec_class.VALIDATORS)}, but got {call}")
    return ast.get_source_segment(source, node)


def _find_spec_class(name: str) -> type[CallSpec]:
    for spec_class in CallSpec.SUBCLASSES.values():
        if name.lower() in (spec_class.NAME, spec_class.__name__.lower()):
            return spec_class
    raise validation.make_unknown_name_error("schedule or rule", name, CallSpec.SUBCLASSES)


def format_value(value: Any) -> str:
    """Format a value as `parse_value` reads it, except that an array is only named."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, (tuple, list)):
        return f"[{', '.join([format_value(item) for item in value])}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, (frozendict, dict)):
        return f"dict({', '.join(f'{key}={format_value(item)}' for key, item in value.items())})"
    return str(value)


def serialize_value(value: Any) -> Any:
    """Convert a value, without loss, to what JSON and TOML can store. The option's validator reads it back."""
    if isinstance(value, tuple):
        return [serialize_value(item) for item in value]
    if hasattr(value, "serialize"):
        return value.serialize()
    if isinstance(value, Mapping):
        return {key: serialize_value(item) for key, item in value.items()}
    if isinstance(value, FrozenArray):
        return np.asarray(value).tolist()
    return value if isinstance(value, bool | int | float) else format_value(value)
