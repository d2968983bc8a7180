"""Validation of single values. Each validator returns the value in its canonical form, or raises `ValueError`."""

import dataclasses
import difflib
import math
import numbers
import reprlib
import secrets
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

type Validator = Callable[[str, Any], Any]  # takes the parameter's name and its value

MAX_SEED = 2**63 - 1
MAX_LISTED_NAMES = 20


def _to_python_scalar(value: Any) -> Any:
    """Convert a NumPy scalar, which would narrow any limit that it is compared with to its own type."""
    return value.item() if isinstance(value, np.generic) else value


def make_value_error(name: str, requirement: str, value: object) -> ValueError:
    return ValueError(f"{name} must {requirement}, but is {reprlib.repr(_to_python_scalar(value))}")


def make_unknown_name_error(kind: str, name: object, known_names: Iterable[str]) -> ValueError:
    """Return the error for an unknown name. It suggests a known name only if one is a close match."""
    known = {known_name.lower(): known_name for known_name in known_names}
    typed = str(name).lower()
    matches = difflib.get_close_matches(typed, known, n=1, cutoff=0.75)
    matches = matches or [key for key in known if len(typed.lstrip("-")) > 2 and key.startswith(typed)]
    if matches:
        return ValueError(f"unknown {kind} {name!r}; did you mean {known[matches[0]]!r}?")
    if len(known) > MAX_LISTED_NAMES:
        return ValueError(f"unknown {kind} {name!r}")
    return ValueError(f"unknown {kind} {name!r}; choose from {', '.join(known.values())}")


def is_number(value: object) -> bool:
    # In hot paths the types are tuples, because `float | int` builds a union on every call.
    return isinstance(value, (float, int, numbers.Real)) and not isinstance(value, bool)


def is_sequence(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, (tuple, list, Sequence)) and not isinstance(value, (str, bytes))


def validate_float(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    value = _to_python_scalar(value)
    if not is_number(value) or not abs(value) <= sys.float_info.max:
        raise make_value_error(name, "be a finite number", value)
    if not low <= value <= high:
        raise make_value_error(name, f"lie between {low:g} and {high:g}", value)
    return float(value) + 0.0  # Turns -0.0 into 0.0, so that equal configs have equal text.


def validate_fraction(name: str, value: Any) -> float:
    return validate_float(name, value, 0, 1)


def validate_int(name: str, value: Any, low: int, high: int) -> int:
    value = _to_python_scalar(value)
    if not (is_number(value) and low <= value <= high and value == int(value)):
        raise make_value_error(name, f"be an integer from {low:,} to {high:,}", value)
    return int(value)


def validate_bool(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise make_value_error(name, "be true or false", value)
    return bool(value)


def validate_interval(name: str, value: Any) -> tuple[float, float]:
    """Return a half-width or a low-high pair as a pair."""
    if is_number(value):
        half_width = validate_float(name, value, 0, 1e30)
        return 0.0 - half_width, half_width
    if not is_sequence(value) or len(value) != 2:
        raise make_value_error(name, "be a half-width or a low-high pair", value)
    low, high = (validate_float(name, end, -1e30, 1e30) for end in value)
    if low > high:
        raise make_value_error(name, "run from low to high", value)
    return low, high


def resolve_seed(value: Any) -> int:
    """Return the seed, or a random one for None."""
    return secrets.randbelow(MAX_SEED + 1) if value is None else validate_int("seed", value, 0, MAX_SEED)


def make_float_validator(low: float, high: float) -> Validator:
    return lambda name, value: validate_float(name, value, low, high)


def make_int_validator(low: int, high: int) -> Validator:
    return lambda name, value: validate_int(name, value, low, high)


def make_optional_validator(validator: Validator) -> Validator:
    return lambda name, value: None if value is None else validator(name, value)


def _normalize_spelling(text: str) -> str:
    return text.strip().lower().replace("_", "-")


@dataclasses.dataclass(frozen=True)
class ChoiceValidator:
    """Accepts one of `choices` in any letter case, with hyphens or underscores."""

    choices: tuple[str, ...]

    def __call__(self, name: str, value: Any) -> str:
        if isinstance(value, str):
            for choice in self.choices:
                if _normalize_spelling(choice) == _normalize_spelling(value):
                    return choice
        raise make_unknown_name_error(name, value, self.choices)


def make_choice_validator(*choices: str) -> ChoiceValidator:
    return ChoiceValidator(choices)
