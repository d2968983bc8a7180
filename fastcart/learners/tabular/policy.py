"""The behavior policy in SIMD lanes."""

from collections.abc import Callable

import numpy as np

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl import exploration, targets
from fastcart.kernels.rng import advance_xoshiro
from fastcart.kernels.simd import Ints, LaneSlice, Mask, Reals, convert, narrow_mask, where
from fastcart.learners.tabular.layout import Q_LEARNING, SARSA, Lanes
from fastcart.learners.tabular.slots import Pair


@inline_function
def draw_random_bits(lanes: Lanes, i: LaneSlice) -> None:
    """Draw the 32 bits of this iteration's observation, after decaying epsilon if that happens per step.

    It comes before `find_done_lanes`, so `steps` is still -1 after a reset.
    """
    if lanes.decays_per_step:
        epsilon = lanes.epsilon[i]
        decayed = exploration.decay_epsilon(
            epsilon, lanes.epsilon_decay[i], lanes.epsilon_slope[i], lanes.epsilon_floor[i]
        )
        lanes.epsilon[i] = epsilon = where(lanes.steps[i] >= 0, decayed, epsilon)
        lanes.epsilon_threshold[i] = exploration.compute_threshold(epsilon)
    lanes.random_bits[i], lanes.rng_state_0[i], lanes.rng_state_1[i], lanes.rng_state_2[i], lanes.rng_state_3[i] = (
        advance_xoshiro(lanes.rng_state_0[i], lanes.rng_state_1[i], lanes.rng_state_2[i], lanes.rng_state_3[i])
    )


@inline_function
def get_table_shift(lanes: Lanes, i: LaneSlice) -> Ints:
    """Return the offset of the table to update: Double Q-learning selects its second one by bit 1 of the draw."""
    return convert((lanes.random_bits[i] >> 1) & 1, np.int32) * lanes.second_table_offset


@inline_function
def apply_epsilon_greedy(lanes: Lanes, i: LaneSlice, greedy_action: Mask, is_tied: Mask) -> Mask:
    random_bits = lanes.random_bits[i]
    if lanes.random_ties:
        greedy_action = exploration.break_tie(greedy_action, is_tied, random_bits)
    return exploration.select_epsilon_greedy_action(greedy_action, random_bits, lanes.epsilon_threshold[i])


@inline_function
def sample_softmax(lanes: Lanes, i: LaneSlice, q_left: Reals, q_right: Reals) -> Mask:
    probability = exploration.compute_softmax_probability(q_left, q_right, lanes.temperature[i])
    return exploration.sample_action(probability, lanes.random_bits[i])


def make_action_selector(extended: bool) -> Callable[[Lanes, LaneSlice, Reals, Reals], Ints]:
    """Return the function from a state's two values to an action, 0 or 1. Only an extended loop has softmax."""

    @inline_function
    def select_action(lanes: Lanes, i: LaneSlice, q_left: Reals, q_right: Reals) -> Ints:
        if extended and lanes.softmax:
            return convert(sample_softmax(lanes, i, q_left, q_right), np.int32)
        greedy_action = narrow_mask(exploration.select_greedy_action(q_left, q_right))
        return convert(apply_epsilon_greedy(lanes, i, greedy_action, q_left == q_right), np.int32)

    return select_action


def make_bootstrap(extended: bool) -> Callable[..., Reals]:
    """Return the bootstrap function of the one-table algorithms, which share their compiled loops."""

    @inline_function
    def compute_bootstrap(lanes: Lanes, pair: Pair, next_action: Mask, epsilon: Reals, temperature: Reals) -> Reals:
        q_left, q_right = pair
        if lanes.algorithm == Q_LEARNING:
            return targets.compute_q_learning_bootstrap(q_left, q_right, next_action, epsilon)
        if lanes.algorithm == SARSA:
            return targets.compute_sarsa_bootstrap(q_left, q_right, next_action, epsilon)
        if extended and lanes.softmax:
            probability = exploration.compute_softmax_probability(q_left, q_right, temperature)
            return targets.compute_expected_value(q_left, q_right, probability)
        return targets.compute_expected_sarsa_bootstrap(q_left, q_right, next_action, epsilon)

    return compute_bootstrap
