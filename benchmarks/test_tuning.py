"""`tune` against a random search of the same size, in time and in the winner's score on new seeds."""

import numpy as np
import pytest

import fastcart as fc

TRIAL_COUNT, SEEDS, TEST_SEED_COUNT = 300, range(10**9, 10**9 + 16), 500
SAMPLER_SEEDS = range(3)
SPACE = {
    "alpha": (0.01, 1.0, "log"),
    "gamma": (0.9, 1.0),
    "epsilon.decay": (0.95, 0.999),
    **{"bins.0": range(1, 7), "bins.2": range(2, 13), "bins.3": range(2, 13)},
}


def search_with_tune(seed):
    sizes = {"trials": TRIAL_COUNT, "seeds": SEEDS, "test_seeds": TEST_SEED_COUNT}
    return fc.tune("classic-q", SPACE, seed=seed, workers=1, progress=False, **sizes).test_value


def sample_value(generator, values):
    match values:
        case range():
            return generator.integers(values.start, values.stop)
        case low, high, "log":
            return np.exp(generator.uniform(np.log(low), np.log(high)))
    return generator.uniform(*values)


def search_randomly(seed):
    """All trials are one sweep, which fills the lanes as well as any search can."""
    generator, base = np.random.default_rng(seed), fc.PRESETS["classic-q"]
    configs = [
        base.replace(**{name: sample_value(generator, values) for name, values in SPACE.items()})
        for _ in range(TRIAL_COUNT)
    ]
    scores = fc.sweep(configs, SEEDS, workers=1, progress=False).runs["score"].to_numpy()
    winner = configs[scores.reshape(TRIAL_COUNT, -1).mean(axis=1).argmax()]
    return fc.sweep(winner, TEST_SEED_COUNT, workers=1, progress=False).runs["score"].to_numpy().mean()


SEARCHES = {"tune": search_with_tune, "random search": search_randomly}


@pytest.mark.parametrize("implementation", SEARCHES)
def test_search(run_benchmark, benchmark, implementation):
    def run_searches():
        scores = ", ".join(f"{SEARCHES[implementation](seed):.1f}" for seed in SAMPLER_SEEDS)
        benchmark.extra_info["note"] = f"the winners of {implementation} score {scores}"
        return TRIAL_COUNT * len(SAMPLER_SEEDS)

    run_benchmark("`tune`: 300 trials of 16 seeds on `classic-q`", implementation, run_searches, "trials", rounds=2)
