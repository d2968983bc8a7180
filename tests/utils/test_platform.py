"""The probes of NumPy and the C library, and the code that follows them."""

import math

import gymnasium as gym
import numpy as np
import pytest

from fastcart.utils import platform


def scale_units(units, fused, low=-0.05, high=0.05):
    return np.vectorize(math.fma)(high - low, units, low) if fused else low + (high - low) * units


@pytest.mark.parametrize("fused", [False, True])
def test_probe_detects_either_rounding(monkeypatch, fused):
    class SimulatedGenerator(np.random.Generator):
        def uniform(self, low, high, size):
            return scale_units(self.random(size), fused, low, high)

    monkeypatch.setattr(np.random, "default_rng", lambda seed: SimulatedGenerator(np.random.PCG64(seed)))
    assert platform.is_numpy_uniform_fused.__wrapped__() is fused


def test_libm_fingerprint_changes_with_one_ulp(monkeypatch):
    fingerprint, sin = platform.compute_libm_fingerprint(), math.sin
    monkeypatch.setattr(math, "sin", lambda angle: math.nextafter(sin(angle), 0) if angle == 1 else sin(angle))
    assert platform.compute_libm_fingerprint.__wrapped__() != fingerprint


@pytest.mark.parametrize("fused", [False, True])
def test_vector_env_start_states_follow_the_probe(monkeypatch, fused):
    monkeypatch.setattr(platform, "is_numpy_uniform_fused", lambda: fused)
    expected = scale_units(np.random.default_rng(5).random((2, 4)), fused)
    env = gym.make_vec("FastCartPole-v1", 1, autoreset_mode="SameStep", max_episode_steps=1)
    env.reset(seed=[5])
    assert env.state[:, 0].tolist() == expected[0].tolist()
    for seed in ([5], 5):  # its own stream, then the shared generator
        env.reset(seed=seed)
        env.step([0])
        assert env.state[:, 0].tolist() == expected[1].tolist()
