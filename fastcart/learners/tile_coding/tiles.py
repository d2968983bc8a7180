"""Tile coding (Sutton and Barto, 9.5.4): from a state to its active tiles, and from those to its action values.

Each dimension is quantized once, into cells of `1 / tilings` of a tile's width. A tiling's coordinate is then
`(cell + offset) // tilings`, which is `cell // tilings` or one more, so each tiling costs one comparison per dimension.

A tile index is that of the tile's first weight in a flat array. The weight of the right action follows it. The
array is ordered by the four coordinates and then by tiling, so a state's active tiles lie in few memory pages.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.config.tile_coding import MAX_TILINGS, get_weights_shape
from fastcart.kernels.cartpole.physics import State
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import (
    Ints,
    LaneSlice,
    Mask,
    Reals,
    add_to_pairs,
    convert,
    deinterleave,
    find_lowest_bit,
    iter_lane_slices,
    load_interleaved,
    where,
)
from fastcart.learners.base import Floats
from fastcart.learners.runs import Record
from fastcart.utils.memory import allocate_aligned

type TileRows = NDArray[Any]  # a record per tiling, whose `indices` has a tile index per lane

TILING_OFFSETS = 2 * np.arange(MAX_TILINGS, dtype=np.int32)  # of a tiling's weights from those of tiling 0
TILING_SLICE_WIDTH = 8
GRID_FIELDS: list[Any] = [
    ("low", "f4", (4,)),
    ("scale", "f4", (4,)),  # cells per unit
    ("last_cell", "f4", (4,)),
    ("stride", "i4", (4,)),
    ("first_index", "i4", ()),  # of the run's weights
]


def add_lane_axis(fields: Sequence[Any], lane_count: int) -> np.dtype[Any]:
    """Return a record in which each field has a last axis of `lane_count` values."""
    return np.dtype([(name, dtype, (*shape, lane_count)) for name, dtype, shape in fields], align=True)


GRID = add_lane_axis(GRID_FIELDS, 1)


def view_weights(flat_weights: Floats, config: Config) -> Floats:
    """Return a view of a run's weights by tiling, the four tile coordinates and action. Trailing values are ignored."""
    tilings, *tile_counts, action_count = shape = get_weights_shape(config)
    return np.moveaxis(flat_weights[: math.prod(shape)].reshape(*tile_counts, tilings, action_count), -2, 0)


def encode_grids(configs: Sequence[Config]) -> NDArray[Any]:
    """Return a `GRID` record for each config, for weights that start at index 0."""
    shapes = np.array([get_weights_shape(config) for config in configs])
    bins = np.array([config.bins for config in configs])
    bounds = [[bound if isinstance(bound, tuple) else (-bound, bound) for bound in each.bounds] for each in configs]
    low, high = np.moveaxis(np.array(bounds), -1, 0)
    cell_counts = np.where(bins > 1, bins * shapes[:, :1], 1)
    strides = shapes[:, :1] * np.cumprod(shapes[:, :1:-1], axis=1)[:, ::-1]

    grids = np.zeros(len(configs), GRID)
    with np.errstate(over="ignore"):
        grids["low"][..., 0], grids["scale"][..., 0] = low, cell_counts / (high - low)
    grids["last_cell"][..., 0] = cell_counts - 1
    grids["stride"][..., 0] = strides
    return grids


@functools.cache
def compute_thresholds(tilings: int) -> NDArray[np.int32]:
    """Return, by axis and tiling, the least `cell % tilings` at which the offset carries into the next tile."""
    # The displacements are 1, 3, 5 and 7 (Miller and Glanz, 1996), raised until no two tilings share an offset.
    displacements = [next(d for d in itertools.count(odd) if math.gcd(d, tilings) == 1) for odd in (1, 3, 5, 7)]
    return (tilings - np.outer(displacements, np.arange(MAX_TILINGS)) % tilings).astype(np.int32)


def make_tile_rows(tilings: int, lane_count: int) -> TileRows:
    """Return scratch memory. Rows are records so that their stride is a constant in compiled code."""
    return allocate_aligned(tilings, add_lane_axis([("indices", "u4", ())], lane_count))


@inline_function
def _quantize_axis(state: State, grid: Record, lane: Any, axis: int, tilings: int) -> tuple[Ints, Ints]:
    position = (convert(state[axis], np.float32) - grid.low[axis][lane]) * grid.scale[axis][lane]
    position = where(position > 0.0, position, np.float32(0))  # NaN gives cell 0 too, so no index is out of bounds.
    cell = convert(where(position < grid.last_cell[axis][lane], position, grid.last_cell[axis][lane]), np.int32)
    if tilings & (tilings - 1) == 0:
        coordinate = cell >> find_lowest_bit(uint64(tilings))
    else:
        coordinate = convert((convert(cell, np.float32) + 0.5) * (1.0 / tilings), np.int32)  # exact below 2**22 cells
    return coordinate * grid.stride[axis][lane], (cell - coordinate * tilings) << 8 * axis


@inline_function
def quantize_state(state: State, grid: Record, lane: Any, tilings: int) -> tuple[Ints, Ints]:
    """Return the tile index in tiling 0, and each dimension's `cell % tilings` in a byte. `grid` is read at `lane`."""
    base_index, remainders = _quantize_axis(state, grid, lane, 0, tilings)
    for axis in range(1, 4):
        offset, remainder = _quantize_axis(state, grid, lane, axis, tilings)
        base_index, remainders = base_index + offset, remainders | remainder
    return base_index + grid.first_index[lane], remainders


@inline_function
def _get_strides(grid: Record, lane: Any) -> tuple[Ints, Ints, Ints, Ints]:
    return grid.stride[0][lane], grid.stride[1][lane], grid.stride[2][lane], grid.stride[3][lane]


@inline_function
def _compute_tile_index(quantized: tuple[Ints, Ints], strides: Any, thresholds: Any, tiling: Any) -> Ints:
    """Return the index of the active tile. Either the lanes or `tiling` may be a slice."""
    base_index, remainders = quantized
    index = base_index + TILING_OFFSETS[tiling]
    for axis in range(4):
        index = where((remainders >> 8 * axis & 255) >= thresholds[axis][tiling], index + strides[axis], index)
    return index


@inline_function
def locate_tiles(
    quantized: tuple[Ints, Ints], grid: Record, lane: Any, thresholds: Any, tilings: int, tiles: TileRows, i: Any
) -> None:
    """Write the tile indices for a result of `quantize_state` to lane or lane slice `i` of `tiles`."""
    strides = _get_strides(grid, lane)
    tiles[0].indices[i] = quantized[0]
    for tiling in range(1, tilings):
        tiles[tiling].indices[i] = _compute_tile_index(quantized, strides, thresholds, tiling)


@inline_function
def locate_slice_tiles(lanes: Record, i: LaneSlice, thresholds: Any, tilings: int, tiles: TileRows) -> None:
    """Locate the tiles of the quantized states that are stored in a slice of `lanes`."""
    locate_tiles((lanes.base_index[i], lanes.remainders[i]), lanes, i, thresholds, tilings, tiles, i)


@inline_function
def locate_single_lane_tiles(lanes: Record, _i: LaneSlice, thresholds: Any, tilings: int, tiles: TileRows) -> None:
    """Locate the tiles of lane 0, a slice of tilings at a time. `tiles` has one lane, and rows for whole slices."""
    quantized, strides = (lanes.base_index[0], lanes.remainders[0]), _get_strides(lanes, 0)
    for tiling in iter_lane_slices(tilings, TILING_SLICE_WIDTH):
        tiles.view(np.uint32)[tiling] = _compute_tile_index(quantized, strides, thresholds, tiling)


@inline_function
def sum_weights(weights: Floats, tiles: TileRows, i: LaneSlice, tilings: int) -> tuple[Reals, Reals]:
    """Return the left and the right action values, each summed from tiling 0 up."""
    values = load_interleaved(weights, tiles[0].indices[i])
    for tiling in range(1, tilings):
        values = values + load_interleaved(weights, tiles[uint64(tiling)].indices[i])
    q_left, q_right = deinterleave(values)
    return q_left, q_right


@inline_function
def add_to_weights(
    weights: Floats, tiles: TileRows, i: LaneSlice, tilings: int, action: Mask, increment: Reals
) -> None:
    """Add `increment` to the weight of `action` in each tile, and 0 to the other weight.

    A store of only one weight would stall the next load of the pair.
    """
    left_increment, right_increment = where(action, 0.0, increment), where(action, increment, 0.0)
    for tiling in range(tilings):
        add_to_pairs(weights, tiles[uint64(tiling)].indices[i], left_increment, right_increment)
