"""The intervals of `auc` and `steps` cover the true means, in samples from a large population of real runs."""

import numpy as np
import pytest

import fastcart as fc
from fastcart import stats
from fastcart.analysis.metrics import compute_metric
from tests.analysis.support import make_tiny_sweep, replace_columns
from tests.stats.populations import measure_coverage

POPULATION_SIZE, TRIAL_COUNT = 2000, 1000
SAMPLE_SIZES = (3, 10, 30, 300)


@pytest.fixture(scope="module")
def population():
    """Two configs. Some runs of each stop within the budget, and the others are censored."""
    options = {"total_timesteps": 8000, "stop": "streak(3)", "eval_episodes": 0}
    result = fc.sweep("stable", POPULATION_SIZE, grid={"gamma": [0.9, 0.99]}, **options)
    assert 0.05 < result.runs["stopped"].to_numpy().mean() < 0.95
    return result


def draw_seed_indices(size, seed=0):
    return np.random.default_rng(seed).integers(POPULATION_SIZE, size=(TRIAL_COUNT, size))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["auc", "steps"])
def test_intervals_of_means_and_differences_cover(population, metric):
    measured = compute_metric(population, metric)
    (baseline, treatment), limit = measured.values.reshape(2, -1), measured.limits[0]
    for size in SAMPLE_SIZES:
        indices = draw_seed_indices(size)
        for values in (baseline, treatment):
            assert measure_coverage(*stats.mean_interval(values[indices], limit), values.mean()).is_at_least(0.95)
        for paired, other_indices in [(True, indices), (False, draw_seed_indices(size, seed=1))]:
            result = stats.difference(treatment[indices], baseline[other_indices], limit, paired=paired)
            coverage = measure_coverage(result.difference_low, result.difference_high, (treatment - baseline).mean())
            assert coverage.is_at_least(0.95)


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 100])
def test_the_intervals_in_a_summary_cover(population, size):
    """Each config of a grid gets another sample of the population's runs."""
    rows = POPULATION_SIZE + draw_seed_indices(size)[:400].ravel()
    samples = make_tiny_sweep(size, grid={"alpha": np.arange(400) / 400}, total_timesteps=1, eval_episodes=0)
    columns = {name: population.runs[name].to_numpy()[rows] for name in ("auc", "steps", "stopped")}
    table, true_row = replace_columns(samples, **columns).summary().table, population.summary().table.to_pylist()[1]
    for name in ("auc", "steps_to_stop"):
        low, high = (table[name + suffix].to_numpy() for suffix in ("_low", "_high"))
        assert measure_coverage(low, high, true_row[name]).is_at_least(0.95), name


@pytest.mark.parametrize(
    ("metric", "direction", "expected"),
    [("score", 1, [7, 0]), ("auc", 1, [9, 0]), ("steps", -1, [20, 50]), ("episodes", -1, [1, 2])],
)
def test_a_diverged_run_has_the_worst_value(metric, direction, expected):
    columns = {"score": [7, None], "auc": [9, None], "steps": [20, 3], "episodes": [1, 1], "stopped": [True, False]}
    measured = compute_metric(replace_columns(make_tiny_sweep(2, total_timesteps=50), **columns), metric)
    assert (measured.metric.direction, measured.values.tolist()) == (direction, expected)
    assert measured.means.tolist() == [np.mean(expected)]
