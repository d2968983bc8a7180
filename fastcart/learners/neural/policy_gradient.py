"""PPO (Schulman et al., 2017), and REINFORCE with a learned baseline (Williams, 1992).

REINFORCE is the special case in which a rollout is one episode, `gae_lambda` is 1, and one gradient step uses it all.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function, kernel
from fastcart.kernels.rl.exploration import sample_action
from fastcart.kernels.rl.targets import compute_td_target
from fastcart.kernels.rng import Stream, draw_unit
from fastcart.learners.base import Ints
from fastcart.learners.neural.adam import apply_adam
from fastcart.learners.neural.environment import (
    Memory,
    apply_annealing,
    draw_random_bits,
    is_log_full,
    is_paused,
    reset_if_done,
    step_environment,
)
from fastcart.learners.neural.layout import (
    ACTION,
    ADVANTAGE,
    CHUNK_SIZE,
    DISCOUNT,
    DONE,
    INPUT_ROW,
    LANE_COUNT,
    LOSS_WEIGHT_ROW,
    NEXT_OBSERVATION,
    OBSERVATION,
    OBSERVATION_SIZE,
    OUTPUT_DELTA_ROW,
    OUTPUT_ROW,
    PROBABILITY,
    REWARD,
    TARGET,
    VALUE,
    Floats,
    Network,
)
from fastcart.learners.neural.losses import compute_policy_gradient, compute_probabilities, compute_value_gradient
from fastcart.learners.neural.network import (
    compute_outputs,
    get_lane_index,
    load_chunk,
    run_backward,
    run_forward,
    run_single_forward,
)
from fastcart.learners.neural.tiles import get_row, limit_code_size
from fastcart.learners.runs import Record

MAX_SINGLE_FORWARDS = 4  # Up to this many environments, a pass for each costs less than one with mostly empty lanes.


@kernel
def train_policy_gradient(memory: Memory, network: Network, queue: Ints, work_budget: int) -> int:
    """Train the queued runs until they pause, or for about `work_budget` block passes. Return how many paused."""
    limit_code_size()
    env_count = memory.envs.shape[1]
    env_block_count = (env_count + LANE_COUNT - 1) // LANE_COUNT
    for position in range(len(queue)):
        run_index = queue[position]
        run, rollout, parameters = memory.runs[run_index], memory.samples[run_index], memory.parameters[run_index]
        options, task = memory.options[run.config_index], memory.tasks[run.config_index]
        actor, critic = parameters[: network.parameter_count], parameters[network.parameter_count :]
        while not is_paused(run):
            if work_budget <= 0 or is_log_full(run, options, memory.lengths.shape[1], env_count):
                return position

            if run.pending_updates == 0:
                # Take a step in each environment, with actions sampled from the policy.
                for lane in range(env_count):
                    reset_if_done(memory.envs[run_index, lane], run, task)
                _compute_action_probabilities(network, parameters, memory.envs[run_index], memory.single_values)
                for lane in range(env_count):
                    right_probability = network.blocks[get_lane_index(network, OUTPUT_ROW + 1, lane)]
                    push_right = sample_action(right_probability, draw_random_bits(run))
                    sample = rollout[run.sample_count]
                    sample[PROBABILITY] = network.blocks[get_lane_index(network, OUTPUT_ROW + push_right, lane)]
                    step_environment(memory, run_index, memory.envs[run_index, lane], push_right, sample)
                    run.sample_count += 1
                    if run.stopped or run.episodes == options.max_episodes:
                        break
                work_budget -= 2 * env_block_count

                is_episode_over = rollout[run.sample_count - 1, DONE] > 0.0
                if is_episode_over if memory.is_episodic else run.sample_count == len(rollout):
                    _compute_advantages(memory, network, critic, rollout[: run.sample_count], options)
                    run.pending_updates = options.n_epochs * _count_minibatches(run, options)
            else:
                # Take a gradient step on the next minibatch. Each epoch starts with a shuffle.
                minibatch_count = _count_minibatches(run, options)
                start = -run.pending_updates % minibatch_count * options.batch_size
                if start == 0:
                    _fill_permutation(memory.indices, run.sample_count, minibatch_count > 1, run.sampling_rng)
                minibatch = memory.indices[start : min(start + options.batch_size, run.sample_count)]
                rollout_start = run.steps - run.sample_count
                clip_range = apply_annealing(options.clip_range, options.anneal_clip_range, options, rollout_start)
                learning_rate = apply_annealing(options.learning_rate, options.anneal_lr, options, rollout_start)
                _accumulate_gradients(network, actor, critic, memory.gradients, rollout, minibatch, options, clip_range)
                if not apply_adam(run, options, learning_rate, parameters, memory.moments[run_index], memory.gradients):
                    run.diverged = 1
                run.pending_updates -= 1
                if run.pending_updates == 0:
                    run.sample_count = 0
                work_budget -= 7 * (1 + len(minibatch) // LANE_COUNT)
    return len(queue)


@inline_function
def _count_minibatches(run: Record, options: Record) -> int:
    return int((run.sample_count - 1) // options.batch_size + 1)


@inline_function
def _compute_action_probabilities(network: Network, parameters: Floats, envs: Any, single_values: Floats) -> None:
    """Run the actor on each environment's state, and store the softmax of its logits in the output rows."""
    blocks, block_count = network.blocks, (len(envs) + LANE_COUNT - 1) // LANE_COUNT
    if len(envs) <= MAX_SINGLE_FORWARDS:
        for lane in range(len(envs)):
            logits = run_single_forward(network, parameters, envs[lane].state, single_values)
            blocks[get_lane_index(network, OUTPUT_ROW, lane)] = logits[0]
            blocks[get_lane_index(network, OUTPUT_ROW + 1, lane)] = logits[1]
    else:
        for lane in range(len(envs)):
            for axis in range(OBSERVATION_SIZE):
                blocks[get_lane_index(network, INPUT_ROW + axis, lane)] = envs[lane].state[axis]
        run_forward(network, parameters, block_count)
    for block in range(block_count):
        left = get_row(block * network.block_row_count + OUTPUT_ROW)
        right = get_row(block * network.block_row_count + OUTPUT_ROW + 1)
        blocks[left], blocks[right] = compute_probabilities(blocks[right] - blocks[left])


@inline_function
def _fill_permutation(indices: NDArray[np.int32], count: int, is_shuffled: bool, stream: Stream) -> None:
    """Fill `indices[:count]` with `range(count)`, shuffled or not, by the inside-out Fisher-Yates algorithm."""
    for i in range(count):
        j = int(draw_unit(stream) * (i + 1)) if is_shuffled else i
        indices[i] = indices[j]
        indices[j] = i


@inline_function
def _compute_advantages(memory: Memory, network: Network, critic: Floats, rollout: Floats, options: Record) -> None:
    """Store each sample's value, its generalized advantage estimate (Schulman et al., 2016) and the critic's target."""
    sample_count, env_count, indices, values = len(rollout), memory.envs.shape[1], memory.indices, memory.outputs
    for i in range(sample_count):
        indices[i] = i
    compute_outputs(network, critic, rollout, OBSERVATION, indices[:sample_count], values)

    # A sample's successor is `env_count` rows on. Only a sample without one needs a value for its next observation.
    last_count = 0
    for i in range(sample_count):
        rollout[i, VALUE], indices[last_count] = values[i, 0], i
        last_count += (rollout[i, DONE] > 0.0) | (i + env_count >= sample_count)
    compute_outputs(network, critic, rollout, NEXT_OBSERVATION, indices[:last_count], values)

    for i in range(sample_count - 1, -1, -1):
        if rollout[i, DONE] > 0.0 or i + env_count >= sample_count:
            last_count -= 1
            bootstrap_value = np.float64(values[last_count, 0])
        else:
            bootstrap_value = rollout[i + env_count, VALUE] + options.gae_lambda * rollout[i + env_count, ADVANTAGE]
        target = compute_td_target(rollout[i, REWARD], rollout[i, DISCOUNT], bootstrap_value)
        rollout[i, TARGET], rollout[i, ADVANTAGE] = target, target - rollout[i, VALUE]


@inline_function
def _compute_normalization(rollout: Floats, minibatch: NDArray[np.int32]) -> tuple[float, float]:
    """Return the mean of the advantages, and the reciprocal of their sample standard deviation plus 1e-8."""
    total, squares = 0.0, 0.0
    for i in range(len(minibatch)):
        total += rollout[minibatch[i], ADVANTAGE]
    mean = total / len(minibatch)
    for i in range(len(minibatch)):
        deviation = rollout[minibatch[i], ADVANTAGE] - mean
        squares += deviation * deviation
    return mean, 1.0 / (math.sqrt(squares / (len(minibatch) - 1)) + 1e-8)


@inline_function
def _accumulate_gradients(
    network: Network,
    actor: Floats,
    critic: Floats,
    gradients: Floats,
    rollout: Floats,
    minibatch: NDArray[np.int32],
    options: Record,
    clip_range: float,
) -> None:
    """Add the gradients of the minibatch's mean policy loss and mean value loss to `gradients`."""
    blocks, mean, scale = network.blocks, 0.0, 1.0
    if options.normalize_advantage and len(minibatch) > 1:
        mean, scale = _compute_normalization(rollout, minibatch)
    for start in range(0, len(minibatch), CHUNK_SIZE):
        block_count = load_chunk(network, rollout, OBSERVATION, REWARD, minibatch, start)

        run_forward(network, actor, block_count)
        for block in range(block_count):
            base = block * network.block_row_count
            delta = blocks[get_row(base + LOSS_WEIGHT_ROW)] * compute_policy_gradient(
                blocks[get_row(base + OUTPUT_ROW + 1)] - blocks[get_row(base + OUTPUT_ROW)],
                blocks[get_row(base + INPUT_ROW + ACTION)] > 0.0,
                blocks[get_row(base + INPUT_ROW + PROBABILITY)],
                (blocks[get_row(base + INPUT_ROW + ADVANTAGE)] - mean) * scale,
                clip_range,
                options.ent_coef,
            )
            blocks[get_row(base + OUTPUT_DELTA_ROW)], blocks[get_row(base + OUTPUT_DELTA_ROW + 1)] = -delta, delta
        run_backward(network, actor, gradients, block_count)

        run_forward(network, critic, block_count)
        for block in range(block_count):
            base = block * network.block_row_count
            delta = blocks[get_row(base + LOSS_WEIGHT_ROW)] * compute_value_gradient(
                blocks[get_row(base + OUTPUT_ROW)],
                blocks[get_row(base + INPUT_ROW + VALUE)],
                blocks[get_row(base + INPUT_ROW + TARGET)],
                options.clip_range_vf,
            )
            blocks[get_row(base + OUTPUT_DELTA_ROW)] = options.vf_coef * delta
            blocks[get_row(base + OUTPUT_DELTA_ROW + 1)] = 0.0
        run_backward(network, critic, gradients[network.parameter_count :], block_count)
