"""The records that the SIMD loops work on.

A *run* is one training. A *lane* plays one episode of one run at a time, and up to 64 lanes advance in lockstep.
A lane variable is a row of the `LANES` record, so that all of them lie at constant offsets from one pointer.

All Q-tables of a batch share one array. A *slot* is the position of one state of one run in it, and a *Q index* is
`2 * slot + action`. The first slots belong to no table: they absorb the writes of lanes that have nothing to update.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.cartpole.binning import AXIS_COUNT, LINEAR_SEARCH_LIMIT, BinGrid
from fastcart.learners import greedy_loop
from fastcart.learners.greedy_loop import PHYSICS_FIELDS

type Lanes = Any  # a record of `LANES`

LANE_COUNT = 64  # Sets of lanes are the bits of a uint64.
BACKWARD_LANE_COUNT = 16  # episodes whose lambda-returns are computed side by side
SCRATCH_INDEX = 0  # a Q index that belongs to no table
NO_INDEX = -1
ONE = np.uint64(1)  # An unsigned index spares Numba's test for a negative one.
FIRST_VISIT, EVERY_VISIT, LAST_VISIT = range(3)
Q_LEARNING, SARSA, EXPECTED_SARSA = range(3)

# A view of the shared task record, in which the physics constants are one array.
TASK = np.dtype(
    {
        "names": ["physics", "start_low", "start_high", "max_episode_steps"],
        "formats": [("f8", len(PHYSICS_FIELDS)), "f8", "f8", "i8"],
        "itemsize": greedy_loop.TASK.itemsize,
    }
)

# What a run's record adds to the shared fields: the state of its lane while it is paused.
RUN_STATE_FIELDS = [
    ("state", "f8", 4),
    ("q_value", "f8"),
    ("epsilon", "f8"),
    ("q_index", "i4"),
    ("episode_steps", "i4"),  # of the unfinished episode; 0 between episodes
    ("trajectory_start", "i4"),
    ("trajectory_end", "i4"),
    ("return_cache_key", "i4"),  # equal for runs with equal numeric rewards and gamma, and never 0
    ("first_stale_slot", "i4"),  # the head of a list of slots that await the next policy improvement
]

# The variables of the episode in a lane.
EPISODE_REAL_ROWS = ("x", "x_dot", "theta", "theta_dot", "q_value", "alpha", "epsilon", "temperature")
EPISODE_INT_ROWS = (
    "run_index",
    "episode",  # its number in an evaluation
    "is_active",
    "steps",  # -1 after a reset, and 0 in the iteration that only selects the first action
    "last_step",  # the time limit, or an earlier pause point
    "table_index",  # of its record in `Tables.records`
    "table_offset",
    "middle_slot",  # of the state that is its own mirror image, if there is one
    "virtual_slot",
    "slot",  # of the current state
    "left_index",  # twice the slot: the Q index of a push to the left
    "q_index",  # of the last selected action, whose value is `q_value`
    "epsilon_threshold",
    "trajectory_start",
    "trajectory_cursor",  # where the next visit is recorded
)
RNG_ROWS = ("random_bits", "rng_state_0", "rng_state_1", "rng_state_2", "rng_state_3")
# The constants of a lane's config. They are loaded only when `task_index`, `grid_index` or `options_index` changes.
OPTION_ROWS = ("gamma", "fall_discount", "limit_discount", "epsilon_decay", "epsilon_slope", "epsilon_floor")
CONFIG_INT_ROWS = (
    "task_index",
    "grid_index",
    "options_index",
    "max_episode_steps",
    "last_state",
    "on_fall",
    "on_limit",
)
AXIS_ROWS = {"stride": "i4", "first_edge": "i4", "edge_count": "i4", "scale": "f4", "shift": "f4", "max_estimate": "f4"}

BACKWARD_REAL_ROWS = ("target", "step_reward", "gamma", "trace_decay", "alpha", "epsilon", "temperature")
BACKWARD_INT_ROWS = (
    *("run_index", "is_active", "trajectory_start", "middle_slot"),
    "q_index",  # of the step to update next, toward `target`
    "other_index",  # of the opposite action in the same state
    "cursor",  # the position in the trajectory of the step before that one
)


def _make_rows(names: Sequence[str], dtype: str, width: int = LANE_COUNT) -> list[Any]:
    return [(name, dtype, width) for name in names]


BACKWARD_LANES = np.dtype(
    [
        *_make_rows(BACKWARD_REAL_ROWS, "f8", BACKWARD_LANE_COUNT),
        *_make_rows(BACKWARD_INT_ROWS, "i4", BACKWARD_LANE_COUNT),
    ]
)

# What all lanes share, from the options in the scope `batch`.
PARAMETER_FIELDS: list[Any] = [
    ("linear_edge_counts", "i8", AXIS_COUNT),  # edges to compare with one by one; -1 for an estimate and a search
    ("reward_input_mask", "i8"),
    ("first_jumps", "i8", AXIS_COUNT),
    ("exact_below", "f4", AXIS_COUNT),
    *((name, "i8") for name in ("lane_count", "algorithm", "visits", "second_table_offset", "evaluation_episodes")),
    *((name, "?") for name in ("semi_implicit", "fused_uniform", "mirror", "random_ties", "decays_per_step")),
    *((name, "?") for name in ("softmax", "skips_updates")),
    ("has_limit_rule", "?"),  # whether `limit_reward` or `on_limit` changes the target of a truncated step
]
# The state of the loop between calls.
PROGRESS_FIELDS: list[Any] = [
    ("active_count", "i8"),  # Active lanes have the lowest indices.
    ("queue_size", "i8"),
    ("done_mask", "u8"),  # lanes whose episode ended in the last iteration
    ("terminated_mask", "u8"),  # those of them with a terminal state
    ("new_visit_mask", "u8"),  # lanes with a visit that Monte Carlo has yet to record
    ("backward_mask", "u8"),  # the active lanes of `backward`
    ("backward_count", "i8"),
    ("cached_return_counts", "i8", 2),  # These two describe `TrainingBuffers.returns`.
    ("return_cache_keys", "i8", 2),
]


def _make_lanes_dtype() -> np.dtype[Any]:
    rows = [
        *_make_rows((*EPISODE_REAL_ROWS, *PHYSICS_FIELDS, *OPTION_ROWS), "f8"),
        ("lane_bit", "u8", LANE_COUNT),  # `1 << lane`
        *_make_rows(EPISODE_INT_ROWS, "i4"),
        *_make_rows(RNG_ROWS, "u4"),
        *_make_rows(CONFIG_INT_ROWS, "i4"),
        *((name, dtype, (AXIS_COUNT, LANE_COUNT)) for name, dtype in AXIS_ROWS.items()),
        ("edges", "f4", (LINEAR_SEARCH_LIMIT, AXIS_COUNT, LANE_COUNT)),
    ]
    fields: Any = dict(
        np.dtype([*rows, ("backward", BACKWARD_LANES), *PROGRESS_FIELDS, *PARAMETER_FIELDS]).fields or {}
    )
    overlays = {  # A group of consecutive rows as one array, for code that copies them all.
        "episode_reals": (EPISODE_REAL_ROWS, "f8"),
        "episode_ints": (EPISODE_INT_ROWS + RNG_ROWS, "i4"),
        "rng_state": (RNG_ROWS[1:], "u4"),
        "physics": (PHYSICS_FIELDS, "f8"),
    }
    for name, (names, dtype) in overlays.items():
        fields[name] = np.dtype((dtype, (len(names), LANE_COUNT))), fields[names[0]][1]
    lanes_dtype: np.dtype[Any] = np.dtype(fields)
    return lanes_dtype


LANES = _make_lanes_dtype()

TABLE = np.dtype(
    [
        ("init_rng", "u8", 4),  # the PCG64 stream of a random `initial_q`, before its first draw
        ("initial_low", "f8"),
        ("initial_high", "f8"),
        ("grid_index", "i4"),
        ("state_count", "i4"),
        ("offset", "i4"),  # of its first slot. In paged tables this is a virtual slot, which `page_table` maps.
        ("middle_slot", "i4"),
        ("visited_count", "i4"),
        ("is_finite", "i4"),
    ]
)


class Tables(NamedTuple):
    """The Q-tables of a batch, and what else it keeps per slot. An array that the batch does not need is empty."""

    records: NDArray[Any]  # a `TABLE` per run
    policies: NDArray[np.uint8]  # the greedy actions, as of the last pause
    checkpoints: NDArray[np.uint8] = np.empty(0, np.uint8)  # saved copies of `policies`
    visited: NDArray[np.uint8] = np.empty(0, np.uint8)  # whether training has observed the state
    q: NDArray[np.float64] = np.empty(0)
    update_counts: NDArray[np.float64] = np.empty(0)  # by Q index, for alpha="1/visits"
    behavior_codes: NDArray[np.uint8] = np.empty(0, np.uint8)  # Monte Carlo acts on these, which may lag `q`,
    preferences: NDArray[np.float64] = np.empty(0)  # and under softmax on these values of `q_left - q_right`.
    next_stale_slots: NDArray[np.int32] = np.empty(0, np.int32)
    page_table: NDArray[np.int32] = np.empty(0, np.int32)  # the first slot of each virtual page; 0 until allocated
    page_owners: NDArray[np.int32] = np.empty(0, np.int32)  # each page's table; for page 0, the page count
    initial_q: NDArray[np.float64] = np.empty(0)  # a table from which every run starts
    jumps: NDArray[np.uint64] = np.empty((0, 0, 4), np.uint64)  # see `skip_ahead`
    second_table_offset: int = 0  # in `q`, for Double Q-learning
    mirror: bool = False
    fused_uniform: bool = False


class TrainingBuffers(NamedTuple):
    """The arguments of the training loop, besides the tables."""

    lanes: NDArray[Any]
    queue: NDArray[np.int64]  # a stack of the runs that wait for a lane
    runs: NDArray[Any]
    lengths: NDArray[np.int32]
    schedules: NDArray[np.float64]
    options: NDArray[Any]  # This and the next three are indexed by config.
    tasks: NDArray[Any]
    step_decays: NDArray[np.float64]
    initial_registers: NDArray[np.float64]
    grid: BinGrid
    instructions: NDArray[np.int32]
    registers: NDArray[np.float64]  # of the reward program, by register and lane
    trajectories: NDArray[Any]  # int32 Q indices or, for Monte Carlo, int64 visits `step << 32 | q_index`
    trajectory_rewards: NDArray[np.float64]  # the rewards of an expression, by `trajectory_start + step`
    returns: NDArray[np.float64]  # Monte Carlo's, by `terminated` and the number of steps that follow
    observations: NDArray[np.float32] = np.empty((0, 4), np.float32)  # of a single run, by iteration
