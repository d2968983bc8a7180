"""Rules for early stopping. A threshold is a fraction of the time limit, so it follows a change of that."""

import dataclasses
import math
from typing import Any, ClassVar

from fastcart.config.notation import CallSpec
from fastcart.utils import validation

MAX_EPISODES = 10_000_000


def _validate_share(name: str, value: Any) -> float:
    if not 0 < validation.validate_float(name, value) <= 1:
        raise validation.make_value_error(name, "be a fraction of the time limit, up to 1 (195 of 200 is 0.975)", value)
    return float(value)


def compute_min_steps(share: float, max_steps: int) -> int:
    """Return the fewest steps that reach `share` of `max_steps`, with `share` read as the decimal that was typed."""
    return math.ceil(share * max_steps * (1 - 1e-15))


@dataclasses.dataclass(frozen=True)
class WindowRule(CallSpec):
    """A rule on the lengths of the last `episodes` training episodes."""

    episodes: int
    share: float = 1.0


@dataclasses.dataclass(frozen=True)
class RollingMean(WindowRule):
    """Stop once the mean length of the last training episodes is high enough.

    Args:
        episodes: How many episodes the mean covers.
        share: The required mean, as a fraction of the time limit.

    Raises:
        ValueError: If an argument is out of range.
    """

    VALIDATORS: ClassVar = {"episodes": validation.make_int_validator(1, MAX_EPISODES), "share": _validate_share}


@dataclasses.dataclass(frozen=True)
class Streak(WindowRule):
    """Stop once several training episodes in a row are long enough.

    Args:
        episodes: How many in a row.
        share: The required length of each, as a fraction of the time limit.

    Raises:
        ValueError: If an argument is out of range.
    """

    VALIDATORS: ClassVar = RollingMean.VALIDATORS


@dataclasses.dataclass(frozen=True)
class CheckScore(CallSpec):
    """Stop once a periodic evaluation passes. It needs `check_every` or `check_every_steps`.

    Args:
        share: The required mean episode length, as a fraction of the time limit.

    Raises:
        ValueError: If `share` is out of range.
    """

    share: float = 1.0
    VALIDATORS: ClassVar = {"share": _validate_share}


type StopRule = WindowRule | CheckScore


def validate_stop_rule(name: str, value: Any) -> StopRule | None:
    if value is None or isinstance(value, RollingMean | Streak | CheckScore):
        return value
    requirement = "be streak(episodes, share), rolling_mean(episodes, share), check_score(share) or none"
    raise validation.make_value_error(name, requirement, value)
