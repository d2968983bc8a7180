"""A metric as a function of the options that vary between configs."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from fastcart.analysis.metrics import Metric, compute_metric
from fastcart.analysis.names import ConfigName, Label, make_config_names
from fastcart.analysis.results import Results, ResultSet, collect_results, iter_equal_size_groups
from fastcart.analysis.text.cells import get_metric_format
from fastcart.config.core import uses_option
from fastcart.plots.canvas import MAX_LINES, add_legend, resolve_axes
from fastcart.plots.option_axis import OptionAxis
from fastcart.stats.intervals import mean_interval
from fastcart.stats.moments import Floats, Ints
from fastcart.sweeps.columns import UNUSED, collect_values
from fastcart.utils import validation

MAX_CONNECTED_POINTS = 50
MAX_ANNOTATED_CELLS = 10  # along each axis of a heat map


class Estimates(NamedTuple):
    """The means and 95% intervals of a metric, for the configs that have it and that use the plotted options."""

    metric: Metric
    config_indices: Ints
    axes: list[OptionAxis]
    mean: Floats
    low: Floats
    high: Floats


def _estimate_metric(results: ResultSet, metric_name: str, *options: str) -> Estimates:
    measured, configs = compute_metric(results, metric_name), results.configs
    for option in options:
        is_varied = isinstance(option, str) and (
            option in results.varied or len({*collect_values(configs, option)} - {UNUSED}) > 1
        )
        if not is_varied:
            requirement = f"be one that varies ({', '.join(results.varied) or 'none'}), or a field of one"
            raise validation.make_value_error("option", requirement, option)
    uses_options = np.array([all(uses_option(config, option) for option in options) for config in configs])
    indices = np.flatnonzero(uses_options & measured.is_defined & (results.counts > 0))
    if not len(indices):
        raise ValueError(
            f"no run has both {' and '.join(options)} and metric={metric_name}, which requires "
            f"{measured.metric.requirement}"
        )
    intervals = np.zeros((2, len(configs)))
    for group, rows in iter_equal_size_groups(results.counts):
        intervals[:, group] = mean_interval(measured.values[rows], measured.limits[group])
    axes = [OptionAxis.from_configs([configs[index] for index in indices], option) for option in options]
    return Estimates(measured.metric, indices, axes, measured.means[indices], *intervals[:, indices])


def _label_metric(axis: Any, metric: Metric, suffix: str = "") -> None:
    axis.set_label_text(metric.title + suffix)
    axis.set_major_formatter(PercentFormatter(1) if metric.is_fraction else StrMethodFormatter("{x:,.8g}"))


def _remove_option(label: Label, option: str) -> Label:
    """Return the label without an option. If that is a dotted field, the value's other fields remain."""
    root, dot, _ = option.partition(".")
    settings = label.split_options([root] if dot else []).settings
    removed_names = option, option.removeprefix("keywords.")
    return label._replace(settings=tuple(setting for setting in settings if setting[0] not in removed_names))


def _group_by_other_options(results: ResultSet, estimates: Estimates) -> dict[Label, list[int]]:
    """Return the indices in `estimates` of the configs that differ only in the plotted option."""
    (axis,) = estimates.axes
    labels = [_remove_option(results.label_parts[index], axis.option) for index in estimates.config_indices]
    without_sources = [label._replace(source="") for label in labels]
    # Sweeps are merged into one line, unless it would then have two points at one value.
    if len(set(zip(without_sources, axis.level_indices, strict=True))) == len(labels):
        labels = without_sources
    groups: dict[Label, list[int]] = {}
    for index, label in enumerate(labels):
        groups.setdefault(label, []).append(index)
    return groups


def sensitivity(result: Results, option: str, ax: Axes | None = None, *, metric: str = "score") -> Axes:
    """Plot a metric against one option, with 95% intervals and a line for each setting of the other options.

    With more than 8 such settings, each config is a dot instead.

    Args:
        result: A sweep, a sweep's directory, or a list of sweeps and runs.
        option: An option that varies, a dotted field such as `epsilon.decay`, or a function's keyword.
        ax: The axes to draw on. The default is a new figure.
        metric: One of the metrics of `compare`.

    Returns:
        The axes.

    Raises:
        ValueError: If the option does not vary, or no config has the metric.
    """
    results = collect_results(result)
    estimates = _estimate_metric(results, metric, option)
    (axis,), groups, ax = estimates.axes, _group_by_other_options(results, estimates), resolve_axes(ax)
    handles, names, keys = list[Any](), list[ConfigName](), dict[str, Any]()
    if len(groups) > MAX_LINES:
        keys = _draw_dots(ax, estimates)
    else:
        lines = _draw_lines(ax, estimates, list(groups.values()), has_intervals=int(results.counts.max()) > 1)
        if len(groups) > 1:
            configs = [results.configs[estimates.config_indices[group[0]]] for group in groups.values()]
            handles, names = lines, make_config_names(list(groups), configs)[1]
    axis.label_axis(ax, "x", uses_coordinates=True)
    if not axis.is_numeric:
        ax.set_xlim(-0.5, len(axis.levels) - 0.5)
    _label_metric(ax.yaxis, estimates.metric)
    if names or keys:
        add_legend(ax, handles, names, keys)
    return ax


def _draw_lines(ax: Axes, estimates: Estimates, groups: list[list[int]], has_intervals: bool) -> list[Any]:
    (axis,), handles = estimates.axes, []
    x = axis.coordinates[axis.level_indices]
    for group_index, group in enumerate(groups):
        indices = np.array(group)[np.argsort(x[group])]
        mean = estimates.mean[indices]
        errors = (mean - estimates.low[indices], estimates.high[indices] - mean) if has_intervals else None
        offset = 0 if axis.is_numeric else 0.4 * (group_index - (len(groups) - 1) / 2) / len(groups)
        style = "o-" if axis.is_numeric and len(indices) <= MAX_CONNECTED_POINTS else "o"
        handles.append(ax.errorbar(x[indices] + offset, mean, errors, fmt=style, markersize=4, elinewidth=1))
    return handles


def _draw_dots(ax: Axes, estimates: Estimates) -> dict[str, Any]:
    """Draw a dot per config, and the mean of each level if all have several configs. Return the legend entries."""
    (axis,) = estimates.axes
    alpha = float(np.clip(300 / len(estimates.mean), 0.1, 0.6))
    (dots,) = ax.plot(axis.coordinates[axis.level_indices], estimates.mean, ".", alpha=alpha, markeredgewidth=0)
    keys = {"a config": Line2D([], [], color=dots.get_color(), marker=".", linestyle="")}  # opaque, unlike `dots`
    if (config_counts := np.bincount(axis.level_indices)).min() > 1:
        means = np.bincount(axis.level_indices, estimates.mean) / config_counts
        (keys["mean over the other options"],) = ax.plot(axis.coordinates, means, "o-" if axis.is_numeric else "o")
    return keys


def heatmap(result: Results, x: str, y: str, ax: Axes | None = None, *, metric: str = "score") -> Axes:
    """Plot a metric over two options, averaged over any others. Configs that form no grid are drawn as dots.

    Args:
        result: A sweep, a sweep's directory, or a list of sweeps and runs.
        x: An option that varies, a dotted field such as `bins.2`, or a function's keyword.
        y: Another one.
        ax: The axes to draw on. The default is a new figure.
        metric: One of the metrics of `compare`.

    Returns:
        The axes.

    Raises:
        ValueError: If the options are equal or do not vary, or no config has the metric.
    """
    if x == y:
        raise ValueError(f"a heat map requires two options, but x and y are both {x!r}; for one, use sensitivity")
    estimates = _estimate_metric(collect_results(result), metric, x, y)
    (x_axis, y_axis), ax = estimates.axes, resolve_axes(ax)
    shape = len(y_axis.levels), len(x_axis.levels)
    colormap, suffix = "viridis_r" if estimates.metric.direction < 0 else "viridis", ""
    is_scattered = shape[0] * shape[1] > 4 * len(estimates.mean)
    if is_scattered:
        x_values, y_values = (axis.coordinates[axis.level_indices] for axis in estimates.axes)
        image: Any = ax.scatter(x_values, y_values, s=14, c=estimates.mean, cmap=colormap)
    else:
        cell_indices = np.ravel_multi_index((y_axis.level_indices, x_axis.level_indices), shape)
        sums, counts = (
            np.bincount(cell_indices, weights, shape[0] * shape[1]).reshape(shape) for weights in (estimates.mean, None)
        )
        means = np.ma.masked_where(counts == 0, sums / np.maximum(counts, 1))
        image = ax.imshow(means, colormap, origin="lower", aspect="auto", interpolation="nearest")
        suffix = ", over the other options" if counts.max() > 1 else ""
        for row, column in np.argwhere(counts) if max(shape) <= MAX_ANNOTATED_CELLS else []:
            color = "black" if sum(image.to_rgba(means[row, column])[:2]) > 0.85 else "white"
            text = get_metric_format(estimates.metric).format_value(means[row, column])
            ax.text(column, row, text, ha="center", va="center", size="small", color=color)
    x_axis.label_axis(ax, "x", is_scattered)
    y_axis.label_axis(ax, "y", is_scattered)
    _label_metric(ax.figure.colorbar(image, ax=ax).ax.yaxis, estimates.metric, suffix)
    return ax
