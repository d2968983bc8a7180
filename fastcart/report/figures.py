"""The plots of a report."""

import base64
import io
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from fastcart import plots
from fastcart.analysis.metrics import compute_metric
from fastcart.analysis.results import ResultSet, collect_results, rank_configs
from fastcart.analysis.trainings import name_trainings
from fastcart.config.core import Config
from fastcart.learners.base import get_learner
from fastcart.plots.canvas import MAX_LINES, select_configs, select_trainings
from fastcart.plots.curves import select_x
from fastcart.plots.panels import list_available_curves, replay_with_evaluations
from fastcart.sweeps.columns import UNUSED, collect_values
from fastcart.training.run import Run, train

MAX_OPTION_PLOTS = 8
# A sweep stores no agents, so the policy plot trains one run again, within these limits.
MAX_REPLAY_SECONDS, MAX_REPLAY_BYTES = 10, 2**28
CURVE_TITLES = frozendict({"check_score": "Greedy score at periodic evaluations", "coverage": "Table coverage"})


class Image(NamedTuple):
    caption: str
    png_base64: str


def _render_plot(caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> Image:
    figure, buffer = Figure((6.8, 4.2)), io.BytesIO()
    plot(*arguments, ax=figure.subplots(), **options)
    figure.savefig(buffer, format="png", dpi=140, bbox_inches="tight", metadata={"Software": None})
    return Image(caption, base64.b64encode(buffer.getvalue()).decode())


def render_images(results: ResultSet, metrics: list[str], run: Run | None) -> Iterator[Image]:
    """Render every plot for which there are data. `run` is given if it is the only result."""
    if not results.counts.any():
        return
    scope = f" of the best {MAX_LINES} configs" if np.count_nonzero(results.counts) > MAX_LINES else ""
    if run and not run.config.has_checks and _is_replayable(run.config, run.steps):
        yield from _render_curves(replay_with_evaluations(run))
    else:
        yield from _render_curves(results)
    if results.counts.sum() > 1 and results.has_scores[list(select_configs(results, None))].any():
        yield _render_plot(f"Final scores{scope if results.counts.max() > 1 else ''}.", plots.scores, results)
    for sweep, sweep_name in zip(results.sweeps, results.sweep_names, strict=True):
        prefix = f"{sweep_name}: " if len(results.sweeps) > 1 else ""
        for metric_name in metrics[:1] + [name for name in metrics[1:] if name == "auc"]:
            yield from _render_option_plots(collect_results(sweep) if prefix else results, metric_name, prefix)
    if run is None:
        yield from _render_median_policy(results)
    elif run._agent is not None and not run.diverged:
        yield _render_plot("The policy.", plots.policy, run.agent)


def _render_curves(results: ResultSet) -> Iterator[Image]:
    training_count = len(name_trainings(results, np.flatnonzero(results.counts).tolist()))
    scope = f" of the best {MAX_LINES} configs" if training_count > MAX_LINES else ""
    default_x = select_x(results, select_trainings(results, None))
    has_stopped = results.counts.sum() > 1 and results.get_column("stopped").any()
    note = " A run that stopped early continues at its final level." if has_stopped else ""
    for x in dict.fromkeys([default_x, "steps"]):
        caption = f"Episode length{scope}, by {x.removesuffix('s')}.{note}"
        yield _render_plot(caption, plots.learning_curves, results, x=x)
    for y in list_available_curves(results)[1:]:
        yield _render_plot(f"{CURVE_TITLES[y]}{scope}.", plots.learning_curves, results, y=y)


def _render_option_plots(results: ResultSet, metric_name: str, caption_prefix: str) -> Iterator[Image]:
    measured = compute_metric(results, metric_name)
    indices = np.flatnonzero(measured.is_defined & (results.counts > 0))
    configs = [results.configs[index] for index in indices]
    # If the labels have no settings, as in a list of presets, the effects of the varied options are confounded.
    labelled = {option for index in indices for option, _ in results.label_parts[index].settings}
    values = {
        option: collect_values(configs, option)
        for option in results.varied
        if {option, option.removeprefix("keywords.")} & labelled
    }
    options = [option for option in values if len({*values[option]} - {UNUSED}) > 1]
    if len(options) >= len(configs):
        return
    title = caption_prefix + measured.metric.title.capitalize()
    for option in options[:MAX_OPTION_PLOTS]:
        yield _render_plot(f"{title} by {option}.", plots.sensitivity, results, option, metric=metric_name)
    if len(options) > 1:
        x, y = options[:2]
        if len({point for point in zip(values[x], values[y], strict=True) if UNUSED not in point}) > 2:
            yield _render_plot(f"{title} by {x} and {y}.", plots.heatmap, results, x, y, metric=metric_name)


def _is_replayable(config: Config, step_count: float) -> bool:
    """Return whether a run is cheap to train again. A user's function is never run."""
    if config.function:
        return False
    limits = get_learner(config.family).get_batch_limits(config)
    max_step_count = config.total_timesteps or (config.max_episodes or 1) * config.max_episode_steps
    # One run uses one lane of a batch.
    seconds = (limits.seconds_per_run or 0) * limits.lane_count * step_count / max_step_count
    return seconds <= MAX_REPLAY_SECONDS and limits.max_bytes / limits.max_runs <= MAX_REPLAY_BYTES


def _render_median_policy(results: ResultSet) -> Iterator[Image]:
    """Render the policy of the best config's median run, which is more typical than its best run."""
    index = rank_configs(results)[0]
    config, rows = results.configs[index], results.get_rows(index)
    scores = results.get_column("score")
    row = rows.start + np.argsort(scores[rows], kind="stable")[results.counts[index] // 2]
    steps, check_steps, diverged = (results.get_column(name)[row] for name in ("steps", "check_steps", "diverged"))
    if diverged or not _is_replayable(config, steps + check_steps):
        return
    run = train(config, seed=results.get_seeds()[row], progress=False)
    # The replay differs if the sweep came from another results version, or from exact arithmetic on another libm.
    if (run.steps, run.score or 0, run.diverged) == (steps, scores[row], False):
        name = f" of {results.names[index]}" if len(results.configs) > 1 else ""
        score = "" if run.score is None else f", the median run, which scores {run.score:,.1f}"
        yield _render_plot(f"The policy of seed {run.seed}{name}{score}.", plots.policy, run.agent)
