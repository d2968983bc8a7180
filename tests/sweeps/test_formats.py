"""Stored directories of each format open, resume and extend. Never regenerate these fixtures."""

import json
import shutil
import types
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import fastcart as fc
from fastcart.learners.base import get_learner
from fastcart.sweeps.design import LabelParts
from fastcart.utils import platform
from tests.sweeps.support import assert_rows_equal_train, list_batch_files

FIXTURES = Path(__file__).parents[1] / "fixtures"
BASE = fc.Config(max_episodes=12, eval_episodes=2, bins=(1, 1, [-0.1, 0, 0.1], 3), alpha=np.linspace(1, 0, 12))
FORMAT_1_CONFIGS = [BASE, *(BASE.replace(algorithm="monte-carlo", visits=visits) for visits in ("first", "last"))]


def copy_fixture(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def count_schemas(directory):
    return len({pq.read_schema(file).remove_metadata() for file in list_batch_files(directory)})


@pytest.mark.slow
def test_format_1_opens_with_all_columns():
    stored = fc.load_sweep(FIXTURES / "sweep-format-1")
    assert (list(stored.configs.values()), stored.design.request) == (FORMAT_1_CONFIGS, None)
    assert stored.runs["visits"].to_pylist()[::5] == [None, "first", "last"]
    assert stored.design.label_parts[-1] == LabelParts(None, ("algorithm", "visits"), is_custom=False)
    assert_rows_equal_train(stored, FORMAT_1_CONFIGS, [0, 1, 2, 2**63 - 1, 7])


@pytest.mark.slow
def test_format_1_resumes_and_extends_with_one_schema(tmp_path):
    out = copy_fixture("sweep-format-1", tmp_path)
    list_batch_files(out)[1].unlink()
    budgeted = BASE.replace(total_timesteps=200)
    added = [
        budgeted,
        budgeted.replace(stop=fc.Streak(2, 0.03)),
        budgeted.replace(check_every=3, stop=fc.CheckScore(0.03)),
    ]
    assert_rows_equal_train(fc.sweep(FORMAT_1_CONFIGS, 4, out=out), FORMAT_1_CONFIGS, range(4))
    for _ in ("trained", "loaded"):
        result = fc.sweep([*added, *FORMAT_1_CONFIGS], 4, out=out)
        assert_rows_equal_train(result, [*added, *FORMAT_1_CONFIGS], range(4))
    assert result.runs["auc"].null_count == 12
    assert count_schemas(out) == 1


@pytest.mark.slow
def test_periodic_evaluations_of_format_1_are_derived_by_retraining(tmp_path, monkeypatch):
    out = copy_fixture("sweep-format-1-checks", tmp_path)
    stored = fc.load_sweep(out)
    option_names = ("check_every", "max_episodes", "eval_episodes", *stored.design.varied)
    assert stored.design.label_parts[-1] == LabelParts("classic-q", option_names, is_custom=False)
    assert_rows_equal_train(stored, stored.design.configs, range(2))

    monkeypatch.setattr(get_learner("tabular"), "results_version", 2)
    with pytest.raises(ValueError, match=r"stores no periodic evaluations.*results_version 2, but the sweep has 1"):
        list(fc.load_sweep(out).iter_checks())
    with pytest.raises(ValueError, match="results_version 2, but the sweep has 1"):
        fc.sweep(stored.design.configs, 3, out=out)


def test_configs_that_shared_a_batch_in_format_1_still_can():
    """A stored batch is resumed as it is, so the batch key must never become narrower."""
    configs = fc.load_sweep(FIXTURES / "sweep-format-1-checks").design.configs
    others = {"gamma": 0.5, "epsilon": 0.1, "step_reward": 0, "fall_reward": -1, "max_episodes": 7}
    assert len(set(map(get_learner("tabular").get_batch_key, [*configs, configs[0].replace(**others)]))) == 1


@pytest.mark.parametrize(("arithmetic", "expected"), [("exact", True), ("fast", False)])
def test_plan_records_a_fused_uniform_for_exact_runs(arithmetic, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "is_numpy_uniform_fused", lambda: True)
    fc.sweep(BASE, 1, arithmetic=arithmetic, shard="1/2", out=tmp_path)  # This shard is empty.
    assert json.loads((tmp_path / "plan/0/plan.json").read_text())["fused_uniform"] is expected


def train_stored_function(seed, episodes=2):
    """The fixture stores a hash of this source."""
    return [seed + 10] * episodes, lambda observations: observations[:, 3] > 0


def run_format_2_sweep(out, seeds, pole_lengths):
    """The fixture was written with `(2, [0.5])` and then with `([1, 2, 7], [1, 0.5])`."""
    tabular = fc.Config(check_every_steps=100, step_reward="1 - abs(theta)", epsilon=fc.Linear(1, 0, 9))
    grid = {"eval_task.length": pole_lengths, "episodes": [1, 3]}
    sources = {"Table": tabular, "Function": train_stored_function}
    return fc.sweep(sources, seeds, grid=grid, total_timesteps=250, eval_episodes=2, workers=1, out=out)


@pytest.mark.slow
def test_format_2_opens_resumes_and_extends(tmp_path, trained_runs, monkeypatch):
    # A function's hash covers its bytecode, which differs between Python versions.
    stored_dependencies = types.SimpleNamespace(digest="4215be1b813a", module_names=())
    monkeypatch.setattr("fastcart.config.custom.FunctionDependencies", lambda _: stored_dependencies)
    out = copy_fixture("sweep-format-2", tmp_path)
    stored, expected = fc.load_sweep(out), run_format_2_sweep(None, [1, 2, 7], [1, 0.5])
    assert (stored.design, stored.design.request) == (expected.design, expected.design.request)
    assert (stored.counts.tolist(), stored.seeds.tolist()) == ([3, 4, 3, 3, 4, 4], [0, 1, 2, 7])
    trained_runs.clear()
    assert_rows_equal_train(run_format_2_sweep(out, [1, 2, 7], [1, 0.5]), expected.design.configs, [1, 2, 7])
    assert trained_runs == []

    list_batch_files(out)[-1].unlink()
    extended = run_format_2_sweep(out, [0, 1, 2, 7], [1, 0.5, 2])
    assert_rows_equal_train(
        fc.load_sweep(out), run_format_2_sweep(None, 1, [1, 0.5, 2]).design.configs, extended.seeds.tolist()
    )
    assert count_schemas(out) == 1
