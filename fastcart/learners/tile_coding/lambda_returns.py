"""Lambda-returns: the trajectory of an episode, and the backward pass that updates its steps from last to first.

A pass is one chain of dependent operations, so several runs' passes advance in lockstep, in the lanes of `passes`.
"""

from collections.abc import Callable

import numpy as np
from numpy import uint64

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl import targets
from fastcart.kernels.simd import Ints, LaneSlice, convert, get_lane_bits, iter_lane_slices, where
from fastcart.learners.runs import Record
from fastcart.learners.tile_coding.layout import BatchBuffers, BatchParams, LoopVariant
from fastcart.learners.tile_coding.stages import compute_bootstrap, compute_target
from fastcart.learners.tile_coding.tiles import add_to_weights, sum_weights


@inline_function
def encode_observation(lanes: Record, i: LaneSlice) -> None:
    """Pack the observation and its action for one store. A tile index is even, which leaves bit 0 for the action."""
    index_and_action = convert(lanes.base_index[i] | lanes.action[i], np.uint32)
    lanes.observation[i] = convert(lanes.remainders[i], np.int64) << 32 | convert(index_and_action, np.int64)
    lanes.position[i] = lanes.trajectory_start[i] + lanes.step[i]


@inline_function
def record_steps(buffers: BatchBuffers, params: BatchParams, lane_count: int) -> None:
    """Append the encoded observation of each active lane to its trajectory."""
    lanes, (observations, rewards) = buffers.lanes[0], buffers.trajectories
    for lane in range(lane_count):
        observations[lanes.position[lane]] = lanes.observation[lane]
    for lane in range(lane_count if len(params.instructions) else 0):
        rewards[lanes.position[lane]] = lanes.reward[lane]


@inline_function
def start_pass(buffers: BatchBuffers, params: BatchParams, lane: int) -> None:
    """Prepare the pass of a lane whose episode has just ended. Its last step has the one-step target."""
    lanes = buffers.lanes[0]
    lanes.target[lane], lanes.pending_updates[lane] = compute_target(buffers, params, lane), lanes.step[lane]
    lanes.position[lane] -= 1


@inline_function
def _read_step(buffers: BatchBuffers, params: BatchParams, i: LaneSlice) -> None:
    """Load the step that each pass updates next."""
    passes, (observations, rewards) = buffers.passes[0], buffers.trajectories
    position = passes.position[i]
    observation = observations[position]
    index_and_action, passes.remainders[i] = convert(observation, np.int32), convert(observation >> 32, np.int32)
    passes.base_index[i], passes.action[i] = index_and_action & ~1, index_and_action & 1
    if len(params.instructions):
        passes.step_reward[i] = rewards[position]


@inline_function
def _compute_update(buffers: BatchBuffers, params: BatchParams, i: LaneSlice, tilings: int) -> None:
    """Compute the increment for the step that was read, and the target of the step before it."""
    passes = buffers.passes[0]
    q_left, q_right = sum_weights(buffers.weights, buffers.tiles[0], i, tilings)
    target, alpha, action = passes.target[i], passes.alpha[i], passes.action[i] > 0
    value = where(action, q_right, q_left)
    passes.increment[i] = where(passes.pending_updates[i] > 0, alpha / tilings * (target - value), 0.0)
    passes.previous_action[i] = passes.action[i]
    # The increments add up to one step of size `alpha`, so the updated weights need no second sum.
    value = targets.apply_update(value, target, alpha)
    q_left, q_right = where(action, q_left, value), where(action, value, q_right)
    bootstrap = compute_bootstrap(passes, params, i, q_left, q_right, action)
    bootstrap = targets.compute_lambda_bootstrap(bootstrap, target, passes.trace_decay[i])
    passes.target[i] = targets.compute_td_target(passes.step_reward[i], passes.gamma[i], bootstrap)


def make_backward_stage(variant: LoopVariant) -> Callable[[BatchBuffers, BatchParams, int, int], Ints]:
    width, locate_lane_tiles = variant.slice_width, variant.locate_lane_tiles

    @inline_function
    def advance_passes(buffers: BatchBuffers, params: BatchParams, pass_count: int, tilings: int) -> Ints:
        """Make updates until a pass is complete. Return a bit for each lane whose pass is."""
        passes, tiles, completed = buffers.passes[0], buffers.tiles[0], uint64(0)
        for i in iter_lane_slices(pass_count, width):
            _read_step(buffers, params, i)
        while not completed:
            for i in iter_lane_slices(pass_count, width):
                passes.position[i] = passes.position[i] - (passes.pending_updates[i] > 1)
                completed |= get_lane_bits(passes.pending_updates[i] == 1, i)
                locate_lane_tiles(passes, i, params.thresholds, tilings, tiles)
            for i in iter_lane_slices(pass_count, width):
                _compute_update(buffers, params, i, tilings)
                passes.pending_updates[i] = passes.pending_updates[i] - (passes.pending_updates[i] > 0)
                _read_step(buffers, params, i)  # The stores below hide the latency of these loads.
            for i in iter_lane_slices(pass_count, width):
                add_to_weights(buffers.weights, tiles, i, tilings, passes.previous_action[i] > 0, passes.increment[i])
        return completed

    return advance_passes
