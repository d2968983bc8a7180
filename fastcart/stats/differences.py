"""Two-sample tests, and the correction for multiple comparisons."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcart.stats.moments import Floats, Moments, WeightedMean
from fastcart.stats.validation import validate_bounded_sample, validate_level


class Difference(NamedTuple):
    """The result of `difference`. The fields `_low` and `_high` are the ends of a confidence interval.

    Attributes:
        difference: The mean of the scores minus that of the baseline.
        p_value: Two-sided, for the null hypothesis of equal means.
        improvement: The probability that a run scores above a baseline run. A tie counts as one half.
    """

    difference: Any
    difference_low: Any
    difference_high: Any
    p_value: Any
    improvement: Any
    improvement_low: Any
    improvement_high: Any


def difference(
    scores: ArrayLike, baseline: ArrayLike, limit: Any, *, paired: bool, confidence: float = 0.95
) -> Difference:
    """Compare a sample of scores with a baseline sample.

    Args:
        scores: One sample, or many along the last axis.
        baseline: The baseline's scores.
        limit: The highest possible score. The lowest is 0.
        paired: Whether both samples come from the same seeds in the same order. A run is then compared with the
            baseline run of its seed, and otherwise with every baseline run.
        confidence: The confidence level of both intervals.

    Returns:
        The difference of means and the probability of improvement: floats for one sample, arrays for many.

    Raises:
        ValueError: If a score is NaN or outside [0, `limit`], or if paired samples differ in size.
    """
    confidence = validate_level("confidence", confidence)
    treatment = validate_bounded_sample("scores", scores, limit)
    control = validate_bounded_sample("baseline", baseline, limit)
    limit, tail_probability = np.asarray(limit, np.float64), (1 - confidence) / 2
    if paired:
        if treatment.shape[-1] != control.shape[-1]:
            raise ValueError(
                f"paired samples must have equal sizes, but scores has {treatment.shape[-1]:,} values "
                f"and baseline has {control.shape[-1]:,}"
            )
        deltas = Moments.from_sample(treatment - control)
        wins = Moments.from_sample((np.sign(treatment - control) + 1) / 2)
        gain, loss = (moments.add_point(-limit).to_weighted_mean() for moments in (deltas, -deltas))
        estimate, improvement = deltas.mean, (wins.mean, *wins.compute_interval(1, confidence))
    else:
        first, second = Moments.from_sample(treatment), Moments.from_sample(control)
        gain, loss = _bound_difference(first, second, limit), _bound_difference(second, first, limit)
        estimate = first.mean - second.mean
        estimate_each = np.vectorize(_estimate_improvement, signature="(n),(m),()->(),(),()")
        improvement = estimate_each(np.sort(treatment), np.sort(control), tail_probability)

    # Three moments approximate the far tail poorly, and Holm's correction depends on it. So skew may only lengthen it.
    gain, loss = (mean._replace(third_moment=np.minimum(mean.third_moment, 0)) for mean in (gain, loss))
    low = np.clip(gain.compute_quantile(tail_probability), -limit, estimate)
    high = np.clip(-loss.compute_quantile(tail_probability), estimate, limit)
    p_value = np.minimum(2 * np.minimum(gain.compute_cdf_at_zero(), loss.compute_cdf_at_zero()), 1)
    fields = estimate, low, high, p_value, *improvement
    return Difference(*(field if np.ndim(field) else float(field) for field in fields))


def _bound_difference(first: Moments, second: Moments, limit: Any) -> WeightedMean:
    """Return the distribution of the difference of means, with 0 appended to `first` and `limit` to `second`."""
    return first.add_point(0).to_weighted_mean().add_independent((-second.add_point(limit)).to_weighted_mean())


def _compute_midranks(values: Floats, sorted_sample: Floats) -> Floats:
    """Return the fraction of `sorted_sample` below each value, with ties as one half."""
    left, right = np.searchsorted(sorted_sample, values, "left"), np.searchsorted(sorted_sample, values, "right")
    return (left + right) / (2 * len(sorted_sample))


def _estimate_improvement(first: Floats, second: Floats, tail_probability: float) -> tuple[float, float, float]:
    """Return the Mann-Whitney U of two sorted samples as a fraction of all pairs, and its interval."""
    estimate = float(_compute_midranks(first, second).mean())
    low = _bound_improvement(first, second, tail_probability)
    high = 1 - _bound_improvement(second, first, tail_probability)
    return estimate, min(estimate, low), max(estimate, high)


def _bound_improvement(first: Floats, second: Floats, tail_probability: float) -> float:
    """Return the lower bound. To first order, U is the sum of one mean over each sample, minus its expectation."""
    first, second = np.append(-np.inf, first), np.append(second, np.inf)
    first_mean = Moments.from_sample(_compute_midranks(first, second)).to_weighted_mean()
    second_mean = Moments.from_sample(1 - _compute_midranks(second, first)).to_weighted_mean()
    return max(0.0, float(first_mean.add_independent(second_mean).compute_quantile(tail_probability) - first_mean.mean))


def holm(p_values: ArrayLike, family: int | None = None) -> Floats:
    """Apply Holm's correction for multiple comparisons.

    Args:
        p_values: The uncorrected p-values.
        family: The number of tests from which they were selected, if larger. The other p-values count as 1.

    Returns:
        The corrected p-values, in the same order.

    Raises:
        ValueError: If a p-value is outside [0, 1].
    """
    uncorrected = validate_bounded_sample("p_values", p_values, 1)
    test_count = len(uncorrected)
    order, corrected = np.argsort(uncorrected), np.empty(test_count)
    corrected[order] = np.maximum.accumulate(
        uncorrected[order] * (max(family or 0, test_count) - np.arange(test_count))
    )
    return np.minimum(corrected, 1)
