"""The tile-coding learner and its batch."""

import functools
import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.config.option import ONE_TABLE_ALGORITHMS
from fastcart.config.tile_coding import count_trajectory_steps, get_weights_shape
from fastcart.kernels import compiler
from fastcart.learners import base
from fastcart.learners.base import Floats, Ints, PausePoints, ProgressCallback, RunSet
from fastcart.learners.runs import INITIAL_EPISODE_CAPACITY, RunTable, encode_rewards
from fastcart.learners.tile_coding.agent import TileCodingAgent, restore_agent
from fastcart.learners.tile_coding.buffers import allocate_buffers, count_weights, create_weights, make_batch_params
from fastcart.learners.tile_coding.lanes import RunArrays
from fastcart.learners.tile_coding.layout import LANE_COUNT, MAX_SINGLE_LANE_RUNS, LoopVariant, get_unrolled_tilings
from fastcart.learners.tile_coding.loop import flag_nonfinite_weights, make_training_kernel
from fastcart.learners.tile_coding.policy import TILE_LOOKUPS_PER_CALL, make_policies, play_policies
from fastcart.learners.tile_coding.tiles import encode_grids, view_weights

MAX_BATCH_BYTES = 2**27
SECONDS_PER_TILE_LOOKUP = 2e-9


def _count_reachable_tiles(config: Config) -> int:
    """Tiling 0 has no offset, so it never reaches the extra tile of a dimension."""
    tilings, *tile_counts, _ = get_weights_shape(config)
    return math.prod(config.shape[:-1]) + (tilings - 1) * math.prod(tile_counts)


class TileCodingBatch(base.TrainingBatch):
    """Runs that have the same number of tilings. Each keeps its weights until the batch is released."""

    def __init__(self, runs: RunSet) -> None:
        config = runs.configs[0]
        compiler.require_jit("training")
        if config.arithmetic == "fast":
            compiler.warn_if_fma_is_emulated()
        tilings = cast(int, config.tilings)
        instructions, registers = encode_rewards(runs.configs)
        self._runs, self._params = runs, make_batch_params(runs.configs, instructions, registers, tilings)
        self._table = RunTable(runs, ONE_TABLE_ALGORITHMS, [("completed_steps", "i8")])  # of finished episodes
        self._weights = create_weights(runs, tilings)
        grids = encode_grids(runs.configs)[runs.config_indices]
        grids["first_index"][:, 0] = np.arange(len(grids)) * self._weights.shape[1]
        self._policies = make_policies(self._weights, grids, tilings)
        variant = LoopVariant(
            is_exact=config.arithmetic == "exact",
            uses_lambda=config.trace_decay is not None,
            single_lane=len(runs.seeds) <= MAX_SINGLE_LANE_RUNS,
            unrolled_tilings=get_unrolled_tilings(tilings),
        )
        self._buffers = allocate_buffers(
            runs, self._table, self._weights, grids, registers, tilings, variant.single_lane
        )
        self._train_runs = make_training_kernel(variant)

    @functools.cached_property
    def _checkpoints(self) -> Floats:
        return np.zeros_like(self._weights)

    def train_until(self, run_indices: Ints, pause_at: PausePoints, on_progress: ProgressCallback) -> None:
        table, records = self._table, self._table.records
        table.set_pause_points(run_indices, pause_at)
        iteration_count = TILE_LOOKUPS_PER_CALL // (LANE_COUNT * (self._params.tilings + 4))
        while True:
            can_train = (records["episodes"] < records["pause_episodes"]) & (records["steps"] < records["pause_steps"])
            queue = run_indices[(can_train & (records["stopped"] == 0))[run_indices]]
            if not len(queue):
                break
            table.reserve_episodes()
            arrays = RunArrays(records, table.options, table.schedules, table.lengths)
            self._train_runs(self._buffers, self._params, arrays, queue, iteration_count)
            on_progress()
        flag_nonfinite_weights(self._weights, np.array(run_indices, np.int64), records)
        records["diverged"] |= np.isnan(self._buffers.saved["reward_check"][:, 0])

    def get_training_stats(self) -> base.TrainingStats:
        return self._table.get_training_stats()

    def get_episode_lengths(self) -> NDArray[np.int32]:
        return self._table.get_episode_lengths()

    def evaluate_policies(
        self, run_indices: Ints, request: base.EvaluationRequest, on_progress: ProgressCallback
    ) -> base.EvaluationResult:
        return play_policies(self._policies, run_indices, request, lambda _: on_progress()).totals

    def save_checkpoints(self, run_indices: Ints) -> None:
        for run_index in run_indices.tolist():  # Indexing with the array would copy each row twice.
            self._checkpoints[run_index] = self._weights[run_index]

    def restore_checkpoints(self, run_indices: Ints) -> None:
        for run_index in run_indices.tolist():
            self._weights[run_index] = self._checkpoints[run_index]

    def get_agent(self, run_index: int) -> TileCodingAgent:
        config = self._runs.configs[self._runs.config_indices[run_index]]
        weights = view_weights(self._weights[run_index], config)
        return TileCodingAgent(weights, config, int(self._runs.seeds[run_index]))

    def get_coverage(self, run_indices: Ints) -> Floats:
        if not len(self._buffers.visited):
            return super().get_coverage(run_indices)
        visited = self._buffers.visited.reshape(len(self._weights), -1)
        counts = np.array([np.count_nonzero(visited[run_index]) for run_index in run_indices.tolist()], np.float64)
        coverage: Floats = counts / self._runs.select(run_indices).expand(_count_reachable_tiles)
        return coverage


class TileCodingLearner(base.Learner):
    """Q-learning, SARSA and Expected SARSA with `tilings`."""

    results_version = 1

    def get_batch_limits(self, config: Config) -> base.BatchLimits:
        budget_steps = min(
            (config.max_episodes or base.NEVER) * config.max_episode_steps, config.total_timesteps or base.NEVER
        )
        max_episodes = min(config.max_episodes or base.NEVER, budget_steps // 8 + INITIAL_EPISODE_CAPACITY)
        bytes_per_weight = 17 if config.has_checks else 8  # with a checkpoint and the flags for coverage
        run_bytes = bytes_per_weight * count_weights(config) + 16 * count_trajectory_steps(config) + 2048
        run_bytes += 4 * (max_episodes + config.eval_episodes)
        step_count = budget_steps + config.eval_episodes * config.max_episode_steps
        return base.BatchLimits(
            lane_count=LANE_COUNT,
            max_runs=max(1, MAX_BATCH_BYTES // run_bytes),
            max_bytes=max(MAX_BATCH_BYTES, run_bytes),
            seconds_per_run=step_count * get_weights_shape(config)[0] * SECONDS_PER_TILE_LOOKUP,
        )

    def create_batch(self, runs: RunSet, keep_agents: bool) -> TileCodingBatch:
        return TileCodingBatch(runs)

    def restore_agent(self, arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> TileCodingAgent:
        return restore_agent(arrays, settings)
