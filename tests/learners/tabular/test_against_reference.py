"""Exact runs equal a plain Python loop over Gymnasium, table for table, alone and in a batch."""

import random

import numpy as np
import pytest

import fastcart as fc
from fastcart.learners import runs
from fastcart.learners.tabular import lanes
from tests import reference
from tests.compare import (
    METHODS,
    assert_batch_equals_reference,
    assert_run_equals,
    assert_sweep_equals_reference,
    assert_train_equals_reference,
)
from tests.learners.tabular.cases import (
    BASE,
    EVERY_METHOD,
    MANY_UNEVEN_EDGES,
    ONE_STEP_METHODS,
    UNEVEN_EDGES,
    draw_batch_options,
    draw_run_options,
)

CASES = {
    "base": {},
    "mirror": {"mirror": True},
    "mirror with a middle state": {"mirror": True, "bins": (1, 1, 3, 3), "initial_q": fc.Uniform(0, 1)},
    "one state": {"bins": 1, "mirror": True},
    "random ties": {"ties": "random", "step_reward": 0, "fall_reward": -1, "epsilon": 0},
    "rewards": {"step_reward": 0.25, "fall_reward": -7, "limit_reward": 3},
    "random table": {"initial_q": fc.Uniform(-1, 2)},
    "optimistic table": {"initial_q": 30},
    "given table": {"initial_q": np.random.default_rng(0).normal(size=BASE.shape), "mirror": True},
    "exponential per step": {"epsilon": fc.Exponential(1, 0.99, 0.1), "epsilon_per": "step"},
    "linear per step": {"epsilon": fc.Linear(0.9, 0.05, 300), "epsilon_per": "step"},
    "linear and harmonic": {"alpha": fc.Linear(0.7, 0.1, 9), "epsilon": fc.Harmonic(0.9, 0.07)},
    "step and function": {"alpha": lambda episode: 0.9 / (1 + episode % 3), "epsilon": fc.Step(1, 0.1, 5)},
    "streak": {"stop": fc.Streak(2, 0.7)},
    "rolling mean": {"stop": fc.RollingMean(4, 0.6)},
    "best checkpoint": {"check_every": 5, "check_episodes": 2},
    "last checkpoint": {"check_every": 6, "check_episodes": 2, "keep_best": False},
    "checks and a stop rule": {"check_every": 4, "check_episodes": 1, "stop": fc.Streak(2, 0.7)},
    "step budget": {"total_timesteps": 317},
    "step budget of one": {"total_timesteps": 1},
    "step budget at an episode's end": {"total_timesteps": 40, "max_episode_steps": 5},
    "checks by step": {"check_every_steps": 37, "check_episodes": 1, "total_timesteps": 300, "epsilon_per": "step"},
    "a check at every step": {"check_every_steps": 1, "check_episodes": 1, "max_episodes": 3},
    "check score": {"check_every_steps": 50, "check_episodes": 2, "stop": fc.CheckScore(0.8)},
    "many bins": {"bins": (3, 20, 24, 17)},
    "uneven bins": {"bins": (1, [0.1], [-0.1, -0.01, 0.03], UNEVEN_EDGES)},
    "many uneven bins": {"bins": (1, 1, 2, MANY_UNEVEN_EDGES)},
    "states on an edge": {"bins": (12, 12, 12, 12), "start_range": 0},
    "asymmetric bounds": {"bounds": (1, (-0.3, 0.9), (-0.2, 0.05), 1)},
    "semi-implicit": {"kinematics_integrator": "semi-implicit"},
    "other physics": {"gravity": 3.7, "masscart": 1.3, "masspole": 0.4, "length": 0.3, "force_mag": 7, "tau": 0.03},
    "short track": {"x_threshold": 0.06, "start_range": (-0.02, 0.09)},
    "90 degrees": {"theta_threshold_radians": np.pi / 2, "max_episode_steps": 60},
    "one step": {"max_episode_steps": 1, "limit_reward": 2, "start_range": 0.3},
    "no evaluation": {"eval_episodes": 0},
    "evaluation task": {"eval_task": {"length": 0.2, "max_episode_steps": 50}},
    "overflow": {"step_reward": 1e308, "gamma": 1, "alpha": 1},
}
EQUAL_TARGETS = {"step_reward": 0.3, "fall_reward": -2, "limit_reward": 4, "on_limit": "bootstrap"}
BOOTSTRAP_CASES = [{"on_fall": "bootstrap"}, {"on_limit": "zero"}]
MONTE_CARLO_CASES = [
    {"visits": "every"},
    {"visits": "last"},
    {"improve_every": 5},
    {"improve_every": 4, "mirror": True, "ties": "random", "check_every": 3, "check_episodes": 1},
]
METHOD_CASES = {
    **dict.fromkeys(ONE_STEP_METHODS, BOOTSTRAP_CASES),
    **{name: [*BOOTSTRAP_CASES, {"trace_decay": 0}, {"trace_decay": 1}] for name in METHODS if "traced" in name},
    "monte-carlo": MONTE_CARLO_CASES,
}


def assert_equals_reference_alone_and_in_batch(config):
    assert_train_equals_reference(config, seed=3)
    assert_batch_equals_reference([config, config], [4, 2**63 - 1])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("method", EVERY_METHOD)
def test_common_option(method, case):
    assert_equals_reference_alone_and_in_batch(BASE.replace(**METHODS[method] | CASES[case]))


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_options_of_one_method(method):
    for options in METHOD_CASES[method]:
        assert_equals_reference_alone_and_in_batch(BASE.replace(**METHODS[method] | options))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "options"),
    [
        ("classic-q", {"stop": reference.make_rolling_mean_rule(50, 0.9), "epsilon": lambda e: max(0.01, 0.995**e)}),
        (
            "classic-mc",
            {
                "algorithm": "monte-carlo",
                "bins": (6, 12, 12, 12),
                "bounds": (4.8, 3.5, 0.42, 3.5),
                "alpha": 0.1,
                "epsilon": lambda e: max(0.1, 1 - 0.9 * e / 500),
            },
        ),
    ],
)
def test_classic_recipe_over_600_episodes(preset, options):
    run = fc.train(preset, seed=0, arithmetic="exact", max_episodes=600, eval_episodes=10)
    assert_run_equals(run, reference.train(0, max_episodes=600, eval_episodes=10, **options))


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("trial", range(5))
def test_random_configs_in_one_batch(method, trial, monkeypatch):
    rng = random.Random(f"{method} {trial}")
    monkeypatch.setattr(lanes, "ITERATIONS_PER_CALL", rng.choice([1, 7, lanes.ITERATIONS_PER_CALL]))
    monkeypatch.setattr(runs, "INITIAL_EPISODE_CAPACITY", rng.choice([1, runs.INITIAL_EPISODE_CAPACITY]))
    shared = draw_batch_options(method, rng)
    if trial % 2:  # With equal physics, bins and rewards, the batch uses the loop that reads them from lane 0.
        shared |= EQUAL_TARGETS
        names = ("bins", "bounds", "length", "masscart", "tau", "theta_threshold_radians")
        shared |= {name: value for name, value in draw_run_options(method, rng).items() if name in names}
    configs = [BASE.replace(**draw_run_options(method, rng) | shared) for _ in range(rng.choice([2, 9, 17]))]
    assert_batch_equals_reference(configs, [rng.getrandbits(63) for _ in configs])
    for config in configs[:3]:
        assert_train_equals_reference(config, rng.getrandbits(rng.choice([8, 40])))


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("checks", [{}, {"check_every_steps": 40, "check_episodes": 1}], ids=["unchecked", "checked"])
def test_more_runs_than_lanes(method, checks, monkeypatch):
    rng = random.Random(method)
    monkeypatch.setattr(lanes, "ITERATIONS_PER_CALL", 13)
    shared = checks or {"bins": BASE.bins, "bounds": BASE.bounds, **BASE.task, **EQUAL_TARGETS}
    configs = [BASE.replace(eval_episodes=1, **draw_run_options(method, rng) | shared) for _ in range(50)]
    result = assert_batch_equals_reference([config for config in configs for _ in range(3)], range(150))
    assert set(result.stopped) == {False, True}


@pytest.mark.slow
def test_sweep_of_several_algorithms():
    grid = {
        "algorithm": ["q-learning", "monte-carlo", "double-q"],
        "visits": ["first", "last"],
        "mirror": [False, True],
    }
    assert len(assert_sweep_equals_reference(BASE, 2, grid=grid).runs) == 16
