"""Batch sizes, and the configs that share a batch."""

import numpy as np
import pytest

import fastcart as fc
from fastcart.config.request import make_request
from fastcart.learners.base import BatchLimits, get_learner
from fastcart.sweeps.design import make_design
from fastcart.sweeps.partition import Partitioner
from fastcart.sweeps.plan import RunGrid, list_batches
from tests.sweeps.support import SHORT, assert_rows_equal_train, list_batch_files


def list_batch_sizes(config, seed_count, worker_count, **overrides):
    design = make_design(make_request(config, None, overrides))
    runs = RunGrid(np.arange(len(design.configs)), np.arange(seed_count))
    return [batch.run_count for batch in list_batches([Partitioner(worker_count).partition_runs(design, runs)])]


@pytest.mark.parametrize(
    ("lane_count", "max_runs", "seconds_per_run", "seed_count", "expected"),
    [
        (64, 10**6, 0.001, 1000, [500] * 2),  # a batch per worker
        (64, 10**6, 0.001, 16384, [4096] * 4),
        (64, 100, 0.001, 1000, [100] * 10),  # limited by memory
        (64, 10**6, 0.4, 1024, [128] * 8),  # at most a minute, in whole sets of lanes
        (64, 10**6, 1000, 1024, [64] * 16),  # one run per lane takes longer than that
        (64, 2, 1000, 8, [2] * 4),
        (64, 10**6, 0.001, 8, [8]),
        (1, 10**6, 6, 1000, [10] * 100),
        (1, 10**6, 6, 2, [1] * 2),
        (1, 10**6, None, 100, [1] * 100),  # unknown cost
        (1, 10**6, None, 1280, [10] * 128),
    ],
)
def test_batch_size_follows_the_limits(monkeypatch, lane_count, max_runs, seconds_per_run, seed_count, expected):
    limits = BatchLimits(lane_count, max_runs, 0, seconds_per_run)
    monkeypatch.setattr(get_learner("tabular"), "get_batch_limits", lambda _: limits)
    assert list_batch_sizes(SHORT, seed_count, worker_count=2) == expected


@pytest.mark.parametrize("preset", ["endurance", "cleanrl-ppo"])
def test_long_runs_do_not_put_the_whole_sweep_in_flight(preset):
    assert max(list_batch_sizes(preset, 1000, worker_count=2)) <= 128


def test_search_shares_one_batch_and_one_file(tmp_path):
    rng = np.random.default_rng(0)
    configs = [
        SHORT.replace(bounds=rng.uniform(0.1, 2, 4), bins=rng.integers(2, 6, 4), length=rng.uniform(0.2, 1))
        for _ in range(50)
    ]
    assert_rows_equal_train(fc.sweep(configs, 1, workers=1, out=tmp_path), configs, [0])
    assert len(list_batch_files(tmp_path)) == 1


@pytest.mark.parametrize("workers", [1, 5])
def test_each_agent_is_trained_once_for_all_evaluation_tasks(workers, tmp_path, monkeypatch):
    learner, trainings = get_learner("tabular"), []
    create_batch = learner.create_batch

    def record_trainings(runs, keep_agents):
        trainings.extend(zip(runs.expand(lambda config: config.alpha).tolist(), runs.seeds.tolist(), strict=True))
        return create_batch(runs, keep_agents)

    tasks = [(0.25, 0.1), (0.25, 0.5), (1, 0.1), (1, 0.5), (2, 0.1), (2, 0.5), (2, 0.9)]
    configs = [SHORT.replace(eval_task={"length": length}, alpha=alpha) for length, alpha in tasks]
    with monkeypatch.context() as patch:
        patch.setattr(learner, "create_batch", record_trainings)
        fc.sweep(configs, 13, workers=workers, out=tmp_path)
    assert sorted(trainings) == [(alpha, seed) for alpha in (0.1, 0.5, 0.9) for seed in range(13)]
    assert_rows_equal_train(fc.load_sweep(tmp_path), configs, range(13))
