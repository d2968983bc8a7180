"""Distribution-free intervals.

Each function takes one sample and returns floats, or many samples along the last axis and returns arrays.
"""

import bisect
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special  # Importing scipy.stats would add a second to every `fastcart sweep`.

from fastcart.stats.moments import Floats, Ints, Moments
from fastcart.stats.validation import validate_bounded_sample, validate_level, validate_sample
from fastcart.utils import validation

type Interval = tuple[Any, Any]

DIRICHLET_DRAW_COUNT = 4000  # for the interval of the interquartile mean


def _make_interval(low: Any, high: Any) -> Interval:
    return (low, high) if np.ndim(low) else (float(low), float(high))


def wilson_interval(successes: ArrayLike, runs: ArrayLike, confidence: float = 0.95) -> Interval:
    """Compute Wilson's confidence interval for a proportion.

    It has the continuity correction, without which a 95% interval can have a coverage of 84%.

    Args:
        successes: The number of successful runs.
        runs: The total number of runs.
        confidence: The confidence level.

    Returns:
        `(low, high)`.

    Raises:
        ValueError: If `successes` is not an integer from 0 to `runs`, or `runs` is less than 1.
    """
    z = special.ndtri((1 + validate_level("confidence", confidence)) / 2)
    k, n = np.asarray(successes, np.float64), np.asarray(runs, np.float64)
    if not ((k >= 0) & (k <= n) & (n >= 1) & (k % 1 == 0) & (n % 1 == 0)).all():
        requirement = f"be an integer from 0 to runs={runs!r}, with at least one run"
        raise validation.make_value_error("successes", requirement, successes)

    def compute_lower_bound(count: Floats) -> Floats:
        corrected = np.maximum(count - 0.5, 0)
        bound = (corrected + z * z / 2 - z * np.sqrt(corrected * (1 - corrected / n) + z * z / 4)) / (n + z * z)
        return np.where(count > 0, bound, 0.0)

    return _make_interval(compute_lower_bound(k), 1 - compute_lower_bound(n - k))


def mean_interval(scores: ArrayLike, limit: Any, confidence: float = 0.95) -> Interval:
    """Compute a confidence interval for the mean that allows for failures too rare to have been sampled.

    Args:
        scores: The sample.
        limit: The highest possible score. The lowest is 0.
        confidence: The confidence level.

    Returns:
        `(low, high)`.

    Raises:
        ValueError: If the sample is empty, or a score is NaN or outside [0, `limit`].
    """
    moments = Moments.from_sample(validate_bounded_sample("scores", scores, limit))
    return _make_interval(*moments.compute_interval(limit, validate_level("confidence", confidence)))


def compute_iqm(scores: ArrayLike) -> Any:
    """Compute the interquartile mean. A score that straddles a quartile has a fractional weight.

    Args:
        scores: The sample.

    Returns:
        The mean of the middle half of the scores.

    Raises:
        ValueError: If the sample is empty or contains NaN.
    """
    sorted_scores = np.sort(validate_sample("scores", scores))
    size = sorted_scores.shape[-1]
    center = sorted_scores[..., size // 2]  # Subtracted, so that a constant sample gives exactly its value.
    return center + (sorted_scores - center[..., None]) @ _trim_weights(np.linspace(0, 1, size + 1))


def _trim_weights(cumulative_weights: Floats) -> Floats:
    """Return the normalized weights that lie between the quartiles."""
    return 2 * np.diff(cumulative_weights.clip(0.25, 0.75))


def iqm_interval(scores: ArrayLike, limit: Any, confidence: float = 0.95) -> Interval:
    """Compute a confidence interval for the interquartile mean, by a seeded simulation of `mean_interval`'s method.

    Args:
        scores: The sample.
        limit: The highest possible score. The lowest is 0.
        confidence: The confidence level.

    Returns:
        `(low, high)`.

    Raises:
        ValueError: If the sample is empty, or a score is NaN or outside [0, `limit`].
    """
    sorted_scores = np.sort(validate_bounded_sample("scores", scores, limit))
    tail_probability = (1 - validate_level("confidence", confidence)) / 2
    *shape, size = sorted_scores.shape
    samples, limits = sorted_scores.reshape(-1, size), np.broadcast_to(limit, shape).reshape(-1, 1)
    low = _bound_iqm(np.hstack([np.zeros(limits.shape), samples]), tail_probability)
    high = -_bound_iqm(-np.hstack([limits, samples[:, ::-1]]), tail_probability)
    return _make_interval(low.reshape(shape), high.reshape(shape))


def _bound_iqm(samples: Floats, tail_probability: float) -> Floats:
    """Return the lower bound for each row of `samples`, which is sorted and starts with the worst possible value."""
    size = samples.shape[1]
    if 0.25 ** (size - 1) >= tail_probability:  # The probability that the first value has all the trimmed weight.
        return samples[:, 0]
    boundaries, weights = _draw_segment_weights(size)
    center, rank = samples[:, size // 2], int(tail_probability * (DIRICHLET_DRAW_COUNT - 1))
    segment_means = np.add.reduceat(samples - center[:, None], boundaries[:-1], axis=1) / np.diff(boundaries)
    chunks = np.array_split(segment_means, len(samples) // 256 + 1)
    offsets = np.concatenate([np.partition(chunk @ weights, rank)[:, rank].copy() for chunk in chunks])
    return np.maximum(center + offsets, samples[:, 0])


@functools.lru_cache(maxsize=2)
def _draw_segment_weights(size: int) -> tuple[Ints, Floats]:
    """Return ranks that split a sorted sample into segments, and each segment's trimmed weight in each draw.

    Segments are short only near the quartiles, so their number does not grow with `size`.
    """
    offsets = np.sqrt(size * 3 / 16) * np.linspace(-4, 4, 65)
    ranks = np.concatenate([np.linspace(0, size, 129), size / 4 + offsets, 3 * size / 4 + offsets])
    boundaries = np.unique(ranks.round().clip(0, size)).astype(np.int64)
    weights = np.random.default_rng(0).dirichlet(np.diff(boundaries), DIRICHLET_DRAW_COUNT)
    return boundaries, _trim_weights(np.pad(weights.cumsum(axis=1), ((0, 0), (1, 0)))).T


def _compute_binomial_cdf(k: int, n: int, p: float) -> float:
    return 0.0 if k < 0 else 1.0 if k >= n else float(special.betaincc(k + 1, n - k, p))


def compute_median(values: ArrayLike) -> Any:
    """Compute the lower median, which is an element of the sample.

    Args:
        values: The sample. Pass a censored value, such as the time of a run that never stopped, as infinity.

    Returns:
        The smallest value that at least half of the sample does not exceed.

    Raises:
        ValueError: If the sample is empty or contains NaN.
    """
    sample = validate_sample("values", values)
    return np.sort(sample)[..., (sample.shape[-1] - 1) // 2][()]


def median_interval(values: ArrayLike, confidence: float = 0.95) -> Interval:
    """Compute a confidence interval for the median from two order statistics.

    Args:
        values: The sample, in [0, infinity].
        confidence: The confidence level.

    Returns:
        `(low, high)`, which is `(0, inf)` if the sample is too small: under 6 values at 95%.

    Raises:
        ValueError: If the sample is empty or contains NaN.
    """
    sorted_values = np.sort(validate_sample("values", values))
    *shape, size = sorted_values.shape
    tail_probability = (1 - validate_level("confidence", confidence)) / 2
    rank = bisect.bisect_right(range(size), tail_probability, key=lambda k: _compute_binomial_cdf(k, size, 0.5))
    if not rank:
        return _make_interval(np.zeros(shape), np.full(shape, np.inf))
    return _make_interval(sorted_values[..., rank - 1], sorted_values[..., -rank])


def compute_min_run_count(coverage: float = 0.9, confidence: float = 0.95) -> int:
    """Compute the smallest sample size for which `tolerance_interval` is defined.

    Args:
        coverage: The fraction of all runs that the interval must contain.
        confidence: The confidence level.

    Returns:
        The number of runs. With that many, the interval extends from the lowest score to the highest.

    Raises:
        ValueError: If a level is outside (0, 1).
    """
    coverage, confidence = validate_level("coverage", coverage, 0), validate_level("confidence", confidence, 0)
    return bisect.bisect_left(range(2**62), confidence, lo=2, key=lambda n: _compute_binomial_cdf(n - 2, n, coverage))


def tolerance_interval(scores: ArrayLike, coverage: float = 0.9, confidence: float = 0.95) -> Interval:
    """Compute the closed interval that contains the scores of at least `coverage` of all runs (Wilks, 1941).

    A confidence interval shrinks to a point as runs are added, whereas this one predicts a single run.

    Args:
        scores: The sample.
        coverage: The fraction of all runs that the interval must contain.
        confidence: The confidence level.

    Returns:
        `(low, high)`.

    Raises:
        ValueError: If the sample is too small for these levels. The message gives the required size.
    """
    min_run_count = compute_min_run_count(coverage, confidence)
    sorted_scores = np.sort(validate_sample("scores", scores))
    if (size := sorted_scores.shape[-1]) < min_run_count:
        raise ValueError(
            f"a tolerance interval with coverage={coverage:g} and confidence={confidence:g} requires at least "
            f"{min_run_count:,} runs, but scores has {size:,}; add seeds, or lower one of the levels"
        )
    rank = bisect.bisect_left(
        range(1, size // 2 + 1), True, key=lambda r: _compute_binomial_cdf(size - 2 * r, size, coverage) < confidence
    )
    return _make_interval(sorted_scores[..., rank - 1], sorted_scores[..., -rank])
