"""What a user's function computes with: its code, and the constants and helpers that it reads."""

import contextlib
import dis
import hashlib
import inspect
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from fastcart.config.notation import CallSpec


def get_python_function(function: Any) -> Any:
    """Return the function behind `@njit`, or the argument itself."""
    return getattr(function, "py_func", function)


def _list_codes(code: types.CodeType) -> list[types.CodeType]:
    nested = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return [code, *(each for inner in nested for each in _list_codes(inner))]


def _describe_code(code: types.CodeType) -> Any:
    constants = [constant for constant in code.co_consts if not isinstance(constant, types.CodeType)]
    return code.co_code, code.co_names, [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in constants]


def _is_script_module(name: str) -> bool:
    """Return whether a module is a single file of the user's, as opposed to a package or an installed library."""
    module = sys.modules.get(name)
    path = Path(getattr(module, "__file__", None) or "")
    is_installed = name in sys.stdlib_module_names or {"site-packages", "dist-packages"} & set(path.parts)
    return path.suffix == ".py" and not getattr(module, "__package__", None) and not is_installed


class FunctionDependencies:
    """Follows a function's references through its own module and through the user's other single-file modules.

    Attributes:
        digest: Twelve hex digits, which change with the code or the constants of any function that was reached.
        module_names: Those modules.
    """

    def __init__(self, function: types.FunctionType) -> None:
        self.module_names = {function.__module__}
        self._visited: set[int] = set()
        self.digest = hashlib.sha256(repr(self._describe_function(function)).encode()).hexdigest()[:12]

    def _is_followed(self, module_name: str) -> bool:
        if _is_script_module(module_name):
            self.module_names.add(module_name)
        return module_name in self.module_names

    def _describe_function(self, function: types.FunctionType) -> Any:
        self._visited.add(id(function))
        codes, source = _list_codes(function.__code__), ""
        with contextlib.suppress(OSError):  # A function from `exec` has no source.
            source = inspect.getsource(function)
        instructions = [instruction for code in codes for instruction in dis.get_instructions(code)]
        read_names, assigned_names, attribute_names = (
            [instruction.argval for instruction in instructions if instruction.opname == operation]
            for operation in ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_ATTR")
        )
        values = [
            # A global that the function assigns is its state, not its input.
            *(function.__globals__.get(name) for name in read_names if name not in assigned_names),
            *inspect.getclosurevars(function).nonlocals.values(),
            *(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).values(),
        ]
        modules = [
            value for value in values if isinstance(value, types.ModuleType) and self._is_followed(value.__name__)
        ]
        values += [vars(module).get(name) for module in modules for name in attribute_names]
        # The source is read from the file, which may have been edited since the code was loaded.
        return source, list(map(_describe_code, codes)), list(filter(None, map(self._describe_value, values)))

    def _describe_value(self, value: Any) -> Any:
        value = get_python_function(value)
        if isinstance(value, types.FunctionType):
            is_new = id(value) not in self._visited and self._is_followed(value.__module__)
            return self._describe_function(value) if is_new else None
        if isinstance(value, np.ndarray):
            return hashlib.sha256(value.tobytes()).hexdigest() if value.dtype != object else None
        if isinstance(value, tuple):
            return list(map(self._describe_value, value))
        return repr(value) if isinstance(value, bool | int | float | str | np.number | CallSpec) else None
