"""Episodes of a policy that runs in Python: all advance together, with one call of the policy per step."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcart.config.core import Config
from fastcart.kernels.cartpole.physics import Physics, is_terminal, make_physics, step
from fastcart.kernels.compiler import kernel
from fastcart.learners.base import ProgressCallback, SpawnKey
from fastcart.utils import validation

type PolicyFunction = Callable[[NDArray[np.float32]], ArrayLike]


def get_physics(config: Config) -> Physics:
    return make_physics(
        gravity=config.gravity,
        masspole=config.masspole,
        masscart=config.masscart,
        length=config.length,
        force_mag=config.force_mag,
        tau=config.tau,
        x_threshold=config.x_threshold,
        theta_threshold_radians=config.theta_threshold_radians,
        semi_implicit=config.kinematics_integrator != "euler",
    )


def create_generator(seed: int, spawn_key: int) -> np.random.Generator:
    spawn_keys = () if spawn_key == SpawnKey.RESETS else (int(spawn_key),)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_keys))


def draw_start_states(config: Config, seed: int, spawn_key: int, count: int) -> NDArray[np.float64]:
    """Only exact arithmetic uses NumPy's `uniform`, whose rounding depends on the platform."""
    generator, (low, high) = create_generator(seed, spawn_key), config.start_bounds
    if config.arithmetic == "exact":
        return generator.uniform(low, high, (count, 4))
    return low + (high - low) * generator.random((count, 4))


@kernel
def _step_active_episodes(
    states: NDArray[np.float64],
    actions: NDArray[np.bool_],
    episode_indices: NDArray[np.int64],
    lengths: NDArray[np.int32],
    step_number: int,
    physics: Physics,
    exact: bool,
) -> int:
    """Advance each episode. Compact those that continue to the lowest indices, and return their count."""
    count = 0
    for n in range(len(states)):
        state = step((states[n, 0], states[n, 1], states[n, 2], states[n, 3]), actions[n], physics, exact)
        if is_terminal(state, physics):
            lengths[episode_indices[n]] = step_number
        else:
            states[count, 0], states[count, 1], states[count, 2], states[count, 3] = state
            episode_indices[count] = episode_indices[n]
            count += 1
    return count


def run_episodes(
    policy: PolicyFunction, config: Config, states: NDArray[np.float64], on_progress: ProgressCallback
) -> NDArray[np.int32]:
    """Return the length of an episode from each of the start states, which are overwritten."""
    physics, exact = get_physics(config), config.arithmetic == "exact"
    episode_indices, lengths = np.arange(len(states)), np.full(len(states), config.max_episode_steps, np.int32)
    for step_number in range(1, config.max_episode_steps + 1):
        actions = validate_actions(policy(states.astype(np.float32)), len(states))
        count = _step_active_episodes(states, actions, episode_indices, lengths, step_number, physics, exact)
        if not count:
            break
        states, episode_indices = states[:count], episode_indices[:count]
        on_progress()
    return lengths


def validate_actions(result: ArrayLike, count: int) -> NDArray[np.bool_]:
    """Return what a policy returned for `count` observations, as true for a push to the right."""
    actions = np.asarray(result)
    if actions.shape not in ((count,), (count, 1)):
        name = "for a batch of observations, the shape of the policy's actions"
        raise validation.make_value_error(name, f"be ({count},)", actions.shape)
    is_right: NDArray[np.bool_] = actions.ravel() == 1
    if actions.dtype != bool and (is_invalid := ~is_right & (actions.ravel() != 0)).any():
        raise validation.make_value_error("each of the policy's actions", "be 0 or 1", actions.ravel()[is_invalid][0])
    return is_right
