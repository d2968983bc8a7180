"""Steps of the environments and of `fastcart.jit`, for comparing compiled code with `NUMBA_DISABLE_JIT=1`."""

import hashlib
import json

import gymnasium as gym
import numpy as np

from fastcart import jit

ACTIONS = np.random.default_rng(0).integers(2, size=(60, 9))


def iter_results():
    for arithmetic in ("exact", "fast"):
        env = gym.make("FastCartPole-v1", arithmetic=arithmetic)
        env.reset(seed=0)
        for action in ACTIONS[:, 0]:
            observation, reward, terminated, _, _ = env.step(action)
            yield env.unwrapped.state.tolist(), observation.tolist(), reward, terminated
            if terminated:
                env.reset()
    for mode, seed in [("NextStep", 0), ("SameStep", list(range(9)))]:
        vector_env = gym.make_vec("FastCartPole-v1", 9, autoreset_mode=mode)
        vector_env.reset(seed=seed)
        for actions in ACTIONS:
            yield [array.tolist() for array in (*vector_env.step(actions)[:4], vector_env.state)]
    rng, bins = np.random.default_rng(0), jit.bins([[], [0], np.linspace(-0.2, 0.2, 40) ** 3, [-1, 0, 1]])
    state = jit.reset(rng)
    for action in ACTIONS[:, 0]:
        state, terminated = jit.step(state, action)
        yield list(map(float, state)), terminated, jit.cell(state, bins)


def compute_digest():
    return hashlib.sha256(repr(list(iter_results())).encode()).hexdigest()


if __name__ == "__main__":
    print(json.dumps(compute_digest()))
