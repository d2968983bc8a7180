"""`NeuralBatch`: the memory of several runs, which the kernels train one after another."""

import math

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config, derive_config
from fastcart.config.neural import MAX_HIDDEN_LAYERS, MAX_LAYER_SIZE, count_samples
from fastcart.config.option import NEURAL_ALGORITHMS
from fastcart.kernels.compiler import require_jit, warn_if_fma_is_emulated
from fastcart.kernels.rng import create_streams
from fastcart.learners.base import (
    EvaluationRequest,
    EvaluationResult,
    Ints,
    PausePoints,
    ProgressCallback,
    RunSet,
    SpawnKey,
    TrainingBatch,
    TrainingStats,
)
from fastcart.learners.greedy_loop import encode_tasks
from fastcart.learners.neural.agent import NeuralAgent
from fastcart.learners.neural.dqn import train_dqn
from fastcart.learners.neural.environment import ENV, NEURAL_RUN_FIELDS, Memory
from fastcart.learners.neural.evaluation import play_networks
from fastcart.learners.neural.initialization import create_parameters
from fastcart.learners.neural.layout import (
    ACTION_COUNT,
    SAMPLE_SIZE,
    allocate_floats,
    compute_work_budget,
    create_network,
)
from fastcart.learners.neural.policy_gradient import train_policy_gradient
from fastcart.learners.runs import RunTable, encode_rewards


def _round_budget(config: Config) -> Config:
    """Return the config with PPO's `total_timesteps` rounded down to whole rollouts."""
    if config.algorithm != "ppo" or config.total_timesteps is None:
        return config
    remainder = config.total_timesteps % count_samples(config)
    return derive_config(config, {"total_timesteps": config.total_timesteps - remainder})


class NeuralBatch(TrainingBatch):
    """Runs of one algorithm and one architecture."""

    def __init__(self, runs: RunSet) -> None:
        require_jit("a neural network")
        warn_if_fma_is_emulated()
        config, run_count = runs.configs[0], len(runs.seeds)
        self._runs, self._network = runs, create_network(config.net_arch, config.activation_fn)
        self._kernel = train_dqn if config.algorithm == "dqn" else train_policy_gradient
        rounded_runs = runs._replace(configs=[_round_budget(config) for config in runs.configs])
        self._table = table = RunTable(rounded_runs, NEURAL_ALGORITHMS, NEURAL_RUN_FIELDS)
        table.records["beta_1_power"] = table.records["beta_2_power"] = 1.0
        table.records["sampling_rng"] = create_streams(runs.seeds, SpawnKey.SAMPLING)

        sample_count = max(map(count_samples, runs.configs))
        if config.algorithm == "reinforce":
            table.options["gae_lambda"], table.options["clip_range"] = 1.0, math.inf
            table.options["n_epochs"], table.options["batch_size"] = 1, sample_count
        # DQN trains the first network only, and lists a minibatch twice: all of it, and the samples with stale targets.
        trained_count = self._network.parameter_count * (1 if config.algorithm == "dqn" else 2)
        index_count = 2 * table.options["batch_size"].max() if config.algorithm == "dqn" else sample_count
        instructions, registers = encode_rewards(runs.configs)
        self._memory = Memory(
            options=table.options,
            tasks=encode_tasks(runs.configs),
            registers=registers.reshape(*registers.shape, 1),
            runs=table.records,
            envs=np.zeros((run_count, config.n_envs), ENV),
            lengths=table.lengths,
            parameters=create_parameters(config, self._network, runs.seeds),
            moments=allocate_floats(run_count, 2 * trained_count),
            samples=allocate_floats(run_count, sample_count, SAMPLE_SIZE),
            instructions=instructions,
            gradients=allocate_floats(trained_count),
            indices=np.zeros(index_count, np.int32),
            outputs=allocate_floats(index_count, ACTION_COUNT),
            single_values=allocate_floats(MAX_HIDDEN_LAYERS + 2, MAX_LAYER_SIZE),
            is_episodic=config.algorithm == "reinforce",
        )
        self._policies = self._memory.parameters[:, : self._network.parameter_count]
        self._checkpoints = self._policies.copy()

    def train_until(self, run_indices: Ints, pause_at: PausePoints, on_progress: ProgressCallback) -> None:
        self._table.set_pause_points(run_indices, pause_at)
        queue = np.array(run_indices, np.int64)
        while len(queue):
            self._table.reserve_episodes(self._memory.envs.shape[1])
            memory = self._memory._replace(lengths=self._table.lengths)
            queue = queue[self._kernel(memory, self._network, queue, compute_work_budget(self._network)) :]
            on_progress()

    def get_training_stats(self) -> TrainingStats:
        stats = self._table.get_training_stats()
        return stats._replace(finished=stats.finished | stats.diverged)

    def get_episode_lengths(self) -> NDArray[np.int32]:
        return self._table.get_episode_lengths()

    def evaluate_policies(
        self, run_indices: Ints, request: EvaluationRequest, on_progress: ProgressCallback
    ) -> EvaluationResult:
        runs, memory = request.runs, self._memory
        tasks = memory.tasks if runs.configs is self._runs.configs else encode_tasks(runs.configs)
        return play_networks(
            self._network,
            memory.parameters,
            policy_indices=run_indices,
            tasks=tasks[runs.config_indices],
            seeds=runs.seeds,
            spawn_key=request.spawn_key,
            episode_count=request.episode_count,
            on_progress=lambda _: on_progress(),
        ).totals

    def save_checkpoints(self, run_indices: Ints) -> None:
        self._checkpoints[run_indices] = self._policies[run_indices]

    def restore_checkpoints(self, run_indices: Ints) -> None:
        self._policies[run_indices] = self._checkpoints[run_indices]

    def get_agent(self, run_index: int) -> NeuralAgent:
        config, parameters = self._runs.configs[self._runs.config_indices[run_index]], self._policies[run_index]
        if self._table.records["diverged"][run_index]:  # The cause may be a reward, a moment or the other network.
            parameters = np.full_like(parameters, np.nan)
        return NeuralAgent(parameters, config, int(self._runs.seeds[run_index]))
