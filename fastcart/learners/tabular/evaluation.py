"""Greedy evaluation of tabular policies. Episodes are independent, so the lanes may all play the same policy."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.kernels.cartpole.binning import BinGrid
from fastcart.kernels.compiler import inline_function, kernel, require_jit
from fastcart.kernels.rng import create_streams
from fastcart.kernels.simd import convert, find_highest_bit, iter_lane_slices
from fastcart.learners.base import EvaluationRequest, Ints, ProgressCallback, RunSet
from fastcart.learners.tabular.discretization import find_slots, load_grid, select_search_methods
from fastcart.learners.tabular.dynamics import (
    encode_lane_tasks,
    is_terminated,
    load_task,
    make_outcome_stage,
    make_physics_stage,
    reset_episode,
)
from fastcart.learners.tabular.lanes import activate_lanes, create_lanes, remove_lane, run_loop
from fastcart.learners.tabular.layout import LANE_COUNT, NO_INDEX, ONE, TABLE, Lanes, Tables
from fastcart.learners.tabular.scheduling import load_table
from fastcart.learners.tabular.tables import allocate_missing_pages, translate_slots
from fastcart.learners.tabular.training_loop import get_slice_widths, needs_extended_loop

# The evaluation of one policy.
JOB = np.dtype(
    [
        ("reset_rng", "u8", 4),
        *((name, "i8") for name in ("table_index", "task_index", "started_episodes", "steps", "falls", "limit_count")),
    ]
)


class EvaluationBuffers(NamedTuple):
    """The arguments of the evaluation loop, besides the tables."""

    lanes: NDArray[Any]
    jobs: NDArray[Any]  # The first `lanes.queue_size` have episodes left to start.
    tasks: NDArray[Any]
    grid: BinGrid
    lengths: NDArray[np.int32] = np.empty(0, np.int32)  # of a single job's episodes, unless it is empty


@inline_function
def _on_episode_end(lanes: Lanes, lane: int, buffers: EvaluationBuffers, records: NDArray[Any]) -> None:
    """Record the lane's episode, and start the next one of any job, or else deactivate the lane."""
    if lanes.run_index[lane] != NO_INDEX:
        job, length = buffers.jobs[uint64(lanes.run_index[lane])], lanes.steps[lane]
        job.steps += length
        job.falls += is_terminated(lanes, lane)
        job.limit_count += length == lanes.max_episode_steps[lane]
        if len(buffers.lengths):
            buffers.lengths[lanes.episode[lane]] = length

    if lanes.queue_size:
        job = buffers.jobs[uint64(lanes.queue_size - 1)]
        task = buffers.tasks[uint64(job.task_index)]
        lanes.run_index[lane], lanes.episode[lane] = lanes.queue_size - 1, job.started_episodes
        lanes.last_step[lane] = task.max_episode_steps
        job.started_episodes += 1
        lanes.queue_size -= job.started_episodes == lanes.evaluation_episodes
        load_table(lanes, lane, records[uint64(job.table_index)], job.table_index)
        reset_episode(lanes, lane, job.reset_rng, task)
    else:
        remove_lane(lanes, lane)
    if lanes.run_index[lane] != NO_INDEX:
        load_task(lanes, lane, buffers.tasks, buffers.jobs[uint64(lanes.run_index[lane])].task_index)
        load_grid(lanes, lane, buffers.grid, records[uint64(lanes.table_index[lane])].grid_index)


@functools.cache
def _make_evaluation_loop(exact: bool, extended: bool) -> Callable[[EvaluationBuffers, Tables, int], int]:
    widths = get_slice_widths(exact, single_lane=False)
    physics_width, observation_width = widths.physics, widths.observation
    step_lanes = make_physics_stage(exact, single_lane=False)
    find_done_lanes = make_outcome_stage(extended, widths.terminal, widths.step_count)

    def evaluate_lanes(buffers: EvaluationBuffers, tables: Tables, max_iterations: int) -> int:
        """Return the number of iterations. Unless it is below `max_iterations`, call again to continue."""
        lanes = buffers.lanes[0]
        done_mask = lanes.done_mask
        for iteration in range(max_iterations):
            for i in iter_lane_slices(lanes.active_count, physics_width):
                step_lanes(lanes, i, i if extended else 0)
            while done_mask:
                lane = find_highest_bit(done_mask)
                done_mask ^= ONE << lane
                _on_episode_end(lanes, lane, buffers, tables.records)
                if lanes.active_count == 0:
                    return iteration
            done_mask = find_done_lanes(lanes, lanes.active_count)
            for i in iter_lane_slices(lanes.active_count, observation_width):
                find_slots(lanes, i, i if extended else 0, buffers.grid.edges)
            if extended and len(tables.page_table):
                missing_mask = uint64(0)
                for i in iter_lane_slices(lanes.active_count, 16):
                    missing_mask |= translate_slots(lanes, i, tables.page_table)
                allocate_missing_pages(lanes, missing_mask, tables)
            for i in iter_lane_slices(lanes.active_count, 8):
                lanes.q_index[i] = convert(tables.policies[lanes.slot[i]], np.int32)
        lanes.done_mask = done_mask
        return max_iterations

    return kernel(evaluate_lanes, exact, extended)


def create_jobs(table_indices: Ints, request: EvaluationRequest) -> NDArray[Any]:
    """Return a `JOB` for each policy of the request, which is in the table of the same position."""
    jobs = np.zeros(len(table_indices), JOB)
    jobs["reset_rng"] = create_streams(request.runs.seeds, request.spawn_key)
    jobs["table_index"], jobs["task_index"] = table_indices, request.runs.config_indices
    return jobs


def run_jobs(
    buffers: EvaluationBuffers, tables: Tables, request: EvaluationRequest, on_progress: ProgressCallback
) -> None:
    """Play all episodes of `buffers.jobs`, whose records then hold the totals."""
    lanes, job_count = buffers.lanes, len(buffers.jobs)
    lanes["mirror"], lanes["evaluation_episodes"] = tables.mirror, request.episode_count
    select_search_methods(lanes, buffers.grid)
    activate_lanes(lanes, min(LANE_COUNT, job_count * request.episode_count), job_count)
    extended = needs_extended_loop(buffers.tasks, buffers.grid, tables)
    loop = _make_evaluation_loop(request.runs.configs[0].arithmetic == "exact", extended)
    run_loop(loop, buffers, tables, on_progress=on_progress)


def evaluate_policy(
    policy: NDArray[np.bool_],
    grid: BinGrid,
    config: Config,
    seed: int,
    spawn_key: int,
    episode_count: int,
    on_progress: Callable[[int], None],
) -> NDArray[np.int32]:
    """Return the episode lengths of one policy, given as an action per state. `on_progress` takes an episode count."""
    require_jit("evaluating a tabular agent")
    request = EvaluationRequest(RunSet.from_run(config, seed), spawn_key, episode_count)
    jobs, lengths = create_jobs(np.zeros(1, np.int64), request), np.empty(episode_count, np.int32)
    buffers = EvaluationBuffers(create_lanes(config), jobs, encode_lane_tasks([config]), grid, lengths)
    tables = Tables(records=np.zeros(1, TABLE), policies=policy.view(np.uint8))
    run_jobs(buffers, tables, request, lambda: on_progress(int(jobs["started_episodes"][0])))
    return lengths
