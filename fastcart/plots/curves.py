"""Learning curves."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from fastcart.analysis.curves import accumulate_curves, validate_position, validate_x, validate_y
from fastcart.analysis.metrics import get_budget
from fastcart.analysis.results import Results, ResultSet, collect_results
from fastcart.analysis.sampling import POSITION_COLUMNS
from fastcart.plots.canvas import add_legend, resolve_axes, select_trainings
from fastcart.stats.moments import Moments
from fastcart.utils import validation

MAX_BANDS = 4  # More would overlap and hide the lines.
# The interval allows for unsampled runs at the time limit. With n runs that adds about 3.7 / n of the limit to it.
MIN_RUNS_FOR_INTERVAL = 100
MIN_MEASURED_FRACTION = 0.9  # of a config's runs; with fewer, the plot marks its mean as carried forward
POINT_COUNT = 100
MAX_RAW_EPISODES = 10_000  # Up to here, the plot of one run also shows each episode.
Y_LABELS = frozendict({"length": "episode length", "check_score": "greedy score", "coverage": "table coverage"})

_validate_band = validation.make_optional_validator(validation.make_choice_validator("interval", "spread", "none"))


def learning_curves(
    result: Results,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str = "length",
    configs: Iterable[str] | None = None,
    every: int | None = None,
    until: int | None = None,
    band: str | None = None,
) -> Axes:
    """Plot the mean over runs of each config's learning curve.

    A curve is dashed where over 10% of its runs are carried forward at their final level. Configs that differ only in
    `eval_task` share one curve.

    Args:
        result: A sweep, a run, a sweep's directory, or a list of those.
        ax: The axes to draw on. The default is a new figure.
        x: `episodes` or `steps`. The default is steps if every config has `total_timesteps` or `check_every_steps`.
        y: `length` of the training episodes, or `check_score` or `coverage` at the periodic evaluations.
        configs: The ids or labels of the configs to draw. The default is the best 8.
        every: Episodes or steps per point.
        until: The end of the x axis. By default it is soon after 90% of each config's runs have ended, and a curve
            ends sooner if 10% of its runs exhaust a budget that is not in the unit `x`.
        band: `interval` for the 95% confidence interval of the mean, `spread` for the range of the middle 80% of
            runs, or `none`. By default up to 4 configs get the interval from 100 runs each, and else the spread.

    Returns:
        The axes.

    Raises:
        ValueError: If an argument is invalid, or no selected config has the curve `y`.
    """
    results, y = collect_results(result), validate_y("y", y)
    band, until = _validate_band("band", band), validate_position("until", until)
    names = select_trainings(results, configs)
    indices = [index for index in names if y == "length" or results.configs[index].has_checks] or list(names)
    x = select_x(results, indices) if x is None else validate_x("x", x)
    ends = dict.fromkeys(indices, int(until)) if until else _select_ends(results, indices, x)
    end = max(ends.values())
    if every is None and y == "length":
        every = math.ceil(end / POINT_COUNT)
    curves = accumulate_curves(results, indices, x, y, every, end)

    ax, handles, keys = resolve_axes(ax), [], dict[str, Any]()
    limits = {index: 1 if y == "coverage" else results.configs[index].max_episode_steps for index in curves}
    bands = [band] if band else _select_bands(results.counts[list(curves)])
    # If some configs lack this curve, the others keep the colors that they have in the plot of episode lengths.
    colors = {index: f"C{position}" for position, index in enumerate(names) if len(curves) < len(names)}
    has_single_runs = results.counts[list(curves)].max() == 1
    carried_key = "carried forward, not measured" if has_single_runs else "over 10% of runs carried forward"
    for index, curve in curves.items():
        # A run has no value before its first evaluation, and a mean over the other runs would be biased.
        is_shown = curve["runs"] == curve["runs"].max()
        is_shown &= curve[POSITION_COLUMNS[x]] <= max(ends[index], curve[POSITION_COLUMNS[x]][is_shown][0])
        curve = {name: column[is_shown] for name, column in curve.items()}
        positions = curve[POSITION_COLUMNS[x]]
        measured_count = np.count_nonzero(curve["measured"] >= MIN_MEASURED_FRACTION)
        line = _draw_line(ax, positions[:measured_count], curve["mean"][:measured_count], color=colors.get(index))
        handles.append(line)
        if measured_count < len(positions):
            start, style = max(0, measured_count - 1), {"linestyle": "--", "linewidth": 1, "fillstyle": "none"}
            _draw_line(ax, positions[start:], curve["mean"][start:], color=line.get_color(), **style)
            keys[carried_key] = Line2D([], [], color="grey", linestyle="--", linewidth=1)
        if curve["runs"][0] > 1:
            keys |= _draw_bands(ax, positions, curve, limits[index], bands, line.get_color(), len(curves))
        if (
            y == "length"
            and results.counts[index] > 1
            and curve["training"][:-1].min(initial=1) < MIN_MEASURED_FRACTION
        ):
            fractions = curve["training"] * max(limits.values())
            ax.plot(positions, fractions, color=line.get_color(), linestyle=":", linewidth=1.2)
            keys["runs still training"] = Line2D([], [], color="grey", linestyle=":")
    if y == "length" and results.counts.sum() == 1 and every != 1:
        keys |= _draw_episodes(ax, results, x, end, handles[0].get_color())
    _label_axes(ax, x, y, max(limits.values()) if "runs still training" in keys else None)
    add_legend(ax, handles, [names[index] for index in curves], keys)
    return ax


def select_x(results: ResultSet, config_indices: Iterable[int]) -> str:
    """Return the default unit of the x axis."""
    configs = (results.configs[index] for index in config_indices)
    return "steps" if all(config.total_timesteps or config.check_every_steps for config in configs) else "episodes"


def _select_ends(results: ResultSet, config_indices: list[int], x: str) -> dict[int, int]:
    """Return the default end of each config's curve."""
    durations, stopped = results.get_column(x), results.get_column("stopped")
    ends, cutoffs = [], {}
    for index in config_indices:
        rows = results.get_rows(index)
        # A run that exhausts a budget in the other unit has no meaningful level after it, unlike one that stops.
        is_continued = (stopped[rows] > 0) | (get_budget(results.configs[index], x) is not None)
        cutoffs[index] = np.quantile(np.where(is_continued, np.inf, durations[rows]), 0.1, method="inverted_cdf")
        ends.append(min(durations[rows].max(), 1.5 * np.quantile(durations[rows], 0.9), cutoffs[index]))
    return {index: max(1, int(min(cutoff, max(ends)))) for index, cutoff in cutoffs.items()}


def _select_bands(run_counts: Any) -> list[str]:
    if len(run_counts) > MAX_BANDS:
        return []
    if run_counts.min() < MIN_RUNS_FOR_INTERVAL:
        return ["spread"]
    return ["interval", "spread"] if len(run_counts) == 1 else ["interval"]


def _draw_line(ax: Axes, positions: Any, values: Any, **style: Any) -> Line2D:
    """Draw a line, or a marker if there is only one point."""
    return ax.plot(positions, values, marker="o" if len(positions) == 1 else "", **style)[0]


def _draw_bands(
    ax: Axes, positions: Any, curve: dict[str, Any], limit: int, bands: list[str], color: Any, config_count: int
) -> dict[str, Any]:
    """Draw one config's bands, and return their legend entries."""
    keys = {}
    if "interval" in bands:
        moments = Moments(curve["runs"], curve["mean"], curve["std"] ** 2, curve["skew"] * curve["std"] ** 3)
        alpha = min(0.3, 0.6 / config_count)
        ax.fill_between(positions, *moments.compute_interval(limit, 0.95), color=color, alpha=alpha, linewidth=0)
        keys["95% interval of the mean"] = Patch(color="grey", alpha=0.45, linewidth=0)
    if "spread" in bands:
        ax.fill_between(positions, curve["p10"], curve["p90"], color=color, alpha=0.13, linewidth=0)
        keys["middle 80% of runs"] = Patch(color="grey", alpha=0.2, linewidth=0)
    return keys


def _draw_episodes(ax: Axes, results: ResultSet, x: str, until: int, color: Any) -> dict[str, Any]:
    """Draw each episode of the only run, and return the legend entry."""
    (lengths,) = (np.asarray(lengths.values) for sweep in results.sweeps for lengths in sweep.lengths)
    positions = lengths.cumsum() if x == "steps" else np.arange(1, len(lengths) + 1)
    is_shown = positions <= until
    if not 0 < is_shown.sum() <= MAX_RAW_EPISODES:
        return {}
    (dots,) = ax.plot(
        positions[is_shown], lengths[is_shown], ".", color=color, alpha=0.3, markersize=4, markeredgewidth=0
    )
    return {"each episode": dots}


def _label_axes(ax: Axes, x: str, y: str, training_scale: int | None) -> None:
    """`training_scale` is the height at which all runs are still training, if that fraction is drawn."""
    if training_scale:
        functions = (lambda height: np.divide(height, training_scale), lambda value: np.multiply(value, training_scale))
        right_axis = ax.secondary_yaxis("right", functions=functions)
        right_axis.yaxis.set_major_formatter(PercentFormatter(1))
        right_axis.set_ylabel("still training")
        ax.set_ylim(top=1.03 * training_scale)
    if y == "coverage":
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.set(xlabel=f"training {POSITION_COLUMNS[x]}", ylabel=Y_LABELS[y], xlim=(0, None), ylim=(0, None))
