"""`step()` as users call it, with random actions, wrappers and resets, and Stable-Baselines3's PPO end to end."""

import gymnasium as gym
import numpy as np
import pytest

ENV_IDS = {"fastcart": "fastcart:FastCartPole-v1", "Gymnasium": "CartPole-v1"}
VECTOR_CASES = [("exact", 16), ("exact", 256), ("exact", 4096), ("fast", 4096)]
ROUND_COUNT = 20


def benchmark_steps(run_benchmark, job, implementation, step, actions):
    def run_steps():
        for action in actions:
            step(action)
        return step_count

    step_count = np.size(actions)
    run_benchmark(job, implementation, run_steps, rounds=ROUND_COUNT)


def draw_actions(env_count, dtype=np.int64):
    return list(np.random.default_rng(0).integers(2, size=(100, env_count)).astype(dtype))


def format_vector_job(arithmetic, env_count):
    return f"make_vec, {arithmetic}, {env_count:,} envs"


def make_sb3_env(implementation, env_count):
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    from fastcart.envs.sb3 import CartPoleVecEnv

    if implementation == "fastcart":
        return CartPoleVecEnv(env_count)
    return vec_env.DummyVecEnv([lambda: gym.make(ENV_IDS["Gymnasium"])] * env_count)


@pytest.mark.parametrize("implementation", ENV_IDS)
def test_single_env(run_benchmark, implementation):
    env = gym.make(ENV_IDS[implementation])
    env.reset(seed=0)

    def step_and_reset(action):
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()

    actions = np.random.default_rng(0).integers(2, size=2000).tolist()
    benchmark_steps(run_benchmark, "gym.make", implementation, step_and_reset, actions)


@pytest.mark.parametrize("implementation", ENV_IDS)
@pytest.mark.parametrize(("arithmetic", "env_count"), VECTOR_CASES)
def test_vector_env(run_benchmark, arithmetic, env_count, implementation):
    options = {"arithmetic": arithmetic} if implementation == "fastcart" else {}
    env = gym.make_vec(ENV_IDS[implementation], env_count, **options)
    env.reset(seed=0)
    benchmark_steps(
        run_benchmark, format_vector_job(arithmetic, env_count), implementation, env.step, draw_actions(env_count)
    )


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(("arithmetic", "env_count"), VECTOR_CASES)
def test_envpool(run_benchmark, arithmetic, env_count):
    """EnvPool has one arithmetic and different start states. It gets its native action dtype and one worker thread,
    because a second thread only contends for the queue when a step is this short."""
    envpool = pytest.importorskip("envpool")
    env = envpool.make("CartPole-v1", env_type="gymnasium", num_envs=env_count, num_threads=1, seed=0)
    env.reset()
    benchmark_steps(
        run_benchmark, format_vector_job(arithmetic, env_count), "EnvPool", env.step, draw_actions(env_count, np.int32)
    )


@pytest.mark.parametrize("implementation", ["fastcart", "DummyVecEnv"])
def test_sb3_vec_env(run_benchmark, implementation):
    env = make_sb3_env(implementation, 64)
    env.seed(0)
    env.reset()
    benchmark_steps(run_benchmark, "CartPoleVecEnv, 64 envs", implementation, env.step, draw_actions(64))


@pytest.mark.parametrize("implementation", ["fastcart", "DummyVecEnv"])
def test_sb3_ppo_end_to_end(run_benchmark, implementation):
    """One rollout and its update, with PPO's default hyperparameters and one PyTorch thread."""
    env = make_sb3_env(implementation, 8)
    import torch
    from stable_baselines3 import PPO

    def train_ppo():
        return PPO("MlpPolicy", env, seed=0, device="cpu").learn(1).num_timesteps

    torch.set_num_threads(1)
    run_benchmark("Stable-Baselines3's PPO on CartPoleVecEnv, 8 envs", implementation, train_ppo, rounds=2)
