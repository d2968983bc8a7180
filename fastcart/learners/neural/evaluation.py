"""Greedy episodes of networks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.exploration import select_greedy_action
from fastcart.learners.greedy_loop import GreedyEpisodes, play_greedy_episodes
from fastcart.learners.neural.layout import (
    INPUT_ROW,
    LANE_COUNT,
    OBSERVATION_SIZE,
    OUTPUT_ROW,
    Floats,
    Network,
    compute_work_budget,
)
from fastcart.learners.neural.network import run_forward
from fastcart.learners.neural.tiles import get_row


@inline_function
def _select_actions(
    policies: tuple[Network, Floats], index: int, observations: Floats, lane_count: int, actions: NDArray[np.int32]
) -> None:
    network, parameters = policies
    blocks, block_count = network.blocks, lane_count // LANE_COUNT
    for block in range(block_count):
        for axis in range(OBSERVATION_SIZE):
            blocks[get_row(block * network.block_row_count + INPUT_ROW + axis)] = observations[axis][get_row(block)]
    run_forward(network, parameters[index], block_count)
    for block in range(block_count):
        row = block * network.block_row_count + OUTPUT_ROW
        actions[get_row(block)] = select_greedy_action(blocks[get_row(row)], blocks[get_row(row + 1)])


def play_networks(network: Network, parameters: Floats, **request: Any) -> GreedyEpisodes:
    """Call `play_greedy_episodes` with `request`, for the networks whose weights start the rows of `parameters`."""
    work_budget = compute_work_budget(network)
    return play_greedy_episodes(_select_actions, (network, parameters), work_budget=work_budget, **request)
