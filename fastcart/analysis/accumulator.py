"""The statistics of many runs' curves, accumulated in bounded memory."""

import numpy as np

from fastcart.stats.moments import Floats, Ints

MAX_PERCENTILE_RUNS = 4096  # Percentiles cannot be streamed, so they use only a config's first runs.
MAX_PERCENTILE_VALUES = 20_000_000
PERCENTILES = (10, 50, 90)
STATISTICS = ("mean", "std", "skew", "p10", "median", "p90")


class CurveAccumulator:
    """The running moments of one config's curves.

    Attributes:
        points: The episodes or steps at which the curves have values.
        run_counts: The number of runs that have a value at each point.
    """

    def __init__(self, points: Ints, run_count: int) -> None:
        self.points, self.run_counts = points, np.zeros(len(points), np.int64)
        self._origin: Floats | None = None
        self._power_sums = np.zeros((3, len(points)))  # of the deviations from `_origin`
        self._percentiles = np.empty(0)
        self._stored_curves: list[Floats] = []
        self._free_slots = min(run_count, MAX_PERCENTILE_RUNS, max(100, MAX_PERCENTILE_VALUES // len(points)))

    def add_curves(self, curves: Floats) -> None:
        """Add a matrix with a row per run and a column per point. NaN is a missing value."""
        if self._origin is None:
            self._origin = np.nan_to_num(curves[0])  # Raw power sums would cancel where the variance is small.
        deviations = curves - self._origin
        self.run_counts += len(curves)
        if (is_missing := np.isnan(curves)).any():
            deviations[is_missing] = 0
            self.run_counts -= is_missing.sum(axis=0)
        squares = deviations * deviations
        self._power_sums += [deviations.sum(axis=0), squares.sum(axis=0), np.einsum("ij,ij->j", squares, deviations)]
        if self._free_slots:
            self._stored_curves.append(curves[: self._free_slots])
            self._free_slots -= len(self._stored_curves[-1])
            if not self._free_slots:
                self._percentiles = _compute_percentiles(np.vstack(self._stored_curves))
                self._stored_curves = []

    def compute_statistics(self) -> Floats:
        """Return a matrix with a row for each of `STATISTICS`, once all runs are added."""
        shift, second, third = self._power_sums / np.maximum(self.run_counts, 1)
        std = np.sqrt(np.maximum(second - shift**2, 0))
        skew = np.divide(third - 3 * shift * second + 2 * shift**3, std**3, np.zeros_like(std), where=std > 0)
        return np.vstack([self._origin + shift, std, skew, self._percentiles])


def _compute_percentiles(curves: Floats) -> Floats:
    """Return `PERCENTILES` of each column. `np.nanpercentile` is slow, so it gets only the columns that need it."""
    percentiles = np.percentile(curves, PERCENTILES, axis=0)
    is_incomplete = np.isnan(percentiles[0]) & ~np.isnan(curves).all(axis=0)
    if is_incomplete.any():
        percentiles[:, is_incomplete] = np.nanpercentile(curves[:, is_incomplete], PERCENTILES, axis=0)
    return percentiles
