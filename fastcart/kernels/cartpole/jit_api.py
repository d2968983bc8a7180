"""The compiled functions of `fastcart.jit`. Users' code calls them directly, so they validate their input."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np

from fastcart.kernels.cartpole.binning import BinGrid, find_state_index
from fastcart.kernels.cartpole.physics import Physics, exact_step, is_terminal, make_physics
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rng import scale_unit
from fastcart.utils import platform

type State = tuple[float, float, float, float]

DEFAULT_PHYSICS = make_physics()
IS_UNIFORM_FUSED = platform.is_numpy_uniform_fused()


class Bins(NamedTuple):
    """The result of `jit.bins`. `cells` is the number of cells."""

    cells: int
    grid: BinGrid


def _compile_public[Function: Callable[..., Any]](function: Function) -> Function:
    # Not cached: callers choose the signatures, and their own cache entries contain this code.
    return cast(Function, numba.njit(fastmath=False, forceinline=True, error_model="numpy")(function))


@inline_function
def _convert_state(state: State) -> State:
    if len(state) != 4:
        raise ValueError("state must have four values")
    x, x_dot, theta, theta_dot = state
    return np.float64(x), np.float64(x_dot), np.float64(theta), np.float64(theta_dot)


@_compile_public
def reset(rng: np.random.Generator, low: float = -0.05, high: float = 0.05) -> State:
    """Draw a start state.

    Args:
        rng: With `np.random.default_rng(seed)`, the states are those of `env.reset(seed=seed)` and later resets.
            The module `np.random` works too, also in compiled code, which cannot create a generator.
        low: The lower bound of all four values.
        high: Their upper bound.

    Returns:
        The position, velocity, angle and angular velocity.

    Raises:
        ValueError: If a bound is not finite, or `low` exceeds `high`.
    """
    if not 0 <= high - low < np.inf:
        raise ValueError("low and high must be finite, and low no more than high")
    # `rng.uniform` may have been compiled with a caller's `fastmath`.
    lower, upper = np.float64(low), np.float64(high)
    x = scale_unit(rng.random(), lower, upper, IS_UNIFORM_FUSED)
    x_dot = scale_unit(rng.random(), lower, upper, IS_UNIFORM_FUSED)
    theta = scale_unit(rng.random(), lower, upper, IS_UNIFORM_FUSED)
    return x, x_dot, theta, scale_unit(rng.random(), lower, upper, IS_UNIFORM_FUSED)


@_compile_public
def step(state: State, action: int, physics: Physics = DEFAULT_PHYSICS) -> tuple[State, bool]:
    """Advance a state by one time step.

    Args:
        state: The position, velocity, angle and angular velocity.
        action: 0 pushes the cart left, and 1 right.
        physics: The result of `jit.physics`.

    Returns:
        The next state, and whether it is terminal. The caller enforces any time limit.

    Raises:
        ValueError: If `action` is not 0 or 1, or `state` does not have four values.
    """
    if action != 0 and action != 1:
        raise ValueError("action must be 0 or 1")
    next_state = exact_step(_convert_state(state), action == 1, physics)
    return next_state, bool(is_terminal(next_state, physics))


@_compile_public
def cell(state: State, bins: Bins) -> int:
    """Find the cell that contains a state.

    Args:
        state: The position, velocity, angle and angular velocity.
        bins: The result of `jit.bins`.

    Returns:
        An index below `bins.cells`, with the first dimension varying slowest.

    Raises:
        ValueError: If `state` does not have four values.
    """
    return int(find_state_index(_convert_state(state), bins.grid, 0))
