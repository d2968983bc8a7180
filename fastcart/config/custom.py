"""The options of a user's function as a learner."""

import dataclasses
import inspect
import json
import math
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastcart.config.function_hash import FunctionDependencies, get_python_function
from fastcart.config.notation import CallSpec, format_value, parse_value
from fastcart.config.option import FUNCTION_ALGORITHM, declare_option
from fastcart.utils import validation


@dataclasses.dataclass(frozen=True, repr=False)
class FunctionSpec:
    """A function as it is stored. `callable` is None in one that was read from a directory, which imports nothing."""

    name: str  # module:qualified_name
    source_hash: str
    parameters: tuple[str, ...] = dataclasses.field(compare=False)  # the names after the seed
    takes_any_keyword: bool = dataclasses.field(default=False, compare=False)
    callable: Callable[..., Any] | None = dataclasses.field(default=None, compare=False)
    module_names: tuple[str, ...] = dataclasses.field(default=(), compare=False)  # those that the hash covers

    @property
    def short_name(self) -> str:
        return self.name.rpartition(":")[2].rpartition(".")[2]

    def get_defaults(self) -> dict[str, Any]:
        """Return the default of each of `parameters` that has one."""
        declared = inspect.signature(get_python_function(self.callable)).parameters.values() if self.callable else ()
        return {p.name: p.default for p in declared if p.name in self.parameters and p.default is not p.empty}

    def serialize(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("callable", "module_names")}

    def __repr__(self) -> str:
        # Without the module, which is `__main__` in a script and its file's name on the command line.
        return f"{self.short_name}@{self.source_hash}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionSpec) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


class Keywords(frozendict[str, Any]):
    """The keyword arguments of a function, sorted by name."""

    def serialize(self) -> str:
        """Return JSON text, which tells the string "none" from None."""
        return json.dumps(dict(self), default=lambda spec: {"call": str(spec)})


def make_function_spec(function: Callable[..., Any]) -> FunctionSpec:
    """Describe a function as a config stores it."""
    inner = inspect.unwrap(get_python_function(function))
    if not isinstance(inner, types.FunctionType):
        kind = type(function).__name__
        raise ValueError(
            f"a learner must be a function, in plain Python or @njit, not a {kind}; pass keywords beside it"
        )
    parameters = list(inspect.signature(inner).parameters.values())
    if not parameters or parameters[0].kind in (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.VAR_KEYWORD):
        raise ValueError(f"the function {inner.__qualname__} must take the seed as its first positional parameter")
    dependencies = FunctionDependencies(inner)
    return FunctionSpec(
        name=f"{inner.__module__}:{inner.__qualname__}",
        source_hash=dependencies.digest,
        parameters=tuple(p.name for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)),
        takes_any_keyword=any(p.kind is p.VAR_KEYWORD for p in parameters),
        callable=function,
        module_names=tuple(dependencies.module_names),
    )


def _validate_function(name: str, value: Any) -> FunctionSpec | None:
    if value is None or isinstance(value, FunctionSpec):
        return value
    if isinstance(value, Mapping) and "source_hash" in value:
        return FunctionSpec(**{**value, "parameters": tuple(value["parameters"])})
    if not callable(value):
        raise validation.make_value_error(name, "be a function", value)
    return make_function_spec(value)


def validate_keyword(name: str, value: Any) -> Any:
    """Return the value as plain data that a plan can store."""
    if isinstance(value, np.generic):
        value = value.item()
    if validation.is_sequence(value):
        return tuple(validate_keyword(name, item) for item in value)
    if isinstance(value, bool | int | str | CallSpec | None) or (isinstance(value, float) and not math.isnan(value)):
        return value
    raise validation.make_value_error(name, "be a number, a string, a boolean, None, or a list of those", value)


def _validate_keywords(name: str, value: Any) -> Keywords | None:
    if isinstance(value, str) and value.startswith("{"):
        value = json.loads(value, object_hook=lambda o: parse_value(o["call"]) if list(o) == ["call"] else o)
    if value is None or value == format_value(None):
        return None
    if not isinstance(value, Mapping):
        raise validation.make_value_error(name, "map a function's parameters to values", value)
    return Keywords({key: validate_keyword(key, value[key]) for key in sorted(value)}) or None


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CustomOptions:
    function: FunctionSpec | None = declare_option(
        None, _validate_function, "The function that trains; pass it in place of a preset.", algorithms=("function",)
    )
    keywords: Mapping[str, Any] | None = declare_option(
        None,
        _validate_keywords,
        "The function's keyword arguments; set each by its own name.",
        algorithms=("function",),
        scope="run",
        parses_text=True,
    )

    @staticmethod
    def _normalize_group(config: Any) -> None:
        if config.algorithm == FUNCTION_ALGORITHM and config.function is None:
            raise ValueError("algorithm=function needs a function; pass the function in place of a preset")
