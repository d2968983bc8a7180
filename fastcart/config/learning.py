"""The options that define what every built-in learner optimizes."""

import dataclasses
from typing import Any

from fastcart.config.expressions import Reward, RewardProgram, compile_rewards, validate_reward
from fastcart.config.option import (
    ALL_ALGORITHMS,
    BUILT_IN_ALGORITHMS,
    ONE_TABLE_ALGORITHMS,
    declare_option,
)
from fastcart.utils.validation import make_choice_validator, validate_fraction

ONE_STEP_ALGORITHMS = (*ONE_TABLE_ALGORITHMS, "double-q")
_REWARD: dict[str, Any] = {"scope": "run", "parses_text": True}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LearningOptions:
    algorithm: str = declare_option(
        "q-learning",
        make_choice_validator(*ALL_ALGORITHMS),
        f"One of {', '.join(BUILT_IN_ALGORITHMS)}.",
        algorithms=ALL_ALGORITHMS,
    )
    gamma: float = declare_option(0.99, validate_fraction, "Discount factor.", scope="run", affects_batching=False)
    step_reward: Reward = declare_option(
        1.0,
        validate_reward,
        "Reward of an ordinary step: a number, or an expression such as 1 - abs(theta).",
        **_REWARD,
    )
    fall_reward: Reward = declare_option(1.0, validate_reward, "Reward of a terminal step (a fall).", **_REWARD)
    limit_reward: Reward | None = declare_option(
        None, validate_reward, "Reward of the step that reaches the time limit; none means step_reward.", **_REWARD
    )
    on_fall: str = declare_option(
        "zero",
        make_choice_validator("zero", "bootstrap", "skip"),
        "The update for a fall: zero (no bootstrap), bootstrap (a common mistake) or skip (no update).",
        algorithms=(*ONE_STEP_ALGORITHMS, "dqn"),
        scope="run",
    )
    on_limit: str = declare_option(
        "bootstrap",
        make_choice_validator("zero", "bootstrap", "skip"),
        "The update at the time limit: bootstrap, zero (no bootstrap) or skip (no update).",
        scope="run",
    )

    @property
    def reward_program(self) -> RewardProgram:
        """The three rewards as one program for the kernels."""
        return compile_rewards(self.step_reward, self.fall_reward, self.limit_reward)

    @staticmethod
    def _normalize_group(config: Any) -> None:
        is_one_step = config.algorithm in ONE_STEP_ALGORITHMS and config.trace_decay is None
        for name in ("on_fall", "on_limit"):
            if getattr(config, name) == "skip" and not is_one_step:
                raise ValueError(
                    f"{name}=skip needs one-step updates: algorithm {', '.join(ONE_STEP_ALGORITHMS)}, "
                    "with trace_decay=none"
                )
