"""The statistics of a summary: estimates with intervals for each config."""

import dataclasses

import numpy as np
import pyarrow as pa

from fastcart.analysis.metrics import get_score_limits
from fastcart.analysis.results import ResultSet, iter_equal_size_groups
from fastcart.stats import intervals
from fastcart.stats.moments import Floats, Ints

INTERVAL_SUFFIXES = ("", "_low", "_high")  # of the columns of an estimate and of its interval
SCORE_ESTIMATES = ("solved", "mean", "iqm", "reached_limit")
STOP_ESTIMATES = ("stopped", "episodes_to_stop", "steps_to_stop")
RUN_COLUMNS = ("score", "solved", "reached_limit", "stopped", "diverged", "episodes", "steps", "auc")


def _list_columns(*estimates: str) -> list[str]:
    return [estimate + suffix for estimate in estimates for suffix in INTERVAL_SUFFIXES]


TOLERANCE_COLUMNS = ["tolerance_low", "tolerance_high"]
COLUMNS = [*_list_columns(*SCORE_ESTIMATES, *STOP_ESTIMATES), *TOLERANCE_COLUMNS, "episodes", "steps"]
COLUMNS += _list_columns("auc")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SummaryData:
    """The fields of a `Summary`."""

    table: pa.Table
    missing: int
    confidence: float
    coverage: float
    results: ResultSet


def build_summary_table(results: ResultSet, confidence: float, coverage: float) -> pa.Table:
    """Return a row per config. An estimate that a config cannot have is null."""
    configs, min_run_count = results.configs, intervals.compute_min_run_count(coverage, confidence)
    score_limits = get_score_limits(results)
    length_limits = np.array([config.max_episode_steps for config in configs])
    run_columns = {name: results.get_column(name) for name in RUN_COLUMNS}
    columns = {name: np.full(len(configs), np.nan) for name in COLUMNS}
    diverged_counts = np.zeros(len(configs), np.int64)
    for indices, rows in iter_equal_size_groups(results.counts):
        runs = {name: values[rows] for name, values in run_columns.items()}
        estimates = _compute_estimates(runs, score_limits[indices], length_limits[indices], confidence)
        if rows.shape[1] >= min_run_count:
            interval = intervals.tolerance_interval(runs["score"], coverage, confidence)
            estimates.update(zip(TOLERANCE_COLUMNS, interval, strict=True))
        for name, values in estimates.items():
            columns[name][indices] = values
        diverged_counts[indices] = runs["diverged"].sum(axis=1)

    for names, is_undefined in (
        (_list_columns(*SCORE_ESTIMATES) + TOLERANCE_COLUMNS, ~results.has_scores),
        (_list_columns(*STOP_ESTIMATES), np.array([config.stop is None for config in configs])),
        (_list_columns("auc"), np.array([config.total_timesteps is None for config in configs])),
    ):
        for name in names:
            columns[name][is_undefined] = np.nan
    return results.build_table({"limit": score_limits, "runs": results.counts, "diverged": diverged_counts, **columns})


def _compute_estimates(
    runs: dict[str, Floats], score_limits: Ints, length_limits: Ints, confidence: float
) -> dict[str, Floats]:
    """Each matrix in `runs` has a row per config and a column per run."""
    scores, run_count = runs["score"], runs["score"].shape[1]
    estimates = {"iqm": (intervals.compute_iqm(scores), *intervals.iqm_interval(scores, score_limits, confidence))}
    # The episodes of a run share its policy, so `reached_limit` is a mean over runs and not a binomial proportion.
    for name, values, limit in (
        ("mean", scores, score_limits),
        ("reached_limit", runs["reached_limit"], 1),
        ("auc", runs["auc"], length_limits),
    ):
        estimates[name] = (values.mean(axis=1), *intervals.mean_interval(values, limit, confidence))
    for name in ("solved", "stopped"):
        success_counts = runs[name].sum(axis=1)
        interval = intervals.wilson_interval(success_counts, run_count, confidence)
        estimates[name] = (success_counts / run_count, *interval)
    for unit in ("episodes", "steps"):
        # Not Kaplan-Meier: a bad run exhausts its episodes in few steps, so the censoring is informative.
        times = np.where(runs["stopped"], runs[unit], np.inf)
        estimates[f"{unit}_to_stop"] = (intervals.compute_median(times), *intervals.median_interval(times, confidence))
    columns = {unit: runs[unit].mean(axis=1) for unit in ("episodes", "steps")}
    for name, estimate in estimates.items():
        columns.update(zip(_list_columns(name), estimate, strict=True))
    return columns
