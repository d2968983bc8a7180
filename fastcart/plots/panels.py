"""The three curves of the CartPole tutorials, side by side."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from fastcart.analysis.curves import CHECK_FIELDS
from fastcart.analysis.results import Results, ResultSet, collect_results
from fastcart.plots.canvas import select_trainings
from fastcart.plots.curves import Y_LABELS, learning_curves, select_x
from fastcart.training.run import Run, train
from fastcart.utils import validation
from fastcart.utils.files import PathLike, check_output_path, write_atomically

REPLAY_CHECK_COUNT = 50  # periodic evaluations, when a run without any is replayed
PANEL_SIZE = (4.8, 4.2)  # inches
IMAGE_SIGNATURE = "fastcart training curves"  # in an image's metadata
IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
MAX_IMAGE_BYTES = 2**26


def replay_with_evaluations(run: Run) -> ResultSet:
    """Return the run, replayed with periodic evaluations if it has none. They do not change its training."""
    original = collect_results(run)
    if run.config.has_checks or run.config.function:
        return original
    if run.config.total_timesteps:
        interval = {"check_every_steps": max(1, run.steps // REPLAY_CHECK_COUNT)}
    else:
        interval = {"check_every": max(1, run.episodes // REPLAY_CHECK_COUNT)}
    replay = collect_results(train(run.config.replace(keep_best=False, **interval), seed=run.seed))
    replay.label_parts = original.label_parts
    return replay


def list_available_curves(results: ResultSet) -> list[str]:
    """Return the values of `y` for which the configs that are plotted by default have data."""
    indices = [index for index in select_trainings(results, None) if results.configs[index].has_checks]
    available = {"length"}
    for config_indices, table in results.iter_batches(["checks"]) if indices else ():
        lists: Any = table["checks"].combine_chunks()
        checks = lists.filter(np.isin(config_indices, indices)).flatten()
        for y, field in CHECK_FIELDS.items():
            if not np.isnan(checks.field(field).to_numpy(zero_copy_only=False)).all():
                available.add(y)
        if len(available) == len(Y_LABELS):
            break
    return [y for y in Y_LABELS if y in available]


def training_curves(result: Results, figure: Figure | None = None, *, x: str | None = None) -> Figure:
    """Plot episode length, the greedy score of periodic evaluations, and table coverage, side by side.

    A run without periodic evaluations is trained again with them. For a sweep without them, only the first curve is
    drawn. A network has no coverage.

    Args:
        result: A sweep, a run, a sweep's directory, or a list of those.
        figure: An empty figure to draw on, which is resized. The default is a new one.
        x: `episodes` or `steps`, as for `learning_curves`.

    Returns:
        The figure.

    Raises:
        ValueError: If an argument is invalid, or there are no runs.
    """
    results = replay_with_evaluations(result) if isinstance(result, Run) else collect_results(result)
    x, curves = x or select_x(results, select_trainings(results, None)), list_available_curves(results)
    figure = pyplot.figure(layout="constrained") if figure is None else figure
    figure.set_size_inches(len(curves) * PANEL_SIZE[0], PANEL_SIZE[1])
    for ax, y in zip(figure.subplots(1, len(curves), squeeze=False).flat, curves, strict=True):
        learning_curves(results, ax, x=x, y=y)
    return figure


def _is_own_image(path: Path) -> bool:
    with path.open("rb") as file:
        return IMAGE_SIGNATURE.encode() in file.read(MAX_IMAGE_BYTES)


def check_image_path(path: PathLike, overwrite: bool = False) -> None:
    """Raise the error that `save_training_curves` would raise for `path`, before a run is trained."""
    if Path(path).suffix.lower() not in IMAGE_SUFFIXES:
        raise validation.make_value_error("the image's name", f"end in one of {', '.join(IMAGE_SUFFIXES)}", str(path))
    check_output_path(path, _is_own_image, overwrite)


def save_training_curves(result: Results, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the figure of `training_curves` to an image file.

    Args:
        result: A sweep, a run, a sweep's directory, or a list of those.
        path: A `.png`, `.svg` or `.pdf` file. An image that this function wrote is replaced.
        overwrite: Whether to replace any other file there.

    Raises:
        ValueError: If `path` has another suffix or holds an unrelated file, or there are no runs.
        OSError: If writing fails.
    """
    check_image_path(path, overwrite)
    figure = training_curves(result, Figure(layout="constrained"))
    with write_atomically(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=120, metadata={"Creator": IMAGE_SIGNATURE})
