"""A grid over any option equals `train`, and is restored from a directory."""

import numpy as np
import pytest

import fastcart as fc
from fastcart.config.core import OPTIONS, uses_option
from fastcart.learners.base import get_learner
from tests.sweeps.support import SHORT, assert_rows_equal_train

NETWORK = {"net_arch": (8,), "learning_rate": 0.05, "total_timesteps": 400, "eval_episodes": 2}
REPLAY = {"learning_starts": 20, "train_freq": 1, "batch_size": 8, "target_update_interval": 20}
DQN = fc.Config(algorithm="dqn", **NETWORK, **REPLAY)
PPO = fc.Config(algorithm="ppo", n_steps=32, batch_size=16, n_epochs=4, **NETWORK)
MONTE_CARLO = SHORT.replace(algorithm="monte-carlo")
CHECKED = SHORT.replace(check_every=10)
TIME_LIMITED = SHORT.replace(max_episode_steps=15)

# For each option, a config in which it has an effect, and several values.
AXES = {
    "algorithm": (SHORT, ["sarsa", "double-q"]),
    "bins": (SHORT, [(1, 1, 6, 12), (1, 2, [-0.1, 0, 0.1], 3)]),
    "bounds": (SHORT, [(1, 1, 0.2, 1), (2, 2, (-0.1, 0.3), 2)]),
    "tilings": (SHORT, [None, 2, 4]),
    "alpha": (SHORT, [0.1, fc.Harmonic(1, 0.05), np.linspace(1, 0, 30), "1/visits"]),
    "gamma": (SHORT, [0.5, 1]),
    "epsilon": (SHORT, [fc.Linear(1, 0, 20), fc.Logarithmic(1, 0.1, 2), fc.Step(1, 0, 9)]),
    "epsilon_per": (SHORT, ["episode", "step"]),
    "temperature": (SHORT, [None, 0.5, fc.Linear(2, 0.1, 20)]),
    "ties": (SHORT, ["left", "random"]),
    "initial_q": (SHORT, [5, fc.Uniform(-1, 1), np.arange(512.0).reshape(SHORT.shape)]),
    "step_reward": (SHORT, [0, -1, "1 - abs(theta) / 0.21", "1 - abs(theta) / 0.02", "x * x"]),
    "fall_reward": (SHORT, [0, -100, "-200 if step < 20 else 1"]),
    "limit_reward": (TIME_LIMITED, [None, 9]),
    "on_fall": (SHORT, ["zero", "bootstrap", "skip"]),
    "on_limit": (TIME_LIMITED, ["zero", "bootstrap", "skip"]),
    "trace_decay": (SHORT, [None, 0.5, 0.9]),
    "mirror": (SHORT, [False, True]),
    "visits": (MONTE_CARLO, ["every", "last"]),
    "improve_every": (MONTE_CARLO, [1, 7]),
    "net_arch": (PPO, [(4,), (8, 8)]),
    "activation_fn": (PPO, ["tanh", "relu"]),
    "ortho_init": (PPO, [True, False]),
    "learning_rate": (PPO, [0.001, 0.1]),
    "anneal_lr": (PPO, [True, False]),
    "adam_epsilon": (PPO, [1e-8, 0.1]),
    "max_grad_norm": (PPO, [None, 0.01]),
    "batch_size": (DQN, [4, 32]),
    "buffer_size": (DQN, [32, 1000]),
    "learning_starts": (DQN, [10, 200]),
    "train_freq": (DQN, [1, 5]),
    "gradient_steps": (DQN, [1, 3]),
    "target_update_interval": (DQN, [1, 200]),
    "target_tau": (DQN, [0.1, 1]),
    "double_q": (DQN, [True, False]),
    "loss": (DQN, ["mse", "huber"]),
    "exploration_initial_eps": (DQN, [0.3, 1]),
    "exploration_final_eps": (DQN, [0, 0.5]),
    "exploration_fraction": (DQN, [0.1, 1]),
    "n_envs": (PPO, [1, 3]),
    "n_steps": (PPO, [16, 64]),
    "n_epochs": (PPO, [1, 5]),
    "gae_lambda": (PPO, [0, 1]),
    "clip_range": (PPO, [0.01, 0.5]),
    "anneal_clip_range": (PPO, [True, False]),
    "clip_range_vf": (PPO, [None, 0.01]),
    "normalize_advantage": (PPO, [True, False]),
    "ent_coef": (PPO, [0, 1]),
    "vf_coef": (PPO, [0, 1]),
    "max_episodes": (SHORT, [3, 40]),
    "total_timesteps": (SHORT, [None, 100, 333]),
    "stop": (CHECKED, [None, fc.Streak(2, 0.03), fc.RollingMean(3, 0.04), fc.CheckScore(0.03)]),
    "check_every": (SHORT, [None, 10, 7]),
    "check_every_steps": (SHORT, [None, 150, 200]),
    "check_episodes": (CHECKED, [1, 4]),
    "keep_best": (CHECKED, [True, False]),
    "eval_episodes": (SHORT, [0, 2]),
    "eval_task": (SHORT, [None, {"length": 2}, {"gravity": 30, "theta_threshold_radians": 1}]),
    "max_episode_steps": (SHORT, [12, 200]),
    "arithmetic": (SHORT, ["fast", "exact"]),
    "gravity": (SHORT, [1.62, 24.8]),
    "masscart": (SHORT, [0.5, 2]),
    "masspole": (SHORT, [0, 1]),
    "length": (SHORT, [0.25, 1]),
    "force_mag": (SHORT, [5, 20]),
    "tau": (SHORT, [0.01, 0.03]),
    "kinematics_integrator": (SHORT, ["euler", "semi-implicit"]),
    "x_threshold": (SHORT, [0.1, 5]),
    "theta_threshold_radians": (SHORT, [0.1, 1.5]),
    "start_range": (SHORT, [0.01, (0, 0.1)]),
    "epsilon.decay": (SHORT, [0.9, 0.99]),
    "bins.2": (SHORT, [2, 5]),
    "eval_task.length": (SHORT, [0.25, 0.5, 2]),
}
FUNCTION_OPTIONS = ("function", "keywords")  # See test_functions.py.


@pytest.mark.parametrize("name", [name for name, option in OPTIONS.items() if not option.affects_batching])
def test_option_declared_irrelevant_to_batching_changes_no_key_or_limit(name):
    values = [0.1, 0.3] if name == "theta_threshold_radians" else AXES[name][1]  # A wide angle changes `arithmetic`.
    for base in (SHORT, MONTE_CARLO, SHORT.replace(tilings=4), DQN, PPO):
        if uses_option(base, name):
            learner, configs = get_learner(base.family), [base.replace(**{name: value}) for value in values]
            assert len({(learner.get_batch_key(c), learner.get_batch_limits(c)) for c in (base, *configs)}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in OPTIONS | AXES if name not in FUNCTION_OPTIONS])
def test_grid_over_option_equals_train_and_is_restored(name, tmp_path):
    base, values = AXES[name]
    configs = [base.replace(**{name: value}) for value in values]
    result = fc.sweep(base, [5, 1], grid={name: values}, workers=1, out=tmp_path)
    loaded = fc.load_sweep(tmp_path)
    assert_rows_equal_train(loaded, configs, [5, 1])
    assert (loaded.runs, loaded.design, loaded.design.request) == (result.runs, result.design, result.design.request)
    assert len(set(loaded.runs[name].to_pylist())) == len(set(loaded.design.labels)) == len(values)
