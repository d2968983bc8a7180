"""Confidence bounds on the mean of a bounded variable, from three moments of a sample.

Append the worst possible value to the sample, weight its points by a flat Dirichlet distribution, and take a quantile
of the weighted mean (Gaffke, 2005; Learned-Miller and Thomas, 2019). The extra point represents failures that were
not sampled, which Student's interval and the bootstrap ignore when every run scores 500.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]


class Moments(NamedTuple):
    """The size, mean and central moments of a sample. Array fields describe many samples."""

    size: Any
    mean: Any
    variance: Any
    third_moment: Any

    @classmethod
    def from_sample(cls, values: Floats) -> Self:
        """Compute the moments along the last axis of `values`."""
        mean = values.mean(axis=-1)
        deviations = values - mean[..., None]
        squares = deviations * deviations
        return cls(values.shape[-1], mean, squares.mean(axis=-1), (squares * deviations).mean(axis=-1))

    def __neg__(self) -> Moments:
        return Moments(self.size, -self.mean, self.variance, -self.third_moment)

    def add_point(self, value: Any) -> Moments:
        """Return the moments of the sample with `value` appended."""
        size, deviation = self.size + 1, value - self.mean
        weight = self.size / size
        variance = weight * (self.variance + deviation**2 / size)
        third_moment = weight * (
            self.third_moment + deviation**3 * (self.size - 1) / size**2 - 3 * deviation * self.variance / size
        )
        return Moments(size, self.mean + deviation / size, variance, third_moment)

    def to_weighted_mean(self) -> WeightedMean:
        """Return the distribution of the sample's mean under flat Dirichlet weights."""
        size = self.size
        third_moment = 2 * self.third_moment / (size + 1) / (size + 2)
        return WeightedMean(size, self.mean, self.variance / (size + 1), third_moment)

    def compute_interval(self, limit: Any, confidence: float) -> tuple[Floats, Floats]:
        """Return the confidence interval for the mean of a variable in [0, `limit`]."""
        tail_probability = (1 - confidence) / 2
        low = self.add_point(0).to_weighted_mean().compute_quantile(tail_probability)
        high = -(-self.add_point(limit)).to_weighted_mean().compute_quantile(tail_probability)
        return np.clip(low, 0, self.mean), np.clip(high, self.mean, limit) + 0.0  # Adding 0.0 normalizes -0.0.


class WeightedMean(NamedTuple):
    """The distribution of a mean under random weights, approximated by the beta distribution with the same moments.

    The approximation is exact for a sample of two distinct values, where it gives the Clopper-Pearson interval.
    """

    size: Any
    mean: Any
    variance: Any
    third_moment: Any

    def add_independent(self, other: WeightedMean) -> WeightedMean:
        """Return the distribution of the sum of two independent means, whose cumulants add."""
        return WeightedMean(*(first + second for first, second in zip(self, other, strict=True)))

    def compute_quantile(self, probability: float) -> Any:
        """Return the inverse of the cumulative distribution function at `probability`."""
        a, b, location, scale = self._fit_beta()
        return np.where(self.variance > 0, location + scale * special.betaincinv(a, b, probability), self.mean)

    def compute_cdf_at_zero(self) -> Any:
        """Return the probability that the mean is not positive."""
        a, b, location, scale = self._fit_beta()
        return np.where(self.variance > 0, special.betainc(a, b, np.clip(-location / scale, 0, 1)), self.mean <= 0)

    def _fit_beta(self) -> tuple[Any, Any, Any, Any]:
        """Return the two shape parameters, the location and the scale."""
        size, std = self.size, np.sqrt(np.maximum(self.variance, 1e-100))
        skew = self.third_moment / std**3 * (size + 2) / (2 * np.sqrt(size + 1))
        unit_mean = (1 - skew / np.sqrt(skew**2 + 4)) / 2
        scale = std * np.sqrt((size + 1) / (unit_mean * (1 - unit_mean)))
        return size * unit_mean, size * (1 - unit_mean), self.mean - unit_mean * scale, scale
