"""A function as a learner, through `train`. Sweeps of functions are tested with the sweeps."""

import importlib

import numpy as np
import pytest
from numba import njit

import fastcart as fc
from fastcart.config.custom import make_function_spec
from fastcart.learners.base import RunSet
from fastcart.training.driver import BatchTrainer

EDGES = [[], [], [0.0], [0.0]]
shared_gain = 0.0


def balance_pole(observations):
    return 3 * observations[:, 2] + observations[:, 3] > 0


def return_formula(seed, lengths=(10, 500, 30)):
    return list(lengths), balance_pole


def overwrite_global_state(seed):
    global shared_gain
    shared_gain = (-1.0) ** seed
    return [10], lambda observations: shared_gain * (3 * observations[:, 2] + observations[:, 3]) > 0


def test_a_policy_is_scored_on_the_stream_of_any_agent():
    q = np.random.default_rng(0).random((2, 2, 2))
    agent = fc.Agent(q, EDGES, seed=7, length=0.8)
    for policy in ((q, EDGES), fc.Agent(q, EDGES, seed=1), agent.act):
        run = fc.train(lambda seed, policy=policy: ([9], policy), seed=7, length=0.8)
        assert run.score == agent.evaluate().mean() == run.agent.evaluate().mean()


def test_totals_come_from_the_lengths():
    run = fc.train(return_formula, seed=0)
    assert (run.episodes, run.steps, run.falls, run.stopped, run.preset) == (3, 540, 2, False, "return_formula")


@pytest.mark.parametrize(("budget", "lengths", "steps"), [(510, [10, 500], 510), (509, [10], 509), (999, None, 540)])
def test_total_timesteps_truncates_the_lengths(budget, lengths, steps):
    run = fc.train(return_formula, seed=0, total_timesteps=budget)
    assert (run.lengths.tolist(), run.steps) == (lengths or [10, 500, 30], steps)


def test_a_function_receives_its_keywords_and_the_options_that_it_names():
    calls = []

    def record_call(seed, gamma, length, alpha=7, mode="a", max_episode_steps=None, total_timesteps=70):
        calls.append((seed, gamma, length, alpha, mode, max_episode_steps, total_timesteps))
        return [1], None

    assert fc.train(record_call, seed=3).config.total_timesteps == 70
    fc.train(record_call, seed=4, gamma=2, length=1, mode="none", total_timesteps=5, max_episode_steps=50)
    assert calls == [(3, 0.99, 0.5, 7, "a", 500, 70), (4, 2, 1.0, 7, "none", 50, 5)]


def test_no_policy_means_no_score():
    run = fc.train(lambda seed: ([12.0, 3.0], None), seed=0)
    assert (run.score, run.solved, run.reached_limit, run.diverged) == (None, None, None, False)
    with pytest.raises(ValueError, match="returned no usable policy"):
        _ = run.agent


def test_a_table_that_is_not_finite_has_diverged():
    run = fc.train(lambda seed: ([5], (np.full((2, 2, 2), np.nan), EDGES)), seed=0)
    assert (run.diverged, run.score, run.solved) == (True, None, False)


def test_each_policy_is_scored_before_the_next_call():
    config = fc.train(overwrite_global_state, seed=0).config
    result = BatchTrainer(RunSet([config], np.zeros(4, np.int64), np.arange(4))).train()
    assert result.score.tolist() == [fc.train(overwrite_global_state, seed=seed).score for seed in range(4)]
    assert result.score[0] > 400 > result.score[1]


@pytest.mark.slow
def test_a_compiled_function():
    @njit
    def fill_lengths(seed, count=2, arithmetic="fast"):
        return np.full(count, seed + len(arithmetic)), None

    assert fc.train(fill_lengths, seed=1, count=3).lengths.tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda seed, n=1: 1 / 0, {"n": 4}, r"\(seed=5, n=4\) failed at .*test_custom.py:\d+ with ZeroDivisionError"),
        (lambda seed: [1, 2, 3], {}, r"seed=5.*must be a pair \(episode_lengths, policy\)"),
        (lambda seed: ([1.5], None), {}, "must be a list of step counts"),
        (lambda seed: ([9, 0], None), {}, "between 1 and max_episode_steps=500, but run from 0 to 9"),
        (lambda seed: ([501], None), {}, "between 1 and max_episode_steps=500"),
        (lambda seed: ([9], "left"), {}, "policy must be an Agent"),
        (lambda seed: ([9], lambda observations: 0), {}, r"seed=5.*shape of the policy's actions"),
        (lambda: None, {}, "must take the seed"),
        (return_formula, {"lenghts": [3]}, "did you mean 'lengths'"),
        (return_formula, {"alpha": 0.1}, "the signature of return_formula does not name it"),
        (return_formula, {"algorithm": "sarsa"}, "algorithm cannot be set for the function"),
        (return_formula, {"lengths": object()}, "lengths must be a number, a string"),
    ],
)
def test_errors_name_the_cause(function, options, message):
    with pytest.raises(ValueError, match=message):
        fc.train(function, seed=5, **options)


def test_the_hash_covers_source_constants_and_helpers_but_not_other_globals():
    def compute_hash(source):
        namespace = {"__name__": "script"}
        exec(source, namespace)
        return make_function_spec(namespace["learn"]).source_hash

    source = "RATE = 1\nOTHER = 2\ndef update(): return RATE * 3\ndef learn(seed, n=4): return [update() + 5], None"
    assert compute_hash(source) == compute_hash(source.replace("2", "9"))
    assert len({compute_hash(source.replace(digit, "9")) for digit in "01345"}) == 5


def test_a_function_agent_cannot_be_saved(tmp_path):
    with pytest.raises(ValueError, match="Python function"):
        fc.train(return_formula, seed=0).agent.save(tmp_path / "agent.npz")


def test_a_default_in_the_signature_never_changes_the_task(caplog):
    run = fc.train(lambda seed, tau=0.005: ([10], balance_pole), seed=0)
    assert run.config.tau == 0.02
    assert "receives 0.02 instead of its default 0.005" in caplog.text


def test_the_hash_ignores_a_global_that_the_function_assigns():
    hashes = {fc.train(overwrite_global_state, seed=seed).config.id for seed in range(3)}
    assert len(hashes) == 1


@pytest.mark.slow
def test_an_edit_without_a_reload_neither_reaches_workers_nor_mixes_into_a_directory(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / "edited_learner.py"
    path.write_text("def learn(seed):\n    return [200], None\n")
    module = importlib.import_module(path.stem)
    path.write_text("def learn(seed):\n    return [33], None\n")
    assert fc.sweep(module.learn, 2, workers=2, out=tmp_path / "runs").runs["steps"].to_pylist() == [200, 200]
    with pytest.raises(ValueError, match="changes with its source"):
        fc.sweep(importlib.reload(module).learn, 4, out=tmp_path / "runs")


@pytest.mark.slow
def test_a_constant_in_another_script_module_is_hashed_and_sent(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "learner_settings.py").write_text("LENGTH = 10\n")
    settings = importlib.import_module("learner_settings")

    def read_setting(seed):
        return [settings.LENGTH], None

    first_id, settings.LENGTH = fc.train(read_setting).config.id, 77
    result = fc.sweep(read_setting, 2, workers=2)
    assert result.runs["steps"].to_pylist() == [77, 77]
    assert first_id not in result.configs
