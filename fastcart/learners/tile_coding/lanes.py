"""Moving runs between their saved records and the lanes, and what happens to one lane between steps."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rng import draw_uniform
from fastcart.learners.base import Floats
from fastcart.learners.runs import Record, read_schedule, record_episode
from fastcart.learners.tile_coding.layout import LANE_COUNT, NARROW_COUNT, WIDE_COUNT, BatchBuffers, BatchParams

IDLE_STATE = 0.125  # An inactive lane rests here, where exact arithmetic needs no call of the C library.


class RunArrays(NamedTuple):
    """The arrays of a `RunTable`."""

    records: NDArray[Any]
    options: NDArray[Any]
    schedules: Floats
    lengths: NDArray[np.int32]


@inline_function
def _copy_words(source: Any, source_start: int, source_stride: int, target: Any, start: int, stride: int) -> None:
    """Copy a run's fields between `lane_words` or `saved_words`. A stride is the number of lanes in a field."""
    for word in range(WIDE_COUNT):
        target[0][uint64(start + word * stride)] = source[0][uint64(source_start + word * source_stride)]
    for word in range(2 * WIDE_COUNT, 2 * WIDE_COUNT + NARROW_COUNT):
        target[1][uint64(start + word * stride)] = source[1][uint64(source_start + word * source_stride)]


@inline_function
def _get_saved_words(buffers: BatchBuffers, run_index: int) -> Any:
    return buffers.saved_words[0][run_index], buffers.saved_words[1][run_index]


@inline_function
def _load_registers(buffers: BatchBuffers, lane: int) -> None:
    registers = buffers.initial_registers[buffers.lanes[0].run_index[lane]]
    for register in range(len(registers)):
        buffers.registers[register, uint64(lane)] = registers[register]


@inline_function
def can_train(run: Record, runs: RunArrays) -> bool:
    is_paused = run.episodes >= min(run.pause_episodes, runs.lengths.shape[1]) or run.steps >= run.pause_steps
    return not (is_paused or run.stopped)


@inline_function
def _start_episode(lanes: Record, params: BatchParams, lane: int, run: Record, runs: RunArrays) -> None:
    options = runs.options[run.config_index]
    for axis in range(4):
        value = draw_uniform(run.reset_rng, options.start_low, options.start_high, params.is_uniform_fused)
        lanes.start_state[axis, lane] = value
    lanes.alpha[lane] = read_schedule(runs.schedules, options.alpha, run.episodes)
    lanes.temperature[lane] = read_schedule(runs.schedules, options.temperature, run.episodes)
    if run.episodes == 0 or not params.decays_per_step:
        lanes.epsilon[lane] = read_schedule(runs.schedules, options.epsilon, run.episodes)


@inline_function
def prepare_lane(lanes: Record, params: BatchParams, lane: int, runs: RunArrays) -> None:
    """Let a lane's run continue, with a new episode if it is between two."""
    run = runs.records[lanes.run_index[lane]]
    if lanes.step[lane] < 0:
        _start_episode(lanes, params, lane, run, runs)
    lanes.event_step[lane] = min(lanes.max_episode_steps[lane], run.pause_steps - run.completed_steps)


@inline_function
def finish_episode(lanes: Record, lane: int, runs: RunArrays) -> None:
    run_index = lanes.run_index[lane]
    run = runs.records[run_index]
    stop_rule = runs.options[run.config_index].stop
    record_episode(run, stop_rule, runs.lengths[run_index], lanes.step[lane], lanes.terminated[lane])
    run.completed_steps, lanes.step[lane] = run.steps, -1


@inline_function
def deactivate_lane(lanes: Record, lane: int) -> None:
    lanes.step[lane] = -(2**31)  # A lane with a negative step stays in its start state, and raises no event.
    for axis in range(4):
        lanes.start_state[axis, lane] = IDLE_STATE


@inline_function
def load_run(buffers: BatchBuffers, params: BatchParams, lane: int, run_index: int, runs: RunArrays) -> None:
    _copy_words(_get_saved_words(buffers, run_index), 0, 1, buffers.lane_words, lane, LANE_COUNT)
    _load_registers(buffers, lane)
    prepare_lane(buffers.lanes[0], params, lane, runs)


@inline_function
def unload_run(buffers: BatchBuffers, lane: int, last_lane: int) -> None:
    """Save the run in `lane`, and move that in `last_lane` there, so that the active lanes stay contiguous."""
    lanes = buffers.lanes[0]
    _copy_words(buffers.lane_words, lane, LANE_COUNT, _get_saved_words(buffers, lanes.run_index[lane]), 0, 1)
    _copy_words(buffers.lane_words, last_lane, LANE_COUNT, buffers.lane_words, lane, LANE_COUNT)
    _load_registers(buffers, lane)
    deactivate_lane(lanes, last_lane)


@inline_function
def _copy_pass(source: Record, index: int, passes: Record, lane: int) -> None:
    """Copy the fields that a backward pass reads, which are a fifth of a run's."""
    passes.run_index[lane], passes.pending_updates[lane] = source.run_index[index], source.pending_updates[index]
    passes.position[lane], passes.target[lane] = source.position[index], source.target[index]
    passes.alpha[lane], passes.gamma[lane] = source.alpha[index], source.gamma[index]
    passes.trace_decay[lane], passes.step_reward[lane] = source.trace_decay[index], source.step_reward[index]
    passes.epsilon[lane], passes.temperature[lane] = source.epsilon[index], source.temperature[index]
    for axis in range(4):
        passes.stride[axis, lane] = source.stride[axis, index]


@inline_function
def load_pass(buffers: BatchBuffers, lane: int, run_index: int) -> None:
    """Load a run's backward pass into a lane of `passes`. The pass changes nothing that must be saved."""
    _copy_pass(buffers.saved[run_index], 0, buffers.passes[0], lane)


@inline_function
def remove_pass(passes: Record, lane: int, last_lane: int) -> None:
    """Replace the pass in `lane` with that in `last_lane`, so that the active lanes stay contiguous."""
    _copy_pass(passes, last_lane, passes, lane)
    passes.pending_updates[last_lane] = 0
