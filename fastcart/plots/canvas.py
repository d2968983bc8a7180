"""Axes, legends and config selection, which the plots share."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation
lazy from matplotlib import pyplot  # It selects a backend, which a report does not need.

from fastcart.analysis.abbreviation import shorten_names
from fastcart.analysis.names import ConfigName
from fastcart.analysis.results import ResultSet, rank_configs
from fastcart.analysis.trainings import name_trainings

MAX_LINES = 8  # More colors cannot be distinguished.
CHARACTERS_PER_INCH = 16  # in a legend


def resolve_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def format_plot_text(text: str, width: int) -> str:
    """Wrap text to at most three lines, and escape `$`, which would start Matplotlib's mathtext."""
    return textwrap.fill(text, width, max_lines=3, placeholder=" ...", break_on_hyphens=False).replace("$", r"\$")


def select_configs(results: ResultSet, keys: Iterable[str] | None) -> dict[int, ConfigName]:
    """Return the names, by index, of the configs with these ids or labels, or else of the best few."""
    names = {index: results.names[index] for index in _find_configs_with_runs(results, keys)}
    return _select_best(results, names) if keys is None else names


def select_trainings(results: ResultSet, keys: Iterable[str] | None) -> dict[int, ConfigName]:
    """Like `select_configs`, but configs that differ only in `eval_task` are one entry, as they have one training."""
    names = name_trainings(results, _find_configs_with_runs(results, keys))
    return _select_best(results, names) if keys is None else names


def _find_configs_with_runs(results: ResultSet, keys: Iterable[str] | None) -> list[int]:
    indices = [index for index in results.find_configs(keys) if results.counts[index]]
    if not indices:
        raise ValueError("there are no runs to plot; finish the sweep, or select other configs")
    return indices


def _select_best(results: ResultSet, names: dict[int, ConfigName]) -> dict[int, ConfigName]:
    if len(names) <= MAX_LINES:
        return names
    best_indices = [index for index in rank_configs(results) if index in names][:MAX_LINES]
    return {index: names[index] for index in best_indices}


def add_legend(
    ax: Axes, handles: Sequence[Any], names: Sequence[ConfigName], keys: Mapping[str, Any] = frozendict()
) -> None:
    """Add a legend below the x axis, which must be complete. `keys` are further entries: a handle by its text."""
    axis_box = ax.xaxis.get_tightbbox()
    offset = (axis_box.height / ax.figure.dpi if axis_box else 0) + 0.1  # inches
    width = max(40, round(CHARACTERS_PER_INCH * ax.bbox.width / ax.figure.dpi))
    short_names = shorten_names(names, 2 * width)
    texts = [*short_names.texts, *keys]
    ax.legend(
        [*handles, *keys.values()],
        [format_plot_text(text, width) for text in texts],
        title=format_plot_text(short_names.heading, width) or None,
        title_fontsize="small",
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -offset, ax.figure.dpi_scale_trans),
        ncols=min(3, max(1, width // (6 + max(map(len, texts))))),
        frameon=False,
        fontsize="small",
    )
