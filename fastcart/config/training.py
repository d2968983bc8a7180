"""The options for the budget, early stopping and evaluation."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fastcart.config.option import ALL_ALGORITHMS, Precondition, declare_option, get_group_options
from fastcart.config.stopping import MAX_EPISODES, CheckScore, StopRule, validate_stop_rule
from fastcart.config.task import TaskOptions
from fastcart.utils import validation
from fastcart.utils.validation import make_int_validator, make_optional_validator

MAX_EVAL_EPISODES = 1_000_000
MAX_TIMESTEPS = 1_000_000_000
HAS_CHECKS = Precondition("check_every or check_every_steps", lambda config: config.has_checks)
HAS_EVALUATION = Precondition("eval_episodes above 0", lambda config: config.eval_episodes > 0)
_validate_episode_count = make_optional_validator(make_int_validator(1, MAX_EPISODES))
_validate_step_count = make_optional_validator(make_int_validator(1, MAX_TIMESTEPS))


class DefaultBudget(int):
    """A `max_episodes` that the caller did not set, and that `total_timesteps` replaces."""


def _validate_max_episodes(name: str, value: Any) -> Any:
    return value if isinstance(value, DefaultBudget) else _validate_episode_count(name, value)


def _validate_eval_task(name: str, value: Any) -> frozendict[str, Any] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise validation.make_value_error(name, "map task options to values, such as dict(length=1.0)", value)
    options = get_group_options(TaskOptions)
    for key in value:
        if key not in options:
            raise validation.make_unknown_name_error(f"option of {name}", key, options)
    return frozendict({key: options[key].validate(f"{name}.{key}", value[key]) for key in sorted(value)}) or None


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TrainingOptions:
    max_episodes: int | None = declare_option(
        DefaultBudget(600), _validate_max_episodes, "Training budget in episodes.", scope="run"
    )
    total_timesteps: int | None = declare_option(
        None,
        _validate_step_count,
        "Training budget in steps. It replaces a preset's max_episodes.",
        algorithms=ALL_ALGORITHMS,
        scope="run",
    )
    stop: StopRule | None = declare_option(
        None,
        validate_stop_rule,
        "Early stopping: streak(episodes, share), rolling_mean(episodes, share), check_score(share) or none.",
        scope="run",
    )
    check_every: int | None = declare_option(None, _validate_episode_count, "Episodes between periodic evaluations.")
    check_every_steps: int | None = declare_option(None, _validate_step_count, "Steps between periodic evaluations.")
    check_episodes: int = declare_option(
        10, make_int_validator(1, MAX_EVAL_EPISODES), "Episodes in each periodic evaluation.", precondition=HAS_CHECKS
    )
    keep_best: bool = declare_option(
        True,
        validation.validate_bool,
        "Keep the checkpoint with the best periodic evaluation, instead of the last.",
        precondition=HAS_CHECKS,
    )
    eval_episodes: int = declare_option(
        100,
        make_int_validator(0, MAX_EVAL_EPISODES),
        "Episodes in the final evaluation; 0 skips it.",
        algorithms=ALL_ALGORITHMS,
    )
    eval_task: Mapping[str, Any] | None = declare_option(
        None,
        _validate_eval_task,
        "Task options for the final evaluation alone, such as dict(length=1.0).",
        algorithms=ALL_ALGORITHMS,
        scope="run",
        precondition=HAS_EVALUATION,
    )

    @property
    def has_checks(self) -> bool:
        """Whether training has periodic evaluations."""
        return self.check_every is not None or self.check_every_steps is not None

    @staticmethod
    def _normalize_group(config: Any) -> None:
        if config.total_timesteps is None and config.max_episodes is None:
            raise ValueError("training needs a budget, but max_episodes and total_timesteps are both none")
        if config.check_every is not None and config.check_every_steps is not None:
            raise ValueError("check_every and check_every_steps are both set; keep one of the two")
        if isinstance(config.stop, CheckScore) and not config.has_checks:
            raise ValueError(
                f"stop={config.stop} needs periodic evaluations; set check_every (--check-every) or check_every_steps"
            )
