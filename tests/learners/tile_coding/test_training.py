"""Tile coding equals the plain reference weight for weight, whatever shares its batch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastcart as fc
from fastcart.config.core import get_batch_key
from fastcart.learners.base import RunSet, get_learner
from fastcart.learners.tile_coding import batch
from fastcart.learners.tile_coding.layout import MAX_SINGLE_LANE_RUNS
from fastcart.training.driver import BatchTrainer
from tests.compare import make_reference_options, train_reference
from tests.learners.tile_coding import reference

ROOT = Path(__file__).parents[3]
BASE = {
    "bins": (2, 1, 4, 5),
    "bounds": (0.1, 1, (-0.1, 0.15), 1.5),
    "alpha": 0.3,
    "epsilon": 0.3,
    "max_episodes": 12,
    "max_episode_steps": 25,
    "eval_episodes": 2,
}
# A kernel for any number of tilings, and the unrolled one.
# Rounding in fast arithmetic does not change an observation in episodes as short as these.
EXACT, FAST = {"arithmetic": "exact", "tilings": 3}, {"arithmetic": "fast", "tilings": 8}
ALGORITHMS = ("q-learning", "sarsa", "expected-sarsa")
OPTIONS = [
    {"tilings": 1},
    {"tilings": 35, "bins": (3, 4, 2, 2), "max_episodes": 4},
    {"bins": 1, "bounds": None},
    {"alpha": fc.Harmonic(0.9, 0.1), "epsilon": fc.Linear(1, 0, over=8), "gamma": 0.8},
    {"epsilon": fc.Exponential(1, 0.99, 0.2), "epsilon_per": "step", "algorithm": "expected-sarsa"},
    {"epsilon": fc.Linear(1, 0.1, over=90), "epsilon_per": "step", "check_every_steps": 50, "check_episodes": 1},
    {"epsilon": 0, "ties": "random", "step_reward": 0, "fall_reward": -1},
    *({"temperature": fc.Exponential(2, 0.8, 0.1), "epsilon": None, "algorithm": name} for name in ALGORITHMS),
    {"step_reward": "1 - abs(theta) * action", "fall_reward": "-9 if step < 15 else x", "limit_reward": 3},
    {"on_fall": "bootstrap", "on_limit": "zero", "max_episode_steps": 14},
    {"initial_q": 2.5},
    {"initial_q": fc.Uniform(-1, 2)},
    {"max_episode_steps": 1},
    {"total_timesteps": 101},
    {"total_timesteps": 7},
    {"stop": fc.RollingMean(3, 0.5)},
    {"check_every": 4, "check_episodes": 2},
    {"check_every_steps": 33, "check_episodes": 1, "keep_best": False},
    {"check_every_steps": 20, "check_episodes": 1, "stop": fc.CheckScore(0.45)},
    {"length": 0.8, "masspole": 0.3, "kinematics_integrator": "semi-implicit", "start_range": (-0.02, 0.1)},
    {"eval_task": {"length": 0.2}},
    {"fall_reward": "1 / 0"},
    {"step_reward": 1e308, "alpha": 1},
]


def make_config(**options):
    options = {name: value for name, value in (BASE | options).items() if value is not None}
    return fc.Config(**options)


def assert_batch_equals_reference(configs, seeds):
    assert len(set(map(get_batch_key, configs))) == 1
    trainer = BatchTrainer(RunSet(configs, np.arange(len(configs)), np.array(seeds)), keep_agents=True)
    result = trainer.train()
    lengths = np.split(result.lengths, np.cumsum(result.episodes)[:-1])
    checks = np.split(result.checks, np.cumsum(result.check_counts)[:-1])
    for index, (config, seed) in enumerate(zip(configs, seeds, strict=True)):
        expected = reference.train(seed, config.tilings, **make_reference_options(config))
        assert result.diverged[index] == expected.diverged
        if expected.diverged:
            assert np.isnan(result.score[index])
            continue
        assert lengths[index].tolist() == expected.lengths
        for name in ("steps", "falls", "stopped", "check_steps", "check_falls"):
            assert getattr(result, name)[index] == getattr(expected, name), name
        assert [dict(zip(row.dtype.names, row.item(), strict=True)) for row in checks[index]] == expected.check_rows
        assert result.score[index] == np.mean(expected.evaluation)
        np.testing.assert_array_equal(trainer.batch.get_agent(index).weights, expected.q, strict=True)
    return result


@pytest.mark.parametrize("trace_decay", [None, 0.7])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("variant", [pytest.param(EXACT, marks=pytest.mark.slow), FAST], ids=["exact", "fast"])
def test_algorithm_equals_reference(variant, algorithm, trace_decay):
    assert_batch_equals_reference([make_config(**variant, algorithm=algorithm, trace_decay=trace_decay)], [5])


@pytest.mark.slow
@pytest.mark.parametrize("trace_decay", [None, 0.7])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_option_equals_reference(options, trace_decay):
    result = assert_batch_equals_reference([make_config(**EXACT | options, trace_decay=trace_decay)], [1])
    assert result.diverged[0] == (options in OPTIONS[-2:])
    assert result.stopped[0] == ("stop" in options)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["on_fall", "on_limit"])
@pytest.mark.parametrize("seeds", [[2], [2, 3, 4, 5, 6]], ids=["single-lane", "simd"])
def test_skipped_update_equals_reference(name, seeds):
    assert_batch_equals_reference([make_config(**EXACT, **{name: "skip"}, max_episode_steps=14)] * len(seeds), seeds)


@pytest.mark.slow
@pytest.mark.parametrize("uses_lambda", [False, True])
def test_runs_with_different_options_share_lanes(uses_lambda, monkeypatch):
    """There are more runs than lanes, and the kernel returns to Python every few steps."""
    monkeypatch.setattr(batch, "TILE_LOOKUPS_PER_CALL", 32 * 12 * 37)
    configs = [
        make_config(
            **FAST,
            algorithm="sarsa",
            bins=(1 + index % 2, 2, 2 + index % 5, 3),
            bounds=(1, 1, 0.1 + index / 100, 1),
            alpha=0.1 + index / 100,
            trace_decay=index / 40 if uses_lambda else None,
            fall_reward=f"-{1 + index} * step",
            initial_q=index % 3,
            length=0.4 + index / 50,
            max_episode_steps=10 + index,
            max_episodes=3 + index % 4,
            check_every_steps=60,
            check_episodes=1,
            eval_episodes=1,
        )
        for index in range(40)
    ]
    assert_batch_equals_reference(configs, list(range(40)))


@pytest.mark.slow
@pytest.mark.parametrize("run_count", [MAX_SINGLE_LANE_RUNS, MAX_SINGLE_LANE_RUNS + 1], ids=["single-lane", "simd"])
@pytest.mark.parametrize("trace_decay", [None, 0.7])
@pytest.mark.parametrize("options", [*OPTIONS, *({"algorithm": name} for name in ALGORITHMS)], ids=str)
def test_small_batch_equals_reference(options, trace_decay, run_count):
    config = make_config(**EXACT | options, trace_decay=trace_decay)
    assert_batch_equals_reference([config] * run_count, list(range(run_count)))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"epsilon": 0.3}, {"step_reward": 2}], ids=str)
def test_greedy_run_shares_a_batch_with_another_config(options):
    greedy = {**FAST, "epsilon": 0, "trace_decay": 0.7}
    assert_batch_equals_reference([make_config(**greedy), make_config(**greedy | options)], [1, 1])


@pytest.mark.slow
def test_one_tiling_equals_a_table():
    config = make_config(**EXACT | {"tilings": 1, "trace_decay": 0.5, "max_episodes": 200})
    expected = train_reference(config, 3)
    np.testing.assert_array_equal(fc.train(config, seed=3).agent.weights[0], expected.q)


def test_episode_log_grows_with_the_run():
    config = make_config(**FAST, max_episodes=9000, max_episode_steps=2, epsilon=np.arange(9000) / 9000)
    run, paused = (fc.train(config, seed=0, **options) for options in ({}, {"check_every": 1000, "keep_best": False}))
    assert run.lengths.tolist() == [2] * 9000
    np.testing.assert_array_equal(run.agent.weights, paused.agent.weights)


def test_sweep_row_equals_train():
    result = fc.sweep("tile-coding", 70, workers=1, max_episodes=60, eval_episodes=5)
    for seed in (0, 33, 69):
        run = fc.train("tile-coding", seed=seed, max_episodes=60, eval_episodes=5)
        assert (result.lengths[seed].as_py(), result.runs["score"][seed].as_py()) == (run.lengths.tolist(), run.score)


def test_progress_callback_cancels_training():
    def cancel():
        raise KeyboardInterrupt

    trainer = BatchTrainer(RunSet.from_run(make_config(**FAST, max_episodes=10**7), 0))
    with pytest.raises(KeyboardInterrupt):
        trainer.train(cancel)
    assert 0 < trainer.get_progress() < 0.01


def test_batch_limits_bound_the_weights():
    config = make_config(**FAST, bins=20)
    limits = get_learner("tile_coding").get_batch_limits(config)
    assert 0 < limits.max_runs * 8 * 21**4 * 16 <= limits.max_bytes


@pytest.mark.slow
@pytest.mark.parametrize(("length", "required_fraction"), [(0.5, 0.995), (0.25, 0.98), (1.0, 0.98)])
def test_preset_meets_its_targets(length, required_fraction):
    runs = fc.sweep("tile-coding", 1000 if length == 0.5 else 300, workers=1, length=length).runs
    assert runs["solved"].to_numpy().mean() >= required_fraction
    assert length != 0.5 or np.median(runs["episodes"]) <= 120


@pytest.mark.slow
def test_generic_cpu_with_bounds_checks_gives_the_stored_digests(tmp_path):
    case = json.loads((ROOT / "tests/fixtures/digests/tile-coding.json").read_text())[1]
    source = (
        "import json; from tests.compatibility.digests import compute_digests; "
        f"print(json.dumps(compute_digests({case['preset']!r}, {case['options']!r})))"
    )
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", source], cwd=ROOT, env=os.environ | variables)
    assert json.loads(output) == case["digests"]
