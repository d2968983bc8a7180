"""`TabularBatch`: tabular runs that train side by side on the CPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.config.option import ONE_TABLE_ALGORITHMS, TABULAR_ALGORITHMS
from fastcart.config.schedules import INVERSE_VISITS
from fastcart.kernels import compiler, opcodes
from fastcart.learners.base import (
    NEVER,
    EvaluationRequest,
    EvaluationResult,
    Flags,
    Floats,
    Ints,
    PausePoints,
    ProgressCallback,
    RunSet,
    TrainingBatch,
    TrainingStats,
)
from fastcart.learners.runs import SKIP, ZERO, RunTable, encode_rewards, get_step_decay
from fastcart.learners.tabular import allocation, lanes, layout
from fastcart.learners.tabular.agent import TabularAgent
from fastcart.learners.tabular.discretization import count_states, encode_grids, select_search_methods
from fastcart.learners.tabular.dynamics import encode_lane_tasks
from fastcart.learners.tabular.evaluation import EvaluationBuffers, create_jobs, run_jobs
from fastcart.learners.tabular.layout import LANE_COUNT, TrainingBuffers
from fastcart.learners.tabular.rewards import get_input_mask
from fastcart.learners.tabular.tables import copy_policies, update_policies
from fastcart.learners.tabular.training_loop import LoopVariant, Method, make_training_loop, needs_extended_loop
from fastcart.utils.memory import allocate_aligned

VISITS = {"first": layout.FIRST_VISIT, "every": layout.EVERY_VISIT, "last": layout.LAST_VISIT}
ALGORITHMS = {"q-learning": layout.Q_LEARNING, "sarsa": layout.SARSA, "expected-sarsa": layout.EXPECTED_SARSA}
TRAJECTORY_SCRATCH_SIZE = 8


def _get_method(config: Config) -> Method:
    if config.algorithm in ONE_TABLE_ALGORITHMS:
        return "one-table" if config.trace_decay is None else "lambda-returns"
    return "double-q" if config.algorithm == "double-q" else "monte-carlo"


class TabularBatch(TrainingBatch):
    """Implements `TrainingBatch`. Every run has its own table, so it can pause at any step."""

    def __init__(self, runs: RunSet, keep_agents: bool) -> None:
        compiler.require_jit("training")
        self._runs, self._config, self._keep_agents = runs, runs.configs[0], keep_agents
        if self._config.arithmetic == "fast":
            compiler.warn_if_fma_is_emulated()
        self._run_table = RunTable(runs, TABULAR_ALGORITHMS, layout.RUN_STATE_FIELDS)
        has_limit_reward = any(config.limit_reward is not None for config in runs.configs)
        self._has_limit_rule = has_limit_reward or ZERO in self._run_table.options["on_limit"].tolist()
        self._buffers = self._create_buffers()
        state_counts = count_states(self._buffers.grid)[runs.config_indices]
        paged = not keep_agents and allocation.should_page_tables(self._config, float(state_counts.mean()))
        self._tables = allocation.allocate_tables(runs, state_counts, paged)
        self._saved_tables: dict[int, NDArray[np.float64]] = {}
        self._restored_tables: dict[int, NDArray[np.float64]] = {}
        self._set_lane_parameters()
        self._loop = make_training_loop(self._get_loop_variant())

    def _create_buffers(self) -> TrainingBuffers:
        config, configs, run_table = self._config, self._runs.configs, self._run_table
        instructions, initial_registers = encode_rewards(configs)
        if len(instructions) and not self._has_limit_rule:  # No stage then reads the copy of `step_reward`.
            instructions = instructions[instructions[:, 1] != opcodes.LIMIT_REWARD]
        registers = allocate_aligned((initial_registers.shape[1], LANE_COUNT), np.float64)
        max_episode_steps, trajectory_size = run_table.options["max_episode_steps"], 0
        if allocation.records_trajectories(config):
            sizes = allocation.get_trajectory_sizes(max_episode_steps)[self._runs.config_indices]
            starts, trajectory_size = allocation.assign_offsets(sizes, TRAJECTORY_SCRATCH_SIZE, "trajectory steps")
            run_table.records["trajectory_start"] = starts
        if config.algorithm == "monte-carlo":
            keys: dict[Any, int] = {}
            run_table.records["return_cache_key"] = self._runs.expand(
                lambda each: keys.setdefault((each.gamma, each.reward_program.registers), len(keys) + 1)
            )
        return TrainingBuffers(
            lanes=lanes.create_lanes(config),
            queue=np.empty(len(run_table.records), np.int64),
            runs=run_table.records,
            lengths=run_table.lengths,
            schedules=run_table.schedules,
            options=run_table.options,
            tasks=encode_lane_tasks(configs),
            step_decays=np.array(list(map(get_step_decay, configs)))
            if config.epsilon_per == "step"
            else np.zeros((len(configs), 3)),
            initial_registers=initial_registers,
            grid=encode_grids(configs),
            instructions=instructions,
            registers=registers,
            trajectories=np.zeros(trajectory_size, np.int64 if config.algorithm == "monte-carlo" else np.int32),
            trajectory_rewards=np.zeros(trajectory_size if len(instructions) else 0),
            returns=np.empty((2, max_episode_steps.max() if config.algorithm == "monte-carlo" else 0)),
        )

    def _set_lane_parameters(self) -> None:
        config, options, record = self._config, self._run_table.options, self._buffers.lanes[0]
        select_search_methods(self._buffers.lanes, self._buffers.grid)
        record["algorithm"], record["visits"] = ALGORITHMS.get(config.algorithm, 0), VISITS[config.visits]
        record["mirror"], record["second_table_offset"] = config.mirror, self._tables.second_table_offset
        record["random_ties"], record["decays_per_step"] = config.ties == "random", config.epsilon_per == "step"
        if len(self._buffers.instructions):
            record["reward_input_mask"] = get_input_mask(self._buffers.instructions)
        record["softmax"] = config.temperature is not None
        record["skips_updates"] = SKIP in options["on_fall"].tolist() + options["on_limit"].tolist()
        record["has_limit_rule"] = self._has_limit_rule

    def _get_loop_variant(self) -> LoopVariant:
        config, record, registers = self._config, self._buffers.lanes[0], self._buffers.initial_registers
        has_several_rewards = len(registers) > 1 and (registers != registers[0]).any()
        extended = (
            record["softmax"]
            or record["skips_updates"]
            or (has_several_rewards and not allocation.records_trajectories(config))
            or config.alpha == INVERSE_VISITS
            or len(self._buffers.instructions) > 0
            or needs_extended_loop(self._buffers.tasks, self._buffers.grid, self._tables)
        )
        return LoopVariant(
            _get_method(config), config.arithmetic == "exact", len(self._runs.seeds) == 1, bool(extended)
        )

    def _make_mask(self, run_indices: Ints) -> Flags:
        mask = np.zeros(len(self._runs.seeds), np.bool_)
        mask[run_indices] = True
        return mask

    def _iter_episode_ranges(self, run_indices: Ints, pause_at: PausePoints) -> Iterator[TrainingBuffers]:
        """Yield buffers with the runs in the queue, and again whenever the runs have filled the episode log."""
        run_table, records = self._run_table, self._run_table.records
        while True:
            run_table.set_pause_points(run_indices, pause_at)
            is_paused = (records["episodes"] >= records["pause_episodes"]) | (
                records["steps"] >= records["pause_steps"]
            )
            pending = run_indices[~(is_paused | (records["stopped"] > 0))[run_indices]]
            if not len(pending):
                return
            run_table.reserve_episodes()
            np.minimum(records["pause_episodes"], run_table.lengths.shape[1], out=records["pause_episodes"])
            self._buffers = self._buffers._replace(lengths=run_table.lengths, schedules=run_table.schedules)
            self._buffers.queue[: len(pending)] = pending[::-1]
            lanes.activate_lanes(self._buffers.lanes, min(LANE_COUNT, len(pending)), len(pending))
            yield self._buffers
            if run_table.has_full_capacity:
                return

    def train_until(self, run_indices: Ints, pause_at: PausePoints, on_progress: ProgressCallback) -> None:
        for buffers in self._iter_episode_ranges(run_indices, pause_at):
            lanes.run_loop(self._loop, buffers, self._tables, on_progress=on_progress)
        update_policies(self._tables, self._make_mask(run_indices))

    def replay_observations(self, step_count: int) -> Iterator[NDArray[np.float32]]:
        """Train the batch's only run for `step_count` steps, and yield its observations in chunks."""
        pause_at = PausePoints(episodes=np.array([NEVER]), steps=np.array([step_count]))
        for buffers in self._iter_episode_ranges(np.zeros(1, np.int64), pause_at):
            chunk_size = iteration_count = lanes.ITERATIONS_PER_CALL
            while iteration_count == chunk_size:
                observations = np.empty((chunk_size, 4), np.float32)
                iteration_count = self._loop(buffers._replace(observations=observations), self._tables, chunk_size)
                yield observations[:iteration_count]

    def get_training_stats(self) -> TrainingStats:
        stats = self._run_table.get_training_stats()
        return stats._replace(diverged=stats.diverged | (self._tables.records["is_finite"] == 0))

    def get_episode_lengths(self) -> NDArray[np.int32]:
        return self._run_table.get_episode_lengths()

    def get_coverage(self, run_indices: Ints) -> Floats:
        records = self._tables.records
        return records["visited_count"][run_indices] / records["state_count"][run_indices]  # type: ignore[no-any-return]

    def evaluate_policies(
        self, run_indices: Ints, request: EvaluationRequest, on_progress: ProgressCallback
    ) -> EvaluationResult:
        configs, jobs = request.runs.configs, create_jobs(run_indices, request)
        tasks = self._buffers.tasks if configs == self._runs.configs else encode_lane_tasks(configs)
        buffers = EvaluationBuffers(lanes.create_lanes(configs[0]), jobs, tasks, self._buffers.grid)
        run_jobs(buffers, self._tables, request, on_progress)
        return EvaluationResult(**{name: jobs[name] for name in EvaluationResult._fields})

    def save_checkpoints(self, run_indices: Ints) -> None:
        copy_policies(self._tables, self._make_mask(run_indices), self._tables.policies, self._tables.checkpoints)
        if self._keep_agents:
            self._saved_tables.update({index: self._copy_table(index) for index in run_indices.tolist()})

    def restore_checkpoints(self, run_indices: Ints) -> None:
        copy_policies(self._tables, self._make_mask(run_indices), self._tables.checkpoints, self._tables.policies)
        if self._keep_agents:
            self._restored_tables.update({index: self._saved_tables[index] for index in run_indices.tolist()})

    def get_agent(self, run_index: int) -> TabularAgent:
        q = self._restored_tables[run_index] if run_index in self._restored_tables else self._copy_table(run_index)
        config = self._runs.configs[self._runs.config_indices[run_index]]
        return TabularAgent.from_training(q, config, int(self._runs.seeds[run_index]))

    def _copy_table(self, run_index: int) -> NDArray[np.float64]:
        """Return a table that is not paged, with a row per state. That of Double Q-learning is the mean of its two."""
        tables, table = self._tables, self._tables.records[run_index]
        state_count = int(table["state_count"])
        start, stop = 2 * int(table["offset"]), 2 * (int(table["offset"]) + state_count + 1)
        values = tables.q[start:stop]
        if tables.second_table_offset:
            with np.errstate(all="ignore"):  # The run reports a table that is not finite.
                values = 0.5 * (values + tables.q[tables.second_table_offset :][start:stop])
        rows = values.reshape(-1, 2)
        if not tables.mirror:
            return rows[:state_count].copy()
        # The lower half of the states is at the even positions, in reverse order. See `fold_state_index`.
        return np.concatenate([rows[:state_count:2][::-1], rows[1 + 2 * (state_count % 2) : state_count + 1 : 2]])
