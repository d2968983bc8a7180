"""Q-learning in JAX over gymnax's CartPole, vmapped over seeds and held to one core.

Where its work differs from Gymnasium's: the physics and the tables are float32, and start states and exploration
come from a 32-bit hash of the seed and a shared counter, so a run depends on its batch. Bins, alpha and gamma
are compiled in, so each recipe and each number of seeds costs a compile.

It calls gymnax's `step_env`, because `step` draws a new start on every step. Episodes are closed once a block
instead, and a lane idles for the rest of the block in which its episode ends. That costs less than the
bookkeeping it saves. Idle steps make no update and count in no length.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments.classic_control.cartpole import CartPole, EnvParams, EnvState
from jax import Array, lax
from numpy.typing import NDArray

from .affinity import pin_to_one_core
from .recipe import NEVER, Recipe, Stop

LANE_COUNT = 2048  # Runs that advance together.
BLOCK_STEPS = 8  # Steps between resets.
BLOCKS_PER_SLICE = 128  # Blocks before the lanes go to the runs with the fewest episodes.
PADDING = 8  # Rows between tables, or every table maps to the same cache sets.
COMPILER_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Keeps the barriers in place, without which XLA repeats the physics in each fusion that reads it.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}

ENV = CartPole()
PARAMS = EnvParams()


class Rule(NamedTuple):
    """The part of a recipe that is compiled in."""

    bins: tuple[int, ...]
    bounds: tuple[float, ...]
    alpha: float
    gamma: float
    stop: Stop

    @property
    def rows(self) -> int:
        return math.prod(self.bins) + PADDING


class Runs(NamedTuple):
    """The state of each run. `window_sum` sums the stop rule's window, and a stop uses up the episodes."""

    seed: Array
    state: EnvState
    episode: Array
    window_sum: Array


class BlockState(NamedTuple):
    """What changes within a block. `values` is the pair at `row`, carried to save a second gather."""

    q: Array
    state: EnvState
    row: Array
    values: tuple[Array, Array]
    is_active: Array


def train(recipe: Recipe, seeds: int) -> NDArray[np.int16]:
    """Return episode lengths of shape (seeds, episodes), zero after a stop."""
    if recipe.algorithm != "q-learning":
        raise ValueError(f"algorithm must be 'q-learning' for the JAX peer, but is {recipe.algorithm!r}")
    rule = Rule(recipe.bins, recipe.bounds, recipe.alpha, recipe.gamma, recipe.stop or NEVER)
    with pin_to_one_core(), jax.default_device(jax.devices("cpu")[0]):
        return np.asarray(_train(rule, seeds, recipe.epsilon.astype(np.float32)))


@partial(jax.jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def _train(rule: Rule, seeds: int, epsilons: Array) -> Array:
    def train_time_slice(carry: tuple[Array, Array, Runs, Array]) -> tuple[Array, Array, Runs, Array]:
        q, lengths, runs, counter = carry
        # Selecting the runs with the fewest episodes makes all runs end together, so that few lanes idle at the end.
        _, selected = lax.top_k(-runs.episode.astype(jnp.float32), min(LANE_COUNT, seeds))
        batch = jax.tree.map(lambda field: field[selected], runs)
        q, lengths, batch, counter = lax.fori_loop(
            0, BLOCKS_PER_SLICE, lambda _, carry: _train_block(rule, epsilons, *carry), (q, lengths, batch, counter)
        )
        return q, lengths, jax.tree.map(lambda field, new: field.at[selected].set(new), runs, batch), counter

    seed = jnp.arange(seeds)
    runs = Runs(seed, _draw_start_state(seed, jnp.uint32(0)), jnp.zeros_like(seed), jnp.zeros_like(seed))
    q = jnp.zeros(2 * seeds * rule.rows)  # Flat, which XLA scatters into much faster than into rows.
    lengths = jnp.zeros((epsilons.size, seeds), jnp.int16)
    _, lengths, _, _ = lax.while_loop(
        lambda carry: carry[2].episode.min() < epsilons.size, train_time_slice, (q, lengths, runs, jnp.uint32(4))
    )
    return lengths.T


def _train_block(
    rule: Rule, epsilons: Array, q: Array, lengths: Array, runs: Runs, counter: Array
) -> tuple[Array, Array, Runs, Array]:
    """Play a block of steps, then record and restart the episodes that ended in it."""
    seed, state, episode, window_sum = runs
    epsilon = epsilons.at[episode].get(mode="clip")
    row = _find_row(rule, seed, state)
    _, (q, state, _, _, is_active) = lax.while_loop(
        lambda carry: carry[0] < BLOCK_STEPS,
        lambda carry: (carry[0] + 1, _train_step(rule, seed, epsilon, counter + carry[0], carry[1])),
        (jnp.uint32(0), BlockState(q, state, row, _gather_pair(q, row), jnp.ones_like(seed, bool))),
    )

    window, mean = rule.stop
    lengths = lengths.at[episode, seed].set(jnp.int16(state.time), mode="drop", wrap_negative_indices=False)
    oldest = lengths.at[episode - window, seed].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    window_sum = jnp.where(is_active, window_sum, window_sum + state.time - oldest)
    episode += ~is_active
    episode = jnp.where((episode >= window) & (window_sum >= mean * window), epsilons.size, episode)
    state = jax.tree.map(partial(jnp.where, is_active), state, _draw_start_state(seed, counter + BLOCK_STEPS))
    return q, lengths, Runs(seed, state, episode, window_sum), counter + BLOCK_STEPS + 4


def _train_step(rule: Rule, seed: Array, epsilon: Array, counter: Array, block_state: BlockState) -> BlockState:
    q, state, row, values, is_active = block_state
    q_left, q_right = values
    unit = _draw_uniform(seed, counter)
    action = jnp.where(unit < epsilon, unit < epsilon / 2, q_right > q_left).astype(jnp.int32)
    action = _add_barrier(action)

    _, next_state, *_ = jax.vmap(partial(ENV.step_env, None, params=PARAMS))(state, action)
    next_state = _add_barrier(next_state.replace(time=state.time + is_active))
    terminated = ENV.is_terminal(next_state.replace(time=0), PARAMS)
    next_row = _add_barrier(_find_row(rule, seed, next_state))
    next_values = _gather_pair(q, next_row)

    target = 1 + jnp.where(terminated, 0, rule.gamma * jnp.maximum(*next_values))
    increment = jnp.where(is_active, rule.alpha * (target - jnp.where(action, q_right, q_left)), 0)
    increment = _add_barrier(increment)
    q = q.at[row + action].add(increment, mode="promise_in_bounds", wrap_negative_indices=False)
    q_left, q_right = (next_values[a] + jnp.where(next_row + a == row + action, increment, 0) for a in (0, 1))
    return BlockState(q, next_state, next_row, (q_left, q_right), is_active & ~ENV.is_terminal(next_state, PARAMS))


def _add_barrier[T](value: T) -> T:
    """Have XLA compute a value once, whatever reads it."""
    return lax.optimization_barrier(value)  # type: ignore[no-any-return, no-untyped-call]


def _gather_pair(q: Array, row: Array) -> tuple[Array, Array]:
    q_left, q_right = q.reshape(-1, 2).at[row >> 1].get(mode="promise_in_bounds", wrap_negative_indices=False).T
    return q_left, q_right


def _find_row(rule: Rule, seed: Array, state: EnvState) -> Array:
    """Find where each run's row begins in the flat array of all the tables."""
    state_index = jnp.zeros_like(seed)
    observation = state.x, state.x_dot, state.theta, state.theta_dot
    for value, count, bound in zip(observation, rule.bins, rule.bounds, strict=True):
        position = value * (count / (2 * bound)) + count / 2
        state_index = state_index * count + jnp.clip(position, 0, count - 1).astype(jnp.int32)
    return 2 * (seed * rule.rows + state_index)


def _draw_start_state(seed: Array, counter: Array) -> EnvState:
    """Draw what gymnax's `reset_env` draws, from four consecutive counter values."""
    x, x_dot, theta, theta_dot = (0.1 * _draw_uniform(seed, counter + axis) - 0.05 for axis in range(4))
    return EnvState(time=jnp.zeros_like(seed), x=x, x_dot=x_dot, theta=theta, theta_dot=theta_dot)


def _draw_uniform(seed: Array, counter: Array) -> Array:
    """Draw from [0, 1). JAX's own generators would take longer than the rest of the step."""
    bits = _hash_bits(seed.astype(jnp.uint32) * np.uint32(0x9E3779B9) + _hash_bits(counter))
    return (bits >> 8).astype(jnp.int32) * 2.0**-24


def _hash_bits(bits: Array) -> Array:
    """Hash 32 bits with Chris Wellons's lowbias32."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits ^ (bits >> 16)
