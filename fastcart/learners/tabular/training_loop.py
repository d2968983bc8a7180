"""The training loop.

One run is a chain of dependent operations, which leaves most of a CPU idle. So the loop advances many runs in
lockstep. An iteration is a sequence of stages, each a short loop over slices of lanes that the CPU overlaps.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels.cartpole.binning import BinGrid
from fastcart.kernels.compiler import has_avx512, inline_function, kernel
from fastcart.kernels.simd import find_highest_bit, iter_lane_slices
from fastcart.learners.runs import record_episode
from fastcart.learners.tabular import lambda_returns, monte_carlo, one_step, scheduling
from fastcart.learners.tabular.discretization import find_slots, has_one_grid
from fastcart.learners.tabular.dynamics import has_one_physics, is_terminated, make_outcome_stage, make_physics_stage
from fastcart.learners.tabular.lanes import remove_lane
from fastcart.learners.tabular.layout import NO_INDEX, ONE, Lanes, Tables, TrainingBuffers
from fastcart.learners.tabular.policy import draw_random_bits
from fastcart.learners.tabular.rewards import make_reward_stage
from fastcart.learners.tabular.tables import allocate_missing_pages, prefetch_table, translate_slots

type Method = Literal["one-table", "double-q", "monte-carlo", "lambda-returns"]


class LoopVariant(NamedTuple):
    """What a loop is compiled for. Everything else is a run-time parameter."""

    method: Method
    exact: bool
    single_lane: bool  # For a single run, scalar code has a lower latency.
    # Adds what costs compile time or speed: physics, bins and rewards per lane, pages, and the rarer rules.
    extended: bool


def needs_extended_loop(tasks: NDArray[Any], grid: BinGrid, tables: Tables) -> bool:
    """Return whether the lanes differ in physics or bins, or their tables are paged."""
    return len(tables.page_table) > 0 or not (has_one_physics(tasks) and has_one_grid(grid))


class SliceWidths(NamedTuple):
    """The lanes per slice in each stage, as measured fastest."""

    physics: int
    terminal: int
    step_count: int
    observation: int
    reward: int
    table: int
    backward: int


def get_slice_widths(exact: bool, single_lane: bool) -> SliceWidths:
    if single_lane:
        return SliceWidths(physics=1, terminal=1, step_count=1, observation=1, reward=1, table=1, backward=1)
    if has_avx512():
        return SliceWidths(physics=32, terminal=32, step_count=32, observation=32, reward=64, table=16, backward=8)
    return SliceWidths(
        physics=32 if exact else 8, terminal=4, step_count=8, observation=16, reward=32, table=8, backward=4
    )


def _make_episode_end_stage(variant: LoopVariant, backward_width: int) -> Callable[..., None]:
    is_monte_carlo, has_backward_pass = variant.method == "monte-carlo", variant.method == "lambda-returns"
    start_backward_pass = lambda_returns.make_backward_start(variant.extended)
    advance_backward_passes = lambda_returns.make_backward_stage(variant.extended, backward_width)

    @inline_function
    def on_episode_end(lanes: Lanes, lane: int, buffers: TrainingBuffers, tables: Tables) -> None:
        """Continue a lane with its run's next episode or with another run, or else deactivate it."""
        run_index, needs_run = uint64(lanes.run_index[lane]), True
        if lanes.run_index[lane] != NO_INDEX:
            run, length, terminated = buffers.runs[run_index], lanes.steps[lane], is_terminated(lanes, lane)
            run.steps += length - run.episode_steps
            run.episode_steps = length
            if terminated or length == lanes.max_episode_steps[lane]:
                stop_rule, run.episode_steps = buffers.options[uint64(run.config_index)].stop, 0
                record_episode(run, stop_rule, buffers.lengths[run_index], length, terminated)
                if is_monte_carlo:
                    monte_carlo.learn_from_returns(lanes, lane, run, buffers, tables)
                if has_backward_pass:
                    start_backward_pass(lanes, lane, run, buffers, tables.q)
            needs_run = has_backward_pass or scheduling.is_paused(run)
            if needs_run:
                scheduling.store_run(lanes, lane, run)
        if has_backward_pass:
            advance_backward_passes(lanes, buffers, tables)

        if needs_run:
            has_next_run = lanes.queue_size > 0
            if has_next_run:
                lanes.queue_size -= 1
                run_index = uint64(buffers.queue[lanes.queue_size])
                scheduling.load_run(lanes, lane, buffers.runs[run_index], run_index)
                scheduling.load_table(lanes, lane, tables.records[run_index], run_index)
                if not has_backward_pass:  # Those runs return to a lane after every episode.
                    prefetch_table(tables.q, tables.records[run_index])
            else:
                remove_lane(lanes, lane)
            if lanes.run_index[lane] != NO_INDEX:
                scheduling.load_config(lanes, lane, buffers.runs[lanes.run_index[lane]].config_index, buffers)
            if not has_next_run:
                return
        scheduling.begin_episode(lanes, lane, buffers.runs[run_index], buffers)

    return on_episode_end


def _make_table_stage(method: Method, extended: bool, width: int) -> Callable[..., None]:
    """Return the stage that selects each lane's next action, and that makes the one-step updates."""
    is_monte_carlo, has_backward_pass = method == "monte-carlo", method == "lambda-returns"
    process_slice = {
        "one-table": one_step.make_one_table_stage,
        "double-q": one_step.make_double_q_stage,
        "monte-carlo": monte_carlo.make_acting_stage,
        "lambda-returns": lambda_returns.make_acting_stage,
    }[method](extended)

    @inline_function
    def process_tables(lanes: Lanes, lane_count: int, buffers: TrainingBuffers, tables: Tables) -> None:
        if is_monte_carlo:
            for i in iter_lane_slices(lane_count, width):
                process_slice(lanes, i, tables.behavior_codes, tables.preferences)
        elif has_backward_pass:
            for i in iter_lane_slices(lane_count, width):
                process_slice(lanes, i, tables.q)
        else:
            if extended and lanes.skips_updates:
                for i in iter_lane_slices(lane_count, width):
                    one_step.skip_updates(lanes, i)
            if extended and len(tables.update_counts):
                for i in iter_lane_slices(lane_count, width):
                    one_step.set_inverse_visit_alphas(lanes, i, tables.update_counts)
            for i in iter_lane_slices(lane_count, width):
                process_slice(lanes, i, tables.q, buffers.registers)

    return process_tables


@functools.cache
def make_training_loop(variant: LoopVariant) -> Callable[[TrainingBuffers, Tables, int], int]:
    """Return the kernel of a variant."""
    method, exact, single_lane, extended = variant
    is_monte_carlo, has_backward_pass = method == "monte-carlo", method == "lambda-returns"
    widths = get_slice_widths(exact, single_lane)
    physics_width, observation_width, table_width = widths.physics, widths.observation, widths.table
    step_lanes = make_physics_stage(exact, single_lane)
    on_episode_end = _make_episode_end_stage(variant, widths.backward)
    find_done_lanes = make_outcome_stage(extended, widths.terminal, widths.step_count)
    compute_rewards = make_reward_stage(widths.reward, table_width)
    process_tables = _make_table_stage(method, extended, table_width)

    def train_lanes(buffers: TrainingBuffers, tables: Tables, max_iterations: int) -> int:
        """Return the number of iterations. Unless it is below `max_iterations`, call again to continue."""
        lanes = buffers.lanes[0]
        done_mask = lanes.done_mask
        for iteration in range(max_iterations):
            for i in iter_lane_slices(1 if single_lane else lanes.active_count, physics_width):
                step_lanes(lanes, i, i if extended else 0)
                if has_backward_pass:  # These scalar stores often miss the cache, which the physics hides.
                    lambda_returns.record_actions(lanes, i, buffers.trajectories)

            # The scalar work that the last iteration left comes here, where it overlaps with the physics.
            if is_monte_carlo:
                monte_carlo.record_visits(lanes, buffers.trajectories, tables.behavior_codes, tables.q)
            while done_mask:  # From the highest lane, because removing a lane moves a higher one down.
                lane = find_highest_bit(done_mask)
                done_mask ^= ONE << lane
                on_episode_end(lanes, lane, buffers, tables)
                if lanes.active_count == 0:
                    return iteration
                if has_backward_pass and lanes.queue_size and lanes.active_count < lanes.lane_count:
                    done_mask |= ONE << uint64(lanes.active_count)
                    lanes.active_count += 1

            lane_count = 1 if single_lane else lanes.active_count
            for i in iter_lane_slices(lane_count, observation_width):
                draw_random_bits(lanes, i)
            done_mask = find_done_lanes(lanes, lane_count)
            for i in iter_lane_slices(lane_count, observation_width):
                find_slots(lanes, i, i if extended else 0, buffers.grid.edges)
            if extended and len(tables.page_table):
                missing_mask = uint64(0)
                for i in iter_lane_slices(lane_count, table_width):
                    missing_mask |= translate_slots(lanes, i, tables.page_table)
                allocate_missing_pages(lanes, missing_mask, tables)
            if extended and len(buffers.instructions):
                compute_rewards(lanes, lane_count, buffers)
            process_tables(lanes, lane_count, buffers, tables)
            if len(tables.visited):
                for i in iter_lane_slices(lane_count, table_width):
                    tables.visited[lanes.slot[i]] = 1
            if single_lane and len(buffers.observations):
                for axis in range(4):
                    buffers.observations[iteration, axis] = np.float32(lanes.episode_reals[axis, 0])
        lanes.done_mask = done_mask
        return max_iterations

    return kernel(train_lanes, *variant)
