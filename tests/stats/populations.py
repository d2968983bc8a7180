"""Score distributions whose true statistics are known, for testing coverage by simulation."""

from typing import NamedTuple

import numpy as np
from scipy import stats

QUANTILES = (np.arange(4000) + 0.5) / 4000
# Each population is 4,000 equally likely scores.
POPULATIONS = {
    "always 500": np.full(4000, 500.0),
    "2% fail": np.where(QUANTILES < 0.02, 10.0, 500.0),
    "30% fail": np.where(QUANTILES < 0.3, 10.0, 500.0),
    "half capped": np.minimum(500, stats.expon.ppf(QUANTILES, 9, 700)),
    "long right tail": np.minimum(500, stats.lognorm.ppf(QUANTILES, 0.9, 8, 60)),
    "uniform": 500 * QUANTILES,
    "normal": stats.norm.ppf(QUANTILES, 250, 50),
}


def draw_samples(name, size, sample_count=2000, seed=0):
    return np.random.default_rng(seed).choice(POPULATIONS[name], (sample_count, size))


class SimulatedRate(NamedTuple):
    fraction: float
    trial_count: int

    def is_at_least(self, nominal):
        """Allow three standard errors of the simulation."""
        return self.fraction >= nominal - 3 * np.sqrt(nominal * (1 - nominal) / self.trial_count)


def measure_rate(events):
    return SimulatedRate(float(np.mean(events)), len(events))


def measure_coverage(low, high, true_value):
    return measure_rate((low <= true_value + 1e-9) & (true_value - 1e-9 <= high))
