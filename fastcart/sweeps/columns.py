"""The values of one option across many configs. A search has as many configs as runs, so this work is cached."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from fastcart.config import notation
from fastcart.config.core import OPTIONS, Config, get_option, uses_option

UNUSED = sentinel("UNUSED")


def collect_values(configs: Iterable[Config], name: str) -> list[Any]:
    """Return each config's value of an option, or `UNUSED` if the option has no effect in it."""
    option = OPTIONS.get(name)
    # With these algorithms, the name is a plain attribute, and only its precondition decides whether it is in use.
    algorithms, precondition = (option.algorithms, option.precondition) if option else ((), None)
    return [
        getattr(config, name)
        if config.algorithm in algorithms and (not precondition or precondition.predicate(config))
        else (get_option(config, name) if uses_option(config, name) else UNUSED)
        for config in configs
    ]


def list_distinct_values(values: Iterable[Any]) -> list[Any]:
    """Return the distinct values other than `UNUSED`, in order."""
    return [value for value in dict.fromkeys(values) if value is not UNUSED]


def collect_varying_attributes(configs: Sequence[Config]) -> dict[str, list[Any]]:
    """Return the attributes in which the configs differ, with each config's value, or `UNUSED` for the default."""
    attributes = list(map(vars, configs))
    names = filter(set().union(*attributes).__contains__, OPTIONS)
    columns = {name: [options.get(name, UNUSED) for options in attributes] for name in names}
    return {name: values for name, values in columns.items() if values.count(values[0]) < len(values)}


class OptionColumns:
    """Caches the values of some configs, and the text of each value object."""

    def __init__(self, configs: Sequence[Config]) -> None:
        self._configs = configs
        self._values: dict[str, list[Any]] = {}
        self._texts: dict[int, tuple[Any, str]] = {}  # by `id`, which holding the value keeps unique

    def __reduce__(self) -> tuple[Any, ...]:
        return OptionColumns, (self._configs,)  # An `id` is valid for one object in one process.

    @functools.cached_property
    def varying_attributes(self) -> dict[str, list[Any]]:
        """The result of `collect_varying_attributes`."""
        return collect_varying_attributes(self._configs)

    def get_values(self, name: str) -> list[Any]:
        """Return each config's value, or `UNUSED`."""
        if name not in self._values:
            self._values[name] = collect_values(self._configs, name)
        return self._values[name]

    def format_value(self, value: Any) -> str:
        """Return `notation.format_value(value)`."""
        if (entry := self._texts.get(id(value))) is None:
            entry = self._texts[id(value)] = value, notation.format_value(value)
        return entry[1]
