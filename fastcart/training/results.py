"""The results of a batch of runs, and the metrics that derive from them. This module imports no Numba."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.config.stopping import CheckScore, WindowRule
from fastcart.learners.base import Flags, Floats, Ints, RunSet

# A periodic evaluation: the totals of training before it, its mean episode length, and the table's coverage or NaN.
CHECK = np.dtype([("episode", "i8"), ("step", "i8"), ("score", "f8"), ("coverage", "f8")])


@dataclasses.dataclass
class BatchResult:
    """An element per run, except in the last two arrays. NaN stands for a null."""

    episodes: Ints
    steps: Ints
    falls: Ints
    stopped: Flags  # by the stop rule
    diverged: Flags
    check_steps: Ints
    check_falls: Ints
    score: Floats  # NaN unless `evaluated`, and for a diverged run
    reached_limit: Floats  # NaN likewise
    solved: Flags  # meaningless unless `evaluated`
    auc: Floats  # NaN without `total_timesteps`, and for a diverged run
    evaluated: Flags  # false if `eval_episodes` is 0 or the run has no policy
    check_counts: Ints
    lengths: NDArray[np.int32]  # `episodes` for each run, concatenated
    checks: NDArray[np.void]  # `check_counts` records of `CHECK` for each run, concatenated


def take_segments[Array: NDArray[np.generic]](values: Array, sizes: Ints, indices: Ints) -> Array:
    """Return the segments at `indices` of an array that consists of segments of `sizes`."""
    starts, selected_sizes = (sizes.cumsum() - sizes)[indices], sizes[indices]
    shifts = starts - (selected_sizes.cumsum() - selected_sizes)
    selected: Array = values[np.repeat(shifts, selected_sizes) + np.arange(selected_sizes.sum())]
    return selected


def _get_window_size(config: Config) -> int:
    return config.stop.episodes if isinstance(config.stop, WindowRule) else 1


def compute_final_levels(
    runs: RunSet, totals: Ints, episodes: Ints, steps: Ints, stopped: Flags, last_check_scores: Floats
) -> Floats:
    """Return the episode length that stands for each run after its last finished episode.

    That is the mean length of the episodes that met its stop rule, the score that passed `CheckScore`, or else the
    length of its last episode. `totals` is `compute_totals` of the runs' concatenated episode lengths.
    """
    ends = episodes.cumsum()
    window_sizes = np.minimum(np.where(stopped, runs.expand(_get_window_size), 1), episodes)
    means = (totals[ends] - totals[ends - window_sizes]) / np.maximum(window_sizes, 1)
    passed_check = stopped & runs.expand(lambda config: isinstance(config.stop, CheckScore))
    return np.where(passed_check, last_check_scores, np.where(episodes > 0, means, steps))


def compute_totals(values: NDArray[np.integer]) -> Ints:
    """Return the sums of the first 0, 1, 2 and so on of the values."""
    totals = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=totals[1:])
    return totals


def compute_auc(runs: RunSet, result: BatchResult) -> Floats:
    """Return the mean, over each run's budget of steps, of the length of the episode that a step belongs to."""
    budgets = runs.expand(lambda config: config.total_timesteps or np.nan)
    if not any(config.total_timesteps for config in runs.configs):
        return budgets
    totals, squares = compute_totals(result.lengths), compute_totals(result.lengths.astype(np.int64) ** 2)
    last_check_scores = np.append(np.nan, result.checks["score"])[result.check_counts.cumsum()]
    levels = compute_final_levels(runs, totals, result.episodes, result.steps, result.stopped, last_check_scores)
    boundaries = compute_totals(result.episodes)
    areas = np.diff(squares[boundaries]) + (budgets - np.diff(totals[boundaries])) * levels
    return np.where(result.diverged, np.nan, areas / budgets)
