"""Kernel arguments derived from an environment's attributes, and the check that they are still current.

Gymnasium reads its attributes at every step, so they may be assigned, inherited, computed by a property or written
to `__dict__`. A snapshot keeps the objects that it read, and each step compares them by identity with a new read.
Kernels only take immutable values, for which identity implies equality. Other values are left to Gymnasium's code.
"""

import ctypes
import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode

from fastcart.kernels.cartpole import single_env, vector_env
from fastcart.kernels.cartpole.physics import Physics
from fastcart.kernels.compiler import IS_JIT_ENABLED, warn_if_fma_is_emulated
from fastcart.kernels.numba_internals import get_entry_point
from fastcart.utils import platform
from fastcart.utils.validation import make_value_error

CONSTANT_NAMES = tuple(name for name in Physics._fields if name != "semi_implicit")
FLOAT64_TYPES = frozenset({int, float, np.int64, np.float64})  # the scalars with which NumPy computes in float64
MAX_STEP_COUNT = np.iinfo(np.int32).max

AUTORESET_CODES = {
    AutoresetMode.NEXT_STEP: vector_env.NEXT_STEP,
    AutoresetMode.SAME_STEP: vector_env.SAME_STEP,
    AutoresetMode.DISABLED: vector_env.DISABLED,
}


def validate_arithmetic(arithmetic: str) -> str:
    """Return `arithmetic` if it is "exact" or "fast", and otherwise raise ValueError."""
    if arithmetic not in ("exact", "fast"):
        raise make_value_error("arithmetic", "be 'exact' or 'fast'", arithmetic)
    return arithmetic


class PhysicsSnapshot:
    """The attributes that both environments read. `physics_fields` is None if a kernel cannot take them."""

    def __init__(self, env: Any) -> None:
        self.gravity, self.masspole, self.total_mass = env.gravity, env.masspole, env.total_mass
        self.length, self.polemass_length = env.length, env.polemass_length
        self.force_mag, self.tau, self.kinematics_integrator = env.force_mag, env.tau, env.kinematics_integrator
        self.x_threshold, self.theta_threshold_radians = env.x_threshold, env.theta_threshold_radians
        self.action_space, self.arithmetic = env.action_space, env.arithmetic

        self.is_exact = validate_arithmetic(self.arithmetic) == "exact"
        if not self.is_exact:
            warn_if_fma_is_emulated()
        constants = [getattr(self, name) for name in CONSTANT_NAMES]
        is_supported = FLOAT64_TYPES.issuperset(map(type, constants)) and type(self.kinematics_integrator) is str
        self.physics_fields = (
            np.array([*constants, self.kinematics_integrator != "euler"], np.float64) if is_supported else None
        )

    def has_same_physics(self, env: Any) -> bool:
        """Return whether `env` still has the objects that were read. A loop over names would cost half a step."""
        return (
            env.gravity is self.gravity
            and env.masspole is self.masspole
            and env.total_mass is self.total_mass
            and env.length is self.length
            and env.polemass_length is self.polemass_length
            and env.force_mag is self.force_mag
            and env.tau is self.tau
            and env.kinematics_integrator is self.kinematics_integrator
            and env.x_threshold is self.x_threshold
            and env.theta_threshold_radians is self.theta_threshold_radians
            and env.action_space is self.action_space
            and env.arithmetic is self.arithmetic
        )


class SingleEnvSnapshot(PhysicsSnapshot):
    """For the single environment. `n` and `start` are those of the action space, which is mutable."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        space: Any = self.action_space
        self.has_standard_space = type(space) is Discrete and space == Discrete(2)
        self.n, self.start = getattr(space, "n", None), getattr(space, "start", None)
        self.kernel = get_entry_point(single_env.step_single_env, single_env.STEP_SIGNATURE)


class VectorEnvSnapshot(PhysicsSnapshot):
    """For the vector environment. `settings` is None if the kernel cannot take its attributes."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.low, self.high, self.max_episode_steps = env.low, env.high, env.max_episode_steps
        self.sutton_barto_reward, self.autoreset_mode = env._sutton_barto_reward, env.autoreset_mode
        self.np_random = env.np_random  # This reference keeps the addresses in `settings` valid.
        self.streams, self.stream_owner = env._streams, env._stream_owner

        self.is_same_step = AutoresetMode(self.autoreset_mode) is AutoresetMode.SAME_STEP
        self.env_count = math.prod(self.action_space.shape or ())
        self.settings = self._pack_settings() if self._is_supported() else None
        self.autoresets = np.empty(self.env_count, vector_env.AUTORESET)
        self.kernel = get_entry_point(vector_env.get_step_kernel(self.is_exact), vector_env.STEP_SIGNATURE)

    def is_current(self, env: Any) -> bool:
        """Return whether `env` still has every object that was read."""
        return (
            env.low is self.low
            and env.high is self.high
            and env.max_episode_steps is self.max_episode_steps
            and env._sutton_barto_reward is self.sutton_barto_reward
            and env.autoreset_mode is self.autoreset_mode
            and env.np_random is self.np_random
            and env._streams is self.streams
            and self.has_same_physics(env)
        )

    def _is_supported(self) -> bool:
        space, has_streams = self.action_space, self.stream_owner is self.np_random
        return (
            IS_JIT_ENABLED
            and self.physics_fields is not None
            and FLOAT64_TYPES.issuperset(map(type, (self.low, self.high, self.max_episode_steps)))
            and 0 <= self.high - self.low < math.inf
            and np.isscalar(self.sutton_barto_reward)
            and type(space) is MultiDiscrete
            and space == MultiDiscrete(np.full(self.env_count, 2))
            and (len(self.streams) == self.env_count if has_streams else type(self.np_random) is np.random.Generator)
        )

    def _pack_settings(self) -> Any:
        settings = np.zeros(1, vector_env.STEP_SETTINGS)
        settings["physics"], settings["low"], settings["high"] = self.physics_fields, self.low, self.high
        # Gymnasium's Sutton-Barto reward is a negated 0 or 1, so its zero is negative.
        settings["step_reward"], settings["fall_reward"] = (-0.0, -1.0) if self.sutton_barto_reward else (1.0, 1.0)
        has_limit = self.max_episode_steps < MAX_STEP_COUNT
        settings["max_episode_steps"] = math.ceil(max(self.max_episode_steps, 0)) if has_limit else MAX_STEP_COUNT
        settings["autoreset_mode"] = AUTORESET_CODES[AutoresetMode(self.autoreset_mode)]
        settings["is_uniform_fused"] = platform.is_numpy_uniform_fused()
        if self.stream_owner is not self.np_random:
            interface = self.np_random.bit_generator.ctypes
            settings["next_double_address"] = ctypes.cast(interface.next_double, ctypes.c_void_p).value
            settings["generator_address"] = interface.state_address
        return settings
