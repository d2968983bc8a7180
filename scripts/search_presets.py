"""Search for better values of a preset's options, and compare the winner with the preset on new seeds.

    python scripts/search_presets.py tile-coding

The search uses seeds from 10**9 up and the comparison from 2 * 10**9 up, so report_presets.py has seen neither.
"""

import argparse

import fastcart as fc

TEST_SEEDS = range(2 * 10**9, 2 * 10**9 + 1000)
GRID_SPACE = {
    **{"bins.0": range(1, 5), "bins.1": range(1, 6), "bins.2": range(2, 9), "bins.3": range(2, 11)},
    **{"bounds.0": (1, 4), "bounds.1": (0.2, 4), "bounds.2": (0.02, 0.4), "bounds.3": (0.2, 3)},
    "gamma": (0.97, 1),
}
TABLE_SPACE = GRID_SPACE | {"alpha.start": (0.01, 0.9, "log"), "alpha.decay": (0.99, 1)}
NETWORK_SPACE = {"learning_rate": (1e-3, 0.2, "log"), "gamma": (0.9, 1)}
# By preset: the space, and further arguments of `tune`. A short `max_episodes` makes the score reward fast learning.
SEARCHES = {
    "stable": (TABLE_SPACE, {"max_episodes": 150}),
    "quick": (TABLE_SPACE | {"trace_decay": (0, 1)}, {"max_episodes": 50}),
    "endurance": (TABLE_SPACE | {"trace_decay": (0, 1)}, {"max_episodes": 100, "eval_episodes": 4}),
    "tile-coding": (GRID_SPACE | {"alpha": (0.01, 0.5, "log"), "trace_decay": (0.6, 1)}, {"metric": "steps"}),
    "dqn": (NETWORK_SPACE | {"target_update_interval": (10, 500, "log")}, {"metric": "steps"}),
    "reinforce": (NETWORK_SPACE | {"ent_coef": (0, 0.2)}, {"metric": "steps"}),
    "ppo": (NETWORK_SPACE | {"ent_coef": (0, 0.2), "clip_range": (0.1, 0.6)}, {"metric": "steps"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("preset", choices=SEARCHES)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=96, help="of each trial")
    parser.add_argument("--test-seeds", type=int, default=len(TEST_SEEDS))
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    (space, keywords), test_seeds = SEARCHES[arguments.preset], TEST_SEEDS[: arguments.test_seeds]
    sizes = {"trials": arguments.trials, "seeds": arguments.seeds, "test_seeds": test_seeds}
    tuned = fc.tune(arguments.preset, space, workers=arguments.workers, **sizes, **keywords)
    print(tuned)
    preset = fc.PRESETS[arguments.preset]
    configs = {"preset": preset, "winner": preset.replace(**tuned.options)}
    print(fc.sweep(configs, test_seeds, workers=arguments.workers).summary())


if __name__ == "__main__":
    main()
