"""The step of the single environment."""

import numpy as np
from numba import boolean, float32, float64
from numpy.typing import NDArray

from fastcart.kernels import FAST_ANGLE
from fastcart.kernels.cartpole.physics import Physics, is_terminal, step
from fastcart.kernels.compiler import inline_function, kernel

STEP_SIGNATURE = float64[::1], boolean, float64[::1], boolean, float64[::1], float32[::1]


@inline_function
def unpack_physics(fields: NDArray[np.float64]) -> Physics:
    """Return `Physics` from an array of its fields, which Numba unboxes much faster than a named tuple."""
    return Physics(
        fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6], fields[7], fields[8], fields[9] > 0
    )


def _step_single_env(
    physics_fields: NDArray[np.float64],
    exact: bool,
    state: NDArray[np.float64],
    push_right: bool,
    next_state: NDArray[np.float64],
    observation: NDArray[np.float32],
) -> bool:
    """Fill `next_state` and `observation`, and return whether the next state is terminal."""
    physics = unpack_physics(physics_fields)
    values = step((state[0], state[1], state[2], state[3]), push_right, physics, exact or abs(state[2]) > FAST_ANGLE)
    for axis in range(4):
        next_state[axis] = observation[axis] = values[axis]
    return bool(is_terminal(values, physics))


step_single_env = kernel(_step_single_env, nogil=False)  # Releasing the GIL would take longer than the step.
