"""The cost of directories, searches, functions and clusters."""

import itertools
import os
import sys

import gymnasium as gym
import numba
import numpy as np
import pytest

from benchmarks.jobs import make_sweep_call, run_process
from fastcart import jit

EDGES = ([], [0.0], [-0.05, 0.0, 0.05], [-0.5, 0.0, 0.5])
LARGE_SEED_COUNT = int(os.environ.get("LARGE_SEED_COUNT", 100_000))


@pytest.mark.parametrize("implementation", ["to disk", "in memory"])
def test_directory(run_benchmark, tmp_path, implementation):
    paths = (tmp_path / str(index) if implementation == "to disk" else None for index in itertools.count())

    def run_sweep():
        return make_sweep_call("classic-q", 4096, out=next(paths))()

    run_benchmark("`classic-q` to disk", implementation, run_sweep, rounds=3)


@pytest.mark.parametrize("implementation", ["a grid", "4,096 seeds"])
def test_grid(run_benchmark, implementation):
    grid = {"alpha": np.linspace(0.1, 0.9, 64), "gamma": np.linspace(0.9, 0.999, 64)}
    arguments = {"seeds": 1, "grid": grid} if implementation == "a grid" else {"seeds": 4096}
    run_benchmark("`classic-q`, a 64 x 64 grid", implementation, make_sweep_call("classic-q", **arguments), rounds=3)


@pytest.mark.parametrize("implementation", ["Dask", "threads"])
def test_cluster(run_benchmark, implementation):
    job = "`classic-q`, a local Dask cluster"
    if implementation == "threads":
        run_benchmark(job, implementation, make_sweep_call("classic-q", 16384, workers=None), rounds=2)
        return
    distributed = pytest.importorskip("distributed")
    with distributed.Client(threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        call = make_sweep_call("classic-q", 16384, workers=None, executor=client.get_executor())
        run_benchmark(job, implementation, call, rounds=2)


@numba.njit
def train_compiled(seed):
    """Q-learning on the signs of the velocities and the angle, for 100 episodes."""
    np.random.seed(seed)
    q, lengths = np.zeros((8, 2)), np.zeros(100, np.int32)
    for episode in range(len(lengths)):
        x, x_dot, theta, theta_dot = np.random.uniform(-0.05, 0.05, 4)
        state, terminated = (x, x_dot, theta, theta_dot), False
        index = 4 * (x_dot > 0) + 2 * (theta > 0) + (theta_dot > 0)
        while not terminated and lengths[episode] < 500:
            action = np.random.randint(2) if np.random.random() < 0.1 else int(q[index, 1] > q[index, 0])
            state, terminated = jit.step(state, action)
            next_index = 4 * (state[1] > 0) + 2 * (state[2] > 0) + (state[3] > 0)
            target = -1.0 if terminated else 0.99 * max(q[next_index, 0], q[next_index, 1])
            q[index, action] += 0.1 * (target - q[index, action])
            index = next_index
            lengths[episode] += 1
    return lengths, None


@pytest.mark.parametrize("implementation", ["a sweep", "a bare loop"])
def test_compiled_function(run_benchmark, implementation):
    def run_bare_loop():
        return int(np.concatenate([train_compiled(seed)[0] for seed in range(10_000)]).sum())

    call = make_sweep_call(train_compiled, 10_000) if implementation == "a sweep" else run_bare_loop
    run_benchmark("10,000 seeds of an `@njit` function", implementation, call, rounds=2)


def train_in_python(seed):
    """Q-learning over Gymnasium, for 100 episodes."""
    env, rng, q, lengths = gym.make("CartPole-v1"), np.random.default_rng(seed), np.zeros((1, 2, 4, 4, 2)), []
    for episode in range(100):
        observation, _ = env.reset(seed=None if episode else seed)
        index, terminated, truncated = tuple(map(np.digitize, observation, EDGES, strict=True)), False, False
        lengths.append(0)
        while not (terminated or truncated):
            action = int(rng.integers(2) if rng.random() < 0.5 else q[index].argmax())
            observation, _, terminated, truncated, _ = env.step(action)
            next_index = tuple(map(np.digitize, observation, EDGES, strict=True))
            q[index][action] += 0.1 * ((-1 if terminated else 0.99 * q[next_index].max()) - q[index][action])
            index = next_index
            lengths[-1] += 1
    return lengths, (q, EDGES)


@pytest.mark.parametrize("implementation", ["two workers", "one worker"])
def test_python_function(run_benchmark, implementation):
    call = make_sweep_call(train_in_python, 24, workers=2 if implementation == "two workers" else 1, eval_episodes=100)
    run_benchmark("a plain Python function, two workers", implementation, call, rounds=2)


def test_large_directory(benchmark, tmp_path):
    command = [sys.executable, "-m", "fastcart", "sweep", "--seeds"]
    run_process([*command, "100"])  # This compiles the kernels.
    benchmark.group = f"`stable`, {LARGE_SEED_COUNT:,} seeds to disk, all cores"
    peak_bytes = benchmark.pedantic(run_process, [[*command, str(LARGE_SEED_COUNT), "--out", str(tmp_path)]])
    benchmark.extra_info.update(implementation="fastcart", work=LARGE_SEED_COUNT, unit="runs")
    benchmark.extra_info["note"] = f"{peak_bytes / 1e6:,.0f} MB at the peak"
