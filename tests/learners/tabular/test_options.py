"""A grid over any tabular option gives the rows that `train` gives for each of its values."""

import numpy as np
import pytest

import fastcart as fc
from fastcart.config.core import OPTIONS
from fastcart.config.option import TABULAR_ALGORITHMS
from tests.compare import RESULT_FIELDS, get_result_fields

BASE = fc.Config(
    arithmetic="exact", bins=(2, 2, 4, 4), epsilon=fc.Exponential(0.6, 0.9, 0.1), max_episodes=40, max_episode_steps=40
)
CHECKED = {"check_every": 3, "check_episodes": 2}
MONTE_CARLO = {"algorithm": "monte-carlo"}
# By option: its values, which must all give different results, and the options that it needs.
CASES = {
    "algorithm": (list(TABULAR_ALGORITHMS), {}),
    "bins": ([(1, 1, 3, 3), (2, 3, 12, 10), (1, 1, [-0.03, 0.01], 4)], {}),
    "bounds": ([(2.4, 2, 0.5, 2), (1, 1, (-0.1, 0.2), 1)], {}),
    "tilings": ([None, 2, 3], {}),
    "alpha": ([0.1, fc.Harmonic(1), "1/visits"], {}),
    "gamma": ([0.5, 1], {}),
    "epsilon": ([0, 0.5, fc.Linear(1, 0, 20)], {}),
    "epsilon_per": (["episode", "step"], {}),
    "temperature": ([None, 0.1, fc.Linear(3, 1, 10)], {}),
    "ties": (["left", "random"], {}),
    "initial_q": ([0, 50, fc.Uniform(0, 3), np.arange(128.0).reshape(64, 2) % 3], {}),
    "step_reward": ([1, -0.1, "1 - 3 * abs(theta)", "1 - 20 * abs(theta)"], {}),
    "fall_reward": ([1, -50, "step * 3"], {}),
    "limit_reward": ([None, -50, "step * 3"], {"max_episode_steps": 12}),
    "on_fall": (["zero", "bootstrap", "skip"], {"fall_reward": -1}),
    "on_limit": (["zero", "bootstrap", "skip"], {"max_episode_steps": 12}),
    "trace_decay": ([None, 0.1, 0.9], {}),
    "mirror": ([False, True], {}),
    "visits": (["first", "every", "last"], MONTE_CARLO),
    "improve_every": ([1, 7], MONTE_CARLO),
    "max_episodes": ([5, 30], {}),
    "total_timesteps": ([None, 77, 300], {}),
    "stop": ([None, fc.Streak(2, 0.3), fc.RollingMean(5, 0.3), fc.CheckScore(0.2)], CHECKED),
    "check_every": ([None, 3, 10], {}),
    "check_every_steps": ([None, 50, 111], {}),
    "check_episodes": ([1, 3], CHECKED),
    "keep_best": ([False, True], CHECKED),
    "eval_episodes": ([0, 1, 7], {}),
    "eval_task": ([None, {"length": 0.1}, {"max_episode_steps": 9}], {}),
    "max_episode_steps": ([10, 25], {}),
    "arithmetic": (
        ["fast", "exact"],
        {"max_episode_steps": 2000, "max_episodes": 500, "alpha": 0.1, "bins": (1, 1, 6, 6)},
    ),
    "gravity": ([9.8, 30], {}),
    "masscart": ([1, 3], {}),
    "masspole": ([0.1, 2], {}),
    "length": ([0.2, 1], {}),
    "force_mag": ([5, 20], {}),
    "tau": ([0.01, 0.03], {}),
    "kinematics_integrator": (["euler", "semi-implicit"], {}),
    "x_threshold": ([0.08, 2.4], {}),
    "theta_threshold_radians": ([0.1, 0.3], {}),
    "start_range": ([0.01, (-0.1, 0.05)], {}),
}
SEEDS = range(4)


def test_every_option_has_a_case():
    assert set(CASES) == {name for name, option in OPTIONS.items() if set(option.algorithms) & set(TABULAR_ALGORITHMS)}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_grid_equals_train(name):
    values, options = CASES[name]
    base = BASE.replace(**options)
    result = fc.sweep(base, SEEDS, grid={name: values}, workers=1)
    rows = zip(result.runs.to_pylist(), result.lengths.to_pylist(), strict=True)
    actual = {
        (row["config"], row["seed"]): ({key: row[key] for key in RESULT_FIELDS}, lengths) for row, lengths in rows
    }
    distinct_results = set()
    for value in values:
        runs = [fc.train(base, seed=seed, **{name: value}) for seed in SEEDS]
        expected = [(get_result_fields(run), run.lengths.tolist()) for run in runs]
        assert [actual[run.config.id, run.seed] for run in runs] == expected
        distinct_results.add(repr(expected))
    assert len(distinct_results) == len(values)
