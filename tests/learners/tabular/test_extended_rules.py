"""Softmax, skipped updates, 1/visits, reward expressions and paged tables equal the reference implementation."""

import random

import numpy as np
import pytest

import fastcart as fc
from fastcart.learners.base import RunSet
from fastcart.learners.tabular import LEARNER, allocation
from tests.compare import METHODS, assert_batch_equals_reference, assert_train_equals_reference
from tests.learners.tabular.cases import (
    BASE,
    ONE_STEP_METHODS,
    draw_batch_options,
    draw_expression,
    draw_run_options,
)

pytestmark = pytest.mark.slow

SHAPED_REWARD = "1 - abs(theta) / 0.21 - 0.1 * x * x"
CASES = {
    "softmax": {"temperature": 0.5},
    "softmax schedule": {"temperature": fc.Exponential(5, 0.7, 0.01), "mirror": True},
    "softmax at zero": {"temperature": 0},
    "1/visits": {"alpha": "1/visits"},
    "1/visits with a middle state": {"alpha": "1/visits", "mirror": True, "bins": (1, 1, 3, 3)},
    "shaped reward": {"step_reward": SHAPED_REWARD},
    "early fall penalty": {"fall_reward": "-200 if step < 19 else 1", "limit_reward": "action + x_dot * theta_dot"},
    "expression with pauses": {"step_reward": "step / 8", "check_every_steps": 23, "check_episodes": 1},
}
SKIP_CASES = [
    {"on_fall": "skip"},
    {"on_limit": "skip", "limit_reward": -9},
    {"on_fall": "skip", "on_limit": "skip", "alpha": "1/visits", "mirror": True},
]
MONTE_CARLO_CASES = [
    {"temperature": 2, "improve_every": 4},
    {"alpha": "1/visits", "visits": "every"},
    {"step_reward": SHAPED_REWARD, "visits": "last"},
]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *(pytest.param(method, CASES[case], id=f"{method}, {case}") for method in METHODS for case in CASES),
        *((method, options) for method in ONE_STEP_METHODS for options in SKIP_CASES),
        *(("monte-carlo", options) for options in MONTE_CARLO_CASES),
    ],
    ids=str,
)
def test_option_alone_and_in_batch(method, options):
    config = BASE.replace(**METHODS[method] | options)
    assert not assert_train_equals_reference(config, seed=3).diverged
    assert_batch_equals_reference([config, config], [4, 2**63 - 1])


def draw_rewards(templates, rng):
    return {
        name: template.format(*(round(rng.uniform(0.1, 3), 2) for _ in range(template.count("{}"))))
        for name, template in templates.items()
    }


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("trial", range(5))
def test_generated_expressions_with_constants_per_run(method, trial):
    rng = random.Random(f"{method} {trial}")
    templates = {name: draw_expression(rng, 3) for name in ("step_reward", "fall_reward", "limit_reward")}
    shared = draw_batch_options(method, rng)
    configs = [BASE.replace(**draw_run_options(method, rng) | shared | draw_rewards(templates, rng)) for _ in range(5)]
    assert len(set(map(LEARNER.get_batch_key, configs))) == 1
    assert_batch_equals_reference(configs, range(5))
    assert_train_equals_reference(configs[0], seed=trial)


@pytest.mark.parametrize("method", METHODS)
def test_reward_that_is_not_finite_makes_only_its_run_diverge(method):
    # Training ends with the infinite reward, so that a method that updates at an episode's end never sees it.
    configs = [
        BASE.replace(step_reward=f"1 / (step - {step})", total_timesteps=3, **METHODS[method]) for step in (3, 4)
    ]
    assert assert_batch_equals_reference(configs, [0, 0]).diverged.tolist() == [True, False]
    assert assert_train_equals_reference(configs[0], seed=0).score is None


def test_reward_that_is_not_finite_diverges_even_if_its_update_is_skipped():
    assert assert_train_equals_reference(BASE.replace(fall_reward="x / 0", on_fall="skip"), seed=0).diverged


def test_reward_that_is_not_selected_may_be_infinite():
    config = BASE.replace(step_reward="1 / step", limit_reward="1 / (step == 30)", fall_reward="x if step else 1 / 0")
    assert not assert_train_equals_reference(config, seed=0).diverged


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("trial", range(3))
def test_paged_tables(method, trial, monkeypatch):
    monkeypatch.setattr(allocation, "should_page_tables", lambda *_: True)
    rng = random.Random(f"{method} {trial}")
    options = draw_batch_options(method, rng) | {"mirror": trial == 1, "eval_episodes": 2}
    if trial == 2:
        options |= {
            "alpha": "1/visits",
            "bins": (3, 9, 11, 13),
            "initial_q": np.random.default_rng(0).normal(size=(3861, 2)),
        }
    configs = [BASE.replace(**draw_run_options(method, rng) | options) for _ in range(70 if trial == 1 else 12)]
    assert_batch_equals_reference(configs, range(len(configs)), keep_agents=False)


def test_short_runs_on_large_random_tables_use_few_pages():
    config = BASE.replace(bins=(3, 70, 70, 70), initial_q=(0, 1), check_every=5, check_episodes=2, max_episodes=10)
    assert_batch_equals_reference([config, config], [0, 1], keep_agents=False)
    batch = LEARNER.create_batch(RunSet([config], np.zeros(2, np.int64), np.arange(2)), keep_agents=False)
    assert np.count_nonzero(batch._tables.page_table) == 3  # the scratch page, and the first of each table
