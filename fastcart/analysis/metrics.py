"""The metrics on which configs are compared, plotted and tuned: one bounded value per run."""

from typing import Any, NamedTuple

import numpy as np

from fastcart.analysis.results import Results, ResultSet, collect_results, compute_config_means
from fastcart.config.core import Config
from fastcart.stats.moments import Floats, Ints
from fastcart.utils import validation


class Metric(NamedTuple):
    """A column of the runs, and how to interpret it."""

    column: str
    title: str
    required_option: str  # A config in which it is 0 or none has no value.
    direction: int = 1  # 1 if higher is better, -1 if lower is, and 0 if neither is
    is_fraction: bool = False

    @property
    def requirement(self) -> str:
        """What a config needs to have a value, for messages."""
        return "scores (eval_episodes)" if self.required_option == "eval_episodes" else self.required_option

    def is_defined_for(self, config: Config) -> bool:
        return not self.required_option or bool(getattr(config, self.required_option))


METRICS = frozendict(
    {
        metric.column: metric
        for metric in (
            Metric("score", "mean score", "eval_episodes"),
            Metric("solved", "fraction solved", "eval_episodes", is_fraction=True),
            Metric("reached_limit", "fraction of episodes at the limit", "eval_episodes", is_fraction=True),
            Metric("auc", "area under the curve", "total_timesteps"),
            Metric("episodes", "mean episodes to stop", "stop", direction=-1),
            Metric("steps", "mean steps to stop", "stop", direction=-1),
        )
    }
)
# What `steps` means if no config has a stop rule. A good agent then takes more steps, so fewer are not better.
TRAINING_STEPS = Metric("steps", "mean training steps", "", direction=0)


class MetricValues(NamedTuple):
    """The result of `compute_metric`."""

    metric: Metric
    values: Floats  # per run, in the order of `Sweep.runs`; 0 for a config that is not `is_defined`
    means: Floats  # per config; NaN if it has no runs or is not `is_defined`
    limits: Floats  # per config: the highest possible value
    is_defined: Any  # per config
    is_censored: Any  # per run: it did not meet its stop rule within `limits`, which is then its value


def get_metric(name: str) -> Metric:
    return METRICS[validation.make_choice_validator(*METRICS)("metric", name)]


def get_budget(config: Config, unit: str) -> int | None:
    """Return a config's budget in `episodes` or `steps`, or None if it has none in that unit."""
    if unit == "steps":
        return config.total_timesteps
    return config.max_episodes if config.function is None else None


def compute_metric(results: Results, metric_name: str) -> MetricValues:
    """Compute a metric for every run. A diverged run has the worst value.

    Args:
        results: A sweep, a run, a sweep's directory, or a list of those.
        metric_name: A key of `METRICS`.

    Returns:
        The value of each run, the mean of each config, and the metric with its `direction`.

    Raises:
        ValueError: If the metric is unknown.
    """
    results, metric = collect_results(results), get_metric(metric_name)
    configs, counts = results.configs, results.counts
    if metric.column == "steps" and not any(config.stop for config in configs):
        metric = TRAINING_STEPS
    is_defined = np.array([metric.is_defined_for(config) for config in configs])
    values = results.get_column(metric.column)
    is_censored = np.zeros(len(values), np.bool_)
    if metric.required_option == "eval_episodes":
        is_defined = results.has_scores
        limits = np.ones(len(configs)) if metric.is_fraction else get_score_limits(results).astype(np.float64)
    elif metric.column == "auc":
        limits = np.array([config.max_episode_steps for config in configs], np.float64)
    else:
        limits = _get_time_limits(results, metric.column, values)
    if metric.required_option == "stop":
        # One horizon for all, because a short budget would otherwise look like fast learning.
        limits[:] = horizon = limits[is_defined].min() if is_defined.any() else 1
        is_censored = (results.get_column("stopped") == 0) | (values > horizon)
        values = np.where(is_censored, horizon, values)
    values = np.where(np.repeat(is_defined, counts), values, 0)
    means = np.where(is_defined, compute_config_means(values, counts), np.nan)
    return MetricValues(metric, values, means, limits, is_defined, is_censored)


def get_score_limits(results: ResultSet) -> Ints:
    """Return the time limit of each config's final evaluation."""
    return np.array([config.eval_config.max_episode_steps for config in results.configs])


def _get_time_limits(results: ResultSet, unit: str, values: Floats) -> Floats:
    """Return the most episodes or steps that each config allows, or those of the longest run if it has no bound."""
    longest, limits = values.max(initial=1), []
    for config in results.configs:
        bounds = [get_budget(config, unit)]
        if unit == "steps" and (max_episodes := get_budget(config, "episodes")):
            bounds.append(max_episodes * config.max_episode_steps)
        limits.append(min(filter(None, bounds), default=longest))
    return np.array(limits, np.float64)
