"""The shared rules give the textbook's values, in plain Python and compiled."""

import math

import numba
import numpy as np
import pytest

from fastcart.kernels.rl import exploration, targets


def compute_bootstraps(q_left, q_right, next_action, epsilon):
    return (
        targets.compute_q_learning_bootstrap(q_left, q_right, next_action, epsilon),
        targets.compute_sarsa_bootstrap(q_left, q_right, next_action, epsilon),
        targets.compute_expected_sarsa_bootstrap(q_left, q_right, next_action, epsilon),
    )


@pytest.mark.parametrize("function", [compute_bootstraps, numba.njit(compute_bootstraps)], ids=["Python", "compiled"])
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((2.0, 6.0, False, 0.5), (6, 2, 5)),  # a quarter of 2 and three quarters of 6
        ((2.0, 6.0, True, 0.0), (6, 6, 6)),
        ((2.0, 6.0, True, 1.0), (6, 6, 4)),
        ((-1.0, -9.0, True, 0.25), (-1, -9, -2)),
        ((3.0, 3.0, False, 0.5), (3, 3, 3)),
    ],
)
def test_bootstraps_of_q_learning_sarsa_and_expected_sarsa(function, arguments, expected):
    assert function(*arguments) == expected


@pytest.mark.parametrize(("values", "expected"), [((1.0, 2.0), 10), ((2.0, 1.0), 20), ((1.0, 1.0), 20)])
def test_double_q_selects_with_one_table_and_evaluates_with_the_other(values, expected):
    assert targets.compute_double_q_bootstrap(*values, 20.0, 10.0) == expected


@pytest.mark.parametrize(("alpha", "expected"), [(0.0, 2), (0.25, 4), (1.0, 10)])
def test_an_update_moves_a_fraction_alpha_toward_the_target(alpha, expected):
    assert targets.apply_update(2.0, 10.0, alpha) == expected


@pytest.mark.parametrize(("trace_decay", "expected"), [(0.0, 4), (0.75, 7), (1.0, 8)])
def test_lambda_blends_the_estimate_with_the_return(trace_decay, expected):
    assert targets.compute_lambda_bootstrap(4.0, 8.0, trace_decay) == expected


def test_softmax_equals_its_formula():
    for q_left, q_right, temperature in np.random.default_rng(0).uniform((-9, -9, 0.5), 9, (200, 3)):
        expected = 1 / (1 + math.exp((q_left - q_right) / temperature))
        assert exploration.compute_softmax_probability(q_left, q_right, temperature) == pytest.approx(expected, 1e-12)


def test_softmax_at_temperature_zero_is_greedy_with_random_ties():
    probabilities = [exploration.compute_softmax_probability(0.0, q_right, 0.0) for q_right in (-1.0, 0.0, 1.0)]
    assert probabilities == pytest.approx([0, 0.5, 1])
