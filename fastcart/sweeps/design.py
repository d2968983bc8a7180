"""The configs of a sweep, with their labels and the options that vary between them."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.config import notation
from fastcart.config.core import OPTIONS, Config, compute_config_ids
from fastcart.config.request import Base, ConfigOrigin, SweepRequest, expand_request, resolve_source
from fastcart.sweeps.columns import UNUSED, OptionColumns, collect_values, list_distinct_values
from fastcart.sweeps.schema import RESERVED_COLUMNS

MAX_LISTED_VALUES = 8


class LabelParts(NamedTuple):
    """The data from which a config's label is formatted.

    Attributes:
        name: The preset, the function or the caller's own label, if there is one.
        option_names: The options that follow it as `name=value`. The config uses each of them.
        is_custom: Whether `name` is the caller's own label.
    """

    name: str | None
    option_names: tuple[str, ...]
    is_custom: bool


@dataclasses.dataclass(frozen=True)
class Design:
    """The distinct configs of a sweep.

    Attributes:
        configs: The configs, in the order of the rows.
        varied: The options that have a column. `get_option` accepts each name.
        labels: Each config's label, as it is stored.
        label_parts: Each config's label as data.
        preset: The preset from which all configs started, if there is one.
        request: The request that expands to `configs`, with validated values and each function as a `Config`.
            None for a directory of format 1.
        columns: The configs' values, by option.
    """

    configs: tuple[Config, ...]
    varied: tuple[str, ...]
    labels: tuple[str, ...]
    label_parts: tuple[LabelParts, ...]
    preset: str | None
    request: SweepRequest | None = dataclasses.field(compare=False)
    columns: OptionColumns = dataclasses.field(compare=False, repr=False)

    @functools.cached_property
    def ids(self) -> tuple[str, ...]:
        """Each config's id."""
        return tuple(compute_config_ids(self.configs, self.columns.format_value))

    @functools.cached_property
    def batching_representatives(self) -> NDArray[np.int64]:
        """For each config, the index of the first one that agrees with it in all options that affect batching."""
        columns = [values for name, values in self.columns.varying_attributes.items() if OPTIONS[name].affects_batching]
        if not columns:
            return np.zeros(len(self.configs), np.int64)
        first_indices: dict[tuple[Any, ...], int] = {}
        return np.array([first_indices.setdefault(row, i) for i, row in enumerate(zip(*columns, strict=True))])

    def list_values(self, name: str) -> list[Any]:
        """Return the distinct values of an option, among the configs that use it."""
        return list_distinct_values(collect_values(self.configs, name))

    def find_configs(self, other: Design) -> NDArray[np.int64]:
        """Return the index in this design of each config of `other`, or -1 if it is absent."""
        indices = {config_id: index for index, config_id in enumerate(self.ids)}
        return np.array([indices.get(config_id, -1) for config_id in other.ids], np.int64)


def make_design(request: SweepRequest) -> Design:
    """Expand a request into its configs, and label them.

    Raises:
        ValueError: If a config is invalid, or an option has no effect in any config.
    """
    origins = expand_request(request)
    configs, start_names = tuple(origins), {origin.start_name for origin in origins.values()}
    columns = OptionColumns(configs)
    has_one_start = len(request.bases) == len(start_names) == 1
    # With one start, only the default arithmetic can vary without being an axis.
    candidates = ["arithmetic"] if has_one_start else _list_candidate_options(columns, request.grid)
    differing = [name for name in candidates if _has_several_values(columns.get_values(name))]
    varied = tuple(dict.fromkeys([*request.grid, *differing]))

    is_listed = any(base.options or isinstance(base.source, Config) for base in request.bases)
    label_parts, labels = _make_labels(request, origins, columns, varied if is_listed else ())
    if len(set(labels)) < len(labels):  # Two functions can have one name.
        label_parts, labels = _make_labels(request, origins, columns, varied)
        label, count = collections.Counter(labels).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} different configs have the label {label!r}; give them distinct labels or values")
    is_preset = has_one_start and not is_listed and configs[0].function is None
    return Design(
        configs=configs,
        varied=tuple(f"keywords.{name}" if name in RESERVED_COLUMNS else name for name in varied),
        labels=labels,
        label_parts=label_parts,
        preset=start_names.pop() if is_preset else None,
        request=_normalize_request(request, origins, columns),
        columns=columns,
    )


def _has_several_values(values: list[Any]) -> bool:
    used = (value for value in values if value is not UNUSED)
    first = next(used, None)
    return any(value != first for value in used)


def _list_candidate_options(columns: OptionColumns, axes: Iterable[str] = ()) -> list[str]:
    """Return the names in which the configs may differ, with `keywords` and `eval_task` split into their fields."""
    names: list[str] = []
    for name, values in columns.varying_attributes.items():
        if name in axes:
            continue
        if name in ("keywords", "eval_task"):
            prefix = "eval_task." if name == "eval_task" else ""
            names += (prefix + key for value in values if value is not UNUSED for key in value)
        else:
            names.append(name)
    return list(dict.fromkeys(names))


def _make_labels(
    request: SweepRequest, origins: Mapping[Config, ConfigOrigin], columns: OptionColumns, extra_names: Iterable[str]
) -> tuple[tuple[LabelParts, ...], tuple[str, ...]]:
    """A custom label is followed by the axes. A default one also has the shared options and `extra_names`."""
    # The entries of a TOML list are labelled like a list of configs: without the preset and options that they share.
    omits_shared = any(base.options for base in request.bases) and len({base.source for base in request.bases}) == 1
    default_names = tuple(dict.fromkeys([*(() if omits_shared else request.options), *request.grid, *extra_names]))
    # For each config, `name=value` for each of `default_names`, or "" if the config does not use the option.
    settings = [
        ["" if value is UNUSED else f"{name}={columns.format_value(value)}" for value in columns.get_values(name)]
        for name in default_names
    ]
    rows = zip(*settings, strict=True) if settings else [()] * len(origins)
    is_axis = [name in request.grid for name in default_names]
    distinct_parts: dict[tuple[Any, ...], LabelParts] = {}  # Most configs have equal parts.

    label_parts, labels = [], []
    for (config, (base, start_name)), row in zip(origins.items(), rows, strict=True):
        is_custom, prefix = base.name is not None, base.name or (None if omits_shared else start_name)
        words = [word if keep else "" for word, keep in zip(row, is_axis, strict=True)] if is_custom else row
        fields = prefix, tuple(itertools.compress(default_names, words)), is_custom
        if fields not in distinct_parts:
            distinct_parts[fields] = LabelParts(*fields)
        label_parts.append(distinct_parts[fields])
        labels.append(" ".join(filter(None, (prefix, *words))) or config.algorithm)
    return tuple(label_parts), tuple(labels)


def _normalize_request(
    request: SweepRequest, origins: Mapping[Config, ConfigOrigin], columns: OptionColumns
) -> SweepRequest:
    """Return the request with the values that its configs hold, in place of text, callables and mutable arrays."""

    base_option_names = {name for base in request.bases for name in base.options}

    def list_shared_values(name: str) -> list[Any]:
        values: Iterable[Any] = columns.get_values(name)
        if name in base_option_names:
            values = itertools.compress(values, (name not in origin.base.options for origin in origins.values()))
        return list_distinct_values(values)

    # A base is dropped if its configs all equal earlier ones.
    configs_by_base: dict[int, tuple[Base, list[Config]]] = {}
    for config, (base, _) in origins.items():
        configs_by_base.setdefault(id(base), (base, []))[1].append(config)
    return SweepRequest(
        bases=tuple(itertools.starmap(_normalize_base, configs_by_base.values())),
        options={name: values[0] for name in request.options if (values := list_shared_values(name))},
        grid={name: values for name in request.grid if (values := list_shared_values(name))},
    )


def _normalize_base(base: Base, configs: list[Config]) -> Base:
    if callable(base.source):
        base = base._replace(source=resolve_source(base.source, {})[0])
    if base.options:
        options = {name: list_distinct_values(collect_values(configs, name)) for name in base.options}
        base = base._replace(options={name: values[0] for name, values in options.items() if values})
    return base


def describe_difference(stored: Design, requested: Design) -> str:
    """Return the options in which two designs with different configs differ."""
    differences = []
    for name in _list_candidate_options(OptionColumns([*stored.configs, *requested.configs])):
        stored_values, requested_values = stored.list_values(name), requested.list_values(name)
        if set(stored_values) != set(requested_values):
            differences.append(f"{name}: {_contrast_values(stored_values, requested_values)}")
    varied = dict.fromkeys([*stored.varied, *requested.varied])
    return "; ".join(differences) or f"the values of {', '.join(varied)} are combined differently"


def _contrast_values(stored: list[Any], requested: list[Any]) -> str:
    if max(len(stored), len(requested)) <= MAX_LISTED_VALUES:
        return f"stored {_format_list(stored)}, requested {_format_list(requested)}"
    common = set(stored) & set(requested)
    exclusive = {
        side: [value for value in values if value not in common]
        for side, values in {"stored": stored, "requested": requested}.items()
    }
    return ", ".join(f"only {side} {_format_list(values)}" for side, values in exclusive.items() if values)


def _format_list(values: list[Any]) -> str:
    if len(values) <= 1:
        return notation.format_value(values[0]) if values else "unused"
    text, omitted_count = notation.format_value(values[:MAX_LISTED_VALUES]), len(values) - MAX_LISTED_VALUES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
