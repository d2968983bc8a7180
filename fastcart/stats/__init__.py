"""Statistics on plain arrays of scores, which are bounded, skewed and often tied at the time limit."""

from fastcart.stats.differences import Difference, difference, holm
from fastcart.stats.intervals import (
    compute_iqm,
    compute_median,
    compute_min_run_count,
    iqm_interval,
    mean_interval,
    median_interval,
    tolerance_interval,
    wilson_interval,
)

__all__ = [
    "Difference",
    "compute_iqm",
    "compute_median",
    "compute_min_run_count",
    "difference",
    "holm",
    "iqm_interval",
    "mean_interval",
    "median_interval",
    "tolerance_interval",
    "wilson_interval",
]
