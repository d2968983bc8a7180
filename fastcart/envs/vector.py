"""The environment that `gym.make_vec` returns."""

import copy
import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.envs.classic_control.utils import maybe_parse_reset_bounds
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy import empty, ndarray  # Looking these up in `np` would add a tenth to a small step.
from numpy.typing import ArrayLike, NDArray

from fastcart.envs.seeding import create_env_streams, draw_from_streams
from fastcart.envs.snapshots import VectorEnvSnapshot, validate_arithmetic
from fastcart.kernels.rng import Stream, create_streams
from fastcart.utils.validation import MAX_SEED, make_value_error

type Observations = NDArray[np.float32]
type Flags = NDArray[np.bool_]
type Seed = int | Sequence[int | None] | NDArray[np.integer] | None
type StepResult = tuple[Observations, NDArray[np.float32], Flags, Flags, dict[str, Any]]

BOOL, INT32, INT64 = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
DEFAULT_START_RANGE = -0.05, 0.05


class FastCartPoleVectorEnv(CartPoleVectorEnv):
    """Gymnasium's native `CartPoleVectorEnv` with a compiled `step`, and the options of its generic vector envs.

    Every step reads the attributes that Gymnasium's reads. The kernel takes one float64 per constant and draws from
    a NumPy `Generator`. Anything else, such as an array of pole lengths, runs Gymnasium's code.

    Args:
        num_envs: The number of sub-environments.
        max_episode_steps: The time limit, or `math.inf`.
        render_mode: None or "rgb_array".
        sutton_barto_reward: Whether the reward is 0 per step and -1 on termination, instead of 1 per step.
        autoreset_mode: A `gymnasium.vector.AutoresetMode` or its value.
        arithmetic: "exact" for Gymnasium's bits, or "fast" for polynomial sine and cosine.

    Raises:
        ValueError: If an argument is invalid.
    """

    state: Any
    autoreset_mode = AutoresetMode.NEXT_STEP
    arithmetic = "exact"
    _snapshot: VectorEnvSnapshot | None = None
    _streams: Stream = empty((0, 4), np.uint64)
    _stream_owner: object = None  # `_streams` replaces `np_random` for as long as that is this object.
    _kernel_arrays: tuple[Any, Any, Any] | None = None  # `state`, `prev_done` and `steps` that need no check

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int = 500,
        render_mode: str | None = None,
        sutton_barto_reward: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        arithmetic: str = "exact",
    ) -> None:
        if not isinstance(num_envs, Integral) or num_envs < 1:
            raise make_value_error("num_envs", "be an integer of at least 1", num_envs)
        if not isinstance(max_episode_steps, Real):
            raise make_value_error("max_episode_steps", "be a number or math.inf", max_episode_steps)
        mode_names = [mode.value for mode in AutoresetMode]
        if autoreset_mode not in (*AutoresetMode, *mode_names):
            raise make_value_error("autoreset_mode", f"be one of {mode_names}", autoreset_mode)
        super().__init__(int(num_envs), max_episode_steps, render_mode, sutton_barto_reward)
        self.autoreset_mode, self.arithmetic = AutoresetMode(autoreset_mode), validate_arithmetic(arithmetic)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Observations, dict[str, Any]]:
        """Reset all sub-environments, or those in `options["reset_mask"]`.

        Args:
            seed: One seed for the stream that all share, or a list that gives each its own stream.
            options: `low` and `high` bound the start states. `reset_mask` is a boolean array.

        Returns:
            The observations of all sub-environments, and an empty info.

        Raises:
            ValueError: If `seed` or `reset_mask` does not have `num_envs` elements, or `low` exceeds `high`.
        """
        low, high = parse_start_range(options)
        if options is not None and "reset_mask" in options:
            mask = self._validate_mask(options["reset_mask"])
            self._apply_seed(seed, mask)
            self.state, self.prev_done = np.array(self.state), np.array(self.prev_done)  # Callers may hold them.
            return self._reset_envs(mask, low, high), {}
        observations = self._reset_all_envs(seed, low, high)
        self.low, self.high = low, high
        return observations, {}

    def step(self, action: Any) -> StepResult:
        """Push each cart left (0) or right (1), and autoreset according to `autoreset_mode`.

        Returns:
            The observations, the rewards, `terminated`, `truncated` and the info, as Gymnasium does.

        Raises:
            AssertionError: If `action` is not in `action_space`, or a sub-environment must be reset first.
        """
        snapshot = self._snapshot
        if snapshot is None or not snapshot.is_current(self):
            snapshot, self._kernel_arrays = VectorEnvSnapshot(self), None
            self._snapshot = snapshot
        count, settings, actions = snapshot.env_count, snapshot.settings, action
        state, prev_done, steps, checked = self.state, self.prev_done, self.steps, self._kernel_arrays
        if checked is None or state is not checked[0] or prev_done is not checked[1] or steps is not checked[2]:
            layouts = (state, FLOAT64, (4, count)), (prev_done, BOOL, (count,)), (steps, INT32, (count,))
            if settings is None or not all(_has_layout(*layout) for layout in layouts):
                return self._step_with_gymnasium(action)
        if not (type(action) is ndarray and action.dtype is INT64 and action.flags.carray):
            actions = _convert_actions(action)
        if actions is None or actions.ndim != 1 or len(actions) != count:
            return self._step_with_gymnasium(action)

        shape = 4, count
        next_state, observations, rewards = empty(shape), empty(shape, FLOAT32), empty(count, FLOAT32)
        done, terminated, truncated = empty(count, BOOL), empty(count, BOOL), empty(count, BOOL)
        autoreset_count = snapshot.kernel(
            actions, state, prev_done, steps, next_state, done, observations, rewards, terminated, truncated,
            snapshot.autoresets, snapshot.streams, settings,
        )  # fmt: skip
        if autoreset_count < 0:
            return self._step_with_gymnasium(action)
        self.state, self.prev_done, self._kernel_arrays = next_state, done, (next_state, done, steps)
        info = {}
        if autoreset_count and snapshot.is_same_step:
            final_observations = snapshot.autoresets["final_observation"][:autoreset_count].copy()
            info = _make_final_info(final_observations, terminated | truncated)
        # Column-major like Gymnasium's, since the order in which NumPy sums a batch depends on the layout.
        return observations.T, rewards, terminated, truncated, info

    def _step_with_gymnasium(self, action: Any) -> StepResult:
        """Run Gymnasium's step, which also raises its errors, and add the autoreset modes that it lacks."""
        mode = AutoresetMode(self.autoreset_mode)
        is_valid_sequence = isinstance(action, Sequence) and self.action_space.contains(action)
        actions: Any = np.asarray(action) if is_valid_sequence else action
        if mode is AutoresetMode.NEXT_STEP and not self._has_streams():
            return super().step(actions)
        prev_done = np.array(self.prev_done, BOOL)
        if mode is AutoresetMode.DISABLED and prev_done.any():
            raise AssertionError(
                f"environments {np.flatnonzero(prev_done)} have finished and autoreset is disabled; "
                "first call reset(options={'reset_mask': terminated | truncated})"
            )
        self.prev_done = np.zeros_like(prev_done)  # This disables Gymnasium's autoreset.
        try:
            observations, rewards, terminated, truncated, info = super().step(actions)
        except BaseException:
            self.prev_done = prev_done
            raise
        if mode is AutoresetMode.NEXT_STEP:
            rewards[prev_done] = terminated[prev_done] = truncated[prev_done] = 0
            observations = self._reset_envs(prev_done, self.low, self.high)
        elif mode is AutoresetMode.SAME_STEP and (done := terminated | truncated).any():
            info = _make_final_info(observations[done], done)
            observations = self._reset_envs(done, self.low, self.high)
        return observations, rewards, terminated, truncated, info

    def _validate_mask(self, mask: Any) -> Flags:
        requirement = f"reset_mask must be a NumPy array of {self.num_envs} bools, but is"
        if not isinstance(mask, ndarray) or mask.dtype != BOOL:
            raise TypeError(f"{requirement} {mask!r}")
        if mask.shape != (self.num_envs,):
            raise ValueError(f"{requirement} of shape {mask.shape}")
        if self.state is None:
            raise ResetNeeded("reset_mask needs episodes in progress; first call reset() without it")
        return mask

    def _has_streams(self) -> bool:
        return self._stream_owner is self.np_random

    def _apply_seed(self, seed: Seed, mask: Flags) -> None:
        if not isinstance(seed, Sequence | ndarray):
            VectorEnv.reset(self, seed=seed)
            return
        if len(seed) != len(mask):
            raise ValueError(f"seed must list one seed for each of {len(mask)} environments, but has {len(seed)}")
        seeds: Sequence[Any] = seed.tolist() if isinstance(seed, ndarray) else seed
        seeded_indices = [index for index in np.flatnonzero(mask).tolist() if seeds[index] is not None]
        new_streams = create_env_streams([seeds[index] for index in seeded_indices])
        if not self._has_streams() or len(self._streams) != len(mask):
            # A sub-environment without a seed draws one from the shared stream.
            self._streams = create_streams(self.np_random.integers(MAX_SEED + 1, size=len(mask)))
            self._stream_owner = self.np_random
        self._streams[seeded_indices] = new_streams

    def _reset_all_envs(self, seed: Seed, low: ArrayLike, high: ArrayLike) -> Observations:
        mask = np.ones(self.num_envs, BOOL)
        self._apply_seed(seed, mask)
        self.state, self.steps_beyond_terminated = self._draw_start_states(mask, low, high), None
        self.steps, self.prev_done = np.zeros(self.num_envs, INT32), np.zeros(self.num_envs, BOOL)
        return self._get_observations()

    def _reset_envs(self, mask: Flags, low: ArrayLike, high: ArrayLike) -> Observations:
        self.state[:, mask], self.steps[mask], self.prev_done[mask] = self._draw_start_states(mask, low, high), 0, False
        return self._get_observations()

    def _draw_start_states(self, mask: Flags, low: Any, high: Any) -> NDArray[np.float64]:
        env_indices = np.flatnonzero(mask)
        if self._has_streams():
            return draw_from_streams(self._streams, env_indices, low, high)
        return self.np_random.uniform(low, high, (4, len(env_indices)))

    def _get_observations(self) -> Observations:
        observations: Observations = self.state.T.astype(FLOAT32)
        return observations

    def __getstate__(self) -> dict[str, Any]:
        """Omit pygame's surfaces and the cached values, and copy the arrays that a step updates in place."""
        copies = {name: copy.copy(value) for name, value in vars(self).items() if name in ("steps", "_streams")}
        return vars(self) | copies | dict.fromkeys(["screens", "surf", "_snapshot", "_kernel_arrays"])


def parse_start_range(options: dict[str, Any] | None) -> tuple[float, float]:
    """Return the `low` and `high` of a reset's options, or raise the error that Gymnasium raises for them."""
    low, high = maybe_parse_reset_bounds(options, *DEFAULT_START_RANGE)
    if not math.isfinite(high - low):
        raise OverflowError(f"low and high must be finite, but are {low} and {high}")
    return low, high


def _has_layout(array: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bool:
    return type(array) is ndarray and array.dtype == dtype and array.shape == shape and array.flags.carray


def _convert_actions(action: Any) -> NDArray[np.int64] | None:
    """Return an array or a sequence as contiguous int64, or None if it cannot be cast safely."""
    if not isinstance(action, ndarray | Sequence):
        return None
    actions = np.asarray(action)
    return actions.astype(INT64, order="C") if np.can_cast(actions.dtype, INT64) else None


def _make_final_info(final_observations: Observations, done: Flags) -> dict[str, Any]:
    """Return the info of a same-step autoreset, given one row for each sub-environment that is `done`."""
    by_env = empty(len(done), object)
    by_env[done] = np.fromiter(final_observations, object, len(final_observations))
    return {"final_obs": by_env, "_final_obs": done, "final_info": {}, "_final_info": done.copy()}
