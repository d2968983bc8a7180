"""`NeuralLearner`: the interface of this family to the rest of fastcart."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.config.neural import count_samples
from fastcart.learners.base import BatchLimits, Learner, RunSet
from fastcart.learners.neural.layout import LANE_COUNT, SAMPLE_SIZE, plan_network
lazy from fastcart.learners.neural.agent import NeuralAgent
lazy from fastcart.learners.neural.batch import NeuralBatch

# Runs train one after another, so a larger batch only shares the driver's overhead, and its buffers leave the cache.
MAX_BATCH_RUNS = 128
MAX_BATCH_BYTES = 2**27
PARAMETER_COPIES = 7  # two networks, two moments of each, and a checkpoint


def _count_passes_per_step(config: Config) -> float:
    """Return about how many passes of one block through the network a training step costs."""
    if config.algorithm == "dqn":
        return 1 + 5 * (1 + config.batch_size / LANE_COUNT) * config.gradient_steps / config.train_freq
    if config.algorithm == "ppo":
        return 1 + 7 * (1 / config.batch_size + 1 / LANE_COUNT) * config.n_epochs
    return 2


class NeuralLearner(Learner):
    """The learner of the algorithms dqn, reinforce and ppo."""

    results_version = 1

    def get_batch_limits(self, config: Config) -> BatchLimits:
        parameter_count = plan_network(config.net_arch, config.activation_fn).parameter_count
        step_count = config.total_timesteps or (config.max_episodes or 0) * config.max_episode_steps
        episode_count = max(config.max_episodes or step_count // 8, config.eval_episodes, config.check_episodes)
        run_bytes = 4 * (PARAMETER_COPIES * parameter_count + SAMPLE_SIZE * count_samples(config) + 2 * episode_count)
        max_runs = min(MAX_BATCH_RUNS, max(1, MAX_BATCH_BYTES // run_bytes))
        seconds = step_count * _count_passes_per_step(config) * (parameter_count + 500) * 2e-10
        return BatchLimits(lane_count=1, max_runs=max_runs, max_bytes=max_runs * run_bytes, seconds_per_run=seconds)

    def create_batch(self, runs: RunSet, keep_agents: bool) -> NeuralBatch:
        return NeuralBatch(runs)

    def restore_agent(self, arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> NeuralAgent:
        return NeuralAgent.from_file_content(arrays, settings)
