"""Binning in SIMD lanes. Each lane has its own edges, and the batch decides how each axis is searched."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.bins import Bins, Bounds, compute_flat_edges
from fastcart.config.core import Config
from fastcart.kernels.cartpole.binning import (
    AXIS_COUNT,
    LINEAR_SEARCH_LIMIT,
    BinGrid,
    estimate_bin,
    make_bin_grids,
    search_bin,
)
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Ints, LaneSlice, convert, get_mask_bits
from fastcart.learners.tabular.layout import ONE, Lanes
from fastcart.learners.tabular.slots import fold_state_index

EVEN_LINEAR_SEARCH_LIMIT = 8  # With more evenly spaced edges, the estimate is faster than the comparisons.
EVEN_EXACT_BELOW = 0.999  # From this `exact_below`, an estimate almost never needs the search.


def has_one_grid(grid: BinGrid) -> bool:
    """Return whether all discretizations are equal."""
    count, edge_counts = len(grid.axes) // AXIS_COUNT, grid.axes["edge_count"].reshape(-1, AXIS_COUNT)
    if count == 1 or (edge_counts != edge_counts[0]).any():
        return count == 1
    edge_bits = grid.edges.view(np.int32).reshape(count, -1)  # The bits, so that the NaN sentinels compare equal.
    return bool((edge_bits == edge_bits[0]).all())


@functools.lru_cache(maxsize=16)
def _encode_grid(bins: Bins, bounds: Bounds) -> BinGrid:
    return make_bin_grids(*compute_flat_edges([(bins, bounds)]))


def encode_grids(configs: Sequence[Config]) -> BinGrid:
    """Return a grid with the discretization of each config."""
    if len(configs) == 1:
        return _encode_grid(configs[0].bins, configs[0].bounds)
    return make_bin_grids(*compute_flat_edges([(config.bins, config.bounds) for config in configs]))


def count_states(grid: BinGrid) -> NDArray[np.int64]:
    """Return the number of states of each discretization."""
    first_axes = grid.axes[::AXIS_COUNT]
    return (first_axes["edge_count"] + 1).astype(np.int64) * first_axes["stride"]  # type: ignore[no-any-return]


def select_search_methods(lanes: NDArray[Any], grid: BinGrid) -> None:
    """Set, for each axis, the parameters of a search that is valid for every discretization in `grid`."""
    axes = grid.axes.reshape(-1, AXIS_COUNT)
    edge_counts, exact_below = axes["edge_count"].max(axis=0), axes["exact_below"].min(axis=0)
    limits = np.where(exact_below >= EVEN_EXACT_BELOW, EVEN_LINEAR_SEARCH_LIMIT, LINEAR_SEARCH_LIMIT)
    lanes["linear_edge_counts"] = np.where(edge_counts <= limits, edge_counts, -1)
    lanes["exact_below"], lanes["first_jumps"] = exact_below, axes["first_jump"].max(axis=0)


@inline_function
def load_grid(lanes: Lanes, lane: int, grid: BinGrid, grid_index: int) -> None:
    if lanes.grid_index[lane] == grid_index:
        return
    lanes.grid_index[lane], lanes.last_state[lane] = grid_index, 0
    for dimension in range(AXIS_COUNT):
        axis = grid.axes[AXIS_COUNT * grid_index + dimension]
        lanes.last_state[lane] += axis.edge_count * axis.stride
        lanes.stride[dimension, lane], lanes.max_estimate[dimension, lane] = axis.stride, axis.max_estimate
        lanes.scale[dimension, lane], lanes.shift[dimension, lane] = axis.scale, axis.shift
        lanes.first_edge[dimension, lane], lanes.edge_count[dimension, lane] = axis.first_edge, axis.edge_count
        for edge in range(lanes.linear_edge_counts[dimension]):
            lanes.edges[edge, dimension, lane] = grid.edges[axis.first_edge + min(edge, axis.edge_count)]


@inline_function
def _find_bin(lanes: Lanes, i: LaneSlice, source: LaneSlice, edges: NDArray[np.float32], axis: int) -> Ints:
    """Return the number of the axis's edges that are at or below the observed value."""
    value = convert(lanes.episode_reals[axis][i], np.float32)
    if lanes.linear_edge_counts[axis] >= 0:
        # Counting by shifts keeps LLVM from unrolling this short loop, which costs more than it saves.
        bin_index, edge, remaining = lanes.slot[i] & 0, np.uint64(0), (1 << lanes.linear_edge_counts[axis]) >> 1
        while remaining:
            bin_index = bin_index + (value >= lanes.edges[edge, axis][source])
            edge, remaining = edge + ONE, remaining >> 1
        return bin_index
    estimate = estimate_bin(
        value, lanes.scale[axis][source], lanes.shift[axis][source], lanes.max_estimate[axis][source]
    )
    bin_index = convert(estimate, np.int32)
    if get_mask_bits(estimate - convert(bin_index, np.float32) >= lanes.exact_below[axis]):
        first_edge, edge_count = lanes.first_edge[axis][source], lanes.edge_count[axis][source]
        bin_index = search_bin(value, bin_index, lanes.first_jumps[axis], first_edge, edge_count, edges)
    return bin_index


@inline_function
def find_slots(lanes: Lanes, i: LaneSlice, source: LaneSlice, edges: NDArray[np.float32]) -> None:
    """Find the slot of each lane's state. For paged tables it is virtual, until `translate_slots`.

    The edges are those of the lanes `source`: `i` itself, or lane 0 if all lanes have the same.
    """
    state_index = lanes.table_offset[i] & 0
    for axis in range(AXIS_COUNT):
        state_index = state_index + _find_bin(lanes, i, source, edges, axis) * lanes.stride[axis][i]
    if lanes.mirror:
        state_index = fold_state_index(state_index, lanes.last_state[i])
    slot = lanes.table_offset[i] + state_index
    lanes.slot[i], lanes.left_index[i] = slot, slot << 1
