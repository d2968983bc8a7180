"""The search space: for each tuned option, an interval or a sequence of choices."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcart.config import notation
from fastcart.config.core import (
    Config,
    derive_config,
    get_option,
    is_known_option,
    reject_unused_options,
    uses_option,
    validate_option,
    validate_options,
)
from fastcart.config.request import to_sequence
from fastcart.utils import validation

MAX_CHOICES = 10_000
MAX_INTEGER = 2**53  # The sampler computes in float64.
SIGNIFICANT_DIGITS = 4  # of a sampled number, relative to its interval, so that results are easy to read and to type
FORMS = 'be (low, high), (low, high, "log"), a range, or a list of choices'


class Interval(NamedTuple):
    """The numbers from `low` to `high`, both included."""

    low: Any
    high: Any
    is_log: bool = False
    step: int | None = None  # None for real numbers

    def convert_sample(self, sample: float) -> Any:
        if self.step:
            return int(sample)
        magnitude = sample if self.is_log else self.high - self.low
        rounded = round(sample, SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(magnitude)))
        return min(max(rounded, self.low), self.high)

    def list_examples(self) -> Sequence[Any]:
        return self.low, self.high

    def __str__(self) -> str:
        scale = ":log" if self.is_log else f" in steps of {self.step}" if self.step else ""
        return f"{notation.format_value(self.low)}..{notation.format_value(self.high)}{scale}"


class Choices(NamedTuple):
    """Unordered values. A sample is the index of one."""

    values: Sequence[Any]

    def convert_sample(self, sample: float) -> Any:
        return self.values[int(sample)]

    def list_examples(self) -> Sequence[Any]:
        return self.values

    def __str__(self) -> str:
        return notation.format_value(notation.serialize_value(tuple(self.values)))


type Space = Mapping[str, Interval | Choices]


def _make_interval(name: str, bounds: tuple[Any, ...], base: Config) -> Interval:
    label = f"the space of {name}"
    if len(bounds) < 2 or list(bounds[2:]) not in ([], ["log"]) or not all(map(validation.is_number, bounds[:2])):
        raise validation.make_value_error(label, FORMS, bounds)
    low, high = (validation.validate_float(label, end, -MAX_INTEGER, MAX_INTEGER) for end in bounds[:2])
    is_log = len(bounds) == 3
    if low >= high or (is_log and low <= 0):
        raise validation.make_value_error(label, "have 0 < low < high" if is_log else "have low < high", bounds)
    # Integer ends do not show the type: alpha=(0, 1) is real. The option's value or its validator does.
    examples = [*bounds[:2], get_option(base, name) if uses_option(base, name) else None]
    for end in bounds[:2]:
        with contextlib.suppress(ValueError):
            examples.append(validate_option(name, end, base))
    if any(isinstance(example, float | np.floating) for example in examples):
        return Interval(low, high, is_log)
    return Interval(int(low), int(high), is_log, step=1)


def _make_dimension(name: str, values: Any, base: Config) -> Interval | Choices:
    if not is_known_option(base, name):
        validate_option(name, None, base)  # Raises, with a suggestion.
    if isinstance(values, tuple):
        return _make_interval(name, values, base)
    if isinstance(values, range) and values:
        ends = (validation.validate_int(name, values[index], -MAX_INTEGER, MAX_INTEGER) for index in (0, -1))
        low, high = sorted(ends)
        return Interval(low, high, step=abs(values.step))
    choices = None if isinstance(values, set | frozenset) else to_sequence(values, MAX_CHOICES)  # A set has no order.
    if choices is None:
        raise validation.make_value_error(f"the space of {name}", FORMS, values)
    if len(choices) > MAX_CHOICES:
        raise ValueError(f"the space of {name} has more choices than the limit of {MAX_CHOICES:,}; use an interval")
    return Choices([validate_option(name, choice, base) for choice in choices])


def make_space(space: Any, base: Config) -> Space:
    """Validate the argument of `tune`. Some config that it can produce must use each option."""
    if not isinstance(space, Mapping) or not space:
        raise validation.make_value_error("space", 'map options to their values, as in {"alpha": (0.1, 0.9)}', space)
    dimensions = {name: _make_dimension(name, values, base) for name, values in space.items()}
    reject_unused_options(list(dimensions), list_example_configs(dimensions, base))
    return dimensions


def list_example_configs(space: Space, base: Config) -> list[Config]:
    """Return `base`, and each valid config that differs from it by one choice or one end of an interval."""
    configs = [base]
    for name, dimension in space.items():
        for value in dimension.list_examples():
            with contextlib.suppress(ValueError):
                configs.append(apply_options(base, {name: value}))
    return configs


def apply_options(base: Config, options: Mapping[str, Any]) -> Config:
    """Return `base` with these values. As in a grid, one that the resulting config does not use is dropped."""
    return derive_config(base, validate_options(options, base))
