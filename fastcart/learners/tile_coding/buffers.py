"""Allocate the buffers of a batch, and write each run's options and initial weights to them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.bins import Uniform
from fastcart.config.core import Config
from fastcart.config.option import ONE_TABLE_ALGORITHMS
from fastcart.config.tile_coding import MAX_TILINGS, count_trajectory_steps, get_weights_shape
from fastcart.kernels import opcodes
from fastcart.learners.base import Floats, RunSet, SpawnKey
from fastcart.learners.episodes import create_generator
from fastcart.learners.greedy_loop import encode_tasks
from fastcart.learners.runs import SKIP, ZERO, RunTable, get_step_decay
from fastcart.learners.tile_coding.layout import (
    LANE_COUNT,
    NARROW_FIELDS,
    PHYSICS_FIELDS,
    WIDE_FIELDS,
    BatchBuffers,
    BatchParams,
    Trajectories,
)
from fastcart.learners.tile_coding.tiles import add_lane_axis, compute_thresholds, make_tile_rows, view_weights
from fastcart.utils import platform
from fastcart.utils.memory import allocate_aligned


def count_weights(config: Config) -> int:
    return math.prod(get_weights_shape(config))


def create_weights(runs: RunSet, tilings: int) -> Floats:
    """Return a row of initial weights for each run. A row may be longer than its run needs."""
    # A row is an odd number of cache lines, so that the same tile of different runs maps to different cache sets.
    row_size = 8 * (math.ceil(max(map(count_weights, runs.configs)) / 8) | 1)
    if row_size * len(runs.seeds) >= 2**31:
        raise ValueError(f"a batch holds fewer than 2**31 weights, but {len(runs.seeds):,} runs need {row_size:,} each")
    weights = allocate_aligned((len(runs.seeds), row_size), np.float64)
    for row, config_index, seed in zip(weights, runs.config_indices.tolist(), runs.seeds.tolist(), strict=True):
        config = runs.configs[config_index]
        match config.initial_q:
            case Uniform(low, high):
                units = create_generator(seed, SpawnKey.INITIALIZATION).random(get_weights_shape(config))
                view_weights(row, config)[...] = (low + (high - low) * units) / tilings
            case float(value) if value:
                row[:] = value / tilings
    return weights


def make_batch_params(
    configs: Sequence[Config], instructions: NDArray[np.int32], registers: Floats, tilings: int
) -> BatchParams:
    config = configs[0]
    return BatchParams(
        tilings=tilings,
        thresholds=compute_thresholds(tilings),
        instructions=instructions,
        algorithm=ONE_TABLE_ALGORITHMS.index(config.algorithm),
        checks_rewards=len(instructions) > 0 or not np.isfinite(registers).all(),
        is_greedy=all(each.temperature is None and each.ties != "random" and each.epsilon == 0 for each in configs),
        is_softmax=config.temperature is not None,
        has_random_ties=config.ties == "random",
        decays_per_step=config.epsilon_per == "step",
        semi_implicit=config.kinematics_integrator != "euler",
        is_uniform_fused=config.arithmetic == "exact" and platform.is_numpy_uniform_fused(),
    )


def _encode_runs(runs: RunSet, table: RunTable, grids: NDArray[Any], trajectory_steps: int) -> NDArray[Any]:
    """Return the saved record of each new run."""
    options, tasks = table.options[runs.config_indices], encode_tasks(runs.configs)[runs.config_indices]
    values = {name: tasks[name] for name in (*PHYSICS_FIELDS, "max_episode_steps")}
    values |= {name: grids[name][..., 0] for name in grids.dtype.names or ()}
    values["epsilon_decay"], values["epsilon_slope"], values["epsilon_floor"] = runs.expand(get_step_decay).T
    values |= {
        "gamma": options["gamma"],
        "trace_decay": options["trace_decay"],
        "fall_discount": np.where(options["on_fall"] == ZERO, 0.0, options["gamma"]),
        "limit_discount": np.where(options["on_limit"] == ZERO, 0.0, options["gamma"]),
        "skips_fall": options["on_fall"] == SKIP,
        "skips_limit": options["on_limit"] == SKIP,
        "exploration_rng": table.records["exploration_rng"],
        "run_index": np.arange(len(grids)),
        "trajectory_start": np.arange(len(grids)) * trajectory_steps,
        "base_index": values["first_index"],
        "step": np.array(-1),
    }
    saved = np.zeros(len(grids), add_lane_axis([*WIDE_FIELDS, *NARROW_FIELDS], 1))
    for name, value in values.items():
        saved[name][..., 0] = value
    return saved


def allocate_buffers(
    runs: RunSet,
    table: RunTable,
    weights: Floats,
    grids: NDArray[Any],
    registers: Floats,
    tilings: int,
    single_lane: bool,
) -> BatchBuffers:
    run_count, initial_registers = len(runs.seeds), registers[runs.config_indices]
    trajectory_steps = max(map(count_trajectory_steps, runs.configs))
    trajectory_size = run_count * trajectory_steps
    lanes, passes = (allocate_aligned(1, add_lane_axis([*WIDE_FIELDS, *NARROW_FIELDS], LANE_COUNT)) for _ in range(2))
    saved = _encode_runs(runs, table, grids, trajectory_steps)
    saved["step_reward"][:, 0] = initial_registers[:, opcodes.STEP_REWARD]
    tile_shape = (MAX_TILINGS, 1) if single_lane else (tilings, LANE_COUNT)
    return BatchBuffers(
        lanes=lanes,
        lane_words=(lanes.view(np.uint64), lanes.view(np.uint32)),
        passes=passes,
        registers=allocate_aligned((initial_registers.shape[1], LANE_COUNT), np.float64),
        saved=saved,
        saved_words=(saved[:, None].view(np.uint64), saved[:, None].view(np.uint32)),
        initial_registers=initial_registers,
        tiles=(make_tile_rows(*tile_shape), make_tile_rows(*tile_shape)),
        weights=weights.reshape(-1),
        visited=np.zeros(weights.size // 2 if runs.configs[0].has_checks else 0, np.bool_),
        trajectories=Trajectories(np.zeros(trajectory_size, np.int64), np.zeros(trajectory_size)),
        waiting_runs=np.empty(LANE_COUNT, np.int64),
    )
