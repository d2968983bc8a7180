"""A `VecEnv` for Stable-Baselines3, which the extra `sb3` installs."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from fastcart.envs import register
from fastcart.envs.seeding import create_generator
from fastcart.envs.snapshots import CONSTANT_NAMES, FLOAT64_TYPES, MAX_STEP_COUNT
from fastcart.envs.vector import FastCartPoleVectorEnv, parse_start_range
from fastcart.utils.validation import make_value_error, validate_int

try:
    from stable_baselines3.common.env_util import is_wrapped
    from stable_baselines3.common.vec_env import DummyVecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn
except ModuleNotFoundError as error:
    message = f'fastcart.envs.sb3 needs Stable-Baselines3 ({error}); install fastcart with the extra "sb3"'
    raise ModuleNotFoundError(message, name=error.name) from error

NO_TIME_LIMIT = -1  # as in `gymnasium.make`

# The attributes of the unwrapped environment that the batched step can share, and the value types that it takes.
SHARED_ATTRIBUTE_TYPES: dict[str, frozenset[type]] = {
    **dict.fromkeys((*CONSTANT_NAMES, "masscart"), FLOAT64_TYPES),
    **dict.fromkeys(("kinematics_integrator", "arithmetic"), frozenset({str})),
    "_sutton_barto_reward": frozenset({bool}),
}
# Reading one of these from the prototype equals reading it from any environment.
PROTOTYPE_ATTRIBUTES = frozenset({*SHARED_ATTRIBUTE_TYPES, "_max_episode_steps", "render_mode", "spec"})


class CartPoleVecEnv(DummyVecEnv):
    """A `DummyVecEnv` over `num_envs` of `gym.make("CartPole-v1")`, stepped in one compiled call.

    The step is batched while all environments share their attributes. The first access that tells them apart, or
    that exposes one, creates `envs` in their current state, and `DummyVecEnv` steps those from then on.

    Args:
        num_envs: The number of environments.
        max_episode_steps: The time limit. None means 500, and -1 or `math.inf` means no limit.
        render_mode: None, "rgb_array" or "human".
        sutton_barto_reward: Whether the reward is 0 per step and -1 on termination, instead of 1 per step.
        arithmetic: "exact" for Gymnasium's bits, or "fast" for polynomial sine and cosine.

    Raises:
        ValueError: If an argument is invalid.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        max_episode_steps: int | None = 500,
        render_mode: str | None = None,
        sutton_barto_reward: bool = False,
        arithmetic: str = "exact",
    ) -> None:
        if render_mode not in (None, "rgb_array", "human"):
            raise make_value_error("render_mode", "be None, 'rgb_array' or 'human'", render_mode)
        if max_episode_steps in (NO_TIME_LIMIT, math.inf):
            max_episode_steps = NO_TIME_LIMIT
        elif max_episode_steps is not None:
            max_episode_steps = validate_int("max_episode_steps", max_episode_steps, 1, MAX_STEP_COUNT)
        options: dict[str, Any] = {
            "render_mode": render_mode,
            "sutton_barto_reward": sutton_barto_reward,
            "arithmetic": arithmetic,
        }
        self._batch = FastCartPoleVectorEnv(num_envs, autoreset_mode=AutoresetMode.SAME_STEP, **options)
        self._is_batched = True
        self._make_env = functools.partial(_make_env, max_episode_steps=max_episode_steps, **options)
        self._prototype = prototype = self._make_env()
        self._batch.max_episode_steps = getattr(prototype, "_max_episode_steps", math.inf)  # type: ignore[arg-type]
        self._applied_seeds: dict[int, int] = {}
        VecEnv.__init__(self, self._batch.num_envs, prototype.observation_space, prototype.action_space)
        self.metadata = prototype.metadata
        if render_mode == "human":
            self._unbatch()

    @property
    def envs(self) -> list[gymnasium.Env[Any, Any]]:
        """The individual environments. Reading this ends the batched step."""
        self._unbatch()
        return self._envs

    @envs.setter
    def envs(self, envs: list[gymnasium.Env[Any, Any]]) -> None:
        self._unbatch()
        self._envs = envs

    def _unbatch(self) -> None:
        if not self._is_batched:
            return
        self._is_batched = False
        attributes = vars(self).copy()  # The constructor would reset pending seeds and options.
        super().__init__([functools.partial(self._extract_env, index) for index in range(self.num_envs)])
        vars(self).update(attributes)

    def _extract_env(self, index: int) -> gymnasium.Env[Any, Any]:
        """Return a Gymnasium environment in the state of the batch's sub-environment `index`."""
        env, batch = self._make_env(), self._batch
        attributes = {name: getattr(batch, name) for name in SHARED_ATTRIBUTE_TYPES}
        if batch.state is not None:
            env.reset(seed=self._applied_seeds.get(index))
            attributes["state"] = batch.state[:, index].copy()
            attributes["_np_random"] = create_generator(batch._streams[index])
        vars(env.unwrapped).update(attributes)
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            env._max_episode_steps = batch.max_episode_steps
            env._elapsed_steps = None if batch.state is None else int(batch.steps[index])  # type: ignore[assignment]
        return env

    def reset(self) -> VecEnvObs:
        """Reset every environment with its pending seed and options, and return the observations."""
        if not self._is_batched:
            return super().reset()
        if len(self._options) != self.num_envs:
            raise make_value_error("options", f"list a dict for each of {self.num_envs} environments", self._options)
        low, high = np.array([parse_start_range(options or None) for options in self._options]).T
        observations = self._batch._reset_all_envs(self._seeds, low, high)
        self._applied_seeds |= {index: seed for index, seed in enumerate(self._seeds) if seed is not None}
        self._reset_seeds()
        self._reset_options()
        return np.ascontiguousarray(observations)

    def step_wait(self) -> VecEnvStepReturn:
        """Apply the actions of `step_async`, and return the observations, rewards, done flags and infos."""
        if not self._is_batched:
            return super().step_wait()
        if self._batch.state is None:
            raise ResetNeeded("Cannot call env.step() before calling env.reset()")
        observations, rewards, terminated, truncated, info = self._batch.step(self.actions)
        if self._batch._sutton_barto_reward:
            rewards += 0.0  # The single environment's zero is positive.
        dones = terminated | truncated
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        for index in dones.nonzero()[0].tolist():
            infos[index]["TimeLimit.truncated"] = not terminated[index]
            infos[index]["terminal_observation"] = info["final_obs"][index]
        return np.ascontiguousarray(observations), rewards, dones, infos

    def close(self) -> None:
        """Release the rendering resources."""
        self._batch.close()
        if not self._is_batched:
            super().close()

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        """Return a frame for each environment."""
        if self._is_batched and self.render_mode == "rgb_array":
            return self._batch.render()  # type: ignore[no-untyped-call,no-any-return]
        return super().get_images()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return an attribute of each environment at `indices`, or raise AttributeError."""
        if self._is_batched:
            value, env_indices = self._prototype.get_wrapper_attr(attr_name), self._resolve_indices(indices)
            if attr_name in PROTOTYPE_ATTRIBUTES:
                return [value for _ in env_indices]
            if attr_name == "state" and self._batch.state is not None:
                return [self._batch.state[:, index] for index in env_indices]
        return super().get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute of each environment at `indices`. Unlike `DummyVecEnv`'s, it reaches the physics."""
        if self._set_shared_attribute(attr_name, value, indices):
            return
        if attr_name in (*SHARED_ATTRIBUTE_TYPES, "state"):
            super().env_method("set_wrapper_attr", attr_name, value, indices=indices)
        else:
            super().set_attr(attr_name, value, indices)

    def env_method(
        self, method_name: str, *method_args: Any, indices: VecEnvIndices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Call a method of each environment at `indices`, and return the results."""
        match method_name, method_args:
            case "get_wrapper_attr", [name] if not method_kwargs:
                return self.get_attr(name, indices)
            case "set_wrapper_attr", [name, value] if self._set_shared_attribute(name, value, indices):
                return [True for _ in self._get_indices(indices)]
        return super().env_method(method_name, *method_args, indices=indices, **method_kwargs)

    def env_is_wrapped(
        self, wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """Return whether each environment at `indices` has a wrapper of `wrapper_class`."""
        if not self._is_batched:
            return super().env_is_wrapped(wrapper_class, indices)
        return [is_wrapped(self._prototype, wrapper_class) for _ in self._resolve_indices(indices)]

    def _resolve_indices(self, indices: VecEnvIndices) -> list[int]:
        return [range(self.num_envs)[index] for index in self._get_indices(indices)]

    def _set_shared_attribute(self, name: str, value: Any, indices: VecEnvIndices) -> bool:
        """Set an attribute for the batched step if that can represent it, and return whether it was set."""
        if not self._is_batched or len(set(self._resolve_indices(indices))) < self.num_envs:
            return False
        if name == "_max_episode_steps" and type(value) is int and hasattr(self._prototype, name):
            self._batch.max_episode_steps = value
        elif type(value) in SHARED_ATTRIBUTE_TYPES.get(name, ()):
            setattr(self._batch, name, value)
        else:
            return False
        return self._prototype.set_wrapper_attr(name, value)


def _make_env(**options: Any) -> gymnasium.Env[Any, Any]:
    register()  # An unpickled `CartPoleVecEnv` may be the first use of fastcart in its process.
    return gymnasium.make("FastCartPole-v1", **options)
