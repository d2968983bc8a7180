"""The set of lanes: its allocation, the loop that drives it, and changes to a single lane."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.kernels.cartpole.binning import AXIS_COUNT
from fastcart.kernels.compiler import inline_function
from fastcart.learners.tabular.layout import LANE_COUNT, LANES, NO_INDEX, ONE, SCRATCH_INDEX, Lanes
from fastcart.utils import platform
from fastcart.utils.memory import allocate_aligned

ITERATIONS_PER_CALL = 2**16  # about 10 ms on small tables
IDLE_STATE = 0.0123  # Far from the usual bin edges, and from the angles at which exact arithmetic calls libm.
UNREACHABLE_STEP = -2


def uses_fused_uniform(config: Config) -> bool:
    """Return whether uniform draws round once: exact arithmetic follows the installed NumPy."""
    return config.arithmetic == "exact" and platform.is_numpy_uniform_fused()


@inline_function
def deactivate_lane(lanes: Lanes, lane: int) -> None:
    """Make a lane idle. A SIMD slice may still include it, so its state stays fixed and it uses the scratch slots."""
    lanes["is_active"][lane] = lanes["steps"][lane] = 0
    lanes["trajectory_start"][lane] = lanes["trajectory_cursor"][lane] = 0
    lanes["table_offset"][lane] = lanes["last_state"][lane] = 0
    lanes["tau"][lane], lanes["q_index"][lane], lanes["last_step"][lane] = 0.0, SCRATCH_INDEX, UNREACHABLE_STEP
    lanes["run_index"][lane] = lanes["task_index"][lane] = lanes["grid_index"][lane] = NO_INDEX
    for axis in range(AXIS_COUNT):
        lanes["episode_reals"][axis, lane], lanes["stride"][axis, lane] = IDLE_STATE, 0
        lanes["scale"][axis, lane] = lanes["shift"][axis, lane] = 0.0


@inline_function
def remove_lane(lanes: Lanes, lane: int) -> None:
    """Move the last active lane's episode to `lane`, and deactivate the last. The caller reloads `lane`'s config."""
    last = lanes.active_count = lanes.active_count - 1
    for row in range(len(lanes.episode_reals)):
        lanes.episode_reals[row, lane] = lanes.episode_reals[row, last]
    for row in range(len(lanes.episode_ints)):
        lanes.episode_ints[row, lane] = lanes.episode_ints[row, last]
    deactivate_lane(lanes, last)


@functools.cache
def _make_idle_lanes() -> NDArray[np.uint8]:
    lanes = np.zeros(1, LANES)
    lanes["physics"], lanes["options_index"] = 1.0, NO_INDEX
    lanes["lane_bit"] = ONE << np.arange(LANE_COUNT, dtype=np.uint64)
    deactivate_lane(lanes[0], slice(None))  # type: ignore[arg-type]
    return lanes.view(np.uint8)


def create_lanes(config: Config) -> NDArray[Any]:
    """Return an array of one `LANES` record, in which every lane is idle."""
    lanes = allocate_aligned(1, LANES, np.empty)
    lanes.view(np.uint8)[:] = _make_idle_lanes()
    lanes["semi_implicit"], lanes["fused_uniform"] = config.kinematics_integrator != "euler", uses_fused_uniform(config)
    return lanes


def activate_lanes(lanes: NDArray[Any], lane_count: int, queue_size: int) -> None:
    """Mark idle lanes as done, so that each takes a run from the queue in the first iteration."""
    lanes["lane_count"], lanes["active_count"], lanes["done_mask"] = lane_count, lane_count, 2**lane_count - 1
    lanes["queue_size"] = queue_size


def run_loop(loop: Callable[..., int], *arguments: Any, on_progress: Callable[[], None]) -> None:
    """Call a loop until its queue is empty, in calls that are short enough for progress and Ctrl-C."""
    iteration_count = ITERATIONS_PER_CALL
    while iteration_count == ITERATIONS_PER_CALL:
        iteration_count = loop(*arguments, ITERATIONS_PER_CALL)
        on_progress()
