"""Monte Carlo control: record an episode's visits, and update them toward their returns at its end.

It acts on a byte per state, which stays in the CPU's cache where the table would not, and which may lag the table by
several episodes. The byte also marks the entries that the current episode has visited.
"""

from collections.abc import Callable

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels import opcodes
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.rewards import read_reward
from fastcart.kernels.rl.targets import apply_update, compute_td_target
from fastcart.kernels.simd import Ints, LaneSlice, convert, find_lowest_bit, get_lane_bits, prefetch, where
from fastcart.learners.runs import Record
from fastcart.learners.tabular.dynamics import is_terminated
from fastcart.learners.tabular.layout import FIRST_VISIT, LANE_COUNT, LAST_VISIT, ONE, Lanes, Tables, TrainingBuffers
from fastcart.learners.tabular.policy import apply_epsilon_greedy, sample_softmax
from fastcart.learners.tabular.slots import Values, count_update, get_mirror_index
from fastcart.learners.tabular.tables import PREFERS_RIGHT, STALE, TIED, VISITED_LEFT, set_behavior

type Codes = NDArray[np.uint8]
type Trajectory = NDArray[np.int64]


def make_acting_stage(extended: bool) -> Callable[..., None]:
    """Return the stage that selects the next action, and flags the lanes whose entry is not marked as visited."""

    @inline_function
    def select_actions(lanes: Lanes, i: LaneSlice, codes: Codes, preferences: Values) -> None:
        code = convert(codes[lanes.slot[i]], np.int32)
        action = apply_epsilon_greedy(lanes, i, (code & PREFERS_RIGHT) > 0, (code & TIED) > 0)
        if extended and lanes.softmax:
            action = sample_softmax(lanes, i, preferences[lanes.slot[i]], 0.0)
        lanes.q_index[i] = lanes.left_index[i] + action
        lanes.new_visit_mask |= get_lane_bits((where(action, code >> 1, code) & VISITED_LEFT) == 0, i)

    return select_actions


@inline_function
def _get_q_index(visit: Ints) -> uint64:
    return uint64(np.uint32(visit))


@inline_function
def record_visits(lanes: Lanes, trajectories: Trajectory, codes: Codes, q: Values) -> None:
    """Append the flagged visits to their trajectories. With `visits="first"`, they are a small fraction of all."""
    lane_mask, lanes.new_visit_mask = lanes.new_visit_mask & (~uint64(0) >> uint64(LANE_COUNT - lanes.active_count)), 0
    mark = VISITED_LEFT if lanes.visits == FIRST_VISIT else 0
    while lane_mask:
        lane = find_lowest_bit(lane_mask)
        lane_mask &= lane_mask - ONE
        q_index, cursor = _get_q_index(lanes.q_index[lane]), np.uint32(lanes.trajectory_cursor[lane])
        trajectories[cursor], lanes.trajectory_cursor[lane] = (lanes.steps[lane] << 32) | np.int64(q_index), cursor + 1
        codes[q_index >> ONE] |= mark << np.int64(q_index & ONE)
        prefetch(q, q_index)


@inline_function
def _fill_returns(returns: Values, lanes: Lanes, lane: int, run: Record, buffers: TrainingBuffers) -> None:
    """Compute the episode's returns, indexed by the number of steps that follow.

    With numeric rewards they depend only on how the episode ended, so they are cached for the next one.
    """
    terminated, length, gamma = np.int64(is_terminated(lanes, lane)), lanes.steps[lane], lanes.gamma[lane]
    if len(buffers.trajectory_rewards):
        episode_return = 0.0
        for later_steps in range(length):
            reward = buffers.trajectory_rewards[uint64(run.trajectory_start + length - later_steps)]
            episode_return = returns[uint64(later_steps)] = compute_td_target(reward, gamma, episode_return)
        return

    if lanes.return_cache_keys[terminated] != run.return_cache_key:
        lanes.return_cache_keys[terminated], lanes.cached_return_counts[terminated] = run.return_cache_key, 1
        returns[0] = read_reward(buffers.registers, lane, terminated > 0, terminated == 0)
    cached_count, reward = lanes.cached_return_counts[terminated], buffers.registers[opcodes.STEP_REWARD, lane]
    episode_return = returns[cached_count - 1]
    for later_steps in range(cached_count, length):
        episode_return = returns[uint64(later_steps)] = compute_td_target(reward, gamma, episode_return)
    lanes.cached_return_counts[terminated] = max(cached_count, length)


@inline_function
def _keep_last_visits(trajectory: Trajectory, codes: Codes) -> int:
    """Move each entry's last visit to the end of the trajectory, and return where those start."""
    start = len(trajectory)
    for position in range(len(trajectory) - 1, -1, -1):
        visit = trajectory[uint64(start - 1)] = trajectory[uint64(position)]
        slot, mark = _get_q_index(visit) >> ONE, VISITED_LEFT << (visit & 1)
        start -= (codes[slot] & mark) == 0  # A branch would be mispredicted.
        codes[slot] |= mark
    return start


@inline_function
def _defer_improvement(slot: uint64, run: Record, codes: Codes, next_stale_slots: NDArray[np.int32]) -> None:
    """Clear the slot's visit marks, and add it to the run's list of stale slots unless it is there."""
    if not codes[slot] & STALE:
        next_stale_slots[slot], run.first_stale_slot = run.first_stale_slot, slot
    codes[slot] = (codes[slot] & (VISITED_LEFT - 1)) | STALE


@inline_function
def learn_from_returns(lanes: Lanes, lane: int, run: Record, buffers: TrainingBuffers, tables: Tables) -> None:
    """Update each visit that counts toward the return that followed it, from the last to the first."""
    q, codes, alpha, length = tables.q, tables.behavior_codes, lanes.alpha[lane], lanes.steps[lane]
    improve_every, mirror = buffers.options[run.config_index].improve_every, lanes.mirror
    returns = buffers.returns[np.int64(is_terminated(lanes, lane))]
    _fill_returns(returns, lanes, lane, run, buffers)
    trajectory = buffers.trajectories[run.trajectory_start : lanes.trajectory_cursor[lane]]
    if trajectory[-1] >> 32 == length:  # The last action was selected, but never taken.
        codes[_get_q_index(trajectory[-1]) >> ONE] &= VISITED_LEFT - 1
        trajectory = trajectory[:-1]
    if lanes.visits == LAST_VISIT:
        trajectory = trajectory[_keep_last_visits(trajectory, codes) :]

    for position in range(len(trajectory) - 1, -1, -1):
        visit = trajectory[uint64(position)]
        q_index, target = _get_q_index(visit), returns[uint64(length - 1 - (visit >> 32))]
        mirror_index = uint64(get_mirror_index(np.int64(q_index), lanes.middle_slot[lane]))
        if len(tables.update_counts):
            alpha = count_update(tables.update_counts, q_index, mirror_index, mirror)
        for _ in range(1 + mirror):
            q[q_index] = apply_update(q[q_index], target, alpha)
            if improve_every == 1:
                set_behavior(codes, tables.preferences, q_index >> ONE, q)
            else:
                _defer_improvement(q_index >> ONE, run, codes, tables.next_stale_slots)
            q_index = mirror_index

    if run.first_stale_slot and run.episodes % improve_every == 0:
        while run.first_stale_slot:
            set_behavior(codes, tables.preferences, uint64(run.first_stale_slot), q)
            run.first_stale_slot = tables.next_stale_slots[run.first_stale_slot]
