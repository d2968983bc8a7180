"""How training runs enter and leave lanes, and start their episodes. This is the only scalar code that runs often."""

from numpy import uint64

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.exploration import compute_threshold
from fastcart.kernels.simd import Ints
from fastcart.learners.runs import ZERO, Record, read_schedule
from fastcart.learners.tabular.discretization import load_grid
from fastcart.learners.tabular.dynamics import load_task, reset_episode
from fastcart.learners.tabular.layout import Lanes, TrainingBuffers


@inline_function
def is_paused(run: Record) -> bool:
    """Return whether the run has stopped, or has reached a pause point or the end of its budget."""
    return bool((run.stopped > 0) | (run.episodes >= run.pause_episodes) | (run.steps >= run.pause_steps))


@inline_function
def load_config(lanes: Lanes, lane: int, config_index: int, buffers: TrainingBuffers) -> None:
    load_task(lanes, lane, buffers.tasks, config_index)
    load_grid(lanes, lane, buffers.grid, config_index)
    if lanes.options_index[lane] != config_index:
        options, decay = buffers.options[config_index], buffers.step_decays[config_index]
        lanes.options_index[lane], lanes.gamma[lane] = config_index, options.gamma
        lanes.on_fall[lane], lanes.on_limit[lane] = options.on_fall, options.on_limit
        lanes.fall_discount[lane] = 0.0 if options.on_fall == ZERO else options.gamma
        lanes.limit_discount[lane] = 0.0 if options.on_limit == ZERO else options.gamma
        lanes.epsilon_decay[lane], lanes.epsilon_slope[lane], lanes.epsilon_floor[lane] = decay[0], decay[1], decay[2]
        for register in range(len(buffers.registers)):
            buffers.registers[register, lane] = buffers.initial_registers[config_index, register]


@inline_function
def load_table(lanes: Lanes, lane: int, table: Record, table_index: Ints) -> None:
    lanes.table_index[lane], lanes.table_offset[lane] = table_index, table.offset
    lanes.middle_slot[lane] = table.middle_slot


@inline_function
def store_run(lanes: Lanes, lane: int, run: Record) -> None:
    """Save what a run needs to continue in any lane. The state has already been advanced by the selected action."""
    for index in range(4):
        run.exploration_rng[index], run.state[index] = lanes.rng_state[index, lane], lanes.episode_reals[index, lane]
    run.epsilon, run.q_index, run.q_value = lanes.epsilon[lane], lanes.q_index[lane], lanes.q_value[lane]
    run.trajectory_end = lanes.trajectory_cursor[lane]


@inline_function
def load_run(lanes: Lanes, lane: int, run: Record, run_index: Ints) -> None:
    """Load a new or paused run into `lane`."""
    for index in range(4):
        lanes.rng_state[index, lane], lanes.episode_reals[index, lane] = run.exploration_rng[index], run.state[index]
    lanes.epsilon[lane], lanes.q_index[lane], lanes.q_value[lane] = run.epsilon, run.q_index, run.q_value
    lanes.run_index[lane], lanes.steps[lane], lanes.is_active[lane] = run_index, run.episode_steps, 1
    lanes.trajectory_start[lane], lanes.trajectory_cursor[lane] = run.trajectory_start, run.trajectory_end


@inline_function
def begin_episode(lanes: Lanes, lane: int, run: Record, buffers: TrainingBuffers) -> None:
    """Start the run's next episode, or resume one that was paused."""
    options, task = buffers.options[uint64(run.config_index)], buffers.tasks[uint64(run.config_index)]
    lanes.alpha[lane] = read_schedule(buffers.schedules, options.alpha, run.episodes)
    lanes.temperature[lane] = read_schedule(buffers.schedules, options.temperature, run.episodes)
    if not lanes.decays_per_step or run.steps == 0:
        lanes.epsilon[lane] = read_schedule(buffers.schedules, options.epsilon, run.episodes)
    lanes.epsilon_threshold[lane] = compute_threshold(lanes.epsilon[lane])
    lanes.last_step[lane] = min(task.max_episode_steps, run.episode_steps + run.pause_steps - run.steps)
    if run.episode_steps == 0:
        lanes.trajectory_cursor[lane] = run.trajectory_start
        reset_episode(lanes, lane, run.reset_rng, task)
