import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.envs.compare import ATTRIBUTE_CHANGES, COPIERS, ENV_IDS, assert_same, select_balancing_action, set_attributes


def make_env_pair(env_count=11, seed=0, wrap=lambda env: env, **options):
    envs = [wrap(gym.make_vec(name, env_count, **options)) for name in ENV_IDS]
    assert_same(*[env.reset(seed=seed) for env in envs])
    return envs


def make_sync_pair(env_count, mode):
    actual = gym.make_vec(ENV_IDS[0], env_count, autoreset_mode=mode, max_episode_steps=25)
    expected = gym.make_vec(ENV_IDS[1], env_count, "sync", {"autoreset_mode": mode}, max_episode_steps=25)
    # The synchronous environment's rewards are float64.
    return [actual, wrappers.TransformReward(expected, np.float32)]


def assert_same_rollout(envs, steps, noise=0.7, reset_finished=False):
    """Step both environments equally. Comparing only at the end also detects an overwritten array."""
    rng, env_count, result_pairs = np.random.default_rng(1), envs[0].num_envs, []
    actions = np.zeros(env_count, np.int64)
    for _ in range(steps):
        result_pairs.append(results := [env.step(actions) for env in envs])
        observations, _, terminated, truncated, _ = results[1]
        if reset_finished and (terminated | truncated).any():
            result_pairs.append([env.reset(options={"reset_mask": terminated | truncated}) for env in envs])
        actions = np.where(
            rng.random(env_count) < noise, rng.integers(2, size=env_count), select_balancing_action(observations)
        )
    for result_pair in result_pairs:
        assert_same(*result_pair)


@pytest.mark.parametrize(
    ("env_count", "steps", "noise"),
    [
        (1, 600, 0),
        (3, 600, 1),
        (16, 1200, 0.3),
        (64, 100, 1),
        (203, 600, 0.7),
        pytest.param(100_000, 20, 1, marks=pytest.mark.slow),
    ],
)
def test_long_rollouts_equal_gymnasiums(env_count, steps, noise):
    envs = make_env_pair(env_count)
    assert_same_rollout(envs, steps, noise)
    for name in ("state", "steps", "prev_done", "action_space", "observation_space", "metadata"):
        assert_same(*[getattr(env, name) for env in envs])
    assert_same(*[env.np_random.random() for env in envs])


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 200), st.integers(0, 2**70), st.integers(1, 30), st.booleans(), st.floats(0, 3))
def test_any_size_seed_limit_reward_and_start_range(env_count, seed, limit, sutton_barto, high):
    envs = make_env_pair(env_count, seed, max_episode_steps=limit, sutton_barto_reward=sutton_barto)
    assert_same_rollout(envs, 15)
    assert_same(*[env.reset(options={"low": -0.01, "high": high}) for env in envs])
    assert_same_rollout(envs, 30)


def test_float64_steps_use_the_kernel(monkeypatch):
    env, _ = make_env_pair()
    monkeypatch.delattr(CartPoleVectorEnv, "step")
    set_attributes([env], state=np.zeros((4, 11)), gravity=5, np_random=np.random.Generator(np.random.MT19937(0)))
    assert (env.step([1] * 11)[0][:, 1] > 0).all()


def test_step_9_resets_and_ignores_its_action():
    ninth_results = []
    for action in (0, 1):
        env, _ = make_env_pair(1)
        observations, rewards, terminated, _, _ = [env.step(np.array([1])) for _ in range(8)][-1]
        assert terminated[0] and rewards[0] == 1 and abs(observations[0, 2]) > 0.2094
        ninth_results.append(env.step(np.array([action])))
    assert_same(*ninth_results)
    assert ninth_results[0][1][0] == 0 and not ninth_results[0][2][0] and abs(ninth_results[0][0]).max() <= 0.05


def test_reset_clears_the_step_counters():
    env, _ = make_env_pair(2, max_episode_steps=2)
    env.step([0, 1])
    env.reset()
    assert [env.step([0, 1])[3].tolist() for _ in range(2)] == [[False, False], [True, True]]


@pytest.mark.parametrize(
    "change",
    [
        *ATTRIBUTE_CHANGES,
        {"length": np.linspace(0.3, 1, 11)},
        {"low": -0.2, "high": 0.01},
        {"max_episode_steps": 4},
        *[{"max_episode_steps": limit} for limit in (np.inf, -np.inf, np.nan, -1, 6.5, 2**70, np.arange(11))],
        {"_sutton_barto_reward": True},
        {"steps": np.arange(485, 496)},
        {"prev_done": np.arange(11) < 4},
        {"state": np.full((4, 11), 0.03)},
        {"state": np.full((4, 11), 0.03, np.float32)},
        {"np_random": np.random.default_rng(5)},
        {"np_random": np.random.Generator(np.random.Philox(5))},
        {"np_random": np.random.RandomState(5)},
    ],
    ids=lambda change: "-".join(change),
)
def test_attributes_set_in_mid_episode(change):
    envs = make_env_pair()
    assert_same_rollout(envs, 3)
    set_attributes(envs, **change)
    assert_same_rollout(envs, 80)
    assert_same(*[env.reset() for env in envs])
    assert_same_rollout(envs, 30)


def test_state_mutated_in_place_or_restored():
    envs = make_env_pair()
    assert_same_rollout(envs, 2)
    saved = [env.state for env in envs]
    for state in saved:
        state[2, 3] = 0.1
    assert_same_rollout(envs, 3)
    for env, state in zip(envs, saved, strict=True):
        env.state = state
    assert_same_rollout(envs, 40)


def test_kernel_and_caller_share_the_generator():
    envs = make_env_pair(70)
    for _ in range(5):
        assert_same_rollout(envs, 10)
        assert_same(*[env.np_random.integers(9, size=3, dtype=np.int32) for env in envs])
    for env in envs:
        env.np_random.bit_generator.state = np.random.PCG64(9).state
    assert_same_rollout(envs, 40)


ACTIONS = np.array([0, 1, 1] * 3 + [0, 1])


@pytest.mark.parametrize(
    "actions",
    [
        *[ACTIONS.astype(dtype) for dtype in (bool, np.int8, np.uint8, np.int32, np.uint32, ">i8", "q")],
        ACTIONS.tolist(),
        tuple(ACTIONS),
        np.repeat(ACTIONS, 2)[::2],
        np.frombuffer(ACTIONS.tobytes(), np.int64),
    ],
)
def test_actions_of_any_integer_type(actions):
    actual, expected = make_env_pair()
    assert_same(actual.step(actions), expected.step(ACTIONS))


@pytest.mark.parametrize(
    "actions",
    [
        *[ACTIONS.astype(dtype) for dtype in (float, np.uint64, object)],
        *[ACTIONS * factor for factor in (2, -1, 2**32)],
        *[ACTIONS[:-1], ACTIONS[:, None], np.array(1), 1, None, "01101101101", [0.5] * 11],
    ],
)
def test_invalid_actions_raise_gymnasiums_error_and_change_nothing(actions):
    envs = make_env_pair()
    with pytest.raises(AssertionError) as captured:
        envs[0].step(actions)
    assert str(captured.value) == f"{actions!r} ({type(actions)}) invalid"
    assert_same_rollout(envs, 3)


@pytest.mark.parametrize("env_count", [1, 3, 70])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_list_of_seeds_equals_the_synchronous_environment(mode, env_count):
    envs = make_sync_pair(env_count, mode)
    assert envs[0].metadata["autoreset_mode"] is mode
    partial_seeds = [None if env % 2 else 2**62 * env for env in range(env_count)]
    for seed in (list(range(5, 5 + env_count)), None, partial_seeds):
        assert_same(*[env.reset(seed=seed) for env in envs])
        assert_same_rollout(envs, 60, reset_finished=mode is AutoresetMode.DISABLED)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_reset_mask_equals_the_synchronous_environments(mode):
    envs = make_sync_pair(9, mode)
    assert_same(*[env.reset(seed=list(range(9))) for env in envs])
    for seed in (None, list(range(20, 29))):
        assert_same_rollout(envs, 25)
        options = {"reset_mask": np.arange(9) % 3 == 0, "low": 0.1, "high": 0.15}
        assert_same(*[env.reset(seed=seed, options=dict(options)) for env in envs])
    assert_same_rollout(envs, 60)


def test_one_seed_restores_the_shared_stream():
    envs = make_env_pair()
    envs[0].reset(seed=np.arange(11))
    envs[0].step(ACTIONS)
    assert_same(*[env.reset(seed=4) for env in envs])
    assert_same_rollout(envs, 50)


def test_same_step_with_one_seed_equals_resetting_by_mask():
    automatic, manual = (gym.make_vec(ENV_IDS[0], 70, autoreset_mode=mode) for mode in ("SameStep", "Disabled"))
    assert_same(automatic.reset(seed=3), manual.reset(seed=3))
    for actions in np.random.default_rng(0).integers(2, size=(60, 70)):
        observations, *results, info = automatic.step(actions)
        final_observations, *manual_results, _ = manual.step(actions)
        done = results[1] | results[2]
        assert_same(results, manual_results)
        assert_same(list(info["final_obs"][done]) if info else [], list(final_observations[done]))
        assert_same(observations, manual.reset(options={"reset_mask": done})[0])


def test_disabled_autoreset_refuses_to_step_a_finished_environment():
    env = gym.make_vec(ENV_IDS[0], 2, autoreset_mode="Disabled", max_episode_steps=1)
    env.reset(seed=0)
    env.step([0, 0])
    before = env.reset(options={"reset_mask": np.array([True, False])})[0]
    with pytest.raises(AssertionError, match=r"environments \[1\] have finished.*reset_mask"):
        env.step([0, 0])
    assert_same(env.state.T.astype(np.float32), before)


@pytest.mark.parametrize("integrator", ["euler", "semi-implicit"])
@pytest.mark.parametrize("angle", [0.42, 0.5, 7])
def test_a_fast_step_is_close_at_any_angle(angle, integrator):
    fast, expected = gym.make_vec(ENV_IDS[0], 1003, arithmetic="fast"), gym.make_vec(ENV_IDS[1], 1003)
    rng = np.random.default_rng(0)
    state = rng.uniform(-1, 1, (4, 1003)) * [[2.4], [3], [0.42], [3]]
    state[2, 500::3] *= angle / 0.42
    set_attributes([fast, expected], state=state, kinematics_integrator=integrator)
    actions = rng.integers(2, size=1003)
    assert_same(fast.step(actions)[1:], expected.step(actions)[1:])
    assert fast.state == pytest.approx(expected.state, rel=1e-13, abs=1e-13)
    is_beyond_fast_range = abs(state[2]) > 0.42
    assert_same(fast.state[:, is_beyond_fast_range], expected.state[:, is_beyond_fast_range])
    assert (fast.state[:, -100:] != expected.state[:, -100:]).any()


def test_fast_results_do_not_depend_on_num_envs():
    def compute_last_state(env_count):
        env = gym.make_vec(ENV_IDS[0], env_count, arithmetic="fast")
        env.reset(seed=list(range(env_count, 0, -1)))
        for step in range(100):
            env.step([step % 3 % 2] * env_count)
        return env.state[:, -1]

    assert_same(compute_last_state(1), compute_last_state(16))


@pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)
def test_copy_is_independent(copier):
    actual, expected = make_env_pair(3, render_mode="rgb_array")
    assert_same_rollout([actual, expected], 20)
    frames = actual.render()
    clone = copier(actual)
    for _ in range(30):
        actual.step([1, 1, 1])
    assert_same(clone.render(), frames)
    assert_same_rollout([clone, expected], 80)


@pytest.mark.parametrize("copier", [copy.copy, *COPIERS.values()])
def test_a_copy_keeps_the_streams_of_its_environments(copier):
    env = gym.make_vec(ENV_IDS[0], 5, autoreset_mode="SameStep")
    env.reset(seed=[1, 2, 3, 4, 5])
    env.step([0] * 5)
    assert_same_rollout([copier(env), env], 80)


def test_common_wrappers():
    def wrap(env):
        env = wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(env))
        return wrappers.NormalizeReward(env)

    assert_same_rollout(make_env_pair(200, wrap=wrap), 200)


@pytest.mark.slow
def test_videos_are_equal(tmp_path):
    pytest.importorskip("moviepy")
    directories = iter([tmp_path / "fastcart", tmp_path / "gymnasium"])
    envs = make_env_pair(2, wrap=lambda env: wrappers.RecordVideo(env, str(next(directories))), render_mode="rgb_array")
    assert_same_rollout(envs, 4)
    for env in envs:
        env.close()
    assert_same(*[video.read_bytes() for video in tmp_path.glob("*/*.mp4")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_envs": 0}, "num_envs must be .* but is 0"),
        ({"autoreset_mode": "never"}, "autoreset_mode must be .*SameStep.* but is 'never'"),
        ({"arithmetic": "quick"}, "arithmetic must be .* but is 'quick'"),
        ({"max_episode_steps": None}, "max_episode_steps must be .* but is None"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        gym.make_vec(ENV_IDS[0], **options)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"seed": [1, 2]}, ValueError, "each of 11 environments, but has 2"),
        ({"seed": [-1] * 11}, gym.error.Error, "greater or equal to zero"),
        ({"seed": [0.5] * 11}, gym.error.Error, "python integer"),
        ({"options": {"low": 1}}, ValueError, "Lower bound"),
        ({"options": {"high": np.inf}}, OverflowError, "must be finite"),
        ({"options": {"reset_mask": [True] * 11}}, TypeError, "array of 11 bools"),
        ({"options": {"reset_mask": np.ones(3, bool)}}, ValueError, r"shape \(3,\)"),
    ],
)
def test_invalid_reset_changes_nothing(arguments, error, message):
    envs = make_env_pair()
    with pytest.raises(error, match=message):
        envs[0].reset(**arguments)
    assert_same_rollout(envs, 40)


def test_step_needs_a_valid_state():
    env = gym.make_vec(ENV_IDS[0], 2, autoreset_mode="SameStep")
    with pytest.raises(AssertionError, match="Call reset"):
        env.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded):
        env.reset(options={"reset_mask": np.ones(2, bool)})
    env.state = np.zeros((2, 4))
    with pytest.raises(ValueError, match="not enough values"):
        env.step([0, 0])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_array_constants_work_in_every_autoreset_mode(mode):
    envs, lengths = make_sync_pair(3, mode), np.array([0.3, 0.5, 1.0])
    envs[0].length = lengths
    envs[1].unwrapped.set_attr("length", lengths.tolist())
    assert_same(*[env.reset(seed=[4, 5, 6]) for env in envs])
    assert_same_rollout(envs, 80, reset_finished=mode is AutoresetMode.DISABLED)


def test_manual_reset_works_under_record_episode_statistics():
    env = wrappers.RecordEpisodeStatistics(gym.make_vec(ENV_IDS[0], 2, autoreset_mode="Disabled", max_episode_steps=3))
    env.reset(seed=0)
    for _ in range(6):
        _, _, terminated, truncated, _ = env.step([0, 1])
        if (done := terminated | truncated).any():
            env.reset(options={"reset_mask": done})
    assert list(env.length_queue) == [3] * 4
