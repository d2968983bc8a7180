"""The obvious Numba loop for tile coding: one run after another, with the liberties of `obvious.py`.

It runs Q-learning that is greedy and penalized only for a fall, as the preset `tile-coding` is.
"""

import numpy as np

from .obvious import TIME_LIMIT, compile_function, draw_start_state, is_terminal, step_physics

TILINGS = 8  # a compile-time constant, so LLVM unrolls and vectorizes the loops over tilings
DISPLACEMENTS = (1, 3, 5, 7)


def train(config, seed_count: int) -> int:
    """Return the number of steps, including those of evaluations. A run stops once a periodic evaluation is perfect."""
    assert (config.tilings, config.epsilon, config.step_reward, config.fall_reward) == (TILINGS, 0, 0, -1)
    scales = tuple(count / (2 * bound) for count, bound in zip(config.bins, config.bounds, strict=True))
    counts = config.max_episodes, config.check_every or 0, config.check_episodes, config.eval_episodes
    return _train_runs(seed_count, config.bins, scales, config.alpha, config.gamma, config.trace_decay, counts)


@compile_function
def _locate_tiles(state, bins, scales, tiles):
    for tiling in range(TILINGS):
        index = tiling
        for axis in range(4):
            position = min(max(state[axis] * scales[axis] + bins[axis] / 2, 0.0), bins[axis] - 1e-9)
            offset = DISPLACEMENTS[axis] * tiling % TILINGS / TILINGS
            index = index * (bins[axis] + 1) + int(position + offset)
        tiles[tiling] = index


@compile_function
def _sum_weights(weights, tiles):
    q_left = q_right = 0.0
    for tiling in range(TILINGS):
        q_left += weights[tiles[tiling], 0]
        q_right += weights[tiles[tiling], 1]
    return q_left, q_right


@compile_function
def _update_weights(weights, tiles, action, target, alpha):
    """Return the two values after the update."""
    q_left, q_right = _sum_weights(weights, tiles)
    change = alpha * (target - (q_right if action else q_left))
    for tiling in range(TILINGS):
        weights[tiles[tiling], action] += change / TILINGS
    return (q_left, q_right + change) if action else (q_left + change, q_right)


@compile_function
def _count_greedy_steps(weights, bins, scales, tiles, episode_count):
    stream, step_count = np.uint64(2**32), 0
    for _ in range(episode_count):
        stream, state = draw_start_state(stream)
        for _ in range(TIME_LIMIT):
            _locate_tiles(state, bins, scales, tiles)
            q_left, q_right = _sum_weights(weights, tiles)
            state = step_physics(state, q_right > q_left)
            step_count += 1
            if is_terminal(state):
                break
    return step_count


@compile_function
def _train_runs(seed_count, bins, scales, alpha, gamma, trace_decay, counts):
    max_episodes, check_every, check_episodes, eval_episodes = counts
    weights = np.empty((TILINGS * (bins[0] + 1) * (bins[1] + 1) * (bins[2] + 1) * (bins[3] + 1), 2))
    tiles, actions = np.empty((TIME_LIMIT + 1, TILINGS), np.uint32), np.empty(TIME_LIMIT, np.uint8)
    step_count = 0
    for seed in range(seed_count):
        weights[:] = 0.0
        stream = np.uint64(seed)
        for episode in range(1, max_episodes + 1):
            stream, state = draw_start_state(stream)
            _locate_tiles(state, bins, scales, tiles[0])
            for step in range(TIME_LIMIT):
                q_left, q_right = _sum_weights(weights, tiles[step])
                actions[step] = q_right > q_left
                state = step_physics(state, q_right > q_left)
                _locate_tiles(state, bins, scales, tiles[step + 1])
                terminated = is_terminal(state)
                if trace_decay is None or terminated or step == TIME_LIMIT - 1:
                    target = -1.0 if terminated else gamma * max(_sum_weights(weights, tiles[step + 1]))
                if trace_decay is None:
                    _update_weights(weights, tiles[step], actions[step], target, alpha)
                if terminated:
                    break
            step_count += step + 1

            if trace_decay is not None:
                for earlier_step in range(step, -1, -1):
                    values = _update_weights(weights, tiles[earlier_step], actions[earlier_step], target, alpha)
                    target = gamma * ((1 - trace_decay) * max(values) + trace_decay * target)
            if check_every and episode % check_every == 0:
                check_steps = _count_greedy_steps(weights, bins, scales, tiles[0], check_episodes)
                step_count += check_steps
                if check_steps == check_episodes * TIME_LIMIT:
                    break
        step_count += _count_greedy_steps(weights, bins, scales, tiles[0], eval_episodes)
    return step_count
