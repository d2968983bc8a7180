"""Gymnasium's CartPole environments with a compiled step. Numba is imported when the first one is used."""

import gymnasium

lazy from fastcart.envs.single import FastCartPoleEnv
lazy from fastcart.envs.vector import FastCartPoleVectorEnv

__all__ = ["FastCartPoleEnv", "FastCartPoleVectorEnv", "register"]


def register() -> None:
    """Register `FastCartPole-v0` and `-v1` with the limits of `CartPole-v0` and `-v1`. It is idempotent."""
    for version in ("v0", "v1"):
        env_id, original_spec = f"FastCartPole-{version}", gymnasium.registry[f"CartPole-{version}"]
        if env_id not in gymnasium.registry:
            gymnasium.register(
                env_id,
                entry_point="fastcart.envs.single:FastCartPoleEnv",
                vector_entry_point="fastcart.envs.vector:FastCartPoleVectorEnv",
                max_episode_steps=original_spec.max_episode_steps,
                reward_threshold=original_spec.reward_threshold,
            )
