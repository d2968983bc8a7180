"""Draw the README's learning curve and GIF from the default preset.

python scripts/draw_images.py docs/images
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import fastcart as fc
from fastcart.utils.files import write_atomically


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--steps", type=int, default=250, help="in the GIF")
    arguments = parser.parse_args()

    figure = Figure((7.5, 4.2), layout="constrained")
    ax = fc.plots.learning_curves(fc.sweep(seeds=arguments.seeds, eval_episodes=0), figure.subplots())
    ax.set_title(f"The default preset on {arguments.seeds:,} seeds")
    ax.get_legend().get_texts()[0].set_text("mean")
    with write_atomically(arguments.output_directory / "learning-curve.png") as file:
        figure.savefig(file, format="png", dpi=110, metadata={"Software": None})
    fc.play(fc.train(seed=0).agent, arguments.output_directory / "agent.gif", steps=arguments.steps)


if __name__ == "__main__":
    main()
