"""The options in which compared configs differ."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fastcart.analysis.names import ConfigName
from fastcart.config import fields
from fastcart.config.core import ENV_OPTIONS, OPTIONS, Config
from fastcart.sweeps.columns import UNUSED, collect_values

IN_NAME = sentinel("IN_NAME")

type Settings = tuple[tuple[str, Any], ...]

# A comparison is confounded if configs differ in one of these.
CONDITIONS = frozendict(
    {
        "max_episodes": "budget",
        "total_timesteps": "budget",
        **{option: "task" for option in ENV_OPTIONS if option != "arithmetic"},
        "eval_episodes": "evaluation",
        "eval_task": "evaluation",
        "stop": "stop rule",
    }
)


class Mismatch(NamedTuple):
    """An option of `CONDITIONS` in which a config differs from the baseline."""

    option: str
    value: Any
    baseline_value: Any


def find_mismatches(configs: Sequence[Config], baseline_index: int, compare_stop: bool) -> list[list[Mismatch]]:
    """Return each config's mismatches. The stop rule counts only with `compare_stop`."""
    mismatches: list[list[Mismatch]] = [[] for _ in configs]
    for option in CONDITIONS:
        if option != "stop" or compare_stop:
            values = [None if value is UNUSED else value for value in collect_values(configs, option)]
            for config_mismatches, value in zip(mismatches, values, strict=True):
                if value != values[baseline_index]:
                    config_mismatches.append(Mismatch(option, value, values[baseline_index]))
    return mismatches


def find_unnamed_settings(configs: Sequence[Config], names: Sequence[ConfigName]) -> list[Settings]:
    """Return each config's values of the options in which the configs differ, and which `names` do not show.

    Configs of different families are compared on the family, and on the options that both use.
    """
    families = [config.family for config in configs]
    is_mixed = len(set(families)) > 1
    settings: list[list[tuple[str, Any]]] = [[("family", family)] if is_mixed else [] for family in families]
    named_options = [{option.removeprefix("keywords.") for option, _ in name.settings} for name in names]
    keywords = (keyword for config in configs for keyword in config.keywords or ())
    for option in dict.fromkeys([*(name for name in OPTIONS if name != "keywords"), *keywords]):
        values = collect_values(configs, option)
        if len(distinct_values := set(values)) == 1 or distinct_values == {None, UNUSED}:  # None disables an option.
            continue
        user_families = {family for family, value in zip(families, values, strict=True) if value is not UNUSED}
        indices = [index for index, family in enumerate(families) if family in user_families]
        if len({values[index] for index in indices}) == 1:
            continue
        unnamed_parts = {_mask_named_parts(option, values[index], named_options[index]) for index in indices}
        if len(unnamed_parts) > 1 and unnamed_parts != {IN_NAME, UNUSED}:
            for index in indices:
                if option not in named_options[index]:
                    settings[index].append((option, values[index]))
    return list(map(tuple, settings))


def _mask_named_parts(option: str, value: Any, named_options: set[str]) -> Any:
    """Return the part of an option's value that a name with `named_options`, which may be dotted, does not show."""
    if option in named_options:
        return IN_NAME
    all_fields = fields.list_fields(value)
    unnamed_fields = tuple(item for item in all_fields.items() if f"{option}.{item[0]}" not in named_options)
    return value if len(unnamed_fields) == len(all_fields) else (type(value), unnamed_fields)
