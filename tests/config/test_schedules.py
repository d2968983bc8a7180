import math
from fractions import Fraction

import numpy as np
import pytest

import fastcart as fc
from fastcart.config.schedules import tabulate_schedule
from fastcart.config.stopping import compute_min_steps
from tests.compare import assert_train_equals_reference


def values(schedule, episodes):
    tabulated = tabulate_schedule(schedule, episodes)
    return np.pad(tabulated, (0, episodes - len(tabulated)), "edge")


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (fc.Exponential(1, 0.5, 0.2), [1, 0.5, 0.25, 0.2, 0.2]),
        (fc.Exponential(1, 0), [1, 0, 0, 0, 0]),
        (fc.Linear(1, 0.25, 3), [1, 0.75, 0.5, 0.25, 0.25]),
        (fc.Linear(0, 1, 8), [0, 0.125, 0.25, 0.375, 0.5]),
        (fc.Step(1, 0.2, 2), [1, 1, 0.2, 0.2, 0.2]),
        (fc.Harmonic(0.5, 0.125), [0.5, 0.25, 0.5 / 3, 0.125, 0.125]),
        (0.3, [0.3] * 5),
    ],
    ids=str,
)
def test_first_values(schedule, expected):
    assert values(schedule, 5).tolist() == expected


@pytest.mark.parametrize("scale", [0.5, 25, 3000])
def test_logarithmic_is_the_c_librarys_within_1e_15(scale):
    expected = [max(0.01, min(0.9, 1 - math.log10((e + 1) / scale))) for e in range(40_000)]
    assert np.abs(values(fc.Logarithmic(0.9, 0.01, scale), 40_000) - expected).max() <= 1e-15


def test_a_schedule_that_has_settled_is_not_tabulated_to_the_end():
    assert len(tabulate_schedule(fc.Exponential(1, 0.995, 0.01), 10**7)) < 10**4


def test_schedules_hold_over_thousands_of_episodes():
    long = {"alpha": fc.Step(0.5, 0.1, 4100), "epsilon": fc.Linear(1, 0.2, 1500), "max_episodes": 4200}
    assert_train_equals_reference(fc.Config(**long, max_episode_steps=2, arithmetic="exact"), seed=0)


@pytest.mark.parametrize("limit", [1, 100, 200, 500, 100_000, 10**7])
def test_a_stop_rules_share_means_the_decimal_as_written(limit):
    shares = [Fraction(n, 1000) for n in range(1, 1001)]
    assert [compute_min_steps(float(share), limit) for share in shares] == [math.ceil(s * limit) for s in shares]
