"""Action selection. An action is a boolean, true for a push to the right.

One draw of 32 `random_bits` decides a step. The upper 30 are compared with a probability, bit 0 is the random action,
and bit 1 selects the table in Double Q-learning.
"""

from math import factorial

import numpy as np

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Ints, Mask, Reals, convert, fma, where

MAX_LOGIT = 40.0  # Beyond it, a probability is within 5e-18 of 0 or 1.
MIN_TEMPERATURE = 1e-300  # Stands for 0, at which softmax is greedy with random ties.
EXP_COEFFICIENTS = tuple(1 / factorial(power) for power in range(12, -1, -1))


@inline_function
def select_greedy_action(q_left: Reals, q_right: Reals) -> Mask:
    """Return the action with the higher value. Equal values select the left one."""
    return q_right > q_left


@inline_function
def compute_threshold(probability: Reals) -> Ints:
    """Return how many of the 2**30 draws are below `probability * 2**30`."""
    scaled = probability * 2.0**30
    truncated = convert(scaled, np.int32)
    return truncated + (convert(truncated, np.float64) < scaled)


@inline_function
def is_below_threshold(random_bits: Ints, threshold: Ints) -> Mask:
    """Return true with the probability that `compute_threshold` was given."""
    return convert(random_bits >> 2, np.int32) < threshold


@inline_function
def break_tie(greedy_action: Mask, is_tied: Mask, random_bits: Ints) -> Mask:
    """Return the greedy action under `ties="random"`."""
    return greedy_action | (is_tied & ((random_bits & 1) > 0))


@inline_function
def select_epsilon_greedy_action(greedy_action: Mask, random_bits: Ints, epsilon_threshold: Ints) -> Mask:
    """Return a random action with probability epsilon, and the greedy action otherwise."""
    return where(is_below_threshold(random_bits, epsilon_threshold), (random_bits & 1) > 0, greedy_action)


@inline_function
def decay_epsilon(epsilon: Reals, decay: Reals, slope: Reals, floor: Reals) -> Reals:
    """Return epsilon after one step of an exponential schedule (`slope` 0) or a linear one (`decay` 1)."""
    decayed = epsilon * decay - slope
    return where(decayed > floor, decayed, floor)


@inline_function
def _compute_exp(x: Reals) -> Reals:
    """Return exp(x) for |x| <= `MAX_LOGIT` to a relative 1e-13, with the same bits on every CPU."""
    reduced = x * 2.0**-7
    result = fma(reduced, EXP_COEFFICIENTS[0], EXP_COEFFICIENTS[1])
    for coefficient in EXP_COEFFICIENTS[2:]:
        result = fma(result, reduced, coefficient)
    for _ in range(7):
        result = result * result
    return result


@inline_function
def compute_softmax_probability(q_left: Reals, q_right: Reals, temperature: Reals) -> Reals:
    """Return the probability of the right action, `1 / (1 + exp((q_left - q_right) / temperature))`."""
    logit = (q_left - q_right) / where(temperature > MIN_TEMPERATURE, temperature, MIN_TEMPERATURE)
    logit = where(logit < MAX_LOGIT, logit, MAX_LOGIT)  # NaN, from a diverged table, is clamped too.
    return 1.0 / (1.0 + _compute_exp(where(logit > -MAX_LOGIT, logit, -MAX_LOGIT)))


@inline_function
def sample_action(right_probability: Reals, random_bits: Ints) -> Mask:
    """Return the right action with this probability."""
    return convert(convert(random_bits >> 2, np.int32), np.float64) < right_probability * 2.0**30
