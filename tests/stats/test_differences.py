import numpy as np
import pytest
from scipy import stats as scipy

from fastcart import stats
from tests.stats.populations import POPULATIONS, draw_samples, measure_coverage, measure_rate

PAIRS = [
    ("always 500", "always 500"),
    ("always 500", "2% fail"),
    ("2% fail", "30% fail"),
    ("half capped", "long right tail"),
    ("uniform", "normal"),
    ("normal", "normal"),
]


def compute_reference_improvement(a, b):
    return scipy.mannwhitneyu(a, b, method="asymptotic").statistic / (len(a) * len(b))


@pytest.mark.parametrize(("first", "second"), PAIRS)
@pytest.mark.parametrize("sizes", [(1, 1), (3, 3), (5, 40), (30, 30), (200, 100)])
def test_unpaired_intervals_cover(first, second, sizes):
    a, b = POPULATIONS[first], POPULATIONS[second]
    result = stats.difference(
        draw_samples(first, sizes[0], 300), draw_samples(second, sizes[1], 300, seed=1), 500, paired=False
    )
    assert measure_coverage(result.difference_low, result.difference_high, a.mean() - b.mean()).is_at_least(0.95)
    assert measure_coverage(
        result.improvement_low, result.improvement_high, compute_reference_improvement(a, b)
    ).is_at_least(0.95)


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), PAIRS)
@pytest.mark.parametrize("is_correlated", [False, True])
def test_paired_intervals_cover(first, second, is_correlated):
    rng, a, b = np.random.default_rng(0), POPULATIONS[first], POPULATIONS[second]
    b = b if is_correlated else rng.permutation(b)
    for size in (1, 3, 10, 30, 300):
        seeds = rng.integers(len(a), size=(2000, size))
        result = stats.difference(a[seeds], b[seeds], 500, paired=True)
        assert measure_coverage(result.difference_low, result.difference_high, (a - b).mean()).is_at_least(0.95), size
        wins = (a > b).mean() + (a == b).mean() / 2
        assert measure_coverage(result.improvement_low, result.improvement_high, wins).is_at_least(0.95), size


@pytest.mark.slow
@pytest.mark.parametrize("name", ["2% fail", "half capped", "uniform"])
@pytest.mark.parametrize("size", [5, 200])
def test_holm_controls_the_familywise_error_rate(name, size):
    scores = draw_samples(name, size, 500 * 21).reshape(500, 21, size)
    p_values = stats.difference(scores[:, 1:], scores[:, :1], 500, paired=True).p_value
    assert measure_rate([stats.holm(family).min() > 0.05 for family in p_values]).is_at_least(0.95)


def test_difference_converges_to_students_t_test():
    a, b = draw_samples("uniform", 20_000, 2)
    for paired, test in [(True, scipy.ttest_rel(a, b)), (False, scipy.ttest_ind(a, b, equal_var=False))]:
        result = stats.difference(a, b, 500, paired=paired)
        assert (result.difference_low, result.difference_high) == pytest.approx(test.confidence_interval(), abs=0.05)
        assert result.p_value == pytest.approx(test.pvalue, abs=0.02)


def test_pairing_detects_a_difference_below_the_variance_between_seeds():
    (baseline,) = 0.9 * draw_samples("uniform", 400, 1)
    assert stats.difference(baseline + 10, baseline, 500, paired=True).difference_low > 0
    assert stats.difference(baseline + 10, baseline, 500, paired=False).difference_low < 0


def test_the_probability_of_improvement_counts_ties_as_half():
    a, b = [500, 500, 100, 30], [500, 200, 300, 20]
    assert stats.difference(a, b, 500, paired=True).improvement == 2.5 / 4
    assert stats.difference(a, b, 500, paired=False).improvement == compute_reference_improvement(a, b) == 9 / 16


@pytest.mark.parametrize("paired", [False, True])
def test_the_p_value_and_the_interval_agree(paired):
    result = stats.difference(
        draw_samples("half capped", 25, 200), draw_samples("uniform", 25, 200, seed=1), 500, paired=paired
    )
    excludes_zero = (result.difference_low > 0) | (result.difference_high < 0)
    assert 0 < excludes_zero.mean() < 1
    assert ((result.p_value < 0.05) == excludes_zero).all()


def test_holm_matches_known_values():
    assert stats.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert stats.holm([0.01, 0.2], family=10) == pytest.approx([0.1, 1])


def test_invalid_arguments_raise_value_error():
    with pytest.raises(ValueError, match="scores has 3 values and baseline has 2"):
        stats.difference([1, 2, 3], [1, 2], 500, paired=True)
    with pytest.raises(ValueError, match="limit must be a positive number"):
        stats.difference([1, 2], [1, 2], None, paired=True)
    with pytest.raises(ValueError, match="p_values must be between 0 and 1"):
        stats.holm([0.5, 2])
