"""Grids, lists and dicts of configs: their ids, labels, columns and requests, and the limits."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastcart as fc
from fastcart.config import request as request_module
from fastcart.config.request import expand_request
from fastcart.sweeps import keys
from fastcart.sweeps.design import LabelParts
from fastcart.sweeps.schema import SCALAR_COLUMNS
from tests.sweeps.support import SHORT, assert_rows_equal_train


@pytest.mark.parametrize("workers", [1, 3])
def test_grid_whose_configs_share_batches_equals_train(workers):
    grid = {"alpha": [0.1, fc.Harmonic(1), 0.9], "gravity": [9.8, 3], "max_episodes": [5, 30], "fall_reward": [1, -9]}
    configs = [SHORT.replace(**dict(zip(grid, point, strict=True))) for point in itertools.product(*grid.values())]
    assert_rows_equal_train(fc.sweep(SHORT, 7, grid=grid, workers=workers), configs, range(7))


@pytest.mark.slow
def test_random_search_is_a_list_without_duplicates(tmp_path):
    samples = np.random.default_rng(0).random((90, 3))
    configs = [SHORT.replace(alpha=a, gamma=g, epsilon=fc.Exponential(1, e)) for a, g, e in samples]
    result = fc.sweep((config for config in [*configs, configs[0]]), [4], out=tmp_path)
    assert_rows_equal_train(result, configs, [4])
    assert result.runs["gamma"].to_pylist() == samples[:, 1].tolist()
    assert list(fc.load_sweep(tmp_path).configs.values()) == configs


@pytest.mark.slow
def test_grid_has_ids_labels_and_columns():
    grid = {"algorithm": ["q-learning", "monte-carlo"], "improve_every": [1, 5], "epsilon": ["linear(1, 0, 9)"]}
    result = fc.sweep("classic-q", 1, grid=grid, max_episodes=2)
    epsilon = "linear(start=1, end=0, over=9)"
    assert result.runs["label"].to_pylist() == [
        f"classic-q max_episodes=2 algorithm=q-learning epsilon={epsilon}",
        f"classic-q max_episodes=2 algorithm=monte-carlo improve_every=1 epsilon={epsilon}",
        f"classic-q max_episodes=2 algorithm=monte-carlo improve_every=5 epsilon={epsilon}",
    ]
    assert result.design.label_parts[0] == LabelParts("classic-q", ("max_episodes", "algorithm", "epsilon"), False)
    assert result.runs.column_names == ["config", "label", "seed", *grid, *SCALAR_COLUMNS]
    assert result.runs["improve_every"].to_pylist() == [None, 1, 5]
    assert result.runs["epsilon"].to_pylist() == [epsilon] * 3
    assert result.config_table == result.runs.select(["config", "label", *grid])
    assert [config.id for config in result.configs.values()] == result.runs["config"].to_pylist()


@pytest.mark.slow
def test_list_is_labelled_by_preset_or_by_differing_options():
    assert fc.sweep(["stable", "classic-q"], 1).design.labels == ("stable", "classic-q")
    result = fc.sweep([SHORT, SHORT.replace(gamma=0.5, mirror=True)], 1)
    assert result.design.labels == ("gamma=0.99 mirror=false", "gamma=0.5 mirror=true")
    assert [result.runs[name].type for name in ("gamma", "mirror")] == [pa.float64(), pa.bool_()]


def test_dict_keys_are_labels_and_only_axes_follow_them(tmp_path):
    sources = {"Q α=1": "classic-q", "=short": SHORT.replace(gamma=0.5)}  # noqa: RUF001
    assert fc.sweep(sources, 1, max_episodes=3).design.labels == tuple(sources)
    fc.sweep(sources, 1, grid={"tau": [0.01, 0.02]}, max_episodes=3, out=tmp_path)
    design = fc.load_sweep(tmp_path).design
    assert design.labels == tuple(f"{name} tau={tau}" for name in sources for tau in (0.01, 0.02))
    assert design.label_parts[-1] == LabelParts("=short", ("tau",), is_custom=True)
    assert design.varied == ("tau", "gamma", "eval_episodes")


def test_list_that_differs_in_eval_task_has_dotted_columns():
    result = fc.sweep([SHORT, SHORT.replace(eval_task={"length": 2})], 1)
    assert result.runs["eval_task.length"].to_pylist() == [0.5, 2]
    assert result.design.labels == ("eval_task.length=0.5", "eval_task.length=2")


def test_toml_list_is_labelled_by_differing_options(tmp_path):
    (tmp_path / "a.toml").write_text('preset = "classic-q"\nmax_episodes = 3\n[[configs]]\ngamma = 0.5\n[[configs]]')
    result = fc.sweep(fc.load_config(tmp_path / "a.toml"), 1, out=tmp_path / "a")
    assert result.design.labels == ("gamma=0.5", "gamma=0.99")
    assert tuple(expand_request(fc.load_sweep(tmp_path / "a").design.request)) == result.design.configs


@pytest.mark.parametrize(
    "arguments",
    [
        {"config": None, "max_episodes": "3"},
        {"config": "classic-q", "max_episodes": 4, "alpha": lambda episode: 1 / (episode + 1)},
        {"config": {"A": "stable", "B": SHORT}, "max_episodes": 3, "grid": {"epsilon.decay": np.array([0.9, 0.5])}},
        {"config": [SHORT, SHORT.replace(gamma=1)], "grid": {"stop": iter([None, "streak(2)"])}},
    ],
    ids=["default", "function schedule", "dict", "list"],
)
def test_stored_request_expands_to_the_same_design(arguments, tmp_path):
    result = fc.sweep(seeds=1, out=tmp_path, **arguments)
    assert fc.sweep(fc.load_sweep(tmp_path).design.request, 1).design == result.design


def test_loaded_config_keeps_its_default_budget_and_arithmetic(tmp_path):
    fc.sweep("stable", 1, out=tmp_path)
    (config,) = fc.load_sweep(tmp_path).design.configs
    changed = config.replace(total_timesteps=100, theta_threshold_radians=1)
    assert (changed.max_episodes, changed.arithmetic) == (None, "exact")


def test_text_column_is_split_into_chunks(monkeypatch):
    expected = fc.sweep(SHORT, 9, grid={"alpha": [0.1, 0.2]}).runs
    monkeypatch.setattr(keys, "MAX_CHUNK_BYTES", 50)
    chunked = fc.sweep(SHORT, 9, grid={"alpha": [0.1, 0.2]}).runs
    assert chunked == expected
    assert chunked["label"].num_chunks > expected["label"].num_chunks


def test_function_schedule_is_called_once_per_episode_for_the_whole_grid():
    calls = []
    result = fc.sweep(SHORT, 2, grid={"gamma": [0.5, 1]}, alpha=lambda episode: calls.append(episode) or 0.25)
    assert calls == list(range(30))
    assert_rows_equal_train(result, [SHORT.replace(gamma=gamma, alpha=[0.25] * 30) for gamma in (0.5, 1)], range(2))


@pytest.mark.parametrize("convert", [tuple, iter, np.array, pd.Series, pa.array, lambda v: pa.chunked_array([v])])
def test_seeds_and_axes_may_be_any_column_type(convert):
    result = fc.sweep(SHORT, convert([2**63 - 1, 0]), grid={"gamma": convert([1.0, 0.5])})
    assert_rows_equal_train(result, [SHORT.replace(gamma=gamma) for gamma in (1, 0.5)], [2**63 - 1, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": None}, "seeds must be a count or a list of at least one seed, but is None"),
        ({"seeds": range(5, 5)}, "at least one seed"),
        ({"seeds": "12"}, "at least one seed, but is '12'"),
        ({"seeds": -3}, "seeds must be an integer from 1 .* but is -3"),
        ({"seeds": 2.5}, "seeds must be an integer from 1 .* but is 2.5"),
        ({"seeds": [1, 2.5]}, "each of seeds .* but is 2.5"),
        ({"seeds": range(-1, 3)}, "each of seeds .* but is -1"),
        ({"seeds": np.array([3, -1])}, "each of seeds .* but is -1"),
        ({"seeds": np.array([3, 2**63], np.uint64)}, f"each of seeds .* but is {2**63}"),
        ({"seeds": np.array([7, 1, 7])}, "7 is repeated"),
        ({"seeds": 20_000_001}, "from 1 to 20,000,000"),
        ({"seeds": range(10**30)}, "the limit of 20,000,000 runs"),
        ({"seed": 3}, "takes seeds, not seed"),
        ({"grid": {"max_episodes": range(1, 1001), "gravity": range(1000)}}, "100,000,000 runs .* limit is 20,000,000"),
        ({"grid": {"max_episodes": range(1, 1002), "gravity": range(1000)}}, "1,001,000 configs .* limit is 1,000,000"),
        ({"grid": {"gravity": range(10**30)}}, "limit is 1,000,000"),
        ({"grid": {"max_episodes": [5, 10**7 + 1]}}, "max_episodes must be an integer from 1 to 10,000,000"),
        ({"grid": {"bins": [2, 200]}}, "25.6 GB .* limit is 2 GB"),
        ({"grid": {"alpha": 0.1}}, "grid axis alpha must be a list of values"),
        ({"grid": {"alpha": []}}, "grid axis alpha must be a list of values"),
        ({"grid": {"alpha": [1, 0.5, 1.0]}}, "grid axis alpha repeats the value 1"),
        ({"grid": {"alpha": [0.1]}, "alpha": 0.2}, "alpha is both set and a grid axis"),
        ({"grid": {"alhpa": [0.1]}}, "did you mean 'alpha'"),
        ({"grid": [0.1]}, "grid must map options to lists"),
        ({"config": []}, "config must contain at least one config"),
        ({"config": [{"alpha": 0.1}]}, "config must be a preset's name, a Config or a function"),
        ({"workers": 0}, "workers must be an integer from 1"),
        ({"executor": "dask"}, "executor must be a concurrent.futures.Executor"),
        ({"shard": "3/2"}, "shard must be i/n"),
        ({"shard": (0, 0)}, "shard must be i/n"),
        ({"shard": "0/2", "out": None}, "shard needs out"),
        ({"out": ""}, "out must be a non-empty path"),
        ({"out": True}, "out must be a non-empty path"),
        ({"out": "s3://bucket/runs"}, "out must be a local path"),
    ],
    ids=str,
)
def test_invalid_argument_is_refused_before_any_config_is_built(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(request_module, "derive_config")
    with pytest.raises(ValueError, match=message):
        fc.sweep(**{"out": "a"} | arguments)
    assert not list(tmp_path.iterdir())


def test_axis_without_effect_is_refused():
    with pytest.raises(ValueError, match="visits would have no effect"):
        fc.sweep("classic-q", grid={"visits": ["first", "last"]})


@pytest.mark.parametrize("budget", [{"max_episodes": 10**7}, {"total_timesteps": 8 * 10**7}])
def test_lengths_that_may_exceed_memory_require_a_directory(budget):
    with pytest.raises(ValueError, match=r"40 GB of episode lengths and the limit in memory is 16 GB.*out="):
        fc.sweep(seeds=1000, **budget)
