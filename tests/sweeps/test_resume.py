"""A directory is resumed, extended, queried for a subset, shared between shards, or refused."""

import contextlib
import itertools

import numpy as np
import pyarrow.parquet as pq
import pytest

import fastcart as fc
from fastcart.learners.base import get_learner
from fastcart.sweeps import plan
from fastcart.sweeps.store import SweepStore
from fastcart.utils import platform
from tests.sweeps.support import (
    SHORT,
    assert_rows_equal_train,
    list_batch_files,
    start_python,
    take_snapshot,
    wait_for_exit,
)


def list_seeds(runs):
    return sorted(seed for _, seed in runs)


def list_alphas_and_seeds(runs):
    return sorted((config.alpha, seed) for config, seed in runs)


def test_finished_sweep_is_only_read(out, trained_runs):
    before = take_snapshot(out)
    assert_rows_equal_train(fc.sweep(SHORT, 32, out=out), [SHORT], range(32))
    assert_rows_equal_train(fc.sweep(SHORT, [20, 3], out=str(out)), [SHORT], [20, 3])
    assert (trained_runs, take_snapshot(out)) == ([], before)


@pytest.mark.parametrize("workers", [1, 7])
def test_resume_trains_only_missing_runs(out, trained_runs, workers):
    for file in list_batch_files(out)[1::2]:
        file.unlink()
    before = take_snapshot(out)
    with pytest.raises(ValueError, match=r"lacks 16 of its 32 runs.*partial=True"):
        fc.load_sweep(out)
    partial = fc.load_sweep(out, partial=True)
    assert partial.missing == 16
    assert_rows_equal_train(partial, [SHORT], [*range(8), *range(16, 24)])

    assert_rows_equal_train(fc.sweep(SHORT, 32, workers=workers, out=out), [SHORT], range(32))
    assert list_seeds(trained_runs) == [*range(8, 16), *range(24, 32)]
    assert take_snapshot(out).items() > before.items()


def test_more_seeds_extend_a_directory(out, trained_runs):
    before = take_snapshot(out)
    assert_rows_equal_train(fc.sweep(SHORT, 40, out=out), [SHORT], range(40))
    assert_rows_equal_train(fc.sweep(SHORT, [99, 35, 70], out=out), [SHORT], [99, 35, 70])
    assert list_seeds(trained_runs) == [*range(32, 40), 70, 99]
    assert take_snapshot(out).items() > before.items()
    assert_rows_equal_train(fc.load_sweep(out), [SHORT], [*range(40), 99, 70])


def test_longer_axis_trains_only_new_runs_and_equals_a_new_sweep(tmp_path, trained_runs):
    grid = {"alpha": [0.1, 0.3, 0.5]}
    expected = fc.sweep(SHORT, 4, grid=grid)
    fc.sweep(SHORT, 3, grid={"alpha": [0.5, 0.1]}, out=tmp_path)
    before = take_snapshot(tmp_path)
    trained_runs.clear()
    for result in (fc.sweep(SHORT, 4, grid=grid, out=tmp_path), fc.load_sweep(tmp_path)):
        assert (result.runs, result.lengths, result.design) == (expected.runs, expected.lengths, expected.design)
        assert result.design.request == expected.design.request
    assert list_alphas_and_seeds(trained_runs) == [(0.1, 3), (0.3, 0), (0.3, 1), (0.3, 2), (0.3, 3), (0.5, 3)]
    assert take_snapshot(tmp_path).items() > before.items()


def test_contained_request_returns_its_subset(tmp_path, trained_runs):
    expected = fc.sweep(SHORT, 2, grid={"alpha": [0.5, 0.1]})
    fc.sweep(SHORT, 3, grid={"alpha": [0.1, 0.3, 0.5]}, out=tmp_path)
    before = take_snapshot(tmp_path)
    trained_runs.clear()
    result = fc.sweep(SHORT, 2, grid={"alpha": [0.5, 0.1]}, out=tmp_path)
    assert (result.runs, result.lengths, result.missing) == (expected.runs, expected.lengths, 0)
    assert (trained_runs, take_snapshot(tmp_path)) == ([], before)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_requests_trains_each_run_once(seed, tmp_path, trained_runs):
    rng, alphas, requested = np.random.default_rng(seed), [], set()
    for _ in range(6):
        is_extension = not alphas or rng.random() < 0.5
        alphas += [(len(alphas) + 1) / 10] if is_extension else []
        axis = rng.permutation(alphas)[: None if is_extension else rng.integers(len(alphas)) + 1].tolist()
        seeds = rng.choice(8, rng.integers(1, 5), replace=False).tolist()
        result = fc.sweep(SHORT, seeds, grid={"alpha": axis}, workers=int(rng.integers(1, 4)), out=tmp_path)
        assert sorted(result.design.list_values("alpha")) == sorted(axis)
        assert_rows_equal_train(result, result.design.configs, seeds)
        requested |= set(itertools.product(axis, seeds))
    assert list_alphas_and_seeds(trained_runs) == sorted(requested)
    loaded = fc.load_sweep(tmp_path)
    assert sorted(zip(loaded.runs["alpha"].to_pylist(), loaded.runs["seed"].to_pylist(), strict=True)) == sorted(
        requested
    )
    assert (loaded.missing, loaded.counts.sum()) == (0, len(requested))


def test_extension_keeps_the_schema_and_labels_of_the_files(tmp_path):
    fc.sweep(SHORT, 1, grid={"alpha": [0.5]}, out=tmp_path)
    grid = {"alpha": [0.5, fc.Harmonic(1)], "gamma": [0.99, 1]}
    fc.sweep(SHORT, 2, grid=grid, out=tmp_path)
    assert fc.load_sweep(tmp_path).runs == fc.sweep(SHORT, 2, grid=grid).runs
    assert len({pq.read_schema(file).remove_metadata() for file in list_batch_files(tmp_path)}) == 1
    stored = pq.read_table(tmp_path / "runs")
    assert sorted(stored["alpha"].to_pylist(), key=str) == [0.5] * 4 + [None] * 4
    assert stored.group_by("label").aggregate([("seed", "count")])["seed_count"].to_pylist() == [2] * 4


def test_extension_counts_toward_the_run_limit(out, monkeypatch):
    monkeypatch.setattr(plan, "MAX_RUNS", 40)
    with pytest.raises(ValueError, match="41 runs and the limit is 40"):
        fc.sweep(SHORT, range(32, 41), out=out)
    assert len(fc.load_sweep(out).runs) == 32


def test_same_configs_keep_the_stored_order_unless_they_are_named(tmp_path):
    configs = [SHORT.replace(alpha=alpha) for alpha in (0.1, 0.2)]
    fc.sweep(SHORT, 2, grid={"alpha": [0.1, 0.2]}, out=tmp_path)
    assert_rows_equal_train(fc.sweep(configs[::-1], 3, out=tmp_path), configs, range(3))
    named = fc.sweep({"high": configs[1], "low": configs[0]}, 3, out=tmp_path)
    assert_rows_equal_train(named, configs[::-1], range(3))
    assert named.design.labels == ("high", "low")


ALPHAS = [index / 20 for index in range(12)]


@pytest.mark.parametrize(
    ("stored", "requested", "difference"),
    [
        ({}, {"gamma": 0.9}, "gamma: stored 0.99, requested 0.9"),
        ({}, {"alpha": 1, "tau": 1}, "alpha: stored 0.5, requested 1; tau: stored 0.02, requested 1"),
        ({}, {"eval_task.tau": 1}, "eval_task.tau: stored 0.02, requested 1"),
        ({"grid": {"alpha": [0, 0.5]}}, {"grid": {"alpha": [0.5, 1]}}, r"alpha: stored \[0, 0.5], requested \[0.5, 1]"),
        ({"alpha": [0.5] * 30}, {"alpha": [1] * 30}, r"alpha: stored <30 values, \w+>, requested <30 values, \w+>"),
        ({"grid": {"alpha": ALPHAS}}, {"grid": {"alpha": [*ALPHAS[1:], 1]}}, "alpha: only stored 0, only requested 1"),
        (
            {"config": [SHORT.replace(alpha=0, gamma=0), SHORT.replace(alpha=1, gamma=1)]},
            {"config": [SHORT.replace(alpha=0, gamma=1), SHORT.replace(alpha=1, gamma=0)]},
            "the values of alpha, gamma are combined differently",
        ),
    ],
)
def test_other_configs_are_refused_with_the_difference(tmp_path, stored, requested, difference):
    fc.sweep(**{"config": SHORT} | stored, seeds=1, out=tmp_path)
    before = take_snapshot(tmp_path)
    with pytest.raises(ValueError, match=rf"contains different configs \({difference}\); use a new output directory"):
        fc.sweep(**{"config": SHORT} | requested, seeds=2, out=tmp_path)
    assert take_snapshot(tmp_path) == before


def test_other_results_version_is_refused_but_readable(out, monkeypatch):
    before = take_snapshot(out)
    monkeypatch.setattr(get_learner("tabular"), "results_version", 2)
    for extension in ({"seeds": 32}, {"seeds": 33}, {"seeds": 32, "grid": {"alpha": [0.5, 1]}}):
        with pytest.raises(ValueError, match="the tabular learner has results_version 2, but the sweep has 1"):
            fc.sweep(SHORT, out=out, **extension)
    assert (len(fc.load_sweep(out).runs), take_snapshot(out)) == (32, before)


@pytest.mark.slow
@pytest.mark.parametrize("exact_option", ["arithmetic", "eval_task.arithmetic"])
@pytest.mark.parametrize(
    ("probe", "message"),
    [("compute_libm_fingerprint", "sine and cosine differ"), ("is_numpy_uniform_fused", "uniform rounds differently")],
)
def test_only_exact_runs_are_tied_to_the_platform(out, tmp_path, monkeypatch, exact_option, probe, message):
    fc.sweep(SHORT, 2, out=tmp_path / "exact", **{exact_option: "exact"})
    other_value = not getattr(platform, probe)()
    monkeypatch.setattr(platform, probe, lambda: other_value)
    with pytest.raises(ValueError, match=message):
        fc.sweep(SHORT, 3, out=tmp_path / "exact", **{exact_option: "exact"})
    assert len(fc.load_sweep(tmp_path / "exact").runs) == 2
    assert len(fc.sweep(SHORT, 33, out=out).runs) == 33


@pytest.mark.parametrize("shards", [["0/3", "1/3", "2/3"], [(3, 3), (1, 3), (2, 3)]])
def test_shards_divide_the_work_whatever_their_workers(tmp_path, trained_runs, shards):
    sizes = [len(fc.sweep(SHORT, 50, shard=shard, workers=n, out=tmp_path).runs) for n, shard in enumerate(shards, 1)]
    assert sorted(sizes) == [16, 17, 17]
    assert list_seeds(trained_runs) == list(range(50))
    assert_rows_equal_train(fc.load_sweep(tmp_path), [SHORT], range(50))


def test_shard_may_be_empty(tmp_path):
    result = fc.sweep(SHORT, 3, shard="1/2", out=tmp_path)
    assert (len(result.runs), len(result.lengths), result.missing) == (0, 0, 3)
    assert result.runs.schema == fc.sweep(SHORT, 3).runs.schema


@pytest.mark.slow
def test_concurrent_shards_start_and_extend_a_directory(tmp_path):
    code = """
from pathlib import Path
import fastcart as fc
from tests.sweeps.support import SHORT, wait_until
sweep, shard, out = fc.sweep, int(sys.argv[2]), sys.argv[1]
print(flush=True)
wait_until(Path(out, "start").exists)
for seeds, alphas in ((60, [0.5]), (120, [0.1, 0.5])):
    print(len(sweep(SHORT, seeds, grid={"alpha": alphas}, shard=(shard, 3), workers=shard + 1, out=out).runs))
"""
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(start_python(code, tmp_path, shard)) for shard in range(3)]
        for process in processes:
            process.stdout.readline()
        (tmp_path / "start").touch()
        outputs = [wait_for_exit(process) for process in processes]
    assert [(status, stderr) for status, _, stderr in outputs] == [(0, "")] * 3
    assert np.sum([np.array(stdout.split(), int) for _, stdout, _ in outputs], axis=0).tolist() == [60, 240]
    assert_rows_equal_train(fc.load_sweep(tmp_path), [SHORT.replace(alpha=0.1), SHORT], range(120))
    assert pq.read_table(tmp_path / "runs").num_rows == 240


def test_process_that_loses_the_race_for_a_segment_follows_the_stored_plan(tmp_path, monkeypatch):
    write_last_segment = SweepStore.write_last_segment

    def write_after_other_process(*arguments):
        monkeypatch.undo()
        fc.sweep(SHORT, range(10, 40), workers=3, out=tmp_path)
        return write_last_segment(*arguments)

    monkeypatch.setattr(SweepStore, "write_last_segment", write_after_other_process)
    assert_rows_equal_train(fc.sweep(SHORT, 20, workers=1, out=tmp_path), [SHORT], range(20))
    assert_rows_equal_train(fc.load_sweep(tmp_path), [SHORT], [*range(10, 40), *range(10)])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plan", "runs"]
