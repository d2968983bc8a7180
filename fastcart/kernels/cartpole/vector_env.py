"""The step of the vector environment: advance every sub-environment, then autoreset those that are due."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels import FAST_ANGLE
from fastcart.kernels.cartpole.physics import Physics, is_terminal, step
from fastcart.kernels.cartpole.single_env import unpack_physics
from fastcart.kernels.compiler import inline_function, kernel
from fastcart.kernels.rng import Stream, draw_uniform, draw_unit, scale_unit
from fastcart.kernels.simd import LaneSlice, find_lowest_bit, get_mask_bits, iter_lane_slices, where
from fastcart.kernels.simd.vector import CodeEmitter, Type, Value, primitive

VECTOR_WIDTH = 8
NEXT_STEP, SAME_STEP, DISABLED = range(3)
REJECTED = -1  # the result of a step that has an action other than 0 and 1, or that needs a manual reset first

STEP_SETTINGS = np.dtype(
    [
        ("physics", "f8", len(Physics._fields)),
        ("low", "f8"),
        ("high", "f8"),
        ("step_reward", "f4"),
        ("fall_reward", "f4"),
        ("max_episode_steps", "i4"),
        ("autoreset_mode", "i2"),
        ("is_uniform_fused", "i2"),
        # The addresses of a NumPy bit generator's function and state, or 0 if each sub-environment has its own stream.
        ("next_double_address", "u8"),
        ("generator_address", "u8"),
    ]
)
AUTORESET = np.dtype([("env_index", "u8"), ("final_observation", "f4", 4)])

STEP_SIGNATURE = (
    types.int64[::1],  # actions
    types.float64[:, ::1],  # state
    types.boolean[::1],  # prev_done
    types.int32[::1],  # steps
    types.float64[:, ::1],  # next_state
    types.boolean[::1],  # next_done
    types.float32[:, ::1],  # observations
    types.float32[::1],  # rewards
    types.boolean[::1],  # terminated
    types.boolean[::1],  # truncated
    from_dtype(AUTORESET)[::1],
    types.uint64[:, ::1],  # streams
    from_dtype(STEP_SETTINGS)[::1],
)


@primitive
def _call_next_double(_function_type: Type, _generator_type: Type) -> Any:
    """Draw a value in [0, 1) through NumPy's C interface, which advances the generator that Python sees."""

    def emit(code: CodeEmitter, function_address: Value, generator_address: Value) -> Value:
        builder, void_pointer = code.builder, ir.IntType(8).as_pointer()
        function = builder.inttoptr(function_address, ir.FunctionType(ir.DoubleType(), [void_pointer]).as_pointer())
        return builder.call(function, [builder.inttoptr(generator_address, void_pointer)])

    return types.float64, emit


@inline_function
def _are_binary(actions: NDArray[np.int64]) -> bool:
    bits = 0
    for index in range(len(actions)):
        bits |= actions[index]
    return bits >> 1 == 0


@inline_function
def _list_done_envs(done: NDArray[np.uint8], autoresets: NDArray[Any]) -> int:
    """Write the indices at which `done` is set, and return their count. A branch per index would be mispredicted."""
    count, vector_end = 0, len(done) & -64
    for first_index in range(0, vector_end, 64):
        for lanes in iter_lane_slices(64, 64):
            bits = get_mask_bits(done[first_index:][lanes] > 0)
            while bits:
                autoresets[uint64(count)].env_index = uint64(first_index) + find_lowest_bit(bits)
                bits &= bits - uint64(1)
                count += 1
    for env_index in range(vector_end, len(done)):
        autoresets[count].env_index = env_index
        count += done[env_index] > 0
    return count


@inline_function
def _advance_envs(lanes: LaneSlice, actions: Any, state: Any, outputs: Any, task: Any, exact: bool) -> None:
    next_state, steps, done, observations, rewards, terminated, truncated = outputs
    physics, max_episode_steps, step_reward, fall_reward = task
    values = state[0][lanes], state[1][lanes], state[2][lanes], state[3][lanes]
    next_values, step_count = step(values, actions[lanes] > 0, physics, exact), steps[lanes] + 1
    is_terminated, is_truncated = is_terminal(next_values, physics), step_count >= max_episode_steps
    for axis in range(4):
        next_state[axis][lanes] = observations[axis][lanes] = next_values[axis]
    steps[lanes], rewards[lanes] = step_count, where(is_terminated, fall_reward, step_reward)
    terminated[lanes], truncated[lanes], done[lanes] = is_terminated, is_truncated, is_terminated | is_truncated


@inline_function
def _autoreset_envs(autoresets: NDArray[Any], settings: Any, streams: Stream, outputs: Any) -> None:
    next_state, steps, done, observations, rewards, terminated, truncated = outputs
    low, high, is_fused = settings.low, settings.high, settings.is_uniform_fused > 0
    function_address, generator_address = settings.next_double_address, settings.generator_address
    for index in range(len(autoresets)):
        env_index = autoresets[index].env_index
        steps[env_index] = done[env_index] = 0
        if settings.autoreset_mode == NEXT_STEP:
            rewards[env_index] = terminated[env_index] = truncated[env_index] = 0
        else:
            for axis in range(4):
                autoresets[index].final_observation[axis] = observations[axis, env_index]
    for axis in range(4):  # Gymnasium draws all the positions first, then all the velocities.
        for index in range(len(autoresets)):
            env_index = autoresets[index].env_index
            if generator_address:
                unit = _call_next_double(function_address, generator_address)
            else:
                unit = draw_unit(streams[env_index])
            next_state[axis, env_index] = observations[axis, env_index] = scale_unit(unit, low, high, is_fused)


@functools.cache
def get_step_kernel(exact: bool) -> Callable[..., int]:
    """Return the step kernel for one arithmetic."""

    def step_vector_env(
        actions: NDArray[np.int64],
        state: NDArray[np.float64],
        prev_done: NDArray[np.bool_],
        steps: NDArray[np.int32],
        next_state: NDArray[np.float64],
        next_done: NDArray[np.bool_],
        observations: NDArray[np.float32],
        rewards: NDArray[np.float32],
        terminated: NDArray[np.bool_],
        truncated: NDArray[np.bool_],
        autoresets: NDArray[Any],
        streams: Stream,
        settings_array: NDArray[Any],
    ) -> int:
        """Return the number of entries written to `autoresets`, or `REJECTED` with the environment unchanged."""
        settings, env_count, autoreset_count = settings_array[0], len(actions), 0
        if not _are_binary(actions):
            return REJECTED
        if settings.autoreset_mode != SAME_STEP:
            autoreset_count = _list_done_envs(prev_done.view(np.uint8), autoresets)
            if autoreset_count and settings.autoreset_mode == DISABLED:
                return REJECTED

        done = next_done.view(np.uint8)
        outputs = next_state, steps, done, observations, rewards, terminated.view(np.uint8), truncated.view(np.uint8)
        task = unpack_physics(settings.physics), settings.max_episode_steps, settings.step_reward, settings.fall_reward
        vector_end = 0
        for lanes in iter_lane_slices(env_count & -VECTOR_WIDTH, VECTOR_WIDTH):
            # A call of the exact step from this loop would spill its registers, even if it were never taken.
            if not exact and get_mask_bits(abs(state[2][lanes]) > FAST_ANGLE):
                break
            _advance_envs(lanes, actions, state, outputs, task, exact)
            vector_end += VECTOR_WIDTH
        for env_index in range(uint64(vector_end), uint64(env_count)):
            _advance_envs(env_index, actions, state, outputs, task, exact or abs(state[2, env_index]) > FAST_ANGLE)

        if settings.autoreset_mode == SAME_STEP:
            autoreset_count = _list_done_envs(done, autoresets)
        _autoreset_envs(autoresets[:autoreset_count], settings, streams, outputs)
        return autoreset_count

    # Holding the GIL substitutes for the generator's lock.
    return kernel(step_vector_env, "exact" if exact else "fast", nogil=False)


@kernel
def draw_start_states(streams: Stream, bounds: NDArray[np.float64], fused: bool, states: NDArray[np.float64]) -> None:
    """Fill column `k` of `states` from `streams[k]`, between `bounds[0]` and `bounds[1]`, each shaped like `states`."""
    for index in range(len(streams)):
        for axis in range(4):
            states[axis, index] = draw_uniform(streams[index], bounds[0, axis, index], bounds[1, axis, index], fused)
