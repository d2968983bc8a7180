"""The environment that `gym.make` returns."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv
from numpy import empty
from numpy.typing import NDArray

from fastcart.envs.snapshots import FLOAT64_TYPES, SingleEnvSnapshot, validate_arithmetic

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
INTEGER_TYPES = frozenset({int, np.int64})


class FastCartPoleEnv(CartPoleEnv):
    """Gymnasium's `CartPoleEnv` with a compiled `step`. Spaces, seeding, `reset` and rendering are inherited.

    Every step reads the attributes that Gymnasium's reads. NumPy computes in the precision of its operands and the
    kernel only in float64, so a state or a constant of another type, such as float32, runs Gymnasium's code.

    Args:
        sutton_barto_reward: Whether the reward is 0 per step and -1 on termination, instead of 1 per step.
        render_mode: None, "human" or "rgb_array".
        arithmetic: "exact" for Gymnasium's bits, or "fast" for polynomial sine and cosine.

    Raises:
        ValueError: If `arithmetic` is neither.
    """

    steps_beyond_terminated: Any
    arithmetic = "exact"
    _snapshot: SingleEnvSnapshot | None = None
    _kernel_state: NDArray[np.float64] | None = None  # the last state that the kernel wrote, which needs no check

    def __init__(
        self, sutton_barto_reward: bool = False, render_mode: str | None = None, arithmetic: str = "exact"
    ) -> None:
        super().__init__(sutton_barto_reward, render_mode)
        self.arithmetic = validate_arithmetic(arithmetic)

    def step(self, action: Any) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        """Push the cart left (0) or right (1).

        Returns:
            The observation, the reward, `terminated`, `truncated` and an empty info, as Gymnasium does.

        Raises:
            AssertionError: If `action` is not in `action_space`, or `reset` has not been called.
        """
        snapshot = self._snapshot
        if snapshot is None or not snapshot.has_same_physics(self):
            snapshot = self._snapshot = SingleEnvSnapshot(self)
        state, space = self.state, snapshot.action_space
        if state is not self._kernel_state:
            state = _convert_state(state)
        # `contains` would take as long as the rest of the step.
        is_standard = snapshot.has_standard_space and space.n is snapshot.n and space.start is snapshot.start
        is_valid = (is_standard and type(action) in INTEGER_TYPES and 0 <= action <= 1) or space.contains(action)
        # Gymnasium also raises the errors, and warns at the first step after termination.
        if not is_valid or state is None or snapshot.physics_fields is None or self.steps_beyond_terminated == 0:
            return super().step(action)  # type: ignore[no-untyped-call,no-any-return]

        next_state, observation = empty(4), empty(4, FLOAT32)
        push_right = bool(action == 1)
        terminated: bool = snapshot.kernel(
            snapshot.physics_fields, snapshot.is_exact, state, push_right, next_state, observation
        )
        self.state = self._kernel_state = next_state
        if not terminated:
            reward = 0.0 if self._sutton_barto_reward else 1.0
        elif self.steps_beyond_terminated is None:
            self.steps_beyond_terminated = 0
            reward = -1.0 if self._sutton_barto_reward else 1.0
        else:
            self.steps_beyond_terminated += 1
            reward = -1.0 if self._sutton_barto_reward else 0.0
        if self.render_mode == "human":
            self.render()  # type: ignore[no-untyped-call]
        return observation, reward, terminated, False, {}

    def __getstate__(self) -> dict[str, Any]:
        """Omit pygame's objects, which cannot be pickled, and the cached values. All are recreated on demand."""
        return vars(self) | dict.fromkeys(["screen", "clock", "surf", "_snapshot", "_kernel_state"])


def _convert_state(state: Any) -> NDArray[np.float64] | None:
    """Return the state as a float64 array, or None if Gymnasium would not compute on it in float64."""
    if type(state) is np.ndarray:
        is_float64 = state.dtype == FLOAT64 and state.shape == (4,)
    else:
        is_float64 = type(state) in (tuple, list) and len(state) == 4 and FLOAT64_TYPES.issuperset(map(type, state))
    return np.array(state, FLOAT64) if is_float64 else None
