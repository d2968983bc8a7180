"""Tabular sweeps drawn at random, to find slow cases, and the slowest known kind. Set CASES_SEED to draw others."""

import math
import os

import numpy as np
import pytest

from benchmarks.jobs import make_peer_call, make_sweep_call
from benchmarks.peers import obvious
from benchmarks.peers.recipe import CLASSIC_Q
from fastcart.config.option import TABULAR_ALGORITHMS

TARGET_STEPS = 20_000_000  # per case
EXTRAS = [{"mirror": True}, {"ties": "random"}, {"epsilon_per": "step"}, {"initial_q": (0, 1)}, {"check_every": 50}]

pytestmark = pytest.mark.parametrize("implementation", ["fastcart", "the obvious loop"])


def create_generator(case):
    return np.random.default_rng([int(os.environ.get("CASES_SEED", 0)), case])


def draw_log_uniform(rng, low, high):
    return int(math.exp(rng.uniform(math.log(low), math.log(high + 1))))


def draw_bins(rng, max_states):
    while math.prod(bins := tuple(draw_log_uniform(rng, low, 60) for low in (1, 1, 2, 2))) > max_states:
        pass
    return bins


def make_call(implementation, bins, seeds, max_episodes=600, **options):
    """The obvious loop has the same bins, initial values and periodic evaluations, but always plain Q-learning."""
    if implementation == "fastcart":
        return make_sweep_call("classic-q", seeds, bins=bins, max_episodes=max_episodes, **options)
    recipe = CLASSIC_Q._replace(
        bins=bins,
        epsilon=CLASSIC_Q.epsilon[:max_episodes],
        initial_range=float("initial_q" in options),
        check_every=options.get("check_every", 0),
    )
    return make_peer_call(obvious.train, recipe, min(seeds, 64))


def run_case(run_benchmark, implementation, bins, seeds, max_episodes=600, **options):
    settings = "".join(f", `{name}={value!r}`" for name, value in options.items())
    job = f"bins {bins}, {seeds:,} x {max_episodes} episodes{settings}"
    run_benchmark(job, implementation, make_call(implementation, bins, seeds, max_episodes, **options), rounds=3)


@pytest.mark.parametrize("case", range(6))
def test_uniform_bins(run_benchmark, case, implementation):
    rng = create_generator(case)
    bins = draw_bins(rng, 20_000) if case else (10, 10, 14, 14)
    run_case(run_benchmark, implementation, bins, draw_log_uniform(rng, 300, 2000))


@pytest.mark.parametrize("case", range(100, 112))
def test_any_options(run_benchmark, case, implementation):
    rng = create_generator(case)
    bins, seeds = draw_bins(rng, 1_000_000), draw_log_uniform(rng, 1, 30_000)
    options = {"algorithm": str(rng.choice(TABULAR_ALGORITHMS)), **EXTRAS[rng.integers(len(EXTRAS))]}
    run_case(run_benchmark, implementation, bins, seeds, int(np.clip(TARGET_STEPS / 50 / seeds, 50, 600)), **options)


@pytest.mark.parametrize("options", [{}, {"initial_q": (0, 1)}, {"check_every": 10}], ids=str)
@pytest.mark.parametrize("seeds", [64, 2000])
def test_short_runs_on_a_large_table(run_benchmark, seeds, options, implementation):
    run_case(run_benchmark, implementation, (10, 10, 20, 20), seeds, 50, **options)
