"""Map observations to state indices: `np.digitize` of the float32 value against the float64 edges.

A linear estimate gives a lower bound of the bin, and a binary search over the edges corrects it. For evenly
spaced edges the estimate is already exact unless the value is within rounding error of an edge.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.cartpole.physics import State
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Ints, Reals, convert, where

AXIS_COUNT = 4
LINEAR_SEARCH_LIMIT = 24  # Up to this many edges, comparing with each one is faster than a binary search.
MAX_ESTIMATED_EDGE = 1e30  # Beyond it the float32 estimate could overflow, so the search covers every edge.

AXIS = np.dtype(
    [
        ("first_edge", "i4"),  # index into `BinGrid.edges`
        ("edge_count", "i4"),
        ("stride", "i4"),  # states from one bin to the next
        ("first_jump", "i4"),  # of the binary search
        ("scale", "f4"),  # the estimate is `value * scale + shift`, clipped to 0 and `max_estimate`
        ("shift", "f4"),
        ("max_estimate", "f4"),
        ("exact_below", "f4"),  # an estimate whose fractional part is below this needs no search
    ]
)


class BinGrid(NamedTuple):
    """The edges of one or more discretizations, each of `AXIS_COUNT` consecutive axes."""

    axes: NDArray[Any]
    edges: NDArray[np.float32]  # Each axis's edges are followed by NaN, which ends a search.


def make_bin_grid(edges: Sequence[NDArray[np.float64]]) -> BinGrid:
    """Build the grid of one discretization.

    Args:
        edges: The increasing interior edges of each of the four axes.

    Returns:
        The grid, for `find_state_index`.
    """
    return make_bin_grids(np.concatenate(edges), np.array([[len(row) for row in edges]]))


def make_bin_grids(edges: NDArray[np.float64], edge_counts: NDArray[np.int64]) -> BinGrid:
    """Build the grids of many discretizations, with no Python loop over them.

    Args:
        edges: The increasing interior edges of every axis, concatenated.
        edge_counts: The number of edges, by discretization and axis.

    Returns:
        A grid in which discretization `n` has the axes from `AXIS_COUNT * n`.
    """
    counts = edge_counts.ravel()
    starts = np.cumsum(counts) - counts
    with np.errstate(over="ignore"):
        # A float32 reaches a float64 edge exactly when it reaches the next float32 up.
        rounded = edges.astype(np.float32)
        rounded = np.where(rounded < edges, np.nextafter(rounded, np.float32(np.inf)), rounded)

    axes = np.zeros(len(counts), AXIS)
    axes["exact_below"] = 1.0
    axes[counts > 0] = _fit_bin_estimators(rounded.astype(np.float64), counts[counts > 0])
    axes["first_edge"], axes["edge_count"] = starts + np.arange(len(counts)), counts
    bin_counts = edge_counts + 1
    axes["stride"] = (np.cumprod(bin_counts[:, ::-1], axis=1)[:, ::-1] // bin_counts).ravel()
    return BinGrid(axes, np.insert(rounded, starts + counts, np.nan))


def _fit_bin_estimators(edges: NDArray[np.float64], counts: NDArray[np.int64]) -> NDArray[Any]:
    """Fit, per axis, a line that never overestimates the bin, and size the search that corrects it."""
    starts = np.cumsum(counts) - counts
    edges = edges.clip(-2 * MAX_ESTIMATED_EDGE, 2 * MAX_ESTIMATED_EDGE)
    lowest, highest = edges[starts], edges[starts + counts - 1]
    magnitude = np.maximum(-lowest, highest)
    is_estimated = magnitude <= MAX_ESTIMATED_EDGE
    edge_range = np.maximum(highest - lowest, np.maximum(1e-3 * magnitude, 1e-20))
    scale = np.where(is_estimated, np.maximum(counts - 1, 1) / edge_range, 0.0).astype(np.float32)

    residuals = edges * scale.repeat(counts) - (np.arange(len(edges)) - starts.repeat(counts))
    max_residual = np.maximum.reduceat(residuals, starts)
    rounding_error = 2.0**-21 * (magnitude * scale + counts)  # of the float32 estimate
    error_bound = max_residual - np.minimum.reduceat(residuals, starts) + 2 * rounding_error
    max_correction = np.minimum(counts, np.floor(error_bound) + 1)

    axes = np.zeros(len(counts), AXIS)
    axes["scale"], axes["shift"] = scale, 1.0 - max_residual - rounding_error
    axes["max_estimate"] = np.where(counts < 2**24, counts, counts * (1 - 2.0**-23))
    axes["exact_below"] = np.where(is_estimated, 1.0 - error_bound, 0.0)
    axes["first_jump"] = 1 << (np.frexp(max_correction)[1] - 1)
    return axes


@inline_function
def estimate_bin(value: Reals, scale: Reals, shift: Reals, max_estimate: Reals) -> Reals:
    """Return a float32 whose integer part is a lower bound of the bin of the float32 `value`."""
    estimate = value * scale + shift
    estimate = where(estimate > 0.0, estimate, np.float32(0))
    return where(estimate < max_estimate, estimate, max_estimate)


@inline_function
def search_bin(
    value: Reals, lower_bound: Ints, first_jump: int, first_edge: Ints, edge_count: Ints, edges: NDArray[np.float32]
) -> Ints:
    """Return the bin of the float32 `value`, given a `lower_bound` that is less than `2 * first_jump` below it."""
    bin_index, jump = lower_bound, first_jump
    while jump:
        probe = bin_index + (jump - 1)
        edge = edges[first_edge + where(probe < edge_count, probe, edge_count)]
        bin_index, jump = where(value >= edge, bin_index + jump, bin_index), jump >> 1
    return bin_index


@inline_function
def _add_bin_offset(state_index: Ints, value: float, axis: Any, edges: NDArray[np.float32]) -> Ints:
    """Return `state_index` plus the axis's stride for every edge at or below the float32 `value`."""
    first_edge, edge_count, stride = axis["first_edge"], axis["edge_count"], axis["stride"]
    if edge_count <= LINEAR_SEARCH_LIMIT:
        for edge_index in range(np.uint64(first_edge), np.uint64(first_edge + edge_count)):
            state_index = where(value >= edges[edge_index], state_index + stride, state_index)
        return state_index
    lower_bound = np.int64(estimate_bin(value, axis["scale"], axis["shift"], axis["max_estimate"]))
    return state_index + search_bin(value, lower_bound, axis["first_jump"], first_edge, edge_count, edges) * stride


@inline_function
def find_state_index(state: State, grid: BinGrid, offset: Ints) -> Ints:
    """Return `offset` plus the index of one state. The first dimension varies slowest."""
    state_index = offset
    for axis in range(AXIS_COUNT):
        state_index = _add_bin_offset(state_index, convert(state[axis], np.float32), grid.axes[axis], grid.edges)
    return state_index
