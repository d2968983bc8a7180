import dataclasses
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control.cartpole import CartPoleEnv
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from fastcart.envs import register
from tests.envs.compare import ATTRIBUTE_CHANGES, COPIERS, ENV_IDS, assert_same, select_balancing_action, set_attributes


def make_env_pair(seed=0, wrap=lambda env: env, **options):
    envs = [wrap(gym.make(name, **options)) for name in ENV_IDS]
    assert_same(*[env.reset(seed=seed) for env in envs])
    return envs


def assert_same_rollout(envs, steps, noise=0.5):
    """Step both environments equally. Comparing only at the flags also detects an overwritten array."""
    rng, result_pairs, action = np.random.default_rng(1), [], 0
    for _ in range(steps):
        results = [env.step(action) for env in envs]
        result_pairs += [results, [env.unwrapped.state for env in envs]]
        if results[1][2] or results[1][3]:
            result_pairs.append([env.reset() for env in envs])
        action = int(rng.integers(2)) if rng.random() < noise else select_balancing_action(results[1][0])
    for result_pair in result_pairs:
        assert_same(*result_pair)


@pytest.mark.parametrize("sutton_barto_reward", [False, True])
@pytest.mark.parametrize("noise", [0.0, 0.6, 1.0])
def test_long_rollouts_equal_gymnasiums(noise, sutton_barto_reward):
    envs = make_env_pair(7, sutton_barto_reward=sutton_barto_reward)
    assert_same_rollout(envs, 4000, noise)
    assert_same(*[env.np_random.random() for env in envs])


def test_float64_steps_use_the_kernel(monkeypatch):
    env = gym.make(ENV_IDS[0])
    env.reset(seed=0)
    monkeypatch.delattr(CartPoleEnv, "step")
    for state in [(0, 0.0, 0.1, 0), [0.0] * 4, np.zeros(8)[::2]]:
        set_attributes([env], state=state, gravity=5)
        assert env.step(np.array(1))[0][1] > 0


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("version", ["v0", "v1"])
def test_spec_and_spaces(version):
    actual, expected = gym.make(f"fastcart:FastCartPole-{version}"), gym.make(f"CartPole-{version}")
    names = {name: getattr(expected.spec, name) for name in ("id", "entry_point", "vector_entry_point")}
    assert dataclasses.replace(actual.spec, **names) == expected.spec
    for name in ("action_space", "observation_space", "metadata"):
        assert getattr(actual, name) == getattr(expected, name)
    assert isinstance(actual.unwrapped, CartPoleEnv)


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_register_is_idempotent_and_does_not_import_numba():
    register()
    code = "import sys, fastcart.envs as envs; envs.register(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("sutton_barto_reward", "episode_return", "ninth_reward"), [(False, 8, 0), (True, -1, -1)])
def test_pushing_right_terminates_on_step_8(sutton_barto_reward, episode_return, ninth_reward):
    env, _ = make_env_pair(sutton_barto_reward=sutton_barto_reward)
    results = [env.step(1) for _ in range(8)]
    assert [result[2] for result in results] == [False] * 7 + [True]
    assert sum(result[1] for result in results) == episode_return
    with pytest.warns(UserWarning, match="already returned terminated"):
        assert env.step(1)[1] == ninth_reward


@pytest.mark.parametrize("sutton_barto_reward", [False, True])
def test_steps_after_termination(sutton_barto_reward):
    def record_steps(env):
        with warnings.catch_warnings(record=True, action="always") as captured:
            results = [(env.step(1), env.unwrapped.steps_beyond_terminated) for _ in range(200)]
        return results, [str(warning.message) for warning in captured]

    assert_same(*map(record_steps, make_env_pair(sutton_barto_reward=sutton_barto_reward)))


def test_a_balanced_pole_is_truncated_on_step_500():
    env = gym.make(ENV_IDS[0])
    observation, done_flags = env.reset(seed=0)[0], []
    for _ in range(500):
        observation, _, *flags, _ = env.step(select_balancing_action(observation))
        done_flags.append(flags)
    assert done_flags == [[False, False]] * 499 + [[False, True]]


def test_reset_options():
    env = gym.make(ENV_IDS[0])
    observation, _ = env.reset(seed=123, options={"low": -0.1, "high": 0.1})
    assert observation[0] == pytest.approx(0.03647037, abs=1e-8)
    with pytest.raises(ValueError, match="Lower bound"):
        env.reset(options={"low": 0.1, "high": -0.1})


@pytest.mark.parametrize(
    ("state", "integrator", "expected", "tolerance"),
    [
        ((0, 0, 0, 0), "euler", (0, 0.195122, 0, -0.292683), 1e-6),
        ((0, 0, 0, 0), "semi-implicit", (0.003902, 0.195122, -0.005854, -0.292683), 1e-6),
        ((0, 0, 0.1, 1), "euler", (0, 0.1936535192, 0.12, 0.7403219372), 1e-10),
    ],
)
def test_known_steps(state, integrator, expected, tolerance):
    env, _ = make_env_pair()
    set_attributes([env], state=state, kinematics_integrator=integrator)
    env.step(1)
    assert env.unwrapped.state == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("change", ATTRIBUTE_CHANGES, ids=str)
def test_attributes_set_in_mid_episode(change):
    envs = make_env_pair()
    assert_same_rollout(envs, 3)
    set_attributes(envs, **change)
    assert_same_rollout(envs, 200)


@pytest.mark.parametrize("convert_state", [tuple, list, np.array, np.float32, lambda s: [np.float32(s[0]), *s[1:]]])
def test_state_of_any_sequence_type(convert_state):
    envs = make_env_pair()
    set_attributes(envs, state=convert_state([0.1, -0.3, 0.07, 0.9]))
    assert_same_rollout(envs, 30)


def test_state_mutated_in_place_or_restored():
    envs = make_env_pair()
    assert_same_rollout(envs, 2)
    saved = [env.unwrapped.state for env in envs]
    for state in saved:
        state[2] = 0.1
    assert_same_rollout(envs, 2)
    for env, state in zip(envs, saved, strict=True):
        env.unwrapped.state = state
    assert_same_rollout(envs, 20)


@pytest.mark.slow
@settings(deadline=None, derandomize=True, database=None)
@given(st.tuples(*[st.floats(-4, 4)] * 4), st.integers(0, 1))
def test_one_step_from_an_arbitrary_state(state, action):
    envs = [*make_env_pair(), gym.make(ENV_IDS[0], arithmetic="fast")]
    envs[2].reset()
    set_attributes(envs, state=state)
    exact, expected, fast = [(env.unwrapped.step(action), env.unwrapped.state) for env in envs]
    assert_same(exact, expected)
    assert fast[1] == pytest.approx(expected[1], rel=1e-13, abs=1e-13)


@pytest.mark.parametrize("action", [True, np.int8(1), np.uint32(0), np.array(1)], ids=repr)
def test_other_integer_action_types(action):
    assert_same(*[env.step(action) for env in make_env_pair()])


@pytest.mark.parametrize("action", [2, -1, 2**40, 1.0, "1", None, [1], np.int64(2), np.True_, np.array([1])], ids=repr)
def test_invalid_actions_raise_gymnasiums_error(action):
    messages = []
    for env in make_env_pair():
        with pytest.raises(AssertionError, match="invalid") as captured:
            env.unwrapped.step(action)
        messages.append(str(captured.value))
    assert_same(*messages)


def test_invalid_state_or_arithmetic():
    env = gym.make(ENV_IDS[0]).unwrapped
    with pytest.raises(AssertionError, match="Call reset"):
        env.step(0)
    env.state = np.zeros(3)
    with pytest.raises(ValueError, match="not enough values"):
        env.step(0)
    with pytest.raises(ValueError, match="arithmetic must be 'exact' or 'fast', but is 'quick'"):
        gym.make(ENV_IDS[0], arithmetic="quick")


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_copy_is_independent(copier):
    envs = make_env_pair(render_mode="rgb_array")
    assert_same_rollout(envs, 5)
    frame = envs[0].render()
    clone = copier(envs[0])
    assert_same(clone.render(), frame)
    set_attributes(envs[:1], gravity=1.0)
    envs[0].step(0)
    assert_same_rollout([clone, envs[1]], 100)


def test_common_wrappers():
    def wrap(env):
        env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(env))
        return wrappers.NormalizeReward(env)

    assert_same_rollout(make_env_pair(wrap=wrap), 1000)


@pytest.mark.slow
def test_videos_are_equal(tmp_path):
    pytest.importorskip("moviepy")
    directories = iter([tmp_path / "fastcart", tmp_path / "gymnasium"])
    envs = make_env_pair(wrap=lambda env: wrappers.RecordVideo(env, next(directories)), render_mode="rgb_array")
    assert_same_rollout(envs, 5)
    assert_same(*[env.recorded_frames for env in envs])
    for env in envs:
        env.close()
    assert_same(*[video.read_bytes() for video in tmp_path.glob("*/*.mp4")])


def test_human_rendering_draws_every_step():
    def capture_screen(name):
        import pygame

        with gym.make(name, render_mode="human") as env:
            env.reset(seed=0)
            for _ in range(4):
                env.step(1)
            return pygame.surfarray.array3d(env.unwrapped.screen)

    assert_same(*map(capture_screen, ENV_IDS))


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.slow
def test_gymnasiums_checker_passes():
    check_env(gym.make(ENV_IDS[0]).unwrapped)
