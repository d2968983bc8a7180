"""Runs that access every array of the lane loop, for comparing compiler settings.

Named methods use fast arithmetic. Without names, all methods use exact arithmetic, like the other tests.
"""

import hashlib
import json
import sys

import numpy as np

import fastcart as fc
from tests.compare import METHODS

NONUNIFORM_EDGES = np.sinh(np.linspace(-4, 4, 40)).tolist()
OPTIONS = [
    {"bins": 1, "mirror": True, "max_episode_steps": 1},
    {"bins": (3, 30, 5, NONUNIFORM_EDGES), "bounds": (0.01, 0.1, 0.02, 1), "initial_q": (0, 1), "mirror": True},
    {"max_episode_steps": 15, "check_every": 7, "ties": "random", "epsilon_per": "step", "stop": fc.Streak(3)},
    {"max_episode_steps": 16, "initial_q": np.ones((4, 2, 8, 4, 2)), "stop": fc.RollingMean(5, 0.9)},
    {"bins": (15, 15, 15, 11), "bounds": (0.01, 0.1, 0.02, 0.1), "mirror": True},
    {"temperature": 0.5, "step_reward": "1 - abs(theta)", "total_timesteps": 500, "check_every_steps": 190},
]
MONTE_CARLO_OPTIONS = [
    {"visits": "every"},
    {"alpha": "1/visits", "improve_every": 4},
    {"visits": "last"},
    {"improve_every": 9},
    {},
    {},
]


def compute_digests(methods):
    digests = {}
    for method in methods or METHODS:
        digest = hashlib.sha256()
        for options, monte_carlo_options in zip(OPTIONS, MONTE_CARLO_OPTIONS, strict=True):
            config = fc.Config(
                **METHODS[method] | options | (monte_carlo_options if method == "monte-carlo" else {}),
                arithmetic="fast" if methods else "exact",
                max_episodes=60,
                eval_episodes=3,
            )
            grid = {"length": [0.4, 0.5]} | ({} if {"bins", "initial_q"} & set(options) else {"bins": [3, 5]})
            result = fc.sweep(config, 70, grid=grid, workers=1)
            digest.update(repr((result.runs.to_pylist(), result.lengths.to_pylist())).encode())
            if method in ("expected-sarsa", "monte-carlo") and "temperature" not in options:
                run = fc.train(config, seed=1)
                digest.update(run.agent.q.tobytes() + repr(run.diagnose()).encode())
        digests[method] = digest.hexdigest()
    return digests


if __name__ == "__main__":
    print(json.dumps(compute_digests(sys.argv[1:])))
