"""Which configs share a batch, what a batch allocates, and how it follows the platform."""

import math
import tracemalloc

import numpy as np
import pytest
from gymnasium.utils import seeding

import fastcart as fc
from fastcart.learners.base import RunSet
from fastcart.learners.tabular import LEARNER, allocation
from fastcart.training.driver import BatchTrainer
from fastcart.utils import platform
from tests.compare import assert_train_equals_reference
from tests.learners.tabular.cases import BASE


def measure_peak_bytes(configs, run_count):
    """Return the peak of the memory that training requests, after a first call that loads the kernels."""
    runs = RunSet(configs, np.arange(run_count) % len(configs), np.arange(run_count))
    BatchTrainer(runs).train()
    tracemalloc.start()
    try:
        BatchTrainer(runs).train()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_configs_with_other_bins_or_tasks_share_a_batch():
    changes = {"bins": (3, 1, [0.0, 0.1], 9), "bounds": (1, 1, 1, 1), "length": 2, "max_episode_steps": 7, "tau": 0.01}
    keys = {LEARNER.get_batch_key(BASE.replace(**{name: value})) for name, value in changes.items()}
    assert keys == {LEARNER.get_batch_key(BASE)}


def test_unused_episode_budget_takes_no_memory():
    options = {"max_episodes": 10**7, "stop": fc.Streak(1, 0.5)}
    configs = [BASE.replace(alpha=fc.Exponential(0.5, 1 - 1e-9 * (n + 1)), **options) for n in range(20)]
    assert measure_peak_bytes(configs, 20) < 2**21


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"check_every": 1, "check_episodes": 1},
        {"max_episodes": None, "total_timesteps": 3000, "max_episode_steps": 1},
        {"algorithm": "double-q", "alpha": "1/visits", "bins": 7},
        {"algorithm": "monte-carlo", "temperature": 1, "step_reward": "x", "max_episode_steps": 3000, "bins": 5},
    ],
    ids=str,
)
def test_batch_stays_within_its_limits(options, monkeypatch):
    monkeypatch.setattr(allocation, "BATCH_BYTES", 2**22)
    config = BASE.replace(**options)
    limits = LEARNER.get_batch_limits(config)
    assert limits.max_bytes / 4 < measure_peak_bytes([config], limits.max_runs) <= limits.max_bytes


def test_largest_table_is_a_batch_of_one_run():
    limits = LEARNER.get_batch_limits(fc.Config(bins=(100, 100, 100, 125)))
    assert (limits.lane_count, limits.max_runs) == (1, 1)


def test_batch_beyond_the_index_range_is_refused():
    with pytest.raises(ValueError, match=r"a batch of 5 runs needs 625,000,\d+ table slots"):
        LEARNER.create_batch(RunSet([fc.Config(bins=(100, 100, 100, 125))], np.zeros(5, int), np.arange(5)), False)


class FusedGenerator(np.random.Generator):
    """NumPy's generator as it is built for Apple Silicon."""

    def uniform(self, low, high, size):
        return np.vectorize(math.fma)(high - low, self.random(size), low)


@pytest.mark.slow
@pytest.mark.skipif(platform.is_numpy_uniform_fused(), reason="the other tests already use a NumPy that fuses")
def test_exact_arithmetic_follows_a_numpy_that_fuses_uniform(monkeypatch):
    # In a long episode, the last bit of the start state grows until it changes the observations and so the rewards.
    table = fc.train("stable", seed=0).agent
    balanced = fc.Config(
        bins=table.edges, initial_q=table.q, alpha=1e-6, epsilon=0, step_reward="theta", max_episodes=3
    )
    configs = [balanced.replace(arithmetic="exact", eval_episodes=0), BASE.replace(initial_q=(-0.3, 0.8))]
    fast_config = BASE.replace(arithmetic="fast", initial_q=(-0.3, 0.8))
    *unfused_tables, fast_table = (fc.train(config, seed=0).agent.q for config in (*configs, fast_config))

    monkeypatch.setattr(platform, "is_numpy_uniform_fused", lambda: True)
    monkeypatch.setattr(np.random, "default_rng", lambda seed: FusedGenerator(np.random.PCG64(seed)))
    monkeypatch.setattr(seeding, "RandomNumberGenerator", FusedGenerator)
    for config, unfused_table in zip(configs, unfused_tables, strict=True):
        assert (assert_train_equals_reference(config, seed=0).agent.q != unfused_table).any()
    np.testing.assert_array_equal(fc.train(fast_config, seed=0).agent.q, fast_table)
