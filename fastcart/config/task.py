"""The options that define the task. An agent stores them, and `eval_task` overrides them."""

import dataclasses
import math
from typing import Any

from fastcart.config.bins import validate_range
from fastcart.config.option import ALL_ALGORITHMS, declare_option
from fastcart.kernels import FAST_ANGLE
from fastcart.utils.validation import (
    make_choice_validator,
    make_float_validator,
    make_int_validator,
    make_value_error,
)

MAX_EPISODE_STEPS = 10_000_000
_TASK: dict[str, Any] = {"algorithms": ALL_ALGORITHMS, "scope": "task"}
_PHYSICS: dict[str, Any] = {**_TASK, "affects_batching": False}
_validate_positive = make_float_validator(1e-6, 1e6)
_validate_non_negative = make_float_validator(0, 1e6)


class DefaultArithmetic(str):
    """An arithmetic that the caller did not set, and that is selected again when the physics change."""


_DEFAULT_FAST, _DEFAULT_EXACT = DefaultArithmetic("fast"), DefaultArithmetic("exact")


def _validate_arithmetic(name: str, value: Any) -> str | None:
    if value is None or isinstance(value, DefaultArithmetic):
        return None
    return make_choice_validator("fast", "exact")(name, value)


def _validate_angle(name: str, value: Any) -> float:
    if _validate_positive(name, value) > 2 * math.pi:
        raise make_value_error(name, "be in radians, of at most a full turn (12 degrees are 0.2094)", value)
    return float(value)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TaskOptions:
    max_episode_steps: int = declare_option(500, make_int_validator(1, MAX_EPISODE_STEPS), "Time limit.", **_TASK)
    arithmetic: str = declare_option(
        None,
        _validate_arithmetic,
        "fast, or exact to equal Gymnasium bit for bit. Past 0.42 rad, the default is exact.",
        batch_part=str,
        **_TASK,
    )
    gravity: float = declare_option(9.8, make_float_validator(-1e6, 1e6), "Gravity in m/s^2.", **_PHYSICS)
    masscart: float = declare_option(1.0, _validate_positive, "The cart's mass in kg.", **_PHYSICS)
    masspole: float = declare_option(0.1, _validate_non_negative, "The pole's mass in kg.", **_PHYSICS)
    length: float = declare_option(0.5, _validate_positive, "Half the pole's length in m.", **_PHYSICS)
    force_mag: float = declare_option(10.0, _validate_non_negative, "The force of a push in N.", **_PHYSICS)
    tau: float = declare_option(0.02, _validate_positive, "Seconds per step.", **_PHYSICS)
    kinematics_integrator: str = declare_option(
        "euler", make_choice_validator("euler", "semi-implicit"), "euler or semi-implicit.", batch_part=str, **_TASK
    )
    x_threshold: float = declare_option(
        2.4, _validate_positive, "The cart position that ends an episode, in m.", **_PHYSICS
    )
    theta_threshold_radians: float = declare_option(
        12 * 2 * math.pi / 360, _validate_angle, "The pole angle that ends an episode, in radians.", **_PHYSICS
    )
    start_range: float | tuple[float, float] = declare_option(
        0.05,
        validate_range,
        "The range of each start value: a half-width or a low-high pair.",
        takes_list=True,
        **_PHYSICS,
    )

    @property
    def start_bounds(self) -> tuple[float, float]:
        """`start_range` as a low-high pair."""
        return self.start_range if isinstance(self.start_range, tuple) else (0.0 - self.start_range, self.start_range)

    @staticmethod
    def _normalize_group(config: Any) -> None:
        low, high = config.start_bounds
        max_angle = max(config.theta_threshold_radians, -low, high)
        if config.arithmetic is None or isinstance(config.arithmetic, DefaultArithmetic):
            vars(config)["arithmetic"] = _DEFAULT_FAST if max_angle <= FAST_ANGLE else _DEFAULT_EXACT
        elif config.arithmetic == "fast" and max_angle > FAST_ANGLE:
            raise ValueError(
                f"arithmetic=fast is valid within {FAST_ANGLE} rad, but theta_threshold_radians or start_range "
                f"reaches {max_angle:g}; use arithmetic=exact"
            )
