"""The memory of a batch. Up to `LANE_COUNT` runs train side by side, and the others wait in their own rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.cartpole.physics import FastConstants, Physics
from fastcart.kernels.compiler import has_avx512
from fastcart.learners.base import Floats
from fastcart.learners.tile_coding.tiles import GRID_FIELDS, TileRows, locate_single_lane_tiles, locate_slice_tiles

# Two slices hide each other's latency. More lanes would only add misses in the L1 cache and the TLB.
SLICE_WIDTH = 16 if has_avx512() else 8
LANE_COUNT = 2 * SLICE_WIDTH
MAX_SINGLE_LANE_RUNS = 4  # With more runs than this, partly filled slices are faster than scalar code.
Q_LEARNING, SARSA, EXPECTED_SARSA = range(3)  # indices in `ONE_TABLE_ALGORITHMS`
PHYSICS_FIELDS = tuple(name for name in {*Physics._fields, *FastConstants._fields} if name != "semi_implicit")

# The state of a run, as fields of 8 bytes and of 4. A loop over each kind moves a run into or out of a lane.
WIDE_FIELDS: list[Any] = [
    ("state", "f8", (4,)),
    ("start_state", "f8", (4,)),
    *((name, "f8", ()) for name in sorted(PHYSICS_FIELDS)),
    *((name, "f8", ()) for name in ("alpha", "gamma", "trace_decay", "fall_discount", "limit_discount")),
    *((name, "f8", ()) for name in ("epsilon", "epsilon_decay", "epsilon_slope", "epsilon_floor", "temperature")),
    ("step_reward", "f8", ()),  # of the step before the one that a backward pass updates
    ("action_value", "f8", ()),  # of `action`, for its one-step update
    ("target", "f8", ()),  # of the next update of a backward pass
    ("reward_check", "f8", ()),  # 0 while every reward has been finite, and NaN afterwards
    *((name, "f8", ()) for name in ("reward", "q_left", "q_right", "increment")),  # passed between stages
    ("observation", "i8", ()),  # as in `Trajectories`
]
NARROW_FIELDS: list[Any] = [
    *GRID_FIELDS,
    *((name, "i4", ()) for name in ("run_index", "trajectory_start", "max_episode_steps", "skips_fall", "skips_limit")),
    ("exploration_rng", "u4", (4,)),
    ("random_bits", "u4", ()),
    ("step", "i4", ()),  # within the episode; -1 if its first observation is pending
    ("event_step", "i4", ()),  # the step of the time limit or the pause point, whichever is first
    ("pending_updates", "i4", ()),  # of a backward pass
    ("position", "u4", ()),  # in `Trajectories`, of the latest observation or of the next update
    *((name, "i4", ()) for name in ("base_index", "remainders")),  # of `quantize_state`
    *((name, "i4", ()) for name in ("action", "previous_action", "terminated")),
]
WIDE_COUNT = np.dtype(WIDE_FIELDS).itemsize // 8
NARROW_COUNT = np.dtype(NARROW_FIELDS).itemsize // 4


def get_unrolled_tilings(tilings: int) -> int:
    """Return the usual count, which has kernels of its own, or 0 for those that take any number of tilings."""
    return tilings if tilings == 8 else 0


class LoopVariant(NamedTuple):
    """What a loop is compiled for. Everything else is a run-time parameter."""

    is_exact: bool
    uses_lambda: bool
    single_lane: bool  # One run at a time, in scalar code, which has a lower latency.
    unrolled_tilings: int  # of `get_unrolled_tilings`

    @property
    def slice_width(self) -> int:
        return 1 if self.single_lane else SLICE_WIDTH

    @property
    def locate_lane_tiles(self) -> Callable[..., None]:
        return locate_single_lane_tiles if self.single_lane else locate_slice_tiles


class BatchParams(NamedTuple):
    """What all runs of a batch have in common."""

    tilings: int
    thresholds: NDArray[np.int32]
    instructions: NDArray[np.int32]  # of the reward program
    algorithm: int
    checks_rewards: bool  # False if all rewards are finite constants
    is_greedy: bool  # No run explores or breaks ties at random, so none needs random bits.
    is_softmax: bool
    has_random_ties: bool
    decays_per_step: bool
    semi_implicit: bool
    is_uniform_fused: bool


class Trajectories(NamedTuple):
    """The current episode of each run, from its `trajectory_start`. A position is one observation."""

    observations: NDArray[np.int64]  # `remainders` in the upper half; `base_index` plus the action taken in the lower
    rewards: Floats  # of the step to each position; written only if a reward is an expression


class BatchBuffers(NamedTuple):
    """The arrays of a batch."""

    lanes: NDArray[Any]  # one record, each of whose fields has `LANE_COUNT` lanes
    lane_words: tuple[NDArray[np.uint64], NDArray[np.uint32]]  # flat views of it
    passes: NDArray[Any]  # a record like `lanes`, whose lanes are the backward passes in progress
    registers: Floats  # of the reward program, by register and lane
    saved: NDArray[Any]  # a record per run, each of whose fields has one lane
    saved_words: tuple[NDArray[np.uint64], NDArray[np.uint32]]  # views of it, by run
    initial_registers: Floats  # by run
    tiles: tuple[TileRows, TileRows]  # scratch memory for two consecutive observations
    weights: Floats  # of all runs, flat
    visited: NDArray[np.bool_]  # by tile index // 2; empty if coverage is not tracked
    trajectories: Trajectories
    waiting_runs: NDArray[np.int64]  # a stack of the runs whose backward pass waits for a lane of `passes`
