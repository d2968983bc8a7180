"""`tune`: search for the options that do best on a metric, and report the winner on new seeds."""

import dataclasses
import functools
import hashlib
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.analysis.metrics import Metric, MetricValues, compute_metric, get_metric
from fastcart.analysis.tuning.space import Space, apply_options, list_example_configs, make_space
from fastcart.analysis.tuning.store import Trial, check_replay, read_trials, resolve_directory, write_trials
from fastcart.config import notation
from fastcart.config.core import Config, uses_option
from fastcart.config.request import Base, SweepRequest, expand_request, make_request
from fastcart.sweeps.arguments import validate_seeds
from fastcart.sweeps.fingerprint import compute_fingerprint
from fastcart.sweeps.plan import Seeds
from fastcart.sweeps.result import Sweep
from fastcart.sweeps.running import sweep
from fastcart.utils import validation
from fastcart.utils.files import PathLike
from fastcart.utils.progress import Progress
lazy from fastcart.analysis.tuning.sampler import POPULATION_SIZE, Sampler, Samples

MAX_TRIALS = 10_000  # The sampler's time per trial grows with the number before it.
FIRST_SEARCH_SEED = 10**9
RUNS_PER_BATCH = 192  # It does not depend on the machine, because the batch size changes which configs are sampled.
BUDGET_OPTIONS = ("max_episodes", "total_timesteps", "max_episode_steps")

logger = logging.getLogger("fastcart")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The result of `tune`.

    Attributes:
        config: The winner: the config of the best trial or, of equally good ones, the latest.
        options: The winner's value for each tuned option that it uses.
        trials: A row per trial: `trial`, each tuned option, the metric's mean, and the `error` of a failed one.
        result: The winner's sweep on `test_seeds`.
        metric: The name of the metric.
        search_value: The winner's mean on the search's seeds. Its selection makes this optimistic.
        test_value: The winner's mean on `test_seeds`, which is the figure to report.
    """

    config: Config
    options: dict[str, Any]
    trials: pa.Table
    result: Sweep
    metric: str
    search_value: float
    test_value: float

    def __repr__(self) -> str:
        settings = " ".join(f"{name}={notation.format_value(value)}" for name, value in self.options.items())
        outcome = f"{self.metric} {self.test_value:,.6g} on {len(self.result.seeds):,} new seeds"
        return f"<Tuning of {len(self.trials):,} trials: {outcome} with {settings}>"


def tune(
    config: Any,
    space: Mapping[str, Any],
    *,
    trials: int = 100,
    seeds: Any = 16,
    metric: str = "score",
    test_seeds: Any = 100,
    seed: int = 0,
    out: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **overrides: Any,
) -> Tuning:
    """Search for the best values of some options, then train the winner on seeds that the search never saw.

    It needs the extra `fastcart[tune]`. An invalid sampled config fails its trial, and the search continues.

    Args:
        config: A preset's name, a `Config`, a function `(seed, **keywords)`, or one config from `load_config`.
        space: Options, dotted fields or keywords, each with `(low, high)`, `(low, high, "log")`, a range, or a list of
            choices. Both ends are included, and integer ends sample integers unless the option is a real number.
        trials: The number of configs to sample.
        seeds: The seeds on which every trial is scored, or a count n for n seeds from 10**9 up.
        metric: Any metric of `compare`. `episodes` and `steps` are minimized, and the others maximized.
        test_seeds: The seeds on which the winner is reported, or a count n for `range(n)`.
        seed: The seed of the sampler.
        out: A directory for the trials and the winner's sweep. The same call resumes it, and more trials extend it.
        workers: As for `sweep`.
        executor: As for `sweep`.
        progress: Whether long work shows a progress bar. By default it does in a terminal or a notebook.
        **overrides: Options of `Config`, or the function's keywords, for all trials.

    Returns:
        The winner, the table of all trials, and the winner's sweep on `test_seeds`.

    Raises:
        ValueError: If an argument is invalid, every trial fails, `out` holds a different search, or Optuna is missing.
    """
    trial_count = validation.validate_int("trials", trials, 1, MAX_TRIALS)
    seed = validation.validate_int("seed", seed, 0, validation.MAX_SEED)
    seeds = validate_seeds(seeds) + (FIRST_SEARCH_SEED if validation.is_number(seeds) else 0)
    test_seeds = _validate_test_seeds(test_seeds, seeds)
    base, start, fixed_options = _resolve_base(config, overrides)
    dimensions = make_space(space, base)
    for name in dimensions.keys() & overrides.keys():
        raise ValueError(f"{name} is both set and tuned; keep one of the two")
    objective = _validate_metric(metric, dimensions, base)
    directory = None if out is None else resolve_directory(out)
    request = _describe_request(base, dimensions, seeds, objective, seed)

    run_sweep = functools.partial(sweep, workers=workers, executor=executor)
    run_search_sweep = functools.partial(run_sweep, seeds=seeds, progress=False)

    sampler, stored = Sampler(dimensions, seed), read_trials(directory, request) if directory else []
    batch_size = min(POPULATION_SIZE, math.ceil(RUNS_PER_BATCH / len(seeds)))
    finished: list[Trial] = []
    with Progress(trial_count, "trials", progress) as bar:
        while len(finished) < trial_count:
            batch = sampler.ask(min(batch_size, trial_count - len(finished)))
            # A resumed search replays the sampler with the stored results, so its state needs no file.
            results = stored[len(finished) : len(finished) + len(batch)]
            check_replay(results, batch, directory)
            if new_samples := batch[len(results) :]:
                results += _run_trials(new_samples, dimensions, base, objective, run_search_sweep)
                if directory:
                    write_trials(directory, request, finished + results)
            sampler.tell([_get_objective(trial, objective) for trial in results])
            finished += results
            bar.update(len(finished))

    best = max(reversed(finished), key=lambda trial: _get_objective(trial, objective))
    if best.value is None:
        raise ValueError(f"all {trial_count:,} trials failed; the first error was: {finished[0].error}")
    options = _convert_samples(best.samples, dimensions)
    winner = apply_options(base, options)
    used_options = {name: value for name, value in (fixed_options | options).items() if uses_option(winner, name)}
    result = run_sweep(
        SweepRequest((start,), used_options),
        test_seeds,
        out=directory and directory / f"winner-{winner.id}",
        progress=progress,
    )
    test_values = compute_metric(result, objective.column)
    _warn_about_winner(finished, test_values)
    return Tuning(
        config=winner,
        options={name: value for name, value in options.items() if name in used_options},
        trials=_build_table(finished, dimensions, objective),
        result=result,
        metric=objective.column,
        search_value=best.value,
        test_value=float(test_values.means[0]),
    )


def _validate_test_seeds(test_seeds: Any, search_seeds: Seeds) -> Seeds:
    try:
        seeds = validate_seeds(test_seeds)
    except ValueError as error:
        raise ValueError(f"test_seeds: {error}") from None
    if len(shared := np.intersect1d(seeds, search_seeds)):
        raise ValueError(f"test_seeds must be new, but {shared[0]} is also in seeds")
    return seeds


def _resolve_base(config: Any, overrides: Mapping[str, Any]) -> tuple[Config, Base, dict[str, Any]]:
    """Return the config that trials start from, and the source and options that give it."""
    request = make_request(config, None, overrides)
    if request.max_config_count > 1 or request.grid:
        raise ValueError("tune takes one config and no grid; call it once for each config")
    ((base, origin),) = expand_request(request).items()
    start = Base(origin.base.source or origin.start_name, name=origin.base.name)
    return base, start, {**request.options, **origin.base.options}


def _validate_metric(name: str, space: Space, base: Config) -> Metric:
    metric = get_metric(name)
    if not any(map(metric.is_defined_for, list_example_configs(space, base))):
        raise ValueError(f"metric={metric.column} needs {metric.requirement}; set it, or choose another metric")
    for option in space.keys() & BUDGET_OPTIONS if metric.direction < 0 else ():
        raise ValueError(f"{option} cannot be tuned for metric={metric.column}: a short budget would look like speed")
    return metric


def _describe_request(base: Config, space: Space, seeds: Seeds, metric: Metric, seed: int) -> dict[str, Any]:
    """Return all that determines the trials, as the JSON values that an output directory stores."""
    return {
        "config": base.id,
        **{name: notation.format_value(value) for name, value in base.options.items()},
        "options": list(space),
        **{f"space of {name}": str(dimension) for name, dimension in space.items()},
        "seeds": f"{len(seeds):,} from {seeds[0]} ({hashlib.sha256(str(seeds.tolist()).encode()).hexdigest()[:12]})",
        "metric": metric.column,
        "seed": seed,
        **compute_fingerprint(list_example_configs(space, base))._asdict(),
    }


def _convert_samples(samples: Samples, space: Space) -> dict[str, Any]:
    return {name: dimension.convert_sample(samples[name]) for name, dimension in space.items()}


def _get_objective(trial: Trial, metric: Metric) -> float:
    """A failed trial is the worst, so that the sampler learns to avoid invalid configs."""
    return -math.inf if trial.value is None else metric.direction * trial.value


def _run_trials(
    batch: Sequence[Samples], space: Space, base: Config, metric: Metric, run_sweep: Callable[[list[Config]], Sweep]
) -> list[Trial]:
    """Train the valid configs of a batch in one sweep, so that they share lanes."""
    configs, outcomes = {}, dict[int, float | str]()
    for index, samples in enumerate(batch):
        try:
            configs[index] = apply_options(base, _convert_samples(samples, space))
        except ValueError as error:
            outcomes[index] = str(error)
    scored_configs = [config for config in dict.fromkeys(configs.values()) if metric.is_defined_for(config)]
    scores = _score_configs(run_sweep(scored_configs), metric) if scored_configs else {}
    undefined = f"metric={metric.column} needs {metric.requirement}"
    outcomes |= {index: scores.get(config, undefined) for index, config in configs.items()}
    return [
        Trial(batch[index], None, outcome) if isinstance(outcome, str) else Trial(batch[index], outcome, None)
        for index, outcome in sorted(outcomes.items())
    ]


def _score_configs(result: Sweep, metric: Metric) -> dict[Config, float | str]:
    """Return the mean of each config that has the metric, or the reason why none of its runs gives a measurement."""
    values, shape = compute_metric(result, metric.column), (len(result.counts), len(result.seeds))
    has_diverged = result.runs["diverged"].to_numpy().reshape(shape).all(axis=1)
    is_censored = values.is_censored.reshape(shape).all(axis=1)
    scores: dict[Config, float | str] = {}
    for index, config in enumerate(result.design.configs):
        if has_diverged[index]:
            scores[config] = "every run diverged"
        elif is_censored[index]:
            scores[config] = f"no run met stop={config.stop} within its budget, so metric={metric.column} has no value"
        elif values.is_defined[index]:
            scores[config] = float(values.means[index])
    return scores


def _warn_about_winner(trials: Sequence[Trial], test_values: MetricValues) -> None:
    name, values = test_values.metric.column, [trial.value for trial in trials if trial.value is not None]
    if len(values) > 1 and len(set(values)) == 1:
        logger.warning(f"All {len(values):,} valid trials have {name} {values[0]:,.6g}, so the winner is arbitrary.")
    if censored_count := np.count_nonzero(test_values.is_censored):
        logger.warning(
            f"The winner did not meet its stop rule on {censored_count:,} of {len(test_values.values):,} test seeds, "
            f"each of which counts as {test_values.limits[0]:,.0f} {name}."
        )


def _build_table(trials: Sequence[Trial], space: Space, metric: Metric) -> pa.Table:
    results = {
        metric.column: pa.array([trial.value for trial in trials], pa.float64()),
        "error": pa.array([trial.error for trial in trials], pa.string()),
    }
    columns: dict[str, Any] = {"trial": range(len(trials))}
    for name, dimension in space.items():
        values = [dimension.convert_sample(trial.samples[name]) for trial in trials]
        is_numeric = all(map(validation.is_number, dimension.list_examples()))
        column_name = f"keywords.{name}" if name == "trial" or name in results else name
        columns[column_name] = values if is_numeric else list(map(notation.format_value, values))
    return pa.table(columns | results)
