"""Configs for the tests of the tabular learner."""

import numpy as np
import pytest

import fastcart as fc
from tests.compare import METHODS

# The time limit is short, so that even an untrained table has both terminated and truncated episodes.
BASE = fc.Config(
    arithmetic="exact",
    bins=(1, 2, 4, 4),
    bounds=(2.4, 0.8, 0.12, 1.4),
    alpha=0.3,
    gamma=0.95,
    epsilon=fc.Exponential(0.8, 0.9, 0.2),
    max_episodes=24,
    max_episode_steps=30,
    eval_episodes=3,
)
UNEVEN_EDGES = np.sinh(np.linspace(-2, 2, 20)).tolist()
MANY_UNEVEN_EDGES = (np.sinh(np.linspace(-4, 4, 41)) / 20).tolist()
ONE_TABLE_METHODS = ("q-learning", "sarsa", "expected-sarsa")
ONE_STEP_METHODS = (*ONE_TABLE_METHODS, "double-q")
# The one-table methods share a compiled loop. Tests of the others are slow, because they compile theirs.
EVERY_METHOD = [pytest.param(name, marks=() if name in ONE_TABLE_METHODS else pytest.mark.slow) for name in METHODS]


def draw_run_options(method, rng):
    """Return random options in which the runs of one batch may differ."""
    options = {
        "bins": [
            rng.choice([1, 2, 3]),
            rng.choice([1, 2, 19]),
            rng.choice([2, 5, 12]),
            rng.choice([3, 4, UNEVEN_EDGES]),
        ],
        "bounds": [rng.uniform(0.05, 2) for _ in range(4)],
        "alpha": rng.choice([rng.random(), fc.Harmonic(1, 0.1), fc.Linear(0.1, 0.9, 6)]),
        "gamma": rng.choice([1, rng.random()]),
        "epsilon": rng.choice([fc.Exponential(rng.uniform(0.2, 1), 0.97, 0.1), fc.Linear(rng.random(), 0, 40)]),
        "initial_q": rng.choice([0, 5, fc.Uniform(-1, rng.random())]),
        "step_reward": rng.choice([0, 1, 0.3]),
        "fall_reward": rng.choice([1, -1, -200]),
        "limit_reward": rng.choice([None, 2]),
        "max_episodes": rng.randint(1, 14),
        "total_timesteps": rng.choice([None, None, rng.randint(1, 150)]),
        "stop": rng.choice([None, fc.Streak(2, 0.8), fc.RollingMean(3, 0.7)]),
        "max_episode_steps": rng.choice([1, 9, 15, 16, 31]),
        "length": rng.uniform(0.3, 1),
        "masscart": rng.uniform(0.5, 2),
        "tau": rng.choice([0.02, 0.03]),
        "theta_threshold_radians": rng.uniform(0.1, 0.3),
        "start_range": rng.choice([0.05, (-0.02, 0.08)]),
        **METHODS[method],
    }
    if method == "monte-carlo":
        return options | {"improve_every": rng.choice([1, 2, 5])}
    if "traced" in method:
        options["trace_decay"] = rng.random()
    return options | {"on_fall": rng.choice(["zero", "bootstrap"]), "on_limit": rng.choice(["zero", "bootstrap"])}


def draw_batch_options(method, rng):
    """Return random options that the runs of one batch share."""
    options = {
        "mirror": rng.random() < 0.5,
        "ties": rng.choice(["left", "random"]),
        "epsilon_per": rng.choice(["episode", "step"]),
        "kinematics_integrator": rng.choice(["euler", "semi-implicit"]),
        "eval_episodes": rng.choice([0, 1, 2]),
    }
    if rng.random() < 0.6:
        options |= rng.choice([{"check_every": rng.choice([1, 3, 50])}, {"check_every_steps": rng.choice([7, 16, 45])}])
        options |= {"check_episodes": 1, "keep_best": rng.random() < 0.7}
    if method == "monte-carlo":
        options["visits"] = rng.choice(["first", "every", "last"])
    return options


def draw_expression(rng, depth):
    """Return a random reward expression. Its numbers are `{}` fields, so that one structure takes many constants."""
    if depth == 0:
        return rng.choice(["x", "x_dot", "theta", "theta_dot", "action", "step", "{}", "{}"])
    template = rng.choice(
        [
            *(f"(A {operator} B)" for operator in ("+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "and", "or")),
            *("(A / (1 + abs(B)))", "(-A)", "abs(A)", "min(A, B)", "max(A, B, C)", "(A if B else C)", "(A < B < C)"),
            *("(A) ** 2", "(A) ** 3", "(A) ** 4"),
        ]
    )
    for name in "ABC":
        template = template.replace(name, f"({draw_expression(rng, rng.randrange(depth))})")
    return template
