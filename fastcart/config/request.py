"""A request for one or many configs, as the arguments of `train` and `sweep` or a TOML file make it."""

import collections
import itertools
import logging
import math
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastcart.config import notation, presets
from fastcart.config.core import (
    ENV_OPTIONS,
    OPTIONS,
    SCHEDULE_OPTIONS,
    Config,
    derive_config,
    is_keyword,
    is_known_option,
    reject_unused_options,
    tabulate_function,
    validate_option,
    validate_options,
)
from fastcart.config.custom import make_function_spec
from fastcart.config.option import FUNCTION_ALGORITHM
from fastcart.utils import validation

MAX_CONFIGS = 1_000_000

logger = logging.getLogger("fastcart")

# A preset's name, a config or a function. None is the default preset of the requested algorithm.
type Source = str | Config | Callable[..., Any] | None


class Base(NamedTuple):
    """One entry of a request's list of configs, to which the shared options and the grid apply."""

    source: Source
    options: Mapping[str, Any] = frozendict()  # of this entry alone; they override the shared options
    name: str | None = None  # a label from the user


class SweepRequest(NamedTuple):
    """Every base, with the shared options, at every point of the grid. Pass it to `sweep` in place of a preset."""

    bases: tuple[Base, ...]
    options: Mapping[str, Any] = frozendict()
    grid: Mapping[str, Any] = frozendict()

    @property
    def max_config_count(self) -> int:
        """The number of configs, before equal ones are merged."""
        return len(self.bases) * math.prod(map(len, self.grid.values()))


class ConfigOrigin(NamedTuple):
    """Where a config of a request came from."""

    base: Base
    start_name: str | None  # of the preset or the function; None for a `Config`


def to_sequence(values: Any, max_length: int) -> Any:
    """Return a collection, column or iterator as a sequence, cut off just past `max_length`. None if it is empty."""
    if hasattr(values, "__array__"):
        values = np.asarray(values)
    elif isinstance(values, Iterable) and not isinstance(values, range | str | bytes | Mapping):
        values = list(itertools.islice(values, max_length + 1))
    return values[: max_length + 1] if validation.is_sequence(values) and len(values[:1]) else None


def make_request(config: Any, grid: Mapping[str, Any] | None, options: Mapping[str, Any]) -> SweepRequest:
    """Combine the arguments of `sweep`. An option or an axis replaces that of a `SweepRequest` in `config`."""
    if not isinstance(grid, Mapping | None):
        raise validation.make_value_error("grid", "map options to lists of values", grid)
    request = config if isinstance(config, SweepRequest) else SweepRequest(_make_bases(config))
    grid = grid or {}
    for name in grid.keys() & options.keys():
        raise ValueError(f"{name} is both set and a grid axis; keep one of the two")
    axes = {}
    for name, values in {**_omit_keys(request.grid, options), **grid}.items():
        axes[name] = to_sequence(values, MAX_CONFIGS)
        if axes[name] is None:
            raise validation.make_value_error(f"grid axis {name}", "be a list of values", values)
    replaced = {**options, **grid}
    request = SweepRequest(
        tuple(
            base._replace(options=_omit_keys(base.options, replaced)) if base.options else base
            for base in request.bases
        ),
        {**_omit_keys(request.options, grid), **options},
        axes,
    )
    if request.max_config_count > MAX_CONFIGS:
        count = request.max_config_count
        raise ValueError(f"the sweep has at least {count:,} configs and the limit is {MAX_CONFIGS:,}; split it")
    return request


def _omit_keys(mapping: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _make_bases(config: Any) -> tuple[Base, ...]:
    if isinstance(config, Mapping) and config:
        for name, source in config.items():
            if not isinstance(name, str) or not name.strip() or not name.isprintable():
                raise validation.make_value_error("each label in config", "be one line of text", name)
            if name in OPTIONS and not (
                isinstance(source, Config) or callable(source) or source in list(presets.PRESETS)
            ):
                raise ValueError(f"a dict as config maps labels to configs; pass the option {name} as a keyword")
        return tuple(Base(source, name=name) for name, source in config.items())
    sources = (
        [config] if isinstance(config, str) or not isinstance(config, Iterable) else to_sequence(config, MAX_CONFIGS)
    )
    if sources is None:
        raise validation.make_value_error("config", "contain at least one config", config)
    return tuple(map(Base, sources))


def _make_function_config(function: Callable[..., Any]) -> Config:
    """Defaults in the signature become keywords and the budget. They never change the task that scores the policy."""
    spec = make_function_spec(function)
    config = Config(algorithm=FUNCTION_ALGORITHM, function=spec)
    defaults = spec.get_defaults()
    options = {name: OPTIONS[name].default for name in spec.parameters if name in OPTIONS and name not in defaults}
    options |= {name: value for name, value in defaults.items() if isinstance(value, bool | int | float | str | None)}
    options = {k: v for k, v in options.items() if is_keyword(config, k) or (k == "total_timesteps" and v)}
    return derive_config(config, validate_options(options, config))


def resolve_source(source: Source, options: Mapping[str, Any]) -> tuple[Config, str | None]:
    """Return the config that a source starts from, and the name of its preset or function."""
    if isinstance(source, Config):
        return source, source.function.short_name if source.function else None
    if callable(source):
        return resolve_source(_make_function_config(source), options)
    if not isinstance(source, str | None):
        raise validation.make_value_error("config", "be a preset's name, a Config or a function", source)
    name = presets.get_default_preset(options) if source is None else presets.validate_preset_name(source)
    return presets.PRESETS[name], name


def _validate_axis(name: str, values: Any, start: Config) -> list[Any]:
    validated = [validate_option(name, value, start) for value in values]
    if len(set(validated)) < len(validated):
        value = collections.Counter(validated).most_common(1)[0][0]
        hint = "; put each setting of the four dimensions in brackets, as in [1,1,6,12]" if name == "bins" else ""
        raise ValueError(f"grid axis {name} repeats the value {notation.format_value(value)}{hint}")
    return validated


def _validate_axes(axes: Mapping[str, Any], start: Config, max_episodes: int | None) -> dict[str, list[Any]]:
    """Validate the axes that configs like `start` know. Each function schedule is called once for the whole grid."""
    validated = {name: _validate_axis(name, axes[name], start) for name in axes if is_known_option(start, name)}
    if "max_episodes" in validated:
        max_episodes = max(filter(None, validated["max_episodes"]), default=None)
    for name in validated.keys() & SCHEDULE_OPTIONS:
        validated[name] = [tabulate_function(name, v, max_episodes) if callable(v) else v for v in validated[name]]
    return validated


def _iter_configs(request: SweepRequest) -> Iterator[tuple[Config, ConfigOrigin]]:
    axes = {name: [value] for name, value in request.options.items()} | dict(request.grid)
    starts = [resolve_source(base.source, {**request.options, **base.options}) for base in request.bases]
    for name, values in axes.items():
        if not any(is_known_option(start, name) for start, _ in starts):
            validate_option(name, values[0], starts[0][0])  # Raises, with a suggestion.
    max_episodes = max(filter(None, (start.max_episodes for start, _ in starts)), default=None)
    axes_by_function: dict[Any, dict[str, list[Any]]] = {}
    for base, (start, start_name) in zip(request.bases, starts, strict=True):
        if start.function not in axes_by_function:
            axes_by_function[start.function] = _validate_axes(axes, start, max_episodes)
        validated = axes_by_function[start.function]
        if not validated and not base.options:  # A search lists as many such bases as it has runs.
            yield start, ConfigOrigin(base, start_name)
            continue
        base_options, origin = validate_options(base.options, start), ConfigOrigin(base, start_name)
        configs = []
        for values in itertools.product(*validated.values()):
            point = dict(zip(validated, values, strict=True)) | base_options
            if base.source is None:  # The grid may change the family, and with it the default preset.
                start, start_name = resolve_source(None, point)
                origin = ConfigOrigin(base, start_name)
            configs.append(derive_config(start, point) if point else start)
            yield configs[-1], origin
        reject_unused_options(base_options, configs)


def expand_request(request: SweepRequest) -> dict[Config, ConfigOrigin]:
    """Return the distinct configs of a request, in order.

    Points of the grid coincide if they differ only in an option that their algorithm does not use.
    """
    origins: dict[Config, ConfigOrigin] = {}
    for config, origin in _iter_configs(request):
        first = origins.setdefault(config, origin)
        if first.base.name != origin.base.name:
            raise ValueError(f"the labels {first.base.name!r} and {origin.base.name!r} name equal configs; remove one")
    reject_unused_options(request.options, origins)
    reject_unused_options(list(request.grid), origins)
    _warn_about_name_clashes({*request.options, *request.grid}, origins)
    return origins


def resolve_config(source: Source, options: Mapping[str, Any]) -> tuple[Config, str | None]:
    """Return the one config that `train` is asked for, and the name of its preset or function."""
    if isinstance(source, SweepRequest):
        raise ValueError("config describes several configs; run it with sweep")
    start, start_name = resolve_source(source, options)
    config = start.replace(**options) if options else start
    _warn_about_name_clashes(options, [config])
    return config, start_name


def _warn_about_name_clashes(set_names: Container[str], configs: Collection[Config]) -> None:
    """Warn where the name of a task option probably means something else to the caller."""
    if "tau" in set_names and "target_tau" not in set_names and any(config.algorithm == "dqn" for config in configs):
        logger.warning(
            "tau is the physics' time step. Stable-Baselines3's tau, for soft target updates, is target_tau."
        )
    for function, config in {config.function: config for config in configs}.items():
        for name, default in function.get_defaults().items() if function else ():
            if name in ENV_OPTIONS and name not in set_names and default not in (None, getattr(config, name)):
                logger.warning(
                    f"{name} is a task option, so {function} receives {getattr(config, name)} instead of its default "
                    f"{default}. Set {name} to change the task, or rename the parameter."
                )
