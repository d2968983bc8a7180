"""The obvious Numba loop: one run after another, in float64, with libm's sine and cosine.

It does a little less than an exact port would: start states and exploration share one SplitMix64 stream, bins come
from multiplying the float64 state, and the compiler may reorder and fuse the arithmetic.
"""

import math
from typing import cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .recipe import NEVER, Recipe

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.1
HALF_LENGTH = 0.5
FORCE = 10.0
TAU = 0.02
X_LIMIT = 2.4
ANGLE_LIMIT = math.radians(12)
TIME_LIMIT = 500
CHECK_EPISODES = 10
ONE = np.uint64(1)
ALGORITHMS = ("q-learning", "monte-carlo", "lambda-returns")
Q_LEARNING, MONTE_CARLO, LAMBDA_RETURNS = range(3)

type State = tuple[float, float, float, float]
type Physics = tuple[float, float] | None
type Counts = tuple[int, int, int, int]


def compile_function[F](function: F) -> F:
    return cast(F, njit(function, fastmath=True, error_model="numpy", forceinline=True))


def train(recipe: Recipe, seeds: int) -> NDArray[np.int32]:
    """Return episode lengths of shape (seeds, episodes), zero after a stop."""
    lengths = np.zeros((seeds, len(recipe.epsilon)), np.int32)
    scales = tuple(count / (2 * bound) for count, bound in zip(recipe.bins, recipe.bounds, strict=True))
    window, mean = recipe.stop or NEVER
    required_sum = window * min(float(mean), TIME_LIMIT + 1.0)  # Finite, because fastmath assumes no infinities.
    rule = ALGORITHMS.index(recipe.algorithm), recipe.alpha, recipe.gamma, recipe.trace_decay, recipe.initial_range
    _train(lengths, rule, recipe.bins, scales, recipe.physics, recipe.epsilon, window, required_sum, recipe.check_every)
    return lengths


@compile_function
def draw_uniform(stream: np.uint64) -> tuple[np.uint64, float]:
    """Advance SplitMix64 (Steele, Lea and Flood, 2014), and draw from [0, 1)."""
    stream += np.uint64(0x9E3779B97F4A7C15)
    bits = (stream ^ (stream >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return stream, float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@compile_function
def draw_start_state(stream: np.uint64) -> tuple[np.uint64, State]:
    stream, a = draw_uniform(stream)
    stream, b = draw_uniform(stream)
    stream, c = draw_uniform(stream)
    stream, d = draw_uniform(stream)
    return stream, (0.1 * a - 0.05, 0.1 * b - 0.05, 0.1 * c - 0.05, 0.1 * d - 0.05)


@compile_function
def step_physics(state: State, push_right: bool, physics: Physics = None) -> State:
    """Return the next state. Without `physics`, Numba compiles the default constants in."""
    length, force = (HALF_LENGTH, FORCE) if physics is None else physics
    x, x_dot, theta, theta_dot = state
    sin, cos = math.sin(theta), math.cos(theta)
    specific_force = ((force if push_right else -force) + POLE_MASS * length * theta_dot**2 * sin) / TOTAL_MASS
    theta_acc = (GRAVITY * sin - cos * specific_force) / (length * (4 / 3 - POLE_MASS * cos * cos / TOTAL_MASS))
    x_acc = specific_force - POLE_MASS * length * theta_acc * cos / TOTAL_MASS
    return x + TAU * x_dot, x_dot + TAU * x_acc, theta + TAU * theta_dot, theta_dot + TAU * theta_acc


@compile_function
def is_terminal(state: State) -> bool:
    return abs(state[0]) > X_LIMIT or abs(state[2]) > ANGLE_LIMIT


@compile_function
def _find_row(state: State, bins: Counts, scales: tuple[float, ...]) -> np.uint64:
    """Return the state's row in the flat table. It is unsigned, which spares Numba's test for a negative index."""
    state_index = 0
    for axis in range(4):
        count = bins[axis]
        state_index = state_index * count + min(max(int(state[axis] * scales[axis] + count / 2), 0), count - 1)
    return np.uint64(2 * state_index)


@compile_function
def _count_greedy_steps(q: NDArray[np.float64], bins: Counts, scales: tuple[float, ...], physics: Physics) -> int:
    stream, step_count = np.uint64(0), 0
    for _ in range(CHECK_EPISODES):
        stream, state = draw_start_state(stream)
        for _ in range(TIME_LIMIT):
            row = _find_row(state, bins, scales)
            state = step_physics(state, q[row + ONE] > q[row], physics)
            step_count += 1
            if is_terminal(state):
                break
    return step_count


@compile_function
def _train(
    lengths: NDArray[np.int32],
    rule: tuple[int, float, float, float, float],
    bins: Counts,
    scales: tuple[float, ...],
    physics: Physics,
    epsilons: NDArray[np.float64],
    window: int,
    required_sum: float,
    check_every: int,
) -> None:
    algorithm, alpha, gamma, trace_decay, initial_range = rule
    q = np.empty(2 * bins[0] * bins[1] * bins[2] * bins[3])
    best_q = np.empty_like(q)
    is_updated = np.zeros(q.size if algorithm == MONTE_CARLO else 0, np.bool_)
    trajectory = np.empty(TIME_LIMIT, np.uint64)
    returns = np.cumsum(gamma ** np.arange(TIME_LIMIT))  # by the number of steps that follow

    for seed in range(len(lengths)):
        stream = np.uint64(seed)
        if initial_range:
            for index in range(len(q)):
                stream, unit = draw_uniform(stream)
                q[index] = initial_range * unit
        else:
            q[:] = 0.0
        window_sum = best_steps = 0
        for episode, epsilon in enumerate(epsilons):
            stream, state = draw_start_state(stream)
            row = _find_row(state, bins, scales)
            for step in range(TIME_LIMIT):
                stream, unit = draw_uniform(stream)
                push_right = unit < epsilon / 2 if unit < epsilon else q[row + ONE] > q[row]
                entry = row + np.uint64(push_right)
                state = step_physics(state, push_right, physics)
                row = _find_row(state, bins, scales)
                terminated = is_terminal(state)
                if algorithm == Q_LEARNING:
                    target = 1.0 if terminated else 1.0 + gamma * max(q[row], q[row + ONE])
                    q[entry] += alpha * (target - q[entry])
                else:
                    trajectory[step] = entry
                if terminated:
                    break
            length = step + 1

            if algorithm == MONTE_CARLO:
                for step in range(length):
                    entry = trajectory[step]
                    step_size = alpha * (not is_updated[entry])  # A branch here would often be mispredicted.
                    q[entry] += step_size * (returns[np.uint64(length - 1 - step)] - q[entry])
                    is_updated[entry] = True
                for step in range(length):
                    is_updated[trajectory[step]] = False
            elif algorithm == LAMBDA_RETURNS:
                target = 1.0 if terminated else 1.0 + gamma * max(q[row], q[row + ONE])
                for step in range(length - 1, -1, -1):
                    entry = trajectory[np.uint64(step)]
                    q[entry] += alpha * (target - q[entry])
                    target = 1.0 + gamma * ((1 - trace_decay) * max(q[entry], q[entry ^ ONE]) + trace_decay * target)

            if check_every and (episode + 1) % check_every == 0:
                check_steps = _count_greedy_steps(q, bins, scales, physics)
                if check_steps >= best_steps:
                    best_steps = check_steps
                    for index in range(len(q)):  # Numba's slice assignment is slower.
                        best_q[index] = q[index]
            lengths[seed, episode] = length
            window_sum += length - (lengths[seed, episode - window] if episode >= window else 0)
            if episode + 1 >= window and window_sum >= required_sum:
                break
