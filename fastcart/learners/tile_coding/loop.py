"""The training loop, which moves runs between the queue, the lanes and the backward passes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function, kernel
from fastcart.kernels.simd import find_highest_bit
from fastcart.learners.base import Floats, Ints
from fastcart.learners.tile_coding import lambda_returns
from fastcart.learners.tile_coding.lanes import (
    RunArrays,
    can_train,
    deactivate_lane,
    finish_episode,
    load_pass,
    load_run,
    prepare_lane,
    remove_pass,
    unload_run,
)
from fastcart.learners.tile_coding.layout import LANE_COUNT, BatchBuffers, BatchParams, LoopVariant
from fastcart.learners.tile_coding.stepping import make_forward_stage


@inline_function
def _pop_highest_lane(lane_bits: Any) -> tuple[int, Any]:
    """Return the highest lane and the other bits. In this order, the last lane can replace one that is removed."""
    lane = find_highest_bit(lane_bits)
    return int(np.int64(lane)), lane_bits ^ (uint64(1) << lane)


@functools.cache
def make_training_kernel(variant: LoopVariant) -> Callable[..., None]:
    """Return the kernel of a variant."""
    _, uses_lambda, single_lane, unrolled_tilings = variant
    lane_capacity = 1 if single_lane else LANE_COUNT
    advance_lanes, advance_passes = make_forward_stage(variant), lambda_returns.make_backward_stage(variant)

    def train_runs(buffers: BatchBuffers, params: BatchParams, runs: RunArrays, queue: Ints, iterations: int) -> None:
        """Train the runs of `queue`, which is overwritten, for at most `iterations`. All end in their saved records.

        With lambda-returns, a run leaves its lane after each episode, and returns to the front of the queue after its
        backward pass.
        """
        lanes, passes, tilings = buffers.lanes[0], buffers.passes[0], unrolled_tilings or params.tilings
        lane_count = pass_count = waiting_count = queue_index = 0
        for unused_lane in range(LANE_COUNT):
            deactivate_lane(lanes, unused_lane)
        while True:
            while iterations and lane_count < lane_capacity and queue_index < len(queue):
                load_run(buffers, params, lane_count, queue[queue_index], runs)
                lane_count, queue_index = lane_count + 1, queue_index + 1
            if uses_lambda:
                while waiting_count and pass_count < lane_capacity:
                    load_pass(buffers, pass_count, buffers.waiting_runs[waiting_count - 1])
                    pass_count, waiting_count = pass_count + 1, waiting_count - 1
                if pass_count >= max(lane_count, 1):  # The direction with more active lanes is the more efficient.
                    completed = advance_passes(buffers, params, 1 if single_lane else pass_count, tilings)
                    while completed:
                        lane, completed = _pop_highest_lane(completed)
                        run_index = passes.run_index[lane]
                        if can_train(runs.records[run_index], runs):
                            queue_index -= 1
                            queue[queue_index] = run_index
                        pass_count -= 1
                        remove_pass(passes, lane, pass_count)
                    continue
            if lane_count == 0:
                return

            events, iterations = advance_lanes(buffers, params, 1 if single_lane else lane_count, tilings, iterations)
            if iterations == 0:
                events = (uint64(1) << uint64(lane_count)) - uint64(1)
            while events:
                lane, events = _pop_highest_lane(events)
                run, needs_pass = runs.records[lanes.run_index[lane]], False
                run.steps = run.completed_steps + lanes.step[lane]
                if lanes.terminated[lane] or lanes.step[lane] == lanes.max_episode_steps[lane]:
                    if uses_lambda:
                        lambda_returns.start_pass(buffers, params, lane)
                        buffers.waiting_runs[waiting_count] = lanes.run_index[lane]
                        waiting_count, needs_pass = waiting_count + 1, True
                    finish_episode(lanes, lane, runs)
                if iterations and not needs_pass and can_train(run, runs):
                    prepare_lane(lanes, params, lane, runs)
                else:
                    lane_count -= 1
                    unload_run(buffers, lane, lane_count)

    return kernel(train_runs, *variant)


@kernel
def flag_nonfinite_weights(weights: Floats, run_indices: Ints, records: NDArray[Any]) -> None:
    """Mark the runs whose row of `weights` contains NaN or infinity as diverged."""
    for run_index in run_indices:
        is_finite = True
        for column in range(weights.shape[1]):
            is_finite &= abs(weights[run_index, uint64(column)]) < np.inf
        records[run_index].diverged |= not is_finite
