"""Named configs."""

from collections.abc import Mapping
from typing import Any

from fastcart.config.core import Config, validate_option
from fastcart.config.schedules import Exponential, Linear
from fastcart.config.stopping import CheckScore, RollingMean, Streak
from fastcart.config.training import DefaultBudget
from fastcart.utils import validation

DEFAULT = "stable"

# When only a fall is penalized, initial values of zero are optimistic, which provides enough exploration.
_FALLS_ONLY: dict[str, Any] = {"step_reward": 0, "fall_reward": -1, "epsilon": 0}

PRESETS = frozendict(
    {
        # scripts/search_presets.py tunes a preset's options.
        "stable": Config(
            bins=(1, 2, 2, 3),
            bounds=(2.4, 0.55, 0.069, 1.2),
            alpha=Exponential(0.053, 0.9994, 0.0106),
            gamma=0.9933,
            stop=Streak(64),
            max_episodes=DefaultBudget(2000),
            **_FALLS_ONLY,
        ),
        "quick": Config(
            bins=(1, 1, 2, 4),
            bounds=(2.4, 0.53, 0.12, 0.33),
            alpha=Exponential(0.23, 0.995, 0.046),
            gamma=0.9955,
            trace_decay=0.53,
            mirror=True,
            stop=Streak(5),
            max_episodes=DefaultBudget(500),
            **_FALLS_ONLY,
        ),
        "endurance": Config(
            bins=(4, 4, 4, 3),
            bounds=(1.2, 1.7, 0.13, 0.75),
            alpha=Exponential(0.025, 0.9995, 0.005),
            gamma=0.9988,
            trace_decay=0.72,
            mirror=True,
            stop=Streak(11),
            max_episodes=DefaultBudget(1000),
            max_episode_steps=100_000,
            **_FALLS_ONLY,
        ),
        "tile-coding": Config(
            tilings=8,
            bins=(3, 4, 8, 5),
            bounds=(3.5, 2.0, 0.26, 0.8),
            alpha=0.25,
            trace_decay=0.9,
            max_episodes=DefaultBudget(1000),
            # A streak would end with an update that no episode has tested, which fails in about 1 run in 200.
            check_every=10,
            check_episodes=64,
            stop=CheckScore(),
            **_FALLS_ONLY,
        ),
        # The two tutorial recipes, each with its mistake corrected.
        "classic-q": Config(stop=RollingMean(50, 0.9)),
        "classic-mc": Config(
            algorithm="monte-carlo",
            bins=(6, 12, 12, 12),
            bounds=(4.8, 3.5, 0.42, 3.5),
            alpha=0.1,
            epsilon=Linear(1, 0.1, over=500),
            max_episodes=DefaultBudget(5000),
        ),
        "dqn": Config(
            algorithm="dqn",
            net_arch=(32,),
            ortho_init=False,
            learning_rate=0.08,
            batch_size=16,
            buffer_size=2500,
            learning_starts=400,
            train_freq=2,
            target_update_interval=50,
            exploration_final_eps=0.2,
            exploration_fraction=0.024,
            total_timesteps=50_000,
            check_every_steps=250,
            check_episodes=32,
            stop=CheckScore(),
        ),
        "reinforce": Config(
            algorithm="reinforce",
            net_arch=(8,),
            learning_rate=0.035,
            gamma=0.98,
            ent_coef=0.05,
            total_timesteps=100_000,
            check_every_steps=500,
            check_episodes=32,
            stop=CheckScore(),
        ),
        "ppo": Config(
            algorithm="ppo",
            net_arch=(8,),
            learning_rate=0.009,
            gamma=0.98,
            n_steps=96,
            batch_size=16,
            n_epochs=4,
            clip_range=0.5,
            ent_coef=0.08,
            total_timesteps=50_000,
            check_every_steps=288,  # three rollouts
            check_episodes=16,
            stop=CheckScore(),
        ),
        # The published defaults of CleanRL's dqn.py and ppo.py. They are references, so never tune them.
        "cleanrl-dqn": Config(
            algorithm="dqn",
            net_arch=(120, 84),
            activation_fn="relu",
            ortho_init=False,
            learning_rate=2.5e-4,
            batch_size=128,
            buffer_size=10_000,
            learning_starts=10_000,
            train_freq=10,
            target_update_interval=500,
            exploration_fraction=0.5,
            total_timesteps=500_000,
        ),
        "cleanrl-ppo": Config(
            algorithm="ppo",
            learning_rate=2.5e-4,
            anneal_lr=True,
            adam_epsilon=1e-5,
            max_grad_norm=0.5,
            n_envs=4,
            n_steps=128,
            n_epochs=4,
            batch_size=128,
            clip_range_vf=0.2,
            ent_coef=0.01,
            vf_coef=0.25,
            on_limit="zero",
            total_timesteps=500_000,
        ),
    }
)


def validate_preset_name(name: str) -> str:
    return validation.make_choice_validator(*PRESETS)("preset", name)


def get_default_preset(options: Mapping[str, Any]) -> str:
    """Return the preset that a request without one starts from: that of the family which its options select."""
    algorithm = validate_option("algorithm", options.get("algorithm", "q-learning"))
    if algorithm in PRESETS:
        return str(algorithm)
    return DEFAULT if validate_option("tilings", options.get("tilings")) is None else "tile-coding"
