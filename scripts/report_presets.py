"""Print each preset's results on seeds from 0 up, which no search has used, as a Markdown table.

python scripts/report_presets.py [preset ...]
"""

import argparse

import numpy as np

import fastcart as fc

DEFAULT_SEED_COUNT = 1000
SEED_COUNTS = {
    **{"stable": 10_000, "quick": 10_000, "endurance": 400, "classic-q": 10_000, "classic-mc": 2000},
    **{"cleanrl-dqn": 30, "cleanrl-ppo": 30},
}
MEDIAN_COLUMNS = {
    "episodes": "median episodes",
    "steps": "median training steps",
    "check_steps": "median steps of periodic evaluations",
    "falls": "median falls",
}


def format_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def compute_cells(preset: str, seed_count: int, workers: int | None) -> list[str]:
    runs = fc.sweep(preset, seed_count, workers=workers).runs
    solved, score = (runs[name].fill_null(zero).to_numpy().mean() for name, zero in (("solved", False), ("score", 0)))
    medians = [f"{np.median(runs[name]):,.10g}" for name in MEDIAN_COLUMNS]
    return [f"`{preset}`", f"{seed_count:,}", f"{solved:.2%}", f"{score:,.2f}", *medians]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", choices=fc.PRESETS, help="the default is all")
    parser.add_argument("--seeds", type=int, help="the default depends on the preset's cost")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    header = ["preset", "seeds", "solved", "mean score", *MEDIAN_COLUMNS.values()]
    print(format_row(header), "|---" * len(header) + "|", sep="\n")
    for preset in arguments.presets or fc.PRESETS:
        seed_count = arguments.seeds or SEED_COUNTS.get(preset, DEFAULT_SEED_COUNT)
        print(format_row(compute_cells(preset, seed_count, arguments.workers)), flush=True)


if __name__ == "__main__":
    main()
