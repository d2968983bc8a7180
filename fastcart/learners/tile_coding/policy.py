"""The greedy policies of trained weights: their action values, and their episodes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function, kernel, require_jit
from fastcart.kernels.rl.exploration import select_greedy_action
from fastcart.kernels.simd import iter_lane_slices, make_lane_slice
from fastcart.learners import greedy_loop
from fastcart.learners.base import EvaluationRequest, Floats, Ints
from fastcart.learners.greedy_loop import MAX_LANES, ActionSelector, GreedyEpisodes, encode_tasks, play_greedy_episodes
from fastcart.learners.tile_coding.layout import SLICE_WIDTH, get_unrolled_tilings
from fastcart.learners.tile_coding.tiles import (
    TileRows,
    compute_thresholds,
    locate_tiles,
    make_tile_rows,
    quantize_state,
    sum_weights,
)

TILE_LOOKUPS_PER_CALL = 2**24  # between two reports of progress


class Policies(NamedTuple):
    """Several policies with the same number of tilings."""

    weights: Floats  # flat
    grids: NDArray[Any]  # a `GRID` record for each
    thresholds: NDArray[np.int32]
    tiles: TileRows


def make_policies(weights: Floats, grids: NDArray[Any], tilings: int) -> Policies:
    require_jit("tile coding")
    return Policies(weights.ravel(), grids, compute_thresholds(tilings), make_tile_rows(tilings, MAX_LANES))


@kernel
def fill_action_values(policies: Policies, observations: NDArray[np.float32], values: Floats) -> None:
    """Write the two action values of the first policy for each observation, to the flat `values`."""
    tilings, tiles, grid = len(policies.tiles), policies.tiles, policies.grids[0]
    for row in range(len(observations)):
        state = observations[row, 0], observations[row, 1], observations[row, 2], observations[row, 3]
        locate_tiles(quantize_state(state, grid, 0, tilings), grid, 0, policies.thresholds, tilings, tiles, 0)
        left, right = make_lane_slice(2 * row, 1), make_lane_slice(2 * row + 1, 1)
        values[left], values[right] = sum_weights(policies.weights, tiles, make_lane_slice(0, 1), tilings)


@functools.cache
def _make_action_selector(unrolled_tilings: int) -> ActionSelector:
    @inline_function
    def select_actions(
        policies: Policies, policy_index: int, observations: NDArray[np.float32], lane_count: int, actions: Any
    ) -> None:
        tiles, grid, tilings = policies.tiles, policies.grids[policy_index], unrolled_tilings or len(policies.tiles)
        for i in iter_lane_slices(lane_count, SLICE_WIDTH):
            state = observations[0][i], observations[1][i], observations[2][i], observations[3][i]
            locate_tiles(quantize_state(state, grid, 0, tilings), grid, 0, policies.thresholds, tilings, tiles, i)
        for i in iter_lane_slices(lane_count, SLICE_WIDTH):
            q_left, q_right = sum_weights(policies.weights, tiles, i, tilings)
            actions[i] = select_greedy_action(q_left, q_right)

    select_actions.__name__ += f"_{unrolled_tilings}"  # The name identifies the kernel in the disk cache.
    return select_actions


def play_policies(
    policies: Policies, policy_indices: Ints, request: EvaluationRequest, on_progress: Callable[[int], None]
) -> GreedyEpisodes:
    """Play the episodes of a request. `on_progress` takes the number that have finished."""
    return play_greedy_episodes(
        _make_action_selector(get_unrolled_tilings(len(policies.tiles))),
        policies,
        policy_indices=policy_indices,
        tasks=encode_tasks(request.runs.configs)[request.runs.config_indices],
        seeds=request.runs.seeds,
        spawn_key=request.spawn_key,
        episode_count=request.episode_count,
        work_budget=TILE_LOOKUPS_PER_CALL // (greedy_loop.SLICE_WIDTH * (len(policies.tiles) + 4)),
        on_progress=on_progress,
    )
