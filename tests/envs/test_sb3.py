import importlib
import math
import sys

import gymnasium as gym
import numpy as np
import pytest

pytest.importorskip("stable_baselines3")

import torch
from gymnasium.wrappers import TimeLimit, TransformReward
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from fastcart.envs import FastCartPoleEnv
from fastcart.envs.sb3 import CartPoleVecEnv
from tests.envs.compare import COPIERS, ENV_IDS, assert_same, select_balancing_action


def make_dummy_vec_env(env_count, name=ENV_IDS[1], **options):
    return DummyVecEnv([lambda: gym.make(name, **options)] * env_count)


def make_env_pair(env_count, wrap=lambda env: env, **options):
    envs = [wrap(CartPoleVecEnv(env_count, **options)), wrap(make_dummy_vec_env(env_count, **options))]
    assert_same(*[(env.seed(3), env.reset()) for env in envs])
    return envs


def assert_same_rollout(envs, steps):
    actions = np.random.default_rng(0).integers(2, size=(steps, envs[0].num_envs))
    assert_same(*[[env.step(row) for row in actions] for env in envs])


@pytest.mark.parametrize("env_count", [1, 3, 70])
def test_rollouts_equal_dummy_vec_envs(env_count):
    envs = make_env_pair(env_count, max_episode_steps=20)
    assert_same_rollout(envs, 200)
    assert_same(*[(env.reset(), env.reset_infos, env.metadata["render_fps"]) for env in envs])
    assert_same_rollout(envs, 30)


def test_sutton_barto_reward():
    assert_same_rollout(make_env_pair(4, sutton_barto_reward=True), 30)


@pytest.mark.parametrize(("limit", "length"), [(None, 500), (-1, None), (math.inf, None), (np.int64(7), 7)])
def test_time_limits(limit, length):
    env = CartPoleVecEnv(1, max_episode_steps=limit)
    env.seed(0)
    observations, done_steps = env.reset(), []
    for step in range(1, 511):
        observations, _, dones, _ = env.step(select_balancing_action(observations))
        done_steps += [step] if dones[0] else []
    assert next(iter(done_steps), None) == length


@pytest.mark.parametrize("options", [{"low": 0.1, "high": 0.2}, [{"low": -0.2}, {}, {"high": 0.15}]])
def test_options_apply_to_one_reset(options):
    envs = make_env_pair(3)
    for env in envs:
        env.set_options(options)
    for _ in range(2):
        assert_same(*[env.reset() for env in envs])
        assert_same_rollout(envs, 50)


def test_common_wrappers():
    assert_same_rollout(make_env_pair(40, lambda env: VecNormalize(VecMonitor(env))), 100)


def test_rendering():
    envs = make_env_pair(2, render_mode="rgb_array")
    assert_same_rollout(envs, 3)
    assert_same(*[(env.render(), env.env_method("render", indices=1)) for env in envs])


def test_shared_attributes_keep_the_batched_step(monkeypatch):
    actual, expected = envs = make_env_pair(3)
    monkeypatch.setattr(FastCartPoleEnv, "step", None)
    actual.set_attr("gravity", 5.0)
    expected.env_method("set_wrapper_attr", "gravity", 5.0)
    for env in envs:
        env.env_method("set_wrapper_attr", "length", 0.9)
        env.env_method("set_wrapper_attr", "_max_episode_steps", 9, indices=[0, 1, -1])
        env.get_attr("state", 1)[0][2] = 0.1
    for name in ("length", "state", "render_mode", "_max_episode_steps"):
        assert_same(actual.get_attr(name), expected.get_attr(name))
    assert_same(*[(env.has_attr("label"), env.env_is_wrapped(Monitor), env.env_is_wrapped(TimeLimit)) for env in envs])
    assert_same(*[env.env_method("get_wrapper_attr", "spec")[0].reward_threshold for env in envs])
    assert_same_rollout(envs, 30)


def wrap_first_env(env):
    env.envs[0] = TransformReward(env.envs[0], lambda reward: 2 * reward)


INDIVIDUAL_ACCESSES = {
    "unwrapped": lambda env: setattr(env.get_attr("unwrapped")[0], "length", 1.0),
    "envs": lambda env: vars(env.envs[2].unwrapped).update(tau=0.01),
    "wrapper": wrap_first_env,
    "one constant": lambda env: env.env_method("set_wrapper_attr", "force_mag", 3.0, indices=1),
    "float32 constant": lambda env: env.env_method("set_wrapper_attr", "tau", np.float32(0.03)),
    "one state": lambda env: env.env_method("set_wrapper_attr", "state", np.full(4, 0.1), indices=[1]),
    "one time limit": lambda env: env.set_attr("_max_episode_steps", 6, indices=0),
    "elapsed steps": lambda env: (env.get_attr("_elapsed_steps"), env.set_attr("_elapsed_steps", 10)),
    "generator": lambda env: [generator.random() for generator in env.get_attr("np_random")],
    "seed": lambda env: env.get_attr("np_random_seed"),
    "space": lambda env: env.get_attr("action_space"),
    "new attribute": lambda env: (env.set_attr("label", "text", 2), env.get_attr("label", 2)),
    "reset method": lambda env: env.env_method("reset", seed=5, indices=0),
    "step method": lambda env: env.env_method("step", 1, indices=0),
}


@pytest.mark.parametrize("access", INDIVIDUAL_ACCESSES.values(), ids=INDIVIDUAL_ACCESSES)
def test_access_to_individual_envs_in_mid_episode(access):
    envs = make_env_pair(3)
    for env in envs:
        env.env_method("set_wrapper_attr", "gravity", 12)
        env.set_attr("_max_episode_steps", 15)
    assert_same_rollout(envs, 19)
    for env in envs:
        env.seed(8)
    assert_same(*map(access, envs))
    assert_same_rollout(envs, 40)
    assert_same(*[env.reset() for env in envs])


def test_set_attr_changes_the_physics_of_one_env_before_the_first_reset():
    actual, expected = envs = CartPoleVecEnv(3), make_dummy_vec_env(3)
    actual.set_attr("gravity", 1.0, indices=[0])
    expected.envs[0].unwrapped.gravity = 1.0
    assert_same(*[(env.seed(3), env.reset()) for env in envs])
    assert_same_rollout(envs, 40)


def test_invalid_use():
    env = CartPoleVecEnv(3)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(np.zeros(3, int))
    with pytest.raises(IndexError):
        env.get_attr("gravity", 3)
    with pytest.raises(ValueError, match="render_mode must be"):
        CartPoleVecEnv(3, render_mode="ansi")
    with pytest.raises(ValueError, match=r"max_episode_steps must be .* but is 0"):
        CartPoleVecEnv(3, max_episode_steps=0)
    env.set_options([{}])
    with pytest.raises(ValueError, match="a dict for each of 3"):
        env.reset()


def test_import_without_stable_baselines3_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3.common.env_util", None)
    monkeypatch.delitem(sys.modules, "fastcart.envs.sb3")
    with pytest.raises(ModuleNotFoundError, match='the extra "sb3"'):
        importlib.import_module("fastcart.envs.sb3")


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_copy_is_independent(copier):
    actual, expected = make_env_pair(3)
    assert_same_rollout([actual, expected], 10)
    assert_same_rollout([copier(actual), expected], 50)


def test_stable_baselines3s_checker_passes():
    check_env(gym.make(ENV_IDS[0]))


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [(PPO, {"n_steps": 32, "n_epochs": 2}), (DQN, {"learning_starts": 50, "buffer_size": 1000})],
)
@pytest.mark.slow
def test_training_ends_with_the_same_weights(algorithm, options):
    def train_weights(env, steps=512):
        model = algorithm("MlpPolicy", env, seed=0, device="cpu", **options).learn(steps)
        return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().numpy()

    torch.set_num_threads(1)
    expected = train_weights(make_dummy_vec_env(4, max_episode_steps=20))
    assert (expected != train_weights(make_dummy_vec_env(4), steps=0)).any()
    assert_same(train_weights(CartPoleVecEnv(4, max_episode_steps=20)), expected)
    assert_same(train_weights(make_dummy_vec_env(4, ENV_IDS[0], max_episode_steps=20)), expected)
