"""Sweeps with 8 tilings, on one core, against the obvious Numba loop."""

import pytest

import fastcart as fc
from benchmarks.peers import obvious_tiles

PRESET = fc.PRESETS["tile-coding"]
TRAINING = PRESET.replace(stop=None, check_every=None, eval_episodes=0, max_episodes=100)
CONFIGS = {
    "`tile-coding`, with the steps of its evaluations": PRESET,
    "8 tilings, lambda-returns, training only": TRAINING,
    "8 tilings, one-step updates, training only": TRAINING.replace(trace_decay=None, max_episodes=200),
}


def count_sweep_steps(config, seed_count=512):
    runs = fc.sweep(config, seed_count, workers=1, progress=False).runs
    evaluation_steps = config.eval_episodes * runs["score"].fill_null(0).to_numpy()
    return round((runs["steps"].to_numpy() + runs["check_steps"].to_numpy() + evaluation_steps).sum())


IMPLEMENTATIONS = {"fastcart": count_sweep_steps, "the obvious loop": lambda config: obvious_tiles.train(config, 64)}


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("job", CONFIGS)
def test_sweep(run_benchmark, job, implementation):
    run_benchmark(job, implementation, lambda: IMPLEMENTATIONS[implementation](CONFIGS[job]))
