"""Deep Q-learning with a replay buffer and a target network (Mnih et al., 2015; van Hasselt et al., 2016)."""

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function, kernel
from fastcart.kernels.rl.exploration import compute_threshold, is_below_threshold, select_greedy_action
from fastcart.kernels.rl.targets import compute_double_q_bootstrap, compute_td_target
from fastcart.kernels.rng import draw_unit
from fastcart.kernels.simd import fma, prefetch, where
from fastcart.learners.base import Ints
from fastcart.learners.neural.adam import apply_adam
from fastcart.learners.neural.environment import (
    Memory,
    apply_annealing,
    draw_random_bits,
    get_step_budget,
    is_log_full,
    is_paused,
    reset_if_done,
    step_environment,
)
from fastcart.learners.neural.layout import (
    ACTION,
    CHUNK_SIZE,
    DISCOUNT,
    INPUT_ROW,
    LANE_COUNT,
    LOSS_WEIGHT_ROW,
    NEXT_OBSERVATION,
    OBSERVATION,
    OUTPUT_DELTA_ROW,
    OUTPUT_ROW,
    REWARD,
    TARGET,
    VALUE,
    Floats,
    Network,
)
from fastcart.learners.neural.losses import compute_td_gradient
from fastcart.learners.neural.network import (
    compute_outputs,
    load_chunk,
    run_backward,
    run_forward,
    run_single_forward,
)
from fastcart.learners.neural.tiles import get_row, limit_code_size
from fastcart.learners.runs import Record

HUBER = 1  # the code of `loss="huber"`
TARGET_VERSION = VALUE  # DQN's use of this column: the target network that TARGET was computed with, or -1
VERSION_MASK = 2**24 - 1  # Versions wrap where float32 stops being exact, which no sample stays long enough to see.


@kernel
def train_dqn(memory: Memory, network: Network, queue: Ints, work_budget: int) -> int:
    """Train the queued runs until they pause, or for about `work_budget` block passes. Return how many paused."""
    limit_code_size()
    for position in range(len(queue)):
        run_index = queue[position]
        run, env, replay_buffer = memory.runs[run_index], memory.envs[run_index, 0], memory.samples[run_index]
        options, task = memory.options[run.config_index], memory.tasks[run.config_index]
        online = memory.parameters[run_index][: network.parameter_count]
        target = memory.parameters[run_index][network.parameter_count :]
        while not is_paused(run):
            if work_budget <= 0 or is_log_full(run, options, memory.lengths.shape[1], 1):
                return position

            if run.pending_updates == 0:
                # Take an epsilon-greedy step, and store the transition.
                reset_if_done(env, run, task)
                random_bits = draw_random_bits(run)
                if is_below_threshold(random_bits, compute_threshold(_get_epsilon(run, options))):
                    push_right = (random_bits & 1) > 0
                else:
                    q_values = run_single_forward(
                        network, memory.parameters[run_index], env.state, memory.single_values
                    )
                    push_right = select_greedy_action(q_values[0], q_values[1])
                sample = replay_buffer[run.steps % len(replay_buffer)]
                step_environment(memory, run_index, env, push_right, sample)
                sample[TARGET_VERSION] = -1.0
                if run.steps > options.learning_starts and run.steps % options.train_freq == 0:
                    run.pending_updates = options.gradient_steps
                work_budget -= 1
            else:
                # Take a gradient step on a minibatch that is drawn with replacement.
                minibatch = memory.indices[: options.batch_size]
                for i in range(len(minibatch)):
                    minibatch[i] = int(draw_unit(run.sampling_rng) * min(run.steps, len(replay_buffer)))
                    prefetch(replay_buffer[minibatch[i]], 0)
                _compute_targets(memory, network, online, target, replay_buffer, run, options)
                _accumulate_gradients(network, online, memory.gradients, replay_buffer, minibatch, options)
                learning_rate = apply_annealing(options.learning_rate, options.anneal_lr, options, run.steps)
                if not apply_adam(run, options, learning_rate, online, memory.moments[run_index], memory.gradients):
                    run.diverged = 1
                run.pending_updates -= 1
                work_budget -= 5 * (1 + len(minibatch) // LANE_COUNT)

            is_learning = run.pending_updates == 0 and run.steps > options.learning_starts
            if is_learning and run.steps % options.target_update_interval == 0:
                _update_target_network(target, online, options.target_tau)
                work_budget -= 1
    return len(queue)


@inline_function
def _get_epsilon(run: Record, options: Record) -> float:
    duration = options.exploration_fraction * get_step_budget(options)
    start, end = options.exploration_initial_eps, options.exploration_final_eps
    return float(start + (end - start) * run.steps / duration if run.steps < duration else end)


@inline_function
def _compute_targets(
    memory: Memory, network: Network, online: Floats, target: Floats, samples: Floats, run: Record, options: Record
) -> None:
    """Store the TD target of each sample in the minibatch, unless the one that it has is still current."""
    batch_size, stale_count = options.batch_size, 0
    stale = memory.indices[batch_size:]
    version = ((run.steps - 1) // options.target_update_interval) & VERSION_MASK
    for i in range(batch_size):
        stale[stale_count] = index = memory.indices[i]
        stale_count += (options.double_q > 0) | (samples[index, TARGET_VERSION] != version)
        samples[index, TARGET_VERSION] = version
    stale, q_values = stale[:stale_count], memory.outputs
    selecting_values = q_values[batch_size * options.double_q :]
    compute_outputs(network, target, samples, NEXT_OBSERVATION, stale, q_values)
    if options.double_q:
        compute_outputs(network, online, samples, NEXT_OBSERVATION, stale, selecting_values)
    for i in range(stale_count):
        bootstrap_value = compute_double_q_bootstrap(
            selecting_values[i, 0], selecting_values[i, 1], q_values[i, 0], q_values[i, 1]
        )
        index = stale[i]
        samples[index, TARGET] = compute_td_target(samples[index, REWARD], samples[index, DISCOUNT], bootstrap_value)


@inline_function
def _accumulate_gradients(
    network: Network, online: Floats, gradients: Floats, samples: Floats, minibatch: NDArray[np.int32], options: Record
) -> None:
    """Add the gradient of the minibatch's mean TD loss to `gradients`."""
    blocks = network.blocks
    for start in range(0, len(minibatch), CHUNK_SIZE):
        block_count = load_chunk(network, samples, OBSERVATION, TARGET + 1, minibatch, start)
        run_forward(network, online, block_count)
        for block in range(block_count):
            base = block * network.block_row_count
            pushed_right = blocks[get_row(base + INPUT_ROW + ACTION)] > 0.0
            q_value = where(pushed_right, blocks[get_row(base + OUTPUT_ROW + 1)], blocks[get_row(base + OUTPUT_ROW)])
            delta = compute_td_gradient(q_value, blocks[get_row(base + INPUT_ROW + TARGET)], options.loss == HUBER)
            delta = delta * blocks[get_row(base + LOSS_WEIGHT_ROW)]
            blocks[get_row(base + OUTPUT_DELTA_ROW)] = where(pushed_right, 0.0, delta)
            blocks[get_row(base + OUTPUT_DELTA_ROW + 1)] = where(pushed_right, delta, 0.0)
        run_backward(network, online, gradients, block_count)


@inline_function
def _update_target_network(target: Floats, online: Floats, tau: float) -> None:
    """Move the target network toward the online one. With `tau` 1 this is a copy."""
    for row in range(len(target) // LANE_COUNT):
        target[get_row(row)] = fma(tau, online[get_row(row)], (1.0 - tau) * target[get_row(row)])
