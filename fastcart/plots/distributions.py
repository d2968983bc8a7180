"""The distribution of final scores."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from fastcart.analysis.metrics import compute_metric
from fastcart.analysis.names import ConfigName
from fastcart.analysis.results import Results, collect_results
from fastcart.plots.canvas import add_legend, resolve_axes, select_configs
from fastcart.stats.moments import Floats

BIN_COUNT = 40


def scores(result: Results, ax: Axes | None = None, *, configs: Iterable[str] | None = None) -> Axes:
    """Plot a histogram of one config's scores, or for several configs the fraction of runs that reach each score.

    If each config has one run, all runs form one histogram.

    Args:
        result: A sweep, a run, a sweep's directory, or a list of those.
        ax: The axes to draw on. The default is a new figure.
        configs: The ids or labels of the configs to draw. The default is the best 8.

    Returns:
        The axes.

    Raises:
        ValueError: If a config is unknown, or none has scores.
    """
    results = collect_results(result)
    measured = compute_metric(results, "score")
    is_pooled = configs is None and len(results.configs) > 1 and results.counts.max() == 1
    names = select_configs(results, results.ids if is_pooled else configs)
    indices = [index for index in names if measured.is_defined[index]]
    if not indices:
        raise ValueError("there are no scores to plot, because eval_episodes is 0 or a function returned no policy")
    samples = [measured.values[results.get_rows(index)] for index in indices]
    legend_names = [names[index] for index in indices]
    if is_pooled:
        samples, legend_names = [np.concatenate(samples)], [ConfigName("one run of each config")]

    ax, limits = resolve_axes(ax), np.unique(measured.limits[indices])
    draw_sample = _draw_histogram if len(samples) == 1 else _draw_survival_function
    handles = [draw_sample(ax, sample, limits[-1]) for sample in samples]
    keys = (
        {"solved": ax.axvline(0.95 * limits[0], color="black", linestyle="--", linewidth=0.8)}
        if len(limits) == 1
        else {}
    )
    ax.set(xlabel="score", xlim=(0, limits[-1]))
    add_legend(ax, handles, legend_names, keys)
    return ax


def _draw_histogram(ax: Axes, values: Floats, limit: float) -> Any:
    counts, edges = np.histogram(values, BIN_COUNT, (0, limit))
    bars = ax.stairs(counts, edges, fill=True)
    # On a linear scale, a peak at the time limit would hide rare failures.
    if counts.max() > 50 * np.median(counts[counts > 0]):
        ax.set(yscale="log", ylim=(0.5, None), ylabel="runs (log scale)")
    else:
        ax.locator_params("y", integer=True)
        ax.set_ylabel("runs")
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return bars


def _draw_survival_function(ax: Axes, values: Floats, limit: float) -> Any:
    thresholds = np.linspace(0, limit, 1001)
    ax.set(ylabel="runs that score at least this", ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax.step(thresholds, 1 - np.searchsorted(np.sort(values), thresholds) / len(values))[0]
