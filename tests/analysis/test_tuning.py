"""`tune`: what it samples, which trial wins, and how it resumes."""

import json
import subprocess
import sys

import numpy as np
import pytest

import fastcart as fc
from fastcart.analysis.tuning import search
from fastcart.analysis.tuning.space import make_space

SMALL = {"trials": 6, "seeds": 2, "test_seeds": 3, "workers": 1, "max_episodes": 20, "eval_episodes": 2}
SPACE = {"alpha": (0.01, 1.0, "log"), "bins.2": range(2, 13), "ties": ["left", "random"]}


def train_peak(seed, position=0.0, width=1, mode="plain", trial=0):
    """Return one episode, which is longest at position 0.7."""
    return [round(500 - 400 * abs(position - 0.7))], None


def tune_peak(space, **keywords):
    options = {"seeds": 1, "test_seeds": 1, "workers": 1, "metric": "auc", "total_timesteps": 500}
    return fc.tune(train_peak, space, **options | keywords)


def test_trials_and_winner_equal_sweeps_of_their_configs():
    tuned = fc.tune("classic-q", SPACE, **SMALL)
    base = fc.PRESETS["classic-q"].replace(max_episodes=20, eval_episodes=2)
    rows = tuned.trials.to_pylist()
    configs = [base.replace(**{name: row[name] for name in SPACE}) for row in rows]
    scores = [fc.sweep(config, [10**9, 10**9 + 1], workers=1).runs["score"].to_numpy().mean() for config in configs]
    assert [(row["trial"], row["score"], row["error"]) for row in rows] == list(
        zip(range(6), scores, [None] * 6, strict=True)
    )
    assert (tuned.config, tuned.search_value) == (configs[np.argmax(scores)], max(scores))
    assert base.replace(**tuned.options) == tuned.config

    expected = fc.sweep(tuned.config, 3, workers=1).runs
    assert tuned.result.runs.select(["config", "seed", "score"]) == expected.select(["config", "seed", "score"])
    assert tuned.test_value == expected["score"].to_numpy().mean()
    assert tuned.result.design.preset == "classic-q"
    assert "on 3 new seeds with alpha=" in repr(tuned)


@pytest.mark.slow
def test_search_converges_on_a_known_optimum():
    tuned = tune_peak({"position": (0, 1), "width": (1, 9)}, trials=120)
    assert abs(np.median(tuned.trials["position"].to_numpy()[-12:]) - 0.7) < 0.03
    assert tuned.options["position"] == pytest.approx(0.7, abs=0.005)


def test_each_form_of_a_space_samples_within_it():
    space = {"position": (0, 1), "width": (1, 1000, "log"), "mode": ["a", None, 3], "trial": range(30, 0, -10)}
    columns = tune_peak(space, trials=30).trials.to_pydict()
    assert all(0 < value < 1 and value == round(value, 3) for value in columns["position"])
    assert all(type(value) is int and 1 <= value <= 1000 for value in columns["width"])
    assert np.median(columns["width"][:12]) < 200
    assert (set(columns["mode"]), set(columns["keywords.trial"])) == ({"a", "none", "3"}, {10, 20, 30})


@pytest.mark.parametrize(
    ("name", "bounds", "is_real"),
    [
        *((name, (0, 1), True) for name in ("gamma", "alpha", "alpha.floor", "trace_decay")),
        ("alpha", (0, 2), True),
        ("bounds.0", (1, 3), True),
        *((name, (1, 9), False) for name in ("bins.2", "tilings", "stop.episodes", "max_episodes")),
    ],
)
def test_integer_ends_sample_the_type_of_the_option(name, bounds, is_real):
    assert make_space({name: bounds}, fc.PRESETS["stable"])[name].step == (None if is_real else 1)


def test_seed_selects_the_trials():
    first, repeated, other = (tune_peak({"position": (0, 1)}, trials=14, seed=seed).trials for seed in (1, 1, 2**62))
    assert first == repeated != other


def test_time_to_stop_is_minimized():
    space = {"stop.episodes": [3, 6]}
    tuned = fc.tune("classic-q", space, metric="episodes", stop=fc.Streak(5, 0.002), **SMALL)
    assert (tuned.options, tuned.test_value) == ({"stop.episodes": 3}, 3)
    assert set(tuned.trials["episodes"].to_pylist()) == {3, 6}


def test_invalid_config_fails_only_its_trial():
    rows = fc.tune("classic-q", {"gamma": (0.5, 1.5)}, **SMALL | {"trials": 30}).trials.to_pylist()
    assert {row["gamma"] > 1 for row in rows} == {False, True}
    for row in rows:
        assert (row["score"] is None) == (row["gamma"] > 1) == ("gamma must lie between 0 and 1" in str(row["error"]))


@pytest.mark.slow
def test_option_may_apply_to_some_choices_only():
    space = {"temperature": [None, 1.0], "ties": ["random"]}
    trials = fc.tune("classic-q", space, **SMALL).trials
    assert (set(trials["temperature"].to_pylist()), trials["score"].null_count) == ({"none", "1"}, 0)
    assert fc.tune("classic-q", space | {"temperature": [1.0]}, **SMALL).options == {"temperature": 1.0}


@pytest.mark.parametrize(
    ("space", "keywords", "message"),
    [
        ({}, {}, "space must map options"),
        ({"alhpa": (0, 1)}, {}, "did you mean 'alpha'"),
        ({"learning_rate": (0.1, 1)}, {}, "learning_rate would have no effect"),
        ({"epsilon.over": (1, 9)}, {}, "epsilon.over is not a field"),
        ({"alpha": 0.5}, {}, "the space of alpha must be"),
        ({"alpha": {0.1, 0.2}}, {}, "the space of alpha must be"),
        ({"alpha": range(0)}, {}, "the space of alpha must be"),
        ({"alpha": (0.1, 0.2, 0.3)}, {}, "the space of alpha must be"),
        ({"alpha": (0.5, 0.5)}, {}, "must have low < high"),
        ({"alpha": (0, 1, "log")}, {}, "must have 0 < low < high"),
        ({"alpha": (0, np.inf)}, {}, "must be a finite number"),
        ({"ties": ["left", "right"]}, {}, "unknown ties 'right'"),
        ({"alpha": (2, 3)}, {}, "all 6 trials failed; the first error was: alpha must lie between 0 and 1"),
        (SPACE, {"metric": "steps"}, "all 6 trials failed; the first error was: no run met stop=rolling_mean"),
        ({"step_reward": [1e308]}, {"max_episodes": 200}, "all 6 trials failed; .* every run diverged"),
        (SPACE, {"alpha": 0.3}, "alpha is both set and tuned"),
        (SPACE, {"trials": 0}, "trials must be an integer from 1"),
        (SPACE, {"test_seeds": 0}, "test_seeds: "),
        (SPACE, {"seeds": [2, 7]}, "test_seeds must be new, but 2 is also in seeds"),
        (SPACE, {"metric": "auc"}, "metric=auc needs total_timesteps"),
        (SPACE, {"metric": "steps", "stop": None}, "metric=steps needs stop"),
        ({"max_episode_steps": (9, 99)}, {"metric": "steps"}, "max_episode_steps cannot be tuned for metric=steps"),
    ],
)
def test_invalid_request_is_refused(space, keywords, message):
    with pytest.raises(ValueError, match=message):
        fc.tune("classic-q", space, **SMALL | keywords)


def test_tie_of_all_trials_and_censored_test_runs_are_reported(caplog):
    tune_peak({"width": (1, 9)}, trials=3)
    assert "All 3 valid trials have auc 220, so the winner is arbitrary" in caplog.text
    options = SMALL | {"seeds": 20, "test_seeds": 20, "max_episodes": 1, "stop": fc.Streak(1, 0.04)}
    tuned = fc.tune("classic-q", {"gamma": (0.9, 1)}, metric="steps", **options)
    censored_count = tuned.result.runs["stopped"].to_pylist().count(False)
    assert f"on {censored_count} of 20 test seeds, each of which counts as 500 steps" in caplog.text


def test_directories_of_sweeps_and_searches_are_not_confused(tmp_path):
    winner_directory = tune_peak({"position": (0, 1)}, trials=2, out=tmp_path).result.directory
    with pytest.raises(ValueError, match="contains a sweep, not a search"):
        tune_peak({"position": (0, 1)}, trials=2, out=winner_directory)
    with pytest.raises(ValueError, match=winner_directory.name):
        fc.load_sweep(tmp_path)


def test_several_configs_are_refused():
    with pytest.raises(ValueError, match="tune takes one config"):
        fc.tune(["stable", "quick"], SPACE)


@pytest.mark.slow
def test_interrupted_and_extended_search_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    space, batch_sizes, run_trials = {"position": (0, 1), "width": (1, 9), "mode": ["a", "b"]}, [], search._run_trials
    expected = tune_peak(space, trials=50)

    def run_or_interrupt(batch, *arguments):
        batch_sizes.append(len(batch))
        if len(batch_sizes) == 3:
            raise KeyboardInterrupt
        return run_trials(batch, *arguments)

    monkeypatch.setattr(search, "_run_trials", run_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tune_peak(space, trials=40, out=tmp_path)
    for trial_count in (40, 50, 20):
        tuned = tune_peak(space, trials=trial_count, out=tmp_path)
        assert tuned.trials == expected.trials[:trial_count]
    assert batch_sizes == [12, 12, 12, 12, 4, 8, 2]
    tuned = tune_peak(space, trials=50, out=tmp_path)
    assert tuned.config == expected.config
    assert fc.load_sweep(tuned.result.directory).runs == expected.result.runs


@pytest.mark.parametrize(
    ("space", "keywords", "message"),
    [
        ({"position": (0, 2)}, {}, "space of position: stored 0..1, requested 0..2"),
        ({"position": (0, 1)}, {"seed": 1}, "seed: stored 0, requested 1"),
        ({"position": (0, 1)}, {"seeds": 2}, "seeds: stored 1 from 1000000000"),
        ({"position": (0, 1)}, {"total_timesteps": 600}, "total_timesteps: stored 500, requested 600"),
        ({"position": (0, 1)}, {"width": 2}, "keywords: stored .*width=1.*, requested .*width=2"),
    ],
)
def test_different_request_is_refused_in_a_directory(tmp_path, space, keywords, message):
    tune_peak({"position": (0, 1)}, trials=2, out=tmp_path)
    content = (tmp_path / "tune.json").read_bytes()
    with pytest.raises(ValueError, match=f"contains a different search .*{message}"):
        tune_peak(space, trials=3, out=tmp_path, **keywords)
    assert (tmp_path / "tune.json").read_bytes() == content


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "is not a valid file of tune"),
        ({"trials": [{"samples": {}, "value": 1, "error": None}]}, "is not a valid file of tune"),
        ({"trials": [{"samples": {"position": 0.5}, "value": None, "error": None}]}, "is not a valid file of tune"),
        ({"trials": [{"samples": {"position": 0.5}, "value": 1, "error": None}]}, "do not sample"),
    ],
)
def test_changed_file_is_refused(tmp_path, changes, message):
    tune_peak({"position": (0, 1)}, trials=2, out=tmp_path)
    path = tmp_path / "tune.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(ValueError, match=message):
        tune_peak({"position": (0, 1)}, trials=2, out=tmp_path)


@pytest.mark.slow
def test_missing_extra_is_named():
    source = "import sys; sys.modules['optuna'] = None; import fastcart; fastcart.tune('stable', {'gamma': (0.9, 1)})"
    process = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert 'ValueError: tune needs optuna; install fastcart with the extra "tune"' in process.stderr
