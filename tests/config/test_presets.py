"""What the presets achieve, with the arithmetic that they use by default."""

import math

import numpy as np
import pytest

import fastcart as fc
from tests import reference

# Measured with an independent loop: its seeds, the mean and spread over seeds of the last 50 training episodes and
# of the greedy score, the share of seeds solved, and the share of non-zero table entries.
CLASSICS = {
    "Q as published": ("classic-q", {"on_fall": "bootstrap"}, 10_000, (14.7, 4), (14.7, 7), 0, 0.18),
    "Q corrected": ("classic-q", {}, 10_000, (113, 25), (144, 118), 0.025, 0.31),
    "last-visit, as published": ("classic-mc", {"visits": "last"}, 2000, (194, 35), (265, 98), 0.014, 0.08),
    "first-visit": ("classic-mc", {}, 2000, (314, 68), (361, 94), 0.12, 0.07),
    "every-visit": ("classic-mc", {"visits": "every"}, 2000, (189, 48), (274, 110), 0.037, 0.07),
}


@pytest.mark.parametrize("row", CLASSICS.values(), ids=CLASSICS)
@pytest.mark.slow
def test_a_classic_matches_an_independent_loop(row):
    preset, options, reference_seed_count, last_50, score, solved, nonzero = row
    seeds = 2000 if preset == "classic-q" else 256
    result = fc.sweep(preset, seeds, workers=1, **options)
    error = 4 * math.sqrt(1 / seeds + 1 / reference_seed_count)

    endings = [lengths.values.to_numpy()[-50:].mean() for lengths in result.lengths]
    for actual, (mean, spread) in ((endings, last_50), (result.runs["score"].to_numpy(), score)):
        rounding = 0.05 if mean < 100 else 0.5
        assert np.mean(actual) == pytest.approx(mean, abs=error * spread + rounding)
        if mean > 100:  # As published, Q's spread depends on rare high-scoring seeds: 4.6 to 7.2 in blocks of 10,000.
            assert np.std(actual) == pytest.approx(spread, rel=0.25)
    assert result.runs["solved"].to_numpy().mean() == pytest.approx(solved, abs=error * math.sqrt(solved) + 0.001)
    assert preset != "classic-q" or not any(result.runs["stopped"].to_pylist())

    tables = [fc.train(preset, seed=seed, eval_episodes=0, **options).agent.q for seed in range(20)]
    assert np.mean(np.not_equal(tables, 0)) == pytest.approx(nonzero, rel=0.15)


def test_the_default_solves_at_least_95_percent_of_seeds():
    assert fc.sweep(seeds=1000, workers=1).runs["solved"].to_numpy().mean() >= 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_stable_agent_scores_in_gymnasium_what_fastcart_says(seed):
    run = fc.train("stable", seed=seed, eval_episodes=30)
    lengths, _ = reference.Environment(reference.make_seed_sequence(seed, 3)).run_episodes(run.agent.act, 30)
    # Fast rounding may end a long episode differently, so only an exact copy of the agent can match step for step.
    assert np.mean(lengths) == pytest.approx(run.score, abs=10)
    assert fc.Agent(run.agent.q, run.agent.edges, seed=seed, arithmetic="exact").evaluate(30).tolist() == lengths
