"""Lambda-returns: record an episode, and update its entries in a backward pass at its end.

Each update feeds the target of the step before it, so one pass is a single dependency chain. A run therefore leaves
its lane at the end of an episode, and its pass runs in a second set of SIMD lanes, beside those of other runs.
"""

from collections.abc import Callable

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels import opcodes
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.rewards import read_reward
from fastcart.kernels.rl.targets import apply_update, compute_lambda_bootstrap, compute_td_target
from fastcart.kernels.simd import (
    Ints,
    LaneSlice,
    find_highest_bit,
    find_lowest_bit,
    get_lane_bits,
    iter_lane_slices,
    load_pair,
    where,
    widen_integers,
)
from fastcart.learners.runs import Record
from fastcart.learners.tabular.dynamics import is_terminated
from fastcart.learners.tabular.layout import BACKWARD_LANE_COUNT, ONE, SCRATCH_INDEX, Lanes, Tables, TrainingBuffers
from fastcart.learners.tabular.policy import make_action_selector, make_bootstrap
from fastcart.learners.tabular.scheduling import is_paused
from fastcart.learners.tabular.slots import Values, count_update, get_mirror_index, update_mirror_image

type Trajectory = NDArray[np.int32]


def make_acting_stage(extended: bool) -> Callable[..., None]:
    """Return the stage that selects the next action, and its position in the trajectory."""
    select_action = make_action_selector(extended)

    @inline_function
    def select_actions(lanes: Lanes, i: LaneSlice, q: Values) -> None:
        q_left, q_right = load_pair(q, lanes.left_index[i])
        lanes.q_index[i] = lanes.left_index[i] + select_action(lanes, i, q_left, q_right)
        lanes.trajectory_cursor[i] = lanes.trajectory_start[i] + lanes.steps[i]

    return select_actions


@inline_function
def record_actions(lanes: Lanes, i: LaneSlice, trajectories: Trajectory) -> None:
    """Append the Q indices of the last selected actions to their trajectories."""
    trajectories[lanes.trajectory_cursor[i]] = lanes.q_index[i]


def make_backward_start(extended: bool) -> Callable[..., None]:
    """Return the function that loads the episode that ended in `lane` into a free backward lane."""
    compute_bootstrap = make_bootstrap(extended)

    @inline_function
    def start_backward_pass(lanes: Lanes, lane: int, run: Record, buffers: TrainingBuffers, q: Values) -> None:
        backward, j = lanes.backward, find_lowest_bit(~lanes.backward_mask)
        lanes.backward_mask |= ONE << j
        lanes.backward_count += 1
        end = run.trajectory_start + lanes.steps[lane]
        q_index = buffers.trajectories[uint64(end - 1)]
        backward.run_index[j], backward.is_active[j] = lanes.run_index[lane], 1
        backward.trajectory_start[j], backward.cursor[j] = run.trajectory_start, end - 2
        backward.q_index[j], backward.other_index[j] = q_index, q_index ^ 1
        backward.middle_slot[j] = lanes.middle_slot[lane]
        backward.alpha[j], backward.epsilon[j] = lanes.alpha[lane], lanes.epsilon[lane]
        backward.temperature[j], backward.gamma[j] = lanes.temperature[lane], lanes.gamma[lane]
        backward.step_reward[j] = buffers.registers[opcodes.STEP_REWARD, lane]
        backward.trace_decay[j] = buffers.options[run.config_index].trace_decay

        # The last step has the one-step target.
        terminated, left_index = is_terminated(lanes, lane), uint64(lanes.left_index[lane])
        pair, action = (q[left_index], q[left_index + ONE]), (lanes.q_index[lane] & 1) > 0
        bootstrap = compute_bootstrap(lanes, pair, action, lanes.epsilon[lane], lanes.temperature[lane])
        reward = read_reward(buffers.registers, lane, terminated, not terminated)
        if extended and len(buffers.trajectory_rewards):
            reward = buffers.trajectory_rewards[end]
        discount = lanes.fall_discount[lane] if terminated else lanes.limit_discount[lane]
        backward.target[j] = compute_td_target(reward, discount, compute_lambda_bootstrap(bootstrap, 0.0, 0.0))

    return start_backward_pass


def make_backward_stage(extended: bool, width: int) -> Callable[..., None]:
    """Return the stage that advances the backward passes, and returns each finished run to the queue."""
    compute_bootstrap = make_bootstrap(extended)

    @inline_function
    def step_backward(
        lanes: Lanes, j: LaneSlice, q: Values, update_counts: Values, trajectories: Trajectory, rewards: Values
    ) -> Ints:
        """Update one step in each backward lane, and compute the Q index and the target of the step before it.

        Return a bit for each lane that updated its episode's first step.
        """
        backward = lanes.backward
        target, alpha, reward = backward.target[j], backward.alpha[j], backward.step_reward[j]
        if extended and len(rewards):
            reward = rewards[1:][backward.cursor[j]]
        if extended and len(update_counts):
            mirror_index = get_mirror_index(backward.q_index[j], backward.middle_slot[j])
            alpha = count_update(update_counts, backward.q_index[j], mirror_index, lanes.mirror)
        previous_index = trajectories[backward.cursor[j]]
        # Two loads per lane, because a load of the pair could not be forwarded from the last step's store.
        other_value = q[backward.other_index[j]]
        q[backward.q_index[j]] = value = apply_update(q[backward.q_index[j]], target, alpha)

        # The indices are loaded anew, so that the code above reads them as scalars instead of extracting them.
        q_index, cursor = backward.q_index[j], backward.cursor[j]
        action = widen_integers(q_index) > widen_integers(backward.other_index[j])
        pair = where(action, other_value, value), where(action, value, other_value)
        if lanes.mirror:
            mirror_index = get_mirror_index(q_index, backward.middle_slot[j])
            pair = update_mirror_image(q, mirror_index, target, alpha, q_index & -2, pair)
        bootstrap = compute_bootstrap(lanes, pair, action, backward.epsilon[j], backward.temperature[j])
        bootstrap = compute_lambda_bootstrap(bootstrap, target, backward.trace_decay[j])
        backward.target[j] = compute_td_target(reward, backward.gamma[j], bootstrap)
        backward.q_index[j], backward.other_index[j] = previous_index, previous_index ^ 1
        backward.cursor[j] = cursor - backward.is_active[j]
        return get_lane_bits(cursor < backward.trajectory_start[j], j)

    @inline_function
    def advance_backward_passes(lanes: Lanes, buffers: TrainingBuffers, tables: Tables) -> None:
        """Work while the backward lanes are full, or while more runs wait here than play episodes."""
        backward, q, update_counts = lanes.backward, tables.q, tables.update_counts
        while lanes.backward_count >= (
            BACKWARD_LANE_COUNT if lanes.queue_size else min(BACKWARD_LANE_COUNT, lanes.active_count)
        ):
            finished_mask, lane_count = uint64(0), np.int64(find_highest_bit(lanes.backward_mask)) + 1
            while not finished_mask:
                for j in iter_lane_slices(lane_count, width):
                    finished_mask |= step_backward(
                        lanes, j, q, update_counts, buffers.trajectories, buffers.trajectory_rewards
                    )
                finished_mask &= lanes.backward_mask
            lanes.backward_mask ^= finished_mask
            while finished_mask:
                lane = find_lowest_bit(finished_mask)
                finished_mask &= finished_mask - ONE
                lanes.backward_count -= 1
                backward.is_active[lane] = backward.cursor[lane] = 0
                backward.q_index[lane] = backward.other_index[lane] = SCRATCH_INDEX
                if not is_paused(buffers.runs[backward.run_index[lane]]):
                    buffers.queue[lanes.queue_size] = backward.run_index[lane]
                    lanes.queue_size += 1

    return advance_backward_passes
