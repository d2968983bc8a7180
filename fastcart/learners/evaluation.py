"""Any policy as an `Agent`, and `evaluate`, which scores one."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcart.config.core import Config, make_env_config
from fastcart.learners.agent import Agent, Observations
from fastcart.learners.episodes import PolicyFunction, validate_actions
from fastcart.utils import validation

type Policy = Agent | tuple[ArrayLike, Any] | PolicyFunction


class FunctionAgent(Agent):
    """An agent whose policy is a function from a batch of observations to actions."""

    family = "custom"

    def __init__(self, policy: PolicyFunction, seed: int | None = None) -> None:
        self._policy, self._config, self.seed = policy, Config(), validation.resolve_seed(seed)

    def _select_actions(self, observations: Observations) -> NDArray[np.int64]:
        return validate_actions(self._policy(observations), len(observations)).astype(np.int64)

    def __repr__(self) -> str:
        return f"<Agent of the function {getattr(self._policy, '__name__', self._policy)}>"


def make_agent(policy: Policy, config: Config | None = None, seed: int | None = None) -> Agent:
    """Return a policy as an agent. The task of `config` and `seed`, if given, replace those of an `Agent`."""
    if isinstance(policy, Agent):
        agent = copy.copy(policy)
    elif isinstance(policy, tuple) and len(policy) == 2:
        agent = Agent(*policy)
    elif callable(policy):
        agent = FunctionAgent(policy)
    else:
        requirement = "be an Agent, a (q, edges) pair, or a function from a batch of observations to actions"
        raise validation.make_value_error("policy", requirement, policy)
    if config is not None:
        agent._config = agent._config.replace(**config.task, eval_episodes=config.eval_episodes)
    if seed is not None:
        agent.seed = seed
    return agent


def evaluate(policy: Policy, episodes: int = 100, seed: int | None = None, **task: Any) -> NDArray[np.int32]:
    """Play episodes of any policy, side by side.

    Args:
        policy: An `Agent`, a `(q, edges)` pair, or a function. The function takes the float32 observations of the
            unfinished episodes, in shape `(n, 4)`, and returns `n` actions, each 0 or 1.
        episodes: How many to play.
        seed: The start states are those of `env.reset(seed=seed)` and the resets after it. If omitted, one is drawn.
        **task: The time limit, the arithmetic and the physics, as in `Config`. They override an agent's own.

    Returns:
        The length of each episode.

    Raises:
        ValueError: If an argument is invalid, or the policy returns anything but one action per observation.
    """
    make_env_config(task)  # Refuses `progress` and any other name that is not a task option.
    return make_agent(policy).evaluate(episodes, validation.resolve_seed(seed), **task)
