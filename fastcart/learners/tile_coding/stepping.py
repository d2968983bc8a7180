"""Steps of all runs in the lanes, as a sequence of short loops over slices that the CPU overlaps."""

from collections.abc import Callable

import numpy as np
from numpy import uint64

from fastcart.kernels.cartpole.lane_constants import load_fast_constants, load_physics
from fastcart.kernels.cartpole.physics import exact_step, fast_step_precomputed, is_terminal
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Ints, get_lane_bits, iter_lane_slices, where
from fastcart.learners.tile_coding import lambda_returns, stages
from fastcart.learners.tile_coding.layout import SARSA, BatchBuffers, BatchParams, LoopVariant
from fastcart.learners.tile_coding.tiles import TileRows, add_to_weights, quantize_state, sum_weights

# Takes `(buffers, params, lane_count, tilings, iterations)`, and steps until a lane ends its episode or pauses, or no
# iterations remain. Returns a bit for each such lane, and the remaining iterations.
type ForwardStage = Callable[[BatchBuffers, BatchParams, int, int, int], tuple[Ints, int]]


def _make_environment_stage(variant: LoopVariant) -> Callable[[BatchBuffers, BatchParams, int, TileRows, int], Ints]:
    step_physics = exact_step if variant.is_exact else fast_step_precomputed
    load_constants = load_physics if variant.is_exact else load_fast_constants
    width, locate_lane_tiles = variant.slice_width, variant.locate_lane_tiles

    @inline_function
    def step_environments(
        buffers: BatchBuffers, params: BatchParams, lane_count: int, tiles: TileRows, tilings: int
    ) -> Ints:
        """Take the actions and locate the new tiles. Return a bit for each lane that ends its episode or pauses."""
        lanes, events = buffers.lanes[0], uint64(0)
        for i in iter_lane_slices(lane_count, width):
            constants = load_constants(lanes, i, i, params.semi_implicit)
            next_state = step_physics(stages.get_state(lanes, i), lanes.action[i] > 0, constants)
            stages.apply_step(lanes, i, next_state, is_terminal(next_state, constants))
            events |= get_lane_bits((lanes.terminated[i] > 0) | (lanes.step[i] == lanes.event_step[i]), i)
        for i in iter_lane_slices(lane_count, width):
            lanes.base_index[i], lanes.remainders[i] = quantize_state(stages.get_state(lanes, i), lanes, i, tilings)
        for i in iter_lane_slices(lane_count, width):
            locate_lane_tiles(lanes, i, params.thresholds, tilings, tiles)
        if params.checks_rewards:
            for i in iter_lane_slices(lane_count, width):
                stages.compute_reward(buffers, params, i)
        if not params.is_greedy:
            for i in iter_lane_slices(lane_count, width):
                stages.prepare_exploration(lanes, params, i)
        for lane in range(lane_count if len(buffers.visited) else 0):
            for tiling in range(tilings):
                buffers.visited[tiles[tiling].indices[lane] >> np.uint32(1)] = True
        return events

    return step_environments


def make_forward_stage(variant: LoopVariant) -> ForwardStage:
    step_environments, width = _make_environment_stage(variant), variant.slice_width
    locate_lane_tiles = variant.locate_lane_tiles

    @inline_function
    def record_episodes(
        buffers: BatchBuffers, params: BatchParams, lane_count: int, tilings: int, iterations: int
    ) -> tuple[Ints, int]:
        """Act without learning, and append the steps to their trajectories."""
        lanes, tiles, events = buffers.lanes[0], buffers.tiles[0], uint64(0)
        while iterations and not events:
            events = step_environments(buffers, params, lane_count, tiles, tilings)
            for i in iter_lane_slices(lane_count, width):
                lanes.q_left[i], lanes.q_right[i] = sum_weights(buffers.weights, tiles, i, tilings)
                stages.select_action(lanes, params, i)
                lambda_returns.encode_observation(lanes, i)
            lambda_returns.record_steps(buffers, params, lane_count)
            iterations -= 1
        return events, iterations

    @inline_function
    def learn_from_steps(
        buffers: BatchBuffers, params: BatchParams, lane_count: int, tilings: int, iterations: int
    ) -> tuple[Ints, int]:
        """Make one-step updates. SARSA selects the next actions before them, and the other algorithms afterwards."""
        lanes, weights, (tiles, previous_tiles), events = buffers.lanes[0], buffers.weights, buffers.tiles, uint64(0)
        for i in iter_lane_slices(lane_count, width):  # Runs may have moved between lanes since the last call.
            locate_lane_tiles(lanes, i, params.thresholds, tilings, tiles)
        while iterations and not events:
            tiles, previous_tiles = previous_tiles, tiles
            events = step_environments(buffers, params, lane_count, tiles, tilings)
            for i in iter_lane_slices(lane_count, width):
                lanes.q_left[i], lanes.q_right[i] = sum_weights(weights, tiles, i, tilings)
                if params.algorithm == SARSA:
                    stages.select_action(lanes, params, i)
                stages.compute_increment(buffers, params, i, tilings)
            for i in iter_lane_slices(lane_count, width):
                add_to_weights(weights, previous_tiles, i, tilings, lanes.previous_action[i] > 0, lanes.increment[i])
            for i in iter_lane_slices(lane_count, width):
                lanes.q_left[i], lanes.q_right[i] = sum_weights(weights, tiles, i, tilings)
                if params.algorithm != SARSA:
                    stages.select_action(lanes, params, i)
                lanes.action_value[i] = where(lanes.action[i] > 0, lanes.q_right[i], lanes.q_left[i])
            iterations -= 1
        return events, iterations

    return record_episodes if variant.uses_lambda else learn_from_steps
