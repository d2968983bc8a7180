"""The curves of the runs in one batch, sampled at given episodes or steps."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.learners.base import RunSet
from fastcart.stats.moments import Floats, Ints
from fastcart.training.results import compute_final_levels, compute_totals

POSITION_COLUMNS = frozendict({"episodes": "episode", "steps": "step"})  # by the unit of the x axis


def _flatten_lists(column: Any) -> tuple[Ints, Any]:
    """Return the offsets of a list column's lists, and their concatenated elements."""
    lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return compute_totals(np.asarray(lists.value_lengths().fill_null(0))), lists.flatten()


class CheckSampler:
    """Samples a field of each run's latest periodic evaluation."""

    COLUMNS = ("checks",)

    def __init__(self, table: pa.Table, unit: str, field: str) -> None:
        self._offsets, checks = _flatten_lists(table["checks"])
        self._values = np.append(np.nan, checks.field(field).to_numpy(zero_copy_only=False))
        positions = np.asarray(checks.field(POSITION_COLUMNS[unit]), np.int64)
        # Each run gets a range of `_stride` keys, so that one sorted search serves all runs.
        self._stride = positions.max(initial=0) + 1
        self._keys = np.repeat(np.arange(len(table)), np.diff(self._offsets)) * self._stride + positions

    def sample(self, run_indices: Ints, points: Ints) -> Floats:
        """Return a matrix of runs by points, with NaN before a run's first evaluation."""
        keys = run_indices[:, None] * self._stride + np.minimum(points, self._stride - 1)
        ends = np.searchsorted(self._keys, keys, "right")
        return np.where(ends > self._offsets[run_indices, None], self._values[ends], np.nan)

    def get_last_values(self) -> Floats:
        return np.where(np.diff(self._offsets) > 0, self._values[self._offsets[1:]], np.nan)


class LengthSampler:
    """Samples each run's mean episode length since the previous point.

    By step, each step has the length of the episode that it belongs to. After its last finished episode, a run
    continues at the level that `compute_final_levels` defines.
    """

    COLUMNS = ("lengths", "checks", "steps", "stopped")

    def __init__(self, table: pa.Table, unit: str, runs: RunSet) -> None:
        self._unit = unit
        self._offsets, lengths = _flatten_lists(table["lengths"])
        self._lengths = np.asarray(lengths)
        self._totals = compute_totals(self._lengths)
        self._final_levels = compute_final_levels(
            runs,
            self._totals,
            np.diff(self._offsets),
            np.asarray(table["steps"]),
            np.asarray(table["stopped"]),
            CheckSampler(table, unit, "score").get_last_values(),
        )

    def count_finished_steps(self) -> Ints:
        """Return the total length of each run's finished episodes."""
        return np.diff(self._totals[self._offsets])

    def sample(self, run_indices: Ints, points: Ints) -> Floats:
        """Return a matrix of runs by points. `run_indices` must be ascending."""
        starts, stops = self._offsets[run_indices, None], self._offsets[run_indices + 1, None]
        edges, totals = np.append(0, points), self._totals
        # `areas` is the integral of the episode length along the x axis, up to each edge.
        areas: Any
        if self._unit == "episodes":
            covered = np.minimum(edges, stops - starts)
            areas = totals[starts + covered]
        else:
            covered = np.minimum(edges, totals[stops] - totals[starts])
            first, last = starts[0, 0], stops[-1, 0]
            squares = compute_totals(np.square(self._lengths[first:last], dtype=np.int64))
            areas = np.interp(totals[starts] + covered, totals[first : last + 1], squares)
        widths = np.diff(edges)
        means: Floats = (np.diff(areas) + (widths - np.diff(covered)) * self._final_levels[run_indices, None]) / widths
        return means
