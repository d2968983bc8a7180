"""`Config`: one flat class, assembled from a group of options per family."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from fastcart.config import fields, notation
from fastcart.config.custom import CustomOptions, Keywords, validate_keyword
from fastcart.config.hints import COUNTERPARTS, make_unknown_option_error
from fastcart.config.learning import LearningOptions
from fastcart.config.neural import NeuralOptions
from fastcart.config.notation import FrozenArray
from fastcart.config.option import FAMILIES, FUNCTION_ALGORITHM, Option, get_group_options
from fastcart.config.tabular import TabularOptions
from fastcart.config.task import DefaultArithmetic, TaskOptions
from fastcart.config.training import DefaultBudget, TrainingOptions

_FAMILY_BY_ALGORITHM = {
    algorithm: family for family, algorithms in FAMILIES.items() if family != "tile_coding" for algorithm in algorithms
}
SCHEDULE_OPTIONS = ("alpha", "epsilon", "temperature")
# Setting one of a pair removes the other from the base config.
ALTERNATIVES = {"check_every": "check_every_steps", "check_every_steps": "check_every"}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Config(TaskOptions, TrainingOptions, CustomOptions, NeuralOptions, TabularOptions, LearningOptions):
    """All that determines a run, besides its seed. Values are validated, and text is parsed, on construction."""

    # An instance's `__dict__` has only the options that differ from their defaults, which are class attributes.

    def __post_init__(self) -> None:
        options = {name: value for name, value in vars(self).items() if value is not OPTIONS[name].default}
        validated = validate_options(options)
        vars(self).clear()
        _assign_options(self, {"max_episodes": OPTIONS["max_episodes"].default} | validated)
        reject_unused_options({k: v for k, v in validated.items() if v != OPTIONS[k].default}, [self])

    def replace(self, **overrides: Any) -> Config:
        """Return a copy with some options changed. Options of this config that lose their effect are dropped.

        Args:
            **overrides: Options, dotted fields such as `**{"epsilon.decay": 0.99}`, or a function's keywords.

        Returns:
            The new config.

        Raises:
            ValueError: If an override is unknown, invalid or without effect.
        """
        validated = validate_options(overrides, self)
        config = derive_config(self, validated)
        reject_unused_options(validated, [config])
        return config

    @property
    def options(self) -> dict[str, Any]:
        """The options that have an effect, by name."""
        return {name: getattr(self, name) for name in OPTIONS if uses_option(self, name)}

    @property
    def task(self) -> dict[str, Any]:
        """The task options, by name."""
        return {name: getattr(self, name) for name in ENV_OPTIONS}

    @property
    def eval_config(self) -> Config:
        """This config with `eval_task` applied to its task options."""
        if self.eval_task is None:
            return self
        # An exact run stays exact, so all runs of a batch have one arithmetic in the evaluation too.
        arithmetic = {"arithmetic": "exact"} if self.arithmetic == "exact" else {}
        return derive_config(self, {**arithmetic, **self.eval_task, "eval_task": None})

    @property
    def family(self) -> str:
        """The family of learners, which is the name of its package in `fastcart.learners`."""
        return _FAMILY_BY_ALGORITHM[self.algorithm] if self.tilings is None else "tile_coding"

    @property
    def id(self) -> str:
        """Twelve hex digits that identify this config in a sweep's rows, the same in every release."""
        return compute_config_ids([self])[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        changed = {name: value for name, value in self.options.items() if value != OPTIONS[name].default}
        shown = (f"{name}={value!r}" for name, value in changed.items() if not isinstance(value, DefaultArithmetic))
        return f"Config({', '.join(shown)})"


GROUPS: tuple[Any, ...] = Config.__bases__
# Labels list options in this order, and are stored. Options that are not named here follow, group by group.
_LEADING_OPTIONS = (
    *("algorithm", "bins", "bounds", "tilings", "alpha", "gamma", "epsilon", "epsilon_per", "temperature", "ties"),
    "initial_q",
)
_DECLARED_OPTIONS = get_group_options(Config)
OPTIONS: dict[str, Option] = {name: _DECLARED_OPTIONS[name] for name in (*_LEADING_OPTIONS, *_DECLARED_OPTIONS)}
ENV_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.scope == "task")
_ARGUMENT_HELP = "\n".join(f"        {name}: {option.help}" for name, option in OPTIONS.items())
Config.__doc__ = f"""{Config.__doc__}

    Args:
{_ARGUMENT_HELP}

    Raises:
        ValueError: If an option is invalid, or has no effect with the others.
    """


def compute_config_ids(
    configs: Sequence[Config], format_value: Callable[[Any], str] = notation.format_value
) -> list[str]:
    """Return each config's `id`. The configs of a sweep share most value objects, and each is formatted once."""
    attributes = list(map(vars, configs))
    columns = []  # per option, each config's `name=value`, or "" for the default
    for name in sorted(set().union(*attributes), key="{}=".format):
        default = OPTIONS[name].default
        values = [options.get(name, default) for options in attributes]
        keys = list(map(id, values))
        settings = {
            key: "" if value == default else f"{name}={format_value(value)}"
            for key, value in dict(zip(keys, values, strict=True)).items()
        }
        columns.append(map(settings.__getitem__, keys))
    texts = (" ".join(filter(None, row)) for row in zip(*columns, strict=True))
    return [hashlib.sha256(text.encode()).hexdigest()[:12] for text in texts]


def is_keyword(config: Config, name: str) -> bool:
    """Return whether the name is passed on to the config's function, instead of being one of its options."""
    if config.function is None or "." in name or (name in OPTIONS and FUNCTION_ALGORITHM in OPTIONS[name].algorithms):
        return False
    return name in config.function.parameters or (config.function.takes_any_keyword and name not in OPTIONS)


def is_known_option(config: Config, name: str) -> bool:
    return str(name).partition(".")[0] in OPTIONS or is_keyword(config, name)


def uses_option(config: Config, name: str) -> bool:
    """Return whether an option, a dotted field or a function's keyword has an effect in the config."""
    if is_keyword(config, name):
        return True
    root, dot, field = name.partition(".")
    option = OPTIONS.get(root)
    if option is None or not _uses_field(config, option):
        return False
    return not dot or root == "eval_task" or field in fields.list_fields(getattr(config, root))


def get_option(config: Config, name: str) -> Any:
    """Return the value of an option, a dotted field or a function's keyword, which the config must use."""
    if is_keyword(config, name):
        return (config.keywords or {}).get(name)
    root, dot, field = name.partition(".")
    if not dot:
        return getattr(config, name)
    if root == "eval_task":
        return (config.eval_task or {}).get(field, getattr(config, field))
    return fields.list_fields(getattr(config, root))[field]


def validate_option(name: str, value: Any, base: Config | None = None) -> Any:
    """Return a value in canonical form. Only the keywords of a function depend on `base`."""
    if name in ("seed", "seeds"):
        raise ValueError(f"{name} is not an option of a config; train takes a seed, and sweep takes seeds")
    if base is not None and is_keyword(base, name):
        return validate_keyword(name, value)
    root, dot, field = str(name).partition(".")
    if root not in OPTIONS:
        raise make_unknown_option_error("option", name, list_option_names(base))
    if not dot:
        return OPTIONS[name].validate(name, value)
    if root == "eval_task":
        return OPTIONS[root].validate(root, {field: value})[field]
    return validate_keyword(name, notation.parse_value(value) if isinstance(value, str) else value)


def validate_options(options: Mapping[str, Any], base: Config | None = None) -> dict[str, Any]:
    return {name: validate_option(name, value, base) for name, value in options.items()}


def list_option_names(base: Config | None) -> list[str]:
    """Return the names that an error may suggest for a config like `base`."""
    if base is None:
        return list(OPTIONS)
    names = [name for name, option in OPTIONS.items() if base.algorithm in option.algorithms]
    return [*base.function.parameters, *names] if base.function else names


def derive_config(base: Config, validated: Mapping[str, Any]) -> Config:
    """Return `base` with overrides from `validate_options`. Nothing is validated twice, so large grids are quick."""
    if base.function and validated.get("algorithm", FUNCTION_ALGORITHM) != FUNCTION_ALGORITHM:
        raise ValueError(f"algorithm cannot be set for the function {base.function.short_name}, which replaces it")
    options = dict(vars(base))
    dotted = {}
    for name, value in validated.items():
        if base.function and is_keyword(base, name):
            options["keywords"] = Keywords(sorted({**(options.get("keywords") or {}), name: value}.items()))
        elif "." in name:
            dotted[name] = value
        elif name in OPTIONS:
            options[name] = value
            if name in ALTERNATIVES and value is not None and ALTERNATIVES[name] not in validated:
                options.pop(ALTERNATIVES[name], None)
    for root in dict.fromkeys(name.partition(".")[0] for name in dotted) if dotted else ():
        changes = {name.partition(".")[2]: value for name, value in dotted.items() if name.startswith(f"{root}.")}
        value = fields.replace_fields(root, options.get(root, OPTIONS[root].default), changes)
        options[root] = OPTIONS[root].validate(root, value)
    config = object.__new__(Config)
    _assign_options(config, options)
    return config


def _assign_options(config: Config, options: dict[str, Any]) -> None:
    """Fill in a new config: drop defaults and unused options, and validate the others against each other."""
    values = vars(config)
    values.update(options)
    if config.total_timesteps is not None and isinstance(config.max_episodes, DefaultBudget):
        values["max_episodes"] = None
    if config.algorithm == FUNCTION_ALGORITHM:
        values["max_episodes"] = OPTIONS["max_episodes"].default
    for name, value in options.items():
        option = OPTIONS[name]
        if name != "max_episodes" and (value == option.default or not _uses_field(config, option)):
            del values[name]
    for name in SCHEDULE_OPTIONS:
        if name in values and (callable(values[name]) or isinstance(values[name], FrozenArray)):
            values[name] = tabulate_function(name, values[name], config.max_episodes)
    for group in GROUPS:
        group._normalize_group(config)
    if config.eval_task is not None:
        _ = config.eval_config  # Raises if the combined task is invalid.


def _uses_field(config: Config, option: Option) -> bool:
    return config.algorithm in option.algorithms and (not option.precondition or option.precondition.predicate(config))


def tabulate_function(name: str, schedule: Any, max_episodes: int | None) -> Any:
    """Return a function or array schedule as an array with a value for each episode of the budget."""
    if max_episodes is None:
        raise ValueError(f"{name} is an array or a function of the episode, which needs max_episodes; set it too")
    if callable(schedule):
        return OPTIONS[name].validate(name, [schedule(episode) for episode in range(max_episodes)])
    if schedule.shape[0] < max_episodes:
        raise ValueError(
            f"{name} has {schedule.shape[0]:,} values, but needs one for each of max_episodes={max_episodes:,}; "
            "give more values or the function again; to try several values, sweep with grid= (--grid)"
        )
    return schedule


def reject_unused_options(options: Mapping[str, Any] | Iterable[str], configs: Collection[Config]) -> None:
    """Raise for an option that the caller set, unless one of the configs uses it or it was set to None."""
    for name in options:
        if isinstance(options, Mapping) and options[name] is None and name in OPTIONS:
            continue
        if not any(uses_option(config, name) for config in configs):
            raise _make_unused_option_error(name, next(iter(configs)))


def _make_unused_option_error(name: str, config: Config) -> ValueError:
    root = name.partition(".")[0]
    if root not in OPTIONS:
        return make_unknown_option_error("option", name, list_option_names(config))
    if uses_option(config, root):
        value = getattr(config, root)
        known = ", ".join(fields.list_fields(value)) or "none"
        return ValueError(f"{name} is not a field of {root}={notation.format_value(value)} (its fields: {known})")
    if config.function:
        return ValueError(
            f"{name} would have no effect: the signature of {config.function.short_name} does not name it"
        )
    requirement = OPTIONS[root].describe_requirement(config.algorithm)
    return ValueError(f"{name} would have no effect: it needs {requirement}{_suggest_counterpart(root, config)}")


def _suggest_counterpart(name: str, config: Config) -> str:
    counterpart = COUNTERPARTS.get(name, "")
    return (
        f"; did you mean {counterpart!r} (--{counterpart.replace('_', '-')})?"
        if uses_option(config, counterpart)
        else ""
    )


def get_batch_key(config: Config) -> tuple[Hashable, ...]:
    """Return what the runs of one batch must have in common, as the options declare it."""
    # The three rewards compile to one program, whose constants may differ between runs.
    parts: list[tuple[str, Hashable]] = [("reward_program", config.reward_program.instructions)]
    for name, value in vars(config).items():
        option = OPTIONS[name]
        if option.scope == "batch":
            parts.append((name, value))
        elif option.batch_part and (part := option.batch_part(value)) != option.batch_part(option.default):
            parts.append((name, part))
    return tuple(sorted(parts, key=lambda item: item[0]))


def make_env_config(options: Mapping[str, Any], base: Config | None = None) -> Config:
    """Return a config for evaluation: `base` or the default one, with task options and no others."""
    for name in options:
        if name not in ENV_OPTIONS:
            if name in OPTIONS:
                raise ValueError(f"{name} would have no effect: only training uses it")
            raise make_unknown_option_error("task option", name, ENV_OPTIONS)
    return derive_config(base or Config(), validate_options(options))
