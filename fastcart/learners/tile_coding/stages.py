"""The stages of a training step, each of which works on the slice of lanes `i`."""

from fastcart.kernels.cartpole.physics import State
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl import exploration, rewards, targets
from fastcart.kernels.rng import advance_xoshiro
from fastcart.kernels.simd import LaneSlice, Mask, Reals, where
from fastcart.learners.runs import Record
from fastcart.learners.tile_coding.layout import Q_LEARNING, SARSA, BatchBuffers, BatchParams


@inline_function
def get_state(lanes: Record, i: LaneSlice) -> State:
    return lanes.state[0][i], lanes.state[1][i], lanes.state[2][i], lanes.state[3][i]


@inline_function
def apply_step(lanes: Record, i: LaneSlice, next_state: State, terminated: Mask) -> None:
    """Store a step's outcome. A lane that starts an episode takes its start state instead."""
    step = lanes.step[i] + 1
    has_stepped = step > 0
    for axis in range(4):
        lanes.state[axis][i] = where(has_stepped, next_state[axis], lanes.start_state[axis][i])
    lanes.step[i], lanes.terminated[i], lanes.previous_action[i] = step, terminated & has_stepped, lanes.action[i]


@inline_function
def get_outcome(lanes: Record, i: LaneSlice) -> tuple[Mask, Mask]:
    """Return whether the latest step terminated its episode, and whether it reached the time limit."""
    return lanes.terminated[i] > 0, lanes.step[i] == lanes.max_episode_steps[i]


@inline_function
def compute_reward(buffers: BatchBuffers, params: BatchParams, i: LaneSlice) -> None:
    """Run the reward program for the latest step, and record whether its reward is finite."""
    lanes, registers = buffers.lanes[0], buffers.registers
    step, (terminated, truncated) = lanes.step[i], get_outcome(lanes, i)
    rewards.run_reward_program(params.instructions, registers, i, get_state(lanes, i), lanes.action[i] > 0, step)
    lanes.reward[i] = reward = rewards.read_reward(registers, i, terminated, truncated)
    lanes.reward_check[i] = lanes.reward_check[i] + where(step > 0, 0.0 * reward, 0.0)


@inline_function
def prepare_exploration(lanes: Record, params: BatchParams, i: LaneSlice) -> None:
    """Decay epsilon, and draw the random bits for the new observation."""
    if params.decays_per_step:
        epsilon = lanes.epsilon[i]
        decayed = exploration.decay_epsilon(
            epsilon, lanes.epsilon_decay[i], lanes.epsilon_slope[i], lanes.epsilon_floor[i]
        )
        lanes.epsilon[i] = where(lanes.step[i] > 0, decayed, epsilon)
    rng = lanes.exploration_rng
    words = advance_xoshiro(rng[0][i], rng[1][i], rng[2][i], rng[3][i])
    lanes.random_bits[i], rng[0][i], rng[1][i], rng[2][i], rng[3][i] = words


@inline_function
def select_action(lanes: Record, params: BatchParams, i: LaneSlice) -> None:
    q_left, q_right, random_bits = lanes.q_left[i], lanes.q_right[i], lanes.random_bits[i]
    if params.is_greedy:
        action = exploration.select_greedy_action(q_left, q_right)
    elif params.is_softmax:
        probability = exploration.compute_softmax_probability(q_left, q_right, lanes.temperature[i])
        action = exploration.sample_action(probability, random_bits)
    else:
        action = exploration.select_greedy_action(q_left, q_right)
        if params.has_random_ties:
            action = exploration.break_tie(action, q_left == q_right, random_bits)
        threshold = exploration.compute_threshold(lanes.epsilon[i])
        action = exploration.select_epsilon_greedy_action(action, random_bits, threshold)
    lanes.action[i] = action


@inline_function
def compute_bootstrap(
    lanes: Record, params: BatchParams, i: LaneSlice, q_left: Reals, q_right: Reals, next_action: Mask
) -> Reals:
    if params.algorithm == Q_LEARNING:
        return targets.compute_q_learning_bootstrap(q_left, q_right, next_action, lanes.epsilon[i])
    if params.algorithm == SARSA:
        return targets.compute_sarsa_bootstrap(q_left, q_right, next_action, lanes.epsilon[i])
    if params.is_softmax:
        probability = exploration.compute_softmax_probability(q_left, q_right, lanes.temperature[i])
        return targets.compute_expected_value(q_left, q_right, probability)
    return targets.compute_expected_sarsa_bootstrap(q_left, q_right, next_action, lanes.epsilon[i])


@inline_function
def compute_target(buffers: BatchBuffers, params: BatchParams, i: LaneSlice) -> Reals:
    """Return the one-step target of the latest step."""
    lanes = buffers.lanes[0]
    terminated, truncated = get_outcome(lanes, i)
    reward = rewards.read_reward(buffers.registers, i, terminated, truncated)
    discount = rewards.select_by_outcome(
        terminated, truncated, lanes.fall_discount[i], lanes.limit_discount[i], lanes.gamma[i]
    )
    bootstrap = compute_bootstrap(lanes, params, i, lanes.q_left[i], lanes.q_right[i], lanes.action[i] > 0)
    return targets.compute_td_target(reward, discount, bootstrap)


@inline_function
def compute_increment(buffers: BatchBuffers, params: BatchParams, i: LaneSlice, tilings: int) -> None:
    """Compute what a one-step update adds to each active weight of the previous observation and action."""
    lanes = buffers.lanes[0]
    increment = lanes.alpha[i] / tilings * (compute_target(buffers, params, i) - lanes.action_value[i])
    terminated, truncated = get_outcome(lanes, i)
    is_skipped = rewards.select_by_outcome(terminated, truncated, lanes.skips_fall[i], lanes.skips_limit[i], 0) > 0
    lanes.increment[i] = where(is_skipped | (lanes.step[i] <= 0), 0.0, increment)
