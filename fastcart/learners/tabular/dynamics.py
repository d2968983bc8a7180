"""The task in SIMD lanes. Each lane has its own physics, time limit and start range.

A stage reads the constants of the lanes `i` from `source`. That is `i` itself, or lane 0 if all lanes have equal
constants, which takes less of the L1 cache. `tau` is always read from `i`, because it is 0 in an idle lane.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config, make_env_config
from fastcart.kernels.cartpole import physics as model
from fastcart.kernels.cartpole.lane_constants import load_fast_constants, load_physics
from fastcart.kernels.cartpole.physics import State
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rng import Stream, draw_uniform
from fastcart.kernels.simd import LaneSlice, Mask, get_lane_bits, iter_lane_slices, where, widen_integers
from fastcart.learners.greedy_loop import encode_tasks
from fastcart.learners.runs import Record
from fastcart.learners.tabular.layout import SCRATCH_INDEX, TASK, Lanes


@functools.lru_cache(maxsize=16)
def _encode_task(task: tuple[tuple[str, Any], ...]) -> NDArray[Any]:
    return encode_tasks([make_env_config(dict(task))])


def encode_lane_tasks(configs: Sequence[Config]) -> NDArray[Any]:
    """Return a `TASK` record for each config. That of a single config is cached, for the sake of short calls."""
    tasks = _encode_task(tuple(configs[0].task.items())) if len(configs) == 1 else encode_tasks(configs)
    return tasks.view(TASK)


def has_one_physics(tasks: NDArray[Any]) -> bool:
    return len(tasks) == 1 or bool((tasks["physics"] == tasks["physics"][0]).all())


@inline_function
def load_task(lanes: Lanes, lane: int, tasks: NDArray[Any], task_index: int) -> None:
    if lanes.task_index[lane] != task_index:
        task = tasks[task_index]
        lanes.task_index[lane], lanes.max_episode_steps[lane] = task_index, task.max_episode_steps
        for row in range(len(task.physics)):
            lanes.physics[row, lane] = task.physics[row]


@inline_function
def reset_episode(lanes: Lanes, lane: int, stream: Stream, task: Record) -> None:
    """Draw a start state. The rest of this iteration selects the first action, so no stage needs a scalar copy."""
    for axis in range(4):
        lanes.episode_reals[axis, lane] = draw_uniform(stream, task.start_low, task.start_high, lanes.fused_uniform)
    lanes.steps[lane], lanes.q_index[lane], lanes.is_active[lane] = -1, SCRATCH_INDEX, 1


@inline_function
def get_state(lanes: Lanes, i: LaneSlice) -> State:
    return lanes.x[i], lanes.x_dot[i], lanes.theta[i], lanes.theta_dot[i]


@inline_function
def get_action(lanes: Lanes, i: LaneSlice) -> Mask:
    """Return the last selected action."""
    return (lanes.q_index[i] & 1) > 0


@inline_function
def is_terminated(lanes: Lanes, i: LaneSlice) -> Mask:
    """Return whether the last step reached a terminal state. `i` may also be a single lane."""
    return (lanes.lane_bit[i] & lanes.terminated_mask) > 0


@inline_function
def is_truncated(lanes: Lanes, i: LaneSlice) -> Mask:
    """Return whether the last step reached the time limit."""
    return widen_integers(lanes.steps[i]) == widen_integers(lanes.max_episode_steps[i])


def make_physics_stage(exact: bool, single_lane: bool) -> Callable[[Lanes, LaneSlice, LaneSlice], None]:
    """Return the stage that applies each lane's last selected action."""
    step = model.exact_step if exact else model.fast_step_precomputed
    get_constants = load_physics if exact else load_fast_constants

    @inline_function
    def step_lanes(lanes: Lanes, i: LaneSlice, source: LaneSlice) -> None:
        constants = get_constants(lanes, i, source, lanes.semi_implicit)
        next_state = step(get_state(lanes, i), get_action(lanes, i), constants)
        lanes.x[i], lanes.x_dot[i], lanes.theta[i], lanes.theta_dot[i] = next_state

    @inline_function
    def step_single_lane(lanes: Lanes, i: LaneSlice, source: LaneSlice) -> None:
        """Compute both pushes, which shortens the dependency chain from the action to the next state."""
        state, action = get_state(lanes, i), get_action(lanes, i)
        constants = get_constants(lanes, i, source, lanes.semi_implicit)
        right, left = step(state, np.bool_(True), constants), step(state, np.bool_(False), constants)
        lanes.x_dot[i], lanes.theta_dot[i] = where(action, right[1], left[1]), where(action, right[3], left[3])
        lanes.x[i], lanes.theta[i] = left[0], left[2]
        if lanes.semi_implicit:  # Otherwise the next position and angle do not depend on the action.
            lanes.x[i], lanes.theta[i] = where(action, right[0], left[0]), where(action, right[2], left[2])

    return step_single_lane if single_lane else step_lanes


def make_outcome_stage(extended: bool, terminal_width: int, count_width: int) -> Callable[[Lanes, int], np.uint64]:
    """Return the stage that counts the last step, and returns a bit for each lane whose episode ends or pauses."""

    @inline_function
    def find_done_lanes(lanes: Lanes, lane_count: int) -> np.uint64:
        # The masks of 64-bit and of 32-bit values are combined as bits, which takes no shuffles.
        terminal_mask = started_mask = last_step_mask = np.uint64(0)
        for i in iter_lane_slices(lane_count, terminal_width):
            constants = load_fast_constants(lanes, i, i if extended else 0, lanes.semi_implicit)
            terminal_mask |= get_lane_bits(model.is_terminal(get_state(lanes, i), constants), i)
        for j in iter_lane_slices(lane_count, count_width):
            lanes.steps[j] = steps = lanes.steps[j] + lanes.is_active[j]
            started_mask |= get_lane_bits(steps > 0, j)
            last_step_mask |= get_lane_bits(steps == lanes.last_step[j], j)
        lanes.terminated_mask = terminal_mask & started_mask  # A start state ends no episode.
        return np.uint64(lanes.terminated_mask | last_step_mask)

    return find_done_lanes
