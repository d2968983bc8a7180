"""`TabularLearner`: the entry point of the tabular family."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.learners.base import BatchLimits, Learner, RunSet
from fastcart.learners.tabular.agent import TabularAgent
from fastcart.learners.tabular.allocation import compute_batch_limits
from fastcart.learners.tabular.batch import TabularBatch


class TabularLearner(Learner):
    """Implements `Learner` for Q-learning, SARSA, Expected SARSA, Double Q-learning and Monte Carlo on a table."""

    results_version = 1

    def get_batch_limits(self, config: Config) -> BatchLimits:
        return compute_batch_limits(config)

    def create_batch(self, runs: RunSet, keep_agents: bool) -> TabularBatch:
        return TabularBatch(runs, keep_agents)

    def restore_agent(self, arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> TabularAgent:
        return TabularAgent(arrays["q"], [arrays[f"edges_{axis}"] for axis in range(4)], **settings)

    def replay_observations(self, config: Config, seed: int, step_count: int) -> Iterator[NDArray[np.float32]]:
        return TabularBatch(RunSet.from_run(config, seed), keep_agents=True).replay_observations(step_count)
