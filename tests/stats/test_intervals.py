import numpy as np
import pytest
from scipy import stats as scipy

from fastcart import stats
from fastcart.stats.moments import Moments
from tests.stats.populations import POPULATIONS, draw_samples, measure_coverage, measure_rate

SIZES = [1, 2, 3, 5, 10, 30, 100, 400]
parametrize_population = pytest.mark.parametrize("name", POPULATIONS)
parametrize_confidence = pytest.mark.parametrize("confidence", [0.8, 0.95])


@parametrize_population
@parametrize_confidence
def test_the_mean_is_covered(name, confidence):
    for size in SIZES:
        interval = stats.mean_interval(draw_samples(name, size), 500, confidence)
        assert measure_coverage(*interval, POPULATIONS[name].mean()).is_at_least(confidence), size


@pytest.mark.slow
@parametrize_population
def test_the_interquartile_mean_is_covered(name):
    true_iqm = scipy.trim_mean(POPULATIONS[name], 0.25)
    for size in SIZES:
        assert measure_coverage(*stats.iqm_interval(draw_samples(name, size, 600), 500), true_iqm).is_at_least(0.95), (
            size
        )


@parametrize_population
@parametrize_confidence
def test_the_median_is_covered(name, confidence):
    for size in SIZES:
        interval = stats.median_interval(draw_samples(name, size), confidence)
        assert measure_coverage(*interval, np.median(POPULATIONS[name])).is_at_least(confidence), size


@pytest.mark.parametrize("censored_fraction", [0.2, 0.45, 0.55])
def test_the_median_is_covered_when_some_runs_never_stop(censored_fraction):
    for size in SIZES:
        quantiles = np.random.default_rng(0).random((2000, size))
        times = np.where(quantiles < 1 - censored_fraction, 1000 * quantiles, np.inf)
        assert measure_coverage(*stats.median_interval(times), 500 if censored_fraction < 0.5 else np.inf).is_at_least(
            0.95
        ), size


@parametrize_population
@pytest.mark.parametrize(("coverage", "confidence"), [(0.9, 0.95), (0.5, 0.8)])
def test_a_tolerance_interval_contains_the_requested_fraction_of_runs(name, coverage, confidence):
    population = np.sort(POPULATIONS[name])
    for size in (stats.compute_min_run_count(coverage, confidence), 100, 400):
        low, high = stats.tolerance_interval(draw_samples(name, size), coverage, confidence)
        contained_fraction = (np.searchsorted(population, high, "right") - np.searchsorted(population, low)) / len(
            population
        )
        assert measure_rate(contained_fraction >= coverage).is_at_least(confidence), size


@pytest.mark.parametrize("size", SIZES)
def test_wilsons_interval_covers_any_proportion(size):
    """This sums the binomial distribution. The interval is approximate, so its minimum coverage is below 95%."""
    counts, proportions = np.arange(size + 1), np.linspace(0, 1, 2001)[:, None]
    low, high = stats.wilson_interval(counts, size)
    probabilities = scipy.binom.pmf(counts, size, proportions) * ((low <= proportions) & (proportions <= high))
    assert probabilities.sum(axis=1).min() >= (0.949 if size >= 10 else 0.945)


def test_when_every_run_scores_500_the_intervals_allow_for_unsampled_failures():
    scores, failure_rate = [500] * 20, 1 - 0.025 ** (1 / 20)
    assert stats.mean_interval(scores, 500) == (pytest.approx(500 * (1 - failure_rate)), 500)
    assert stats.compute_iqm(scores) == 500
    assert stats.iqm_interval(scores, 500) == (500, 500)  # A failure rate of 25% is ruled out.
    assert stats.iqm_interval(scores[:5], 500)[0] < 400
    assert stats.tolerance_interval([500] * 46) == (500, 500)


def test_intervals_of_many_runs_are_as_narrow_as_asymptotic_ones():
    (scores,) = draw_samples("normal", 20_000, 1)
    student = scipy.ttest_1samp(scores, 0).confidence_interval()
    assert stats.mean_interval(scores, 500) == pytest.approx(student, abs=0.05)
    standard_error = scipy.trim_mean(draw_samples("normal", 2000, 1000), 0.25, axis=1).std() / np.sqrt(10)
    assert np.ptp(stats.iqm_interval(scores, 500)) == pytest.approx(2 * 1.96 * standard_error, rel=0.1)


@pytest.mark.parametrize(("successes", "runs"), [(0, 1), (0, 10), (3, 10), (10, 10), (970, 1000)])
def test_proportions_agree_with_scipy(successes, runs):
    test, sample = scipy.binomtest(successes, runs), np.arange(runs) < successes
    assert stats.wilson_interval(successes, runs, 0.9) == pytest.approx(test.proportion_ci(0.9, "wilsoncc"))
    assert stats.mean_interval(sample, 1, 0.9) == pytest.approx(test.proportion_ci(0.9, "exact"))


def test_the_mean_interval_is_close_to_the_simulation_that_it_approximates():
    (scores,), weights = draw_samples("half capped", 15, 1), np.random.default_rng(0).dirichlet(np.ones(16), 100_000)
    simulated = [np.quantile(weights @ np.append(scores, end), tail) for end, tail in [(0, 0.025), (500, 0.975)]]
    assert stats.mean_interval(scores, 500) == pytest.approx(simulated, abs=2)


def test_adding_a_point_updates_the_moments():
    values = np.array([3.0, 9, 4, 20])
    assert Moments.from_sample(values[:3]).add_point(20) == pytest.approx(Moments.from_sample(values))


def test_order_statistics_agree_with_scipy():
    (scores,) = draw_samples("uniform", 40, 1)
    assert stats.compute_iqm(scores) == pytest.approx(scipy.trim_mean(scores, 0.25))
    assert stats.median_interval(scores) == tuple(scipy.quantile_test(scores).confidence_interval())


def test_small_samples_match_known_values():
    assert stats.compute_iqm([100, 0, 10]) == pytest.approx((0 + 4 * 10 + 100) / 6)
    assert stats.compute_median([4, np.inf, 1, np.inf]) == 4
    assert stats.median_interval([1, 2, 3, 4, 5]) == (0, np.inf)
    assert stats.median_interval([1, 2, 3, 4, 5, 6]) == (1, 6)


def test_a_tolerance_interval_is_the_narrowest_that_wilks_allows():
    assert [stats.compute_min_run_count(*levels) for levels in [(0.9, 0.95), (0.95, 0.95), (0.99, 0.95)]] == [
        46,
        93,
        473,
    ]
    for size in (46, 75, 76, 1000):
        low, high = stats.tolerance_interval(np.arange(1, size + 1))
        assert low + high == size + 1
        confidences = [scipy.beta.sf(0.9, size + 1 - 2 * rank, 2 * rank) for rank in (low, low + 1)]
        assert confidences[0] >= 0.95 > confidences[1]


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (stats.tolerance_interval, [[500] * 45], "requires at least 46 runs, but scores has 45"),
        (stats.tolerance_interval, [[500] * 100, 0.99], "requires at least 473 runs"),
        (stats.tolerance_interval, [[500] * 100, 90], "coverage must be a fraction"),
        (stats.mean_interval, [[1, 2], 500, 95], "confidence must be a fraction .* but is 95"),
        (stats.mean_interval, [[1, 2], 500, 0.05], "confidence must be a fraction between 0.5 and 1"),
        (stats.mean_interval, [[], 500], "at least one number"),
        (stats.mean_interval, [[1, 501], 500], "between 0 and 500, but range from 1 to 501"),
        (stats.mean_interval, [[1, 2], np.inf], "limit must be a positive number"),
        (stats.mean_interval, [[1, 2], None], "limit must be a positive number"),
        (stats.iqm_interval, [[1, 2], "500"], "limit must be a positive number"),
        (stats.compute_iqm, [[1, None]], "1 of scores are null or NaN"),
        (stats.compute_median, [["a"]], "contain only numbers"),
        (stats.wilson_interval, [11, 10], "successes must be an integer"),
        (stats.wilson_interval, [0.5, 10], "successes must be an integer"),
        (stats.wilson_interval, [0, 0], "at least one run"),
    ],
)
def test_invalid_arguments_raise_value_error(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
