"""The training environments, and the memory that the training kernels share."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.cartpole.physics import (
    State,
    exact_step,
    fast_step_precomputed,
    is_terminal,
)
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.rewards import read_reward, run_reward_program, select_by_outcome
from fastcart.kernels.rng import advance_xoshiro, draw_uniform
from fastcart.kernels.simd import Ints, Mask
from fastcart.learners.base import NEVER
from fastcart.learners.neural.adam import ADAM_FIELDS
from fastcart.learners.neural.layout import (
    ACTION,
    DISCOUNT,
    DONE,
    NEXT_OBSERVATION,
    OBSERVATION_SIZE,
    REWARD,
    Floats,
)
from fastcart.learners.runs import BOOTSTRAP, Record, record_episode

ENV = np.dtype([("state", "f8", OBSERVATION_SIZE), ("length", "i8")])  # A length of 0 means that it needs a reset.
NEURAL_RUN_FIELDS = [
    *ADAM_FIELDS,
    ("sampling_rng", "u8", 4),  # the PCG64 stream of minibatches
    ("sample_count", "i8"),  # in the current rollout
    ("pending_updates", "i8"),  # gradient steps that are due before the next environment step
]


class Memory(NamedTuple):
    """The arrays of a batch."""

    # By config.
    options: Any
    tasks: Any
    registers: NDArray[np.float64]  # of the reward program, with a last axis of one lane
    # By run.
    runs: Any
    envs: Any
    lengths: NDArray[np.int32]
    parameters: Floats  # of the acting network, then of the target network or the critic
    moments: Floats
    samples: Floats  # the replay buffer or the rollout
    # Shared by the runs, which train one after another.
    instructions: NDArray[np.int32]
    gradients: Floats
    indices: NDArray[np.int32]
    outputs: Floats
    single_values: Floats  # by layer and unit, for `run_single_forward`
    is_episodic: bool  # A rollout is one episode.


@inline_function
def advance_state(state: State, push_right: Mask, task: Record) -> State:
    """Return the next state in the task's arithmetic."""
    return exact_step(state, push_right, task) if task.is_exact else fast_step_precomputed(state, push_right, task)


@inline_function
def draw_random_bits(run: Record) -> Ints:
    """Return the next 32 bits of the run's exploration stream."""
    rng = run.exploration_rng
    bits, rng[0], rng[1], rng[2], rng[3] = advance_xoshiro(rng[0], rng[1], rng[2], rng[3])
    return bits


@inline_function
def get_step_budget(options: Record) -> int:
    """Return the steps that schedules span: `total_timesteps`, or else the most that `max_episodes` can take."""
    if options.total_timesteps == NEVER:
        return int(options.max_episodes * options.max_episode_steps)
    return int(options.total_timesteps)


@inline_function
def apply_annealing(value: float, is_annealed: bool, options: Record, steps: int) -> float:
    """Return `value`, or if it `is_annealed`, its value after `steps` steps of a linear decay to 0 over the budget."""
    remaining = 1.0 - steps / get_step_budget(options) if is_annealed else 1.0
    return value * remaining if remaining > 0.0 else 0.0  # Several environments can outlast a budget in episodes.


@inline_function
def is_paused(run: Record) -> Mask:
    """Return whether the run has ended or reached its pause point, with no gradient step pending."""
    is_due = (run.steps >= run.pause_steps) | (run.episodes >= run.pause_episodes) | (run.stopped > 0)
    return (run.diverged > 0) | (is_due & (run.pending_updates == 0))


@inline_function
def is_log_full(run: Record, options: Record, capacity: int, env_count: int) -> Mask:
    """Return whether one step of each environment could finish more episodes than `capacity`."""
    return (
        (run.episodes + env_count > capacity) & (options.max_episodes > capacity) & (options.total_timesteps > capacity)
    )


@inline_function
def reset_if_done(env: Record, run: Record, task: Record) -> None:
    """Draw a start state if the environment has no episode in progress."""
    for axis in range(OBSERVATION_SIZE if env.length == 0 else 0):
        env.state[axis] = draw_uniform(run.reset_rng, task.start_low, task.start_high, task.is_uniform_fused)


@inline_function
def step_environment(memory: Memory, run_index: int, env: Record, push_right: bool, sample: Floats) -> None:
    """Take one step, write the transition to `sample`, and update the run's totals."""
    run = memory.runs[run_index]
    options, task = memory.options[run.config_index], memory.tasks[run.config_index]
    state = env.state[0], env.state[1], env.state[2], env.state[3]
    next_state = advance_state(state, push_right, task)
    run.steps += 1
    env.length += 1
    terminated, truncated = is_terminal(next_state, task), env.length == task.max_episode_steps

    registers = memory.registers[run.config_index]
    if len(memory.instructions) > 0:
        run_reward_program(memory.instructions, registers, 0, next_state, push_right, env.length)
    for axis in range(OBSERVATION_SIZE):
        sample[axis], sample[NEXT_OBSERVATION + axis], env.state[axis] = state[axis], next_state[axis], next_state[axis]
    bootstraps = select_by_outcome(terminated, truncated, options.on_fall, options.on_limit, BOOTSTRAP) == BOOTSTRAP
    sample[ACTION], sample[REWARD] = push_right, read_reward(registers, 0, terminated, truncated)
    sample[DISCOUNT], sample[DONE] = options.gamma if bootstraps else 0.0, terminated | truncated
    if not math.isfinite(sample[REWARD]):
        run.diverged = 1
    if terminated | truncated:
        record_episode(run, options.stop, memory.lengths[run_index], env.length, terminated)
        env.length = 0
