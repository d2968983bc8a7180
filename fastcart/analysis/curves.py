"""Learning curves: the mean and spread over runs, by episode or by step. A directory is read batch by batch."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.analysis.accumulator import STATISTICS, CurveAccumulator
from fastcart.analysis.metrics import get_budget
from fastcart.analysis.results import Results, ResultSet, collect_results
from fastcart.analysis.sampling import POSITION_COLUMNS, CheckSampler, LengthSampler
from fastcart.learners.base import RunSet
from fastcart.stats.moments import Ints
from fastcart.utils import validation

DEFAULT_POINT_COUNT = 200  # at most, in a curve for which `every` is not given
MAX_ROWS = 20_000_000
MAX_POSITION = 10**14  # the episodes of the longest budget, times the highest time limit
CHUNK_SIZE = 2**16  # runs times points in one vectorized operation, so that it stays in the cache
CHECK_FIELDS = frozendict({"check_score": "score", "coverage": "coverage"})  # by `y`
CHECK_INTERVALS = frozendict({"episodes": "check_every", "steps": "check_every_steps"})  # by `x`

validate_x = validation.make_choice_validator(*POSITION_COLUMNS)
validate_y = validation.make_choice_validator("length", *CHECK_FIELDS)
validate_position = validation.make_optional_validator(validation.make_int_validator(1, MAX_POSITION))


def compute_curves(
    results: Results,
    every: int | None = None,
    *,
    x: str | None = None,
    y: str = "length",
    until: int | None = None,
    configs: Iterable[str] | None = None,
) -> pa.Table:
    """Return the table that `Sweep.curves` describes."""
    results, y = collect_results(results), validate_y("y", y)
    indices = [index for index in results.find_configs(configs) if results.counts[index]]
    if x is None:
        has_step_checks = y != "length" and any(results.configs[index].check_every_steps for index in indices)
        x = "steps" if has_step_checks else "episodes"
    x = validate_x("x", x)
    curves = accumulate_curves(results, indices, x, y, every, until)
    sizes = [len(curve["runs"]) for curve in curves.values()]
    types = {POSITION_COLUMNS[x]: np.int64, "runs": np.int64} | dict.fromkeys([*STATISTICS, "training"], np.float64)
    columns = {
        name: np.concatenate([np.empty(0, dtype), *(curve[name] for curve in curves.values())])
        for name, dtype in types.items()
    }
    return results.build_table(columns, np.repeat(np.array(list(curves), np.int64), sizes))


def accumulate_curves(
    results: ResultSet, config_indices: Sequence[int], x: str, y: str, every: int | None, until: int | None
) -> dict[int, dict[str, Any]]:
    """Return the columns of the curve of each of these configs that has one, by the config's index.

    Besides the columns of `compute_curves` there is `measured`, the fraction of runs that are not carried forward.
    """
    every, until = validate_position("every", every), validate_position("until", until)
    if y != "length" and config_indices:
        config_indices = [index for index in config_indices if results.configs[index].has_checks]
        if not config_indices:
            raise ValueError(f"y={y} requires periodic evaluations; train with check_every or check_every_steps")
    durations = results.get_column(x)
    accumulators = {
        index: CurveAccumulator(points, int(results.counts[index]))
        for index, points in _select_points(results, config_indices, x, y, every, until).items()
    }
    measured_counts = {index: np.zeros_like(accumulator.points) for index, accumulator in accumulators.items()}
    sampled_columns = LengthSampler.COLUMNS if y == "length" else CheckSampler.COLUMNS
    for batch_indices, table in results.iter_batches(list(dict.fromkeys([*sampled_columns, x]))):
        _add_batch(results, accumulators, measured_counts, batch_indices, table, x, y)

    curves = {}
    for index, accumulator in accumulators.items():
        sorted_durations, points = np.sort(durations[results.get_rows(index)]), accumulator.points
        columns = {
            POSITION_COLUMNS[x]: points,
            "runs": accumulator.run_counts,
            **dict(zip(STATISTICS, accumulator.compute_statistics(), strict=True)),
            "training": 1 - np.searchsorted(sorted_durations, points) / len(sorted_durations),
            "measured": measured_counts[index] / len(sorted_durations),
        }
        if (has_value := accumulator.run_counts > 0).any():
            curves[index] = {name: column[has_value] for name, column in columns.items()}
    if accumulators and not curves:
        raise ValueError(
            f"no run has a value of y={y} in this range: networks have no coverage, and diverged runs and "
            "directories of release 0.1.0 have no periodic evaluations"
        )
    return curves


def _select_points(
    results: ResultSet, config_indices: Sequence[int], x: str, y: str, every: int | None, until: int | None
) -> dict[int, Ints]:
    """Return the episodes or steps at which each config's curve has a row."""
    durations, stopped = results.get_column(x), results.get_column("stopped")
    longest_runs = {index: int(durations[results.get_rows(index)].max(initial=1)) for index in config_indices}
    step_budgets = [results.configs[index].total_timesteps or 1 for index in config_indices if x == "steps"]
    end = until or max([1, *longest_runs.values(), *step_budgets])
    ends = {}
    for index in config_indices:
        # With no budget in this unit, a curve ends with its longest run, unless every run met its stop rule.
        default_end = end if stopped[results.get_rows(index)].all() else longest_runs[index]
        ends[index] = min(end, get_budget(results.configs[index], x) or default_end)

    default_interval = math.ceil(max(ends.values(), default=1) / DEFAULT_POINT_COUNT)
    intervals = {}
    for index in config_indices:
        check_interval = None if y == "length" else getattr(results.configs[index], CHECK_INTERVALS[x])
        intervals[index] = every or check_interval or default_interval
    if (row_count := sum(math.ceil(ends[index] / intervals[index]) for index in ends)) > MAX_ROWS:
        raise ValueError(
            f"these curves would have {row_count:,} rows and the limit is {MAX_ROWS:,}; raise every (it is "
            f"{min(intervals.values()):,}), or select fewer rows with until or configs"
        )
    return {index: np.append(np.arange(intervals[index], end, intervals[index]), end) for index, end in ends.items()}


def _add_batch(
    results: ResultSet,
    accumulators: dict[int, CurveAccumulator],
    measured_counts: dict[int, Ints],
    config_indices: Ints,
    table: pa.Table,
    x: str,
    y: str,
) -> None:
    distinct_indices, local_indices = np.unique(config_indices, return_inverse=True)
    if accumulators.keys().isdisjoint(distinct_indices.tolist()):
        return
    runs = RunSet([results.configs[index] for index in distinct_indices], local_indices, np.zeros_like(local_indices))
    sampler = LengthSampler(table, x, runs) if y == "length" else CheckSampler(table, x, CHECK_FIELDS[y])
    # The steps of a run's unfinished last episode have no measured length.
    measured_ends = (
        sampler.count_finished_steps() if isinstance(sampler, LengthSampler) and x == "steps" else np.asarray(table[x])
    )
    for config_index in accumulators.keys() & distinct_indices.tolist():
        accumulator, run_indices = accumulators[config_index], np.flatnonzero(config_indices == config_index)
        ended_counts = np.searchsorted(np.sort(measured_ends[run_indices]), accumulator.points)
        measured_counts[config_index] += len(run_indices) - ended_counts
        chunk_size = max(1, CHUNK_SIZE // len(accumulator.points))
        for start in range(0, len(run_indices), chunk_size):
            accumulator.add_curves(sampler.sample(run_indices[start : start + chunk_size], accumulator.points))
