"""Tabular training through the public calls, on one core and with no evaluation, against the peers."""

import time

import numpy as np
import pytest

import fastcart as fc
from benchmarks.jobs import make_peer_call, make_sweep_call
from benchmarks.peers import obvious, plain
from benchmarks.peers.recipe import CLASSIC_MC, CLASSIC_Q
from fastcart.learners.tabular import batch

OBVIOUS = "the obvious loop"
OBVIOUS_Q = make_peer_call(obvious.train, CLASSIC_Q, 128)  # Its rate is the same for any number of seeds.
RNG = np.random.default_rng(0)
BOUNDS = [tuple(row) for row in (CLASSIC_Q.bounds * RNG.uniform(0.4, 1.6, (500, 4))).tolist()]
BINS = list(dict.fromkeys(map(tuple, RNG.integers((1, 1, 2, 2), (7, 7, 13, 13), (300, 4)).tolist())))[:200]
PHYSICS_GRID = {"length": np.linspace(0.25, 1, 20).tolist(), "force_mag": np.linspace(5, 15, 20).tolist()}
PHYSICS = [(length, force) for length in PHYSICS_GRID["length"] for force in PHYSICS_GRID["force_mag"]]


def parametrize_implementations(calls):
    return pytest.mark.parametrize(("implementation", "call"), calls.items(), ids=calls)


def make_obvious_search(field, values):
    """Return a call that trains one seed for every third value of a recipe's field."""
    recipes = [CLASSIC_Q._replace(**{field: value}) for value in values[::3]]
    return lambda: sum(int(obvious.train(recipe, 1).sum()) for recipe in recipes)


def measure_overhead(call, monkeypatch):
    """Return the lowest fraction, of three calls, of the time that is spent outside the training loop's kernel."""
    make_loop, kernel_seconds = batch.make_training_loop, []

    def make_timed_loop(variant):
        def run_timed_loop(*arguments):
            start = time.perf_counter()
            iteration_count = make_loop(variant)(*arguments)
            kernel_seconds.append(time.perf_counter() - start)
            return iteration_count

        return run_timed_loop

    monkeypatch.setattr(batch, "make_training_loop", make_timed_loop)
    fractions = []
    for _ in range(3):
        kernel_seconds.clear()
        start = time.perf_counter()
        call()
        fractions.append(1 - sum(kernel_seconds) / (time.perf_counter() - start))
    return min(fractions)


SWEEPS = {
    "`classic-q`, 4,096 seeds": (make_sweep_call("classic-q", 4096), OBVIOUS_Q),
    "500 random `bounds`, one seed each": (
        make_sweep_call("classic-q", 1, grid={"bounds": BOUNDS}),
        make_obvious_search("bounds", BOUNDS),
    ),
    "200 random `bins`, 5 seeds each": (
        make_sweep_call("classic-q", 5, grid={"bins": BINS}),
        make_obvious_search("bins", BINS),
    ),
    "a 20 x 20 grid of physics, 3 seeds each": (
        make_sweep_call("classic-q", 3, grid=PHYSICS_GRID),
        make_obvious_search("physics", PHYSICS),
    ),
    "`trace_decay=0.5`, 512 seeds": (
        make_sweep_call("classic-q", 512, trace_decay=0.5),
        make_peer_call(obvious.train, CLASSIC_Q._replace(algorithm="lambda-returns", trace_decay=0.5), 64),
    ),
    "`classic-mc`, 256 seeds": (make_sweep_call("classic-mc", 256), make_peer_call(obvious.train, CLASSIC_MC, 8)),
    "`classic-q`, exact": (make_sweep_call("classic-q", 1024, arithmetic="exact"), OBVIOUS_Q),
}


@pytest.mark.parametrize("implementation", ["fastcart", OBVIOUS])
@pytest.mark.parametrize("job", SWEEPS)
def test_sweep(run_benchmark, benchmark, monkeypatch, job, implementation):
    call, obvious_call = SWEEPS[job]
    run_benchmark(job, implementation, call if implementation == "fastcart" else obvious_call)
    if implementation == "fastcart":
        benchmark.extra_info["note"] = f"{measure_overhead(call, monkeypatch):.1%} outside the kernel"


def train_tuned_jax():
    return make_peer_call(pytest.importorskip("benchmarks.peers.jax_gymnax").train, CLASSIC_Q, 4096)()


@parametrize_implementations({"tuned JAX": train_tuned_jax, "plain Python": make_peer_call(plain.train, CLASSIC_Q, 1)})
def test_other_peers(run_benchmark, implementation, call):
    run_benchmark("`classic-q`, 4,096 seeds", implementation, call, rounds=3)


def train_single_runs():
    return sum(fc.train("classic-q", seed=seed, eval_episodes=0).steps for seed in range(100))


@parametrize_implementations({"fastcart": train_single_runs, OBVIOUS: OBVIOUS_Q})
def test_single_run(run_benchmark, implementation, call):
    run_benchmark('a single `train("classic-q")`', implementation, call)


@parametrize_implementations(
    {"two workers": make_sweep_call("classic-q", 8192, workers=2), "one worker": make_sweep_call("classic-q", 8192)}
)
def test_workers(run_benchmark, implementation, call):
    run_benchmark("`classic-q`, two workers", implementation, call, rounds=3)


VARIANTS = [
    {"algorithm": "sarsa"},
    {"algorithm": "expected-sarsa"},
    {"algorithm": "double-q"},
    {"algorithm": "monte-carlo"},
    {"mirror": True},
    {"alpha": "1/visits"},
    {"step_reward": "1 - abs(theta) / 0.21 - 0.1 * x * x"},
    {"temperature": 0.5},
]


@pytest.mark.parametrize("implementation", ["variant", "plain `classic-q`"])
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_variant(run_benchmark, options, implementation):
    ((name, value),) = options.items()
    call = make_sweep_call("classic-q", 1024, **(options if implementation == "variant" else {}))
    run_benchmark(f"`classic-q`, `{name}={value!r}`", implementation, call)
