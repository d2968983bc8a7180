"""The memory of a batch: how many runs fit in one, and the allocation of their tables and buffers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.bins import Uniform
from fastcart.config.core import ENV_OPTIONS, OPTIONS, Config
from fastcart.config.expressions import Expression
from fastcart.config.notation import FrozenArray
from fastcart.config.schedules import INVERSE_VISITS
from fastcart.kernels.rng import create_streams
from fastcart.learners.base import NEVER, BatchLimits, Ints, RunSet, SpawnKey
from fastcart.learners.runs import drop_duplicates
from fastcart.learners.tabular.lanes import uses_fused_uniform
from fastcart.learners.tabular.layout import LANE_COUNT, NO_INDEX, TABLE, Tables
from fastcart.learners.tabular.skip_ahead import make_jump_table
from fastcart.learners.tabular.tables import PAGE_SLOTS, TIED, initialize_tables
from fastcart.utils.memory import allocate_aligned

# Batches this small reuse each other's memory, where larger ones get fresh pages from the operating system.
PREFERRED_BATCH_BYTES = 2**25
PREFERRED_MIN_RUNS = 512  # With fewer, lanes are idle for too much of the batch's end.
BATCH_BYTES = 2**28  # for the runs of a batch, unless that leaves lanes empty
MAX_BATCH_BYTES = 2**30  # for the tables and trajectories of a batch, unless one run needs more
# Upper bounds, which include the copies that the driver makes.
LANE_BYTES, RECORD_BYTES, EPISODE_BYTES, AUC_EPISODE_BYTES, CHECK_BYTES = 2**19, 1024, 8, 32, 128
MIN_DEFAULT_EPISODE_STEPS = 7  # With Gymnasium's physics, no pole falls sooner.
PHYSICS_OPTIONS = tuple(name for name in ENV_OPTIONS if name not in ("max_episode_steps", "arithmetic"))
MAX_INDEX = 2**31 - 1  # Lanes hold indices as int32.
MIN_PAGED_STATES = 1024
# Rough costs in nanoseconds, which decide whether tables are paged and how long a batch may be. They affect no result.
STEP_COST, PAGED_STEP_COST, STATE_COST, RANDOM_STATE_COST, CHECKED_STATE_COST = 4.0, 0.6, 1.5, 6.0, 0.7
TYPICAL_EPISODE_STEPS = 50


def records_trajectories(config: Config) -> bool:
    return config.algorithm == "monte-carlo" or config.trace_decay is not None


def has_reward_expression(config: Config) -> bool:
    return any(
        isinstance(reward, Expression) for reward in (config.step_reward, config.fall_reward, config.limit_reward)
    )


def _pad_to_odd_multiple(count: Any, unit: int) -> Any:
    """Round up to an odd number of cache lines, so that equal offsets of consecutive runs use different cache sets."""
    return unit * ((count // unit + 1) | 1)


def _get_bytes_per_slot(config: Config) -> int:
    table_count = 2 if config.algorithm == "double-q" else 1
    arrays_per_table = 2 if config.alpha == INVERSE_VISITS else 1
    return 16 * table_count * arrays_per_table + (17 if config.algorithm == "monte-carlo" else 4)


def _get_episode_bound(config: Config) -> int:
    """Return the most episodes that a run can finish."""
    if config.total_timesteps is None:
        return config.max_episodes or NEVER
    has_default_physics = all(getattr(config, name) == OPTIONS[name].default for name in PHYSICS_OPTIONS)
    min_length = min(config.max_episode_steps, MIN_DEFAULT_EPISODE_STEPS if has_default_physics else 1)
    return min(config.max_episodes or NEVER, config.total_timesteps // min_length)


def compute_batch_limits(config: Config) -> BatchLimits:
    """Return the limits of a batch, for the worst case that its runs use every page, step and episode."""
    state_count = math.prod(config.shape[:-1])
    working_bytes = RECORD_BYTES + _get_bytes_per_slot(config) * _pad_to_odd_multiple(state_count, PAGE_SLOTS)
    trajectory_steps = config.max_episode_steps + 16 if records_trajectories(config) else 0
    working_bytes += (16 if has_reward_expression(config) else 8) * trajectory_steps
    max_episodes = _get_episode_bound(config)
    max_steps = min((config.max_episodes or NEVER) * config.max_episode_steps, config.total_timesteps or NEVER)
    check_count = max(max_episodes // (config.check_every or NEVER), max_steps // (config.check_every_steps or NEVER))
    episode_bytes = EPISODE_BYTES if config.total_timesteps is None else EPISODE_BYTES + AUC_EPISODE_BYTES
    run_bytes = working_bytes + episode_bytes * max_episodes + CHECK_BYTES * check_count

    lane_count = max(1, min(LANE_COUNT, MAX_BATCH_BYTES // working_bytes))
    preferred_runs = max(PREFERRED_MIN_RUNS, PREFERRED_BATCH_BYTES // run_bytes)
    max_runs = max(lane_count, min(preferred_runs, BATCH_BYTES // run_bytes))
    evaluation_episodes = config.eval_episodes + (check_count + config.has_checks) * config.check_episodes
    nanoseconds = STEP_COST * (max_steps + evaluation_episodes * config.max_episode_steps) + STATE_COST * state_count
    return BatchLimits(
        lane_count=lane_count,
        max_runs=max_runs,
        max_bytes=LANE_BYTES + 16 * trajectory_steps + max_runs * run_bytes,
        seconds_per_run=1e-9 * nanoseconds,
    )


def should_page_tables(config: Config, state_count: float) -> bool:
    """Return whether passes over a whole table would cost more than translating the slot of every step."""
    step_count = min(TYPICAL_EPISODE_STEPS * (config.max_episodes or NEVER), config.total_timesteps or NEVER)
    check_interval = TYPICAL_EPISODE_STEPS * config.check_every if config.check_every else config.check_every_steps
    state_cost = STATE_COST + CHECKED_STATE_COST * step_count / (check_interval or NEVER)
    if isinstance(config.initial_q, Uniform):
        state_cost += RANDOM_STATE_COST
    return state_count >= MIN_PAGED_STATES and state_cost * state_count > PAGED_STEP_COST * step_count


def assign_offsets(sizes: Ints, scratch_size: int, name: str) -> tuple[Ints, int]:
    """Return the start of each of consecutive regions that follow a scratch region, and the total size."""
    ends = scratch_size + sizes.cumsum()
    total = int(ends[-1])
    if 4 * total > MAX_INDEX:
        raise ValueError(f"a batch of {len(sizes):,} runs needs {total:,} {name}, which is too many; use fewer runs")
    return ends - sizes, total


def _get_initial_interval(config: Config) -> tuple[float, float]:
    match config.initial_q:
        case Uniform(low, high):
            return low, high
        case float(value):
            return value, value
    return 0.0, 0.0


def allocate_tables(runs: RunSet, state_counts: Ints, paged: bool) -> Tables:
    """Return initialized tables, in which run `i` has `state_counts[i]` states."""
    config = runs.configs[0]
    # A cache line holds 4 slots. The padding includes the extra slot of a folded table with an odd state count.
    sizes = _pad_to_odd_multiple(state_counts, PAGE_SLOTS if paged else 4)
    offsets, slot_count = assign_offsets(sizes, PAGE_SLOTS, "table slots")
    records = np.zeros(len(offsets), TABLE)
    records["grid_index"], records["state_count"], records["offset"] = runs.config_indices, state_counts, offsets
    records["middle_slot"] = np.where(state_counts % 2, offsets, NO_INDEX)
    records["is_finite"] = True
    intervals = list(map(_get_initial_interval, drop_duplicates(runs.configs, "initial_q")))
    has_initial_values = any(map(any, intervals))
    if has_initial_values:
        records["initial_low"], records["initial_high"] = np.take(intervals, runs.config_indices, 0, mode="clip").T
    second_table_offset = _pad_to_odd_multiple(2 * slot_count, 8) if config.algorithm == "double-q" else 0
    value_count = second_table_offset + 2 * slot_count

    allocate = np.empty if paged else np.zeros  # A page is initialized when it is first used.
    arrays: dict[str, NDArray[Any]] = {"q": allocate_aligned(value_count, np.float64, allocate)}
    if config.alpha == INVERSE_VISITS:
        arrays["update_counts"] = allocate_aligned(value_count, np.float64, allocate)
    if config.has_checks:
        arrays["checkpoints"], arrays["visited"] = allocate(slot_count, np.uint8), allocate(slot_count, np.uint8)
    if config.algorithm == "monte-carlo":
        arrays["behavior_codes"] = allocate(slot_count, np.uint8) if paged else np.full(slot_count, TIED, np.uint8)
        arrays["next_stale_slots"] = np.empty(slot_count, np.int32)
        arrays["preferences"] = allocate(0 if config.temperature is None else slot_count)
    if paged:
        arrays["page_table"] = np.zeros(slot_count // PAGE_SLOTS, np.int32)
        arrays["page_owners"] = np.empty(slot_count // PAGE_SLOTS, np.int32)
        # Idle lanes observe virtual slot 0, which maps to a scratch slot. 0 itself would mean a missing page.
        arrays["page_table"][0], arrays["page_owners"][0] = 1, 1
    if isinstance(config.initial_q, FrozenArray):
        arrays["initial_q"] = np.array(config.initial_q).ravel()
    if any(low < high for low, high in intervals):
        records["init_rng"], arrays["jumps"] = create_streams(runs.seeds, SpawnKey.INITIALIZATION), make_jump_table()

    tables = Tables(
        records=records,
        policies=allocate(slot_count, np.uint8),
        second_table_offset=second_table_offset,
        mirror=config.mirror,
        fused_uniform=uses_fused_uniform(config),
        **arrays,
    )
    if paged or "initial_q" in arrays or has_initial_values:
        initialize_tables(tables)
    return tables


def get_trajectory_sizes(max_episode_steps: Ints) -> Ints:
    """Return room for a visit per step and for the action that is selected after the last."""
    return _pad_to_odd_multiple(max_episode_steps, 8)  # type: ignore[no-any-return]
