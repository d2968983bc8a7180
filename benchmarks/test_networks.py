"""DQN and PPO on one core, against fully jitted JAX and Stable-Baselines3 with the same settings.

JAX runs one seed at a time and under `vmap`. Both count as one implementation, so the table shows the better.
"""

import inspect
import math

import numpy as np
import pytest

import fastcart as fc
from benchmarks.jobs import make_sweep_call
from benchmarks.peers.affinity import pin_to_one_core


def scale_recipe(preset, fraction):
    """Return a preset with a fraction of its steps. The share of steps that DQN spends on warm-up stays the same."""
    config = fc.PRESETS[preset]
    options = {"total_timesteps": round(fraction * config.total_timesteps)}
    if config.algorithm == "dqn":
        options["learning_starts"] = round(fraction * config.learning_starts)
    return config.replace(**options)


def make_fastcart_call(config, seed_count):
    return make_sweep_call(config, seed_count, eval_episodes=config.eval_episodes)


def make_jax_call(config, seed_count, group_size):
    train_seeds = pytest.importorskip("benchmarks.peers.jax_networks").make_trainer(config, group_size)

    def call():
        with pin_to_one_core():
            return int(train_seeds(np.arange(seed_count))[0].sum())

    return call


def make_sb3_call(config):
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)
    algorithm = getattr(sb3, config.algorithm.upper())
    options = {name: value for name, value in config.options.items() if name in inspect.signature(algorithm).parameters}
    options.pop("tau", None)  # That of fastcart is the physics' time step.
    options["max_grad_norm"] = config.max_grad_norm or math.inf
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[config.activation_fn]
    options["policy_kwargs"] = {"net_arch": list(config.net_arch), "activation_fn": activation}

    def call():
        model = algorithm("MlpPolicy", make_vec_env("CartPole-v1", config.n_envs), seed=0, device="cpu", **options)
        return model.learn(config.total_timesteps).num_timesteps

    return call


@pytest.mark.parametrize("implementation", ["fastcart", "JAX", "JAX with vmap"])
@pytest.mark.parametrize("preset", ["cleanrl-ppo", "cleanrl-dqn"])
def test_recipes_against_jax(run_benchmark, preset, implementation):
    if implementation == "fastcart":
        call = make_fastcart_call(fc.PRESETS[preset], 1)
    elif implementation == "JAX":
        call = make_jax_call(fc.PRESETS[preset], 1, 1)
    else:  # JAX's cost per step does not change during a run, so four short runs give its rate.
        call = make_jax_call(scale_recipe(preset, 0.05), 4, 4)
    run_benchmark(f"`{preset}`, 500,000 steps", implementation.removesuffix(" with vmap"), call, rounds=2)


@pytest.mark.parametrize("implementation", ["fastcart", "Stable-Baselines3"])
@pytest.mark.parametrize("preset", ["cleanrl-ppo", "cleanrl-dqn"])
def test_recipes_against_sb3(run_benchmark, preset, implementation):
    config = scale_recipe(preset, 0.02048).replace(eval_episodes=0)  # The whole recipes would take SB3 minutes.
    call = make_fastcart_call(config, 8) if implementation == "fastcart" else make_sb3_call(config)
    run_benchmark(f"`{preset}`, scaled to {config.total_timesteps:,} steps", implementation, call, rounds=2)


@pytest.mark.parametrize("group_size", [None, 1, 8], ids=["fastcart", "JAX", "JAX with vmap"])
@pytest.mark.parametrize("preset", ["ppo", "dqn"])
def test_preset_sweeps_against_jax(run_benchmark, preset, group_size):
    config = fc.PRESETS[preset]
    call = make_jax_call(config, 48, group_size) if group_size else make_fastcart_call(config, 256)
    job = f"a sweep of `{preset}`, with its evaluations"
    run_benchmark(job, "JAX" if group_size else "fastcart", call, rounds=2)
