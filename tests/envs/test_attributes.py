"""A step reads each attribute that Gymnasium's reads, however it is set or held."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.vector.utils import batch_space

from fastcart.envs import FastCartPoleEnv, FastCartPoleVectorEnv
from tests.envs.compare import assert_same

ENV_COUNT = 9
SINGLE_CLASSES, VECTOR_CLASSES = (FastCartPoleEnv, CartPoleEnv), (FastCartPoleVectorEnv, CartPoleVectorEnv)

SHARED_VALUES = {
    "gravity": 20.0,
    "masspole": 0.3,
    "total_mass": 2.0,
    "length": 0.7,
    "polemass_length": 0.2,
    "force_mag": 4.0,
    "tau": 0.03,
    "kinematics_integrator": "semi-implicit",
    "x_threshold": 0.01,
    "theta_threshold_radians": 0.06,
    "_sutton_barto_reward": True,
}
SINGLE_VALUES = SHARED_VALUES | {"state": (0.0, 0.1, 0.1, 0.0), "steps_beyond_terminated": 3}
VECTOR_VALUES = SHARED_VALUES | {
    "low": -0.1,
    "high": 0.1,
    "max_episode_steps": 5,
    "state": np.full((4, ENV_COUNT), 0.02),
    "steps": np.arange(490, 490 + ENV_COUNT, dtype=np.int32),
    "prev_done": np.arange(ENV_COUNT) < 4,
}


def start_env(env_class):
    env = env_class(ENV_COUNT) if issubclass(env_class, CartPoleVectorEnv) else env_class()
    env.reset(seed=0)
    record_rollout(env, 2)
    return env


def record_rollout(env, step_count=25):
    results = []
    for _ in range(step_count):
        results.append(env.step(np.ones(env.num_envs, np.int64) if isinstance(env, CartPoleVectorEnv) else 1))
        if results[-1][2] is True:
            results.append(env.reset())
    return results


def assign_attribute(env_class, name, value):
    env = start_env(env_class)
    setattr(env, name, value)
    return env


def update_instance_dict(env_class, name, value):
    env = start_env(env_class)
    vars(env)[name] = value
    return env


def inherit_from_class(env_class, name, value):
    env = start_env(type("Subclass", (env_class,), {}))
    delattr(env, name)
    setattr(type(env), name, value)
    return env


def store_behind_property(env_class, name, value):
    storage = {}
    accessors = property(lambda _: storage[name], lambda _, new_value: storage.update({name: new_value}))
    env = start_env(type("Subclass", (env_class,), {name: accessors}))
    storage[name] = value
    return env


@pytest.mark.parametrize("change", [assign_attribute, update_instance_dict, inherit_from_class, store_behind_property])
@pytest.mark.parametrize(
    ("env_classes", "values"),
    [(SINGLE_CLASSES, SINGLE_VALUES), (VECTOR_CLASSES, VECTOR_VALUES)],
    ids=["single", "vector"],
)
def test_every_attribute_takes_effect_at_the_next_step(env_classes, values, change):
    unchanged = record_rollout(start_env(env_classes[1]))
    for name, value in values.items():
        actual, expected = (
            record_rollout(change(env_class, name, value.copy() if isinstance(value, np.ndarray) else value))
            for env_class in env_classes
        )
        assert_same(actual, expected)
        assert repr(expected) != repr(unchanged), f"the value of {name} has no effect"


@pytest.mark.parametrize("env_classes", [SINGLE_CLASSES, VECTOR_CLASSES], ids=["single", "vector"])
def test_constant_mutated_in_place(env_classes):
    def run_case(env_class):
        env = assign_attribute(env_class, "gravity", np.array(9.8))
        record_rollout(env, 1)
        env.gravity[...] = 30
        return record_rollout(env)

    assert_same(*map(run_case, env_classes))


def test_vector_arrays_alias_as_in_gymnasium():
    def run_case(env_class):
        env = start_env(env_class)
        state, steps, prev_done = env.state, env.steps, env.prev_done
        record_rollout(env, 1)
        state[...], steps[0], prev_done[...] = 0, 498, True
        return record_rollout(env), state, steps, prev_done

    assert_same(*map(run_case, VECTOR_CLASSES))


def test_single_action_space_is_replaced_or_mutated():
    def run_case(env_class):
        env = start_env(env_class)
        env.action_space.start = np.int64(1)
        with pytest.raises(AssertionError, match="invalid"):
            env.step(0)
        results = [env.step(2)]
        env.action_space = gym.spaces.Box(-1, 1, (1,))
        return results + [env.step(np.float32([action])) for action in (1, 0.5)]

    assert_same(*map(run_case, SINGLE_CLASSES))


def test_vector_action_space_is_replaced_or_mutated():
    def run_case(env_class):
        env = start_env(env_class)
        env.action_space.nvec[...] = 3
        results = [env.step(np.arange(ENV_COUNT) % 3)]
        env.action_space = gym.spaces.Box(0, 1, (ENV_COUNT,))
        with pytest.raises(AssertionError, match="invalid"):
            env.step(np.full(ENV_COUNT, 2, np.float32))
        return [*results, env.step(np.linspace(0, 1, ENV_COUNT, dtype=np.float32))]

    assert_same(*map(run_case, VECTOR_CLASSES))


def test_num_envs_changes_at_the_next_reset():
    def run_case(env_class):
        env = start_env(env_class)
        env.num_envs, env.action_space = 20, batch_space(env.single_action_space, 20)
        with pytest.raises(ValueError, match="broadcast"):
            record_rollout(env)
        return env.reset(), record_rollout(env)

    assert_same(*map(run_case, VECTOR_CLASSES))
