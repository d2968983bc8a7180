"""`Sweep`: the rows and learning curves of a sweep, in memory or in a directory."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.config.core import Config, get_option, uses_option
from fastcart.config.request import Base, SweepRequest
from fastcart.sweeps.arrow import make_primitive_array
from fastcart.sweeps.collector import ResultCollector
from fastcart.sweeps.design import Design, make_design
from fastcart.sweeps.fingerprint import compute_fingerprint
from fastcart.sweeps.keys import KeyTable
from fastcart.sweeps.plan import (
    BatchGroup,
    IndexArray,
    Plan,
    PlanSegment,
    RunSelection,
    collect_seeds,
    count_runs,
    list_batches,
)
from fastcart.sweeps.schema import LIST_COLUMNS, RESULT_SCHEMA, SCALAR_COLUMNS
from fastcart.sweeps.store import SweepStore
from fastcart.utils.files import PathLike
lazy from fastcart.analysis.comparison import Comparison, compare
lazy from fastcart.analysis.curves import compute_curves
lazy from fastcart.analysis.summary import Summary, summarize
lazy from fastcart.training.run import Run

# Aliases, because only the stubs of these classes are generic, and an alias is not evaluated.
type ListArray = pa.LargeListArray[Any]
type ChunkedArray = pa.ChunkedArray[Any]


class Sweep:
    """The result of `sweep` or `load_sweep`.

    Attributes:
        runs: A row per run, ordered by config and then by seed as given.
        seeds: The requested seeds.
        design: The configs with their ids and labels, and the names of the varied options.
        config_table: A row per config: its id, its label and each varied option.
        counts: The number of rows of each config.
        missing: The number of planned runs that have no row.
    """

    def __init__(self, collector: ResultCollector, design: Design, selection: RunSelection, planned_count: int) -> None:
        self.design, self.seeds, self._collector = design, selection.seeds, collector
        batches = sorted(collector.batches.items())
        self._sort_keys = {name: selection.compute_sort_keys(batch.spec) for name, batch in batches}
        sort_keys = np.concatenate([np.empty(0, np.int64), *self._sort_keys.values()])
        self._row_order, config_indices, seeds = self._order_rows(sort_keys)

        tables = [batch.table.select(list(SCALAR_COLUMNS)) for _, batch in batches]
        results = pa.concat_tables(tables or [pa.Table.from_batches([], pa.schema(SCALAR_COLUMNS.items()))])
        results = results.combine_chunks() if self._row_order is None else results.take(self._row_order)
        is_stored_design = collector.store and design is collector.plan.designs[0] is collector.plan.design
        self._keys = collector.stored_keys if is_stored_design else KeyTable.from_design(design)
        self.runs: pa.Table = self._keys.prepend_keys(config_indices, seeds, results)
        self.config_table: pa.Table = self._keys.config_table
        self.counts: IndexArray = np.bincount(config_indices, minlength=len(design.configs))
        self.missing: int = planned_count - len(seeds)

    def _order_rows(self, sort_keys: IndexArray) -> tuple[Any, IndexArray, IndexArray]:
        """Return the indices of the selected rows in order (None if that is all, as they are), configs and seeds."""
        row_order = None
        if (sort_keys[:1] < 0).any() or (sort_keys[1:] < sort_keys[:-1]).any():
            row_indices = np.argsort(sort_keys, kind="stable")[np.count_nonzero(sort_keys < 0) :]
            row_order, sort_keys = make_primitive_array(row_indices), sort_keys[row_indices]
        config_indices, seed_indices = np.divmod(sort_keys, len(self.seeds))
        return row_order, config_indices, self.seeds[seed_indices]

    @classmethod
    def from_run(cls, run: Run) -> Sweep:
        """Wrap one run as a sweep, without training it again.

        Args:
            run: The result of `train`.

        Returns:
            A sweep with one row.
        """
        config = run.config
        source = run.preset if run.preset and config.function is None else config
        overrides = {name: get_option(config, name) for name in run.overrides if uses_option(config, name)}
        design = make_design(SweepRequest((Base(source),), overrides))
        config_indices, seeds = np.zeros(1, np.int64), np.array([run.seed], np.int64)
        segment = PlanSegment(seeds, [BatchGroup(config_indices, batch_size=1)])
        collector = ResultCollector(Plan((design,), (segment,), compute_fingerprint([config])), None)
        collector.add_batch(collector.encode_result(list_batches([segment])[0], run._result))
        return cls(collector, design, RunSelection(config_indices, seeds), planned_count=1)

    @property
    def configs(self) -> dict[str, Config]:
        """Each config, by the id in the `config` column."""
        return dict(zip(self.design.ids, self.design.configs, strict=True))

    @property
    def directory(self) -> Path | None:
        """The output directory, or None for a sweep in memory."""
        return self._collector.store.path if self._collector.store else None

    @property
    def is_saved(self) -> bool:
        """Whether all rows are in `directory` at this moment."""
        return self._collector.is_saved()

    @functools.cached_property
    def lengths(self) -> ChunkedArray:
        """Each run's training episode lengths, in the order of `runs`. This loads them all into memory."""
        return self._load_list_column("lengths")

    @functools.cached_property
    def checks(self) -> ChunkedArray:
        """Each run's periodic evaluations (`episode`, `step`, `score`, `coverage`), in the order of `runs`."""
        return self._load_list_column("checks")

    def _load_list_column(self, name: str) -> ChunkedArray:
        columns = (self._collector.get_columns(batch_name, [name])[name] for batch_name in self._sort_keys)
        column = pa.chunked_array([chunk for column in columns for chunk in column.chunks], LIST_COLUMNS[name])
        return column if self._row_order is None else column.take(self._row_order)

    def iter_batches(self, columns: Sequence[str]) -> Iterator[tuple[IndexArray, pa.Table]]:
        """Read columns one batch at a time, so that a large sweep need not fit in memory.

        Args:
            columns: Any of the columns of `runs`, `lengths` and `checks`.

        Yields:
            Each run's index into `design.configs`, in ascending order, and the columns, each as one chunk.
        """
        result_columns = [name for name in columns if name in RESULT_SCHEMA.names]
        for batch_name, sort_keys in self._sort_keys.items():
            row_order, config_indices, seeds = self._order_rows(sort_keys)
            table = self._collector.get_columns(batch_name, result_columns or ["steps"]).combine_chunks()
            table = table if row_order is None else table.take(row_order)
            if len(result_columns) < len(columns):
                table = self._keys.prepend_keys(config_indices, seeds, table).combine_chunks()
            yield config_indices, table.select(list(columns))

    def iter_lengths(self) -> Iterator[tuple[IndexArray, ListArray]]:
        """Read the training episode lengths one batch at a time.

        Yields:
            Each run's index into `design.configs`, and its list of lengths.
        """
        return self._iter_list_column("lengths")

    def iter_checks(self) -> Iterator[tuple[IndexArray, ListArray]]:
        """Read the periodic evaluations one batch at a time.

        Yields:
            Each run's index into `design.configs`, and its list of `episode`, `step`, `score` and `coverage` structs.
        """
        return self._iter_list_column("checks")

    def _iter_list_column(self, name: str) -> Iterator[tuple[IndexArray, Any]]:
        return ((config_indices, table[name].chunk(0)) for config_indices, table in self.iter_batches([name]))

    def curves(
        self,
        every: int | None = None,
        *,
        x: str | None = None,
        y: str = "length",
        until: int | None = None,
        configs: Iterable[str] | None = None,
    ) -> pa.Table:
        """Compute learning curves. A run that stopped early continues at its final level.

        Args:
            every: Episodes or steps per row. By default a curve has at most 200 rows, or one per periodic evaluation.
            x: `episodes` or `steps`. The default is episodes, except for evaluations with `check_every_steps`.
            y: `length` for the mean length of the training episodes since the previous row, or `check_score` or
                `coverage` for the value at the latest periodic evaluation.
            until: The last episode or step. The default is that of the longest run, or `total_timesteps`.
            configs: The ids or labels of the configs to include. The default is all.

        Returns:
            A row per config and `episode` or `step`. `mean`, `std`, `skew`, `p10`, `median` and `p90` describe the
            values of `runs` runs, and `training` is the fraction of runs that trained up to that point.

        Raises:
            ValueError: If an argument is invalid, or no config has the curve `y`.
        """
        return compute_curves(self, every, x=x, y=y, until=until, configs=configs)

    def summary(self, *, confidence: float = 0.95, coverage: float = 0.9) -> Summary:
        """Estimate the performance of each config.

        Args:
            confidence: The confidence level of every interval.
            coverage: The fraction of runs that the tolerance interval must contain.

        Returns:
            The summary, which prints as a table and has `table`, `to_csv`, `to_markdown` and `to_latex`.

        Raises:
            ValueError: If a level is not a valid fraction.
        """
        return summarize(self, confidence=confidence, coverage=coverage)

    def compare(self, *others: Sweep | Run | PathLike, **options: Any) -> Comparison:
        """Test each config against a baseline.

        Args:
            *others: More sweeps, runs or sweep directories.
            **options: `metric`, `baseline`, `confidence` and `partial`, as for `fastcart.compare`.

        Returns:
            The comparison, which prints as a table and has `table`, `to_csv`, `to_markdown` and `to_latex`.

        Raises:
            ValueError: If fewer than two configs have the metric, or `baseline` does not match exactly one.
        """
        return compare(self, *others, **options)

    def __repr__(self) -> str:
        config_count, solved = len(self.design.configs), self.runs["solved"].drop_null().to_numpy()
        subject = self.design.labels[0] if config_count == 1 else f"{config_count:,} configs"
        details = [f"{len(self.runs):,} runs of {subject}"]
        if len(solved):
            details.append(f"{solved.sum():,} solved")
        if self.missing:
            details.append(f"{self.missing:,} missing")
        return f"<Sweep: {', '.join(details)}>"


def load_sweep(path: PathLike, *, partial: bool = False) -> Sweep:
    """Open a sweep directory. This imports neither Numba nor a function that the sweep trained.

    Args:
        path: The directory that `sweep` wrote as `out`.
        partial: Whether to accept a directory that lacks some of its planned runs.

    Returns:
        All runs in the directory.

    Raises:
        ValueError: If `path` holds no sweep, a file is corrupt, or runs are missing and `partial` is false.
    """
    store = SweepStore(path, "path")
    plan = store.read_plan()
    if plan is None:
        nested_plan = min(store.path.glob("*/plan/0/plan.json"), default=None)  # as in the directory of `tune`
        hint = f"; did you mean {nested_plan.parents[2]}?" if nested_plan else ""
        raise ValueError(f"{store.path} holds no sweep: it has no plan/0/plan.json{hint}")
    collector = ResultCollector(plan, store)
    collector.load_stored_batches(list_batches(plan.segments))
    selection = RunSelection(np.arange(len(plan.design.configs)), collect_seeds(plan.segments))
    result = Sweep(collector, plan.design, selection, count_runs(plan.segments))
    if result.missing and not partial:
        raise ValueError(
            f"{path} lacks {result.missing:,} of its {result.missing + len(result.runs):,} runs; run the sweep "
            "again to finish it, or read the finished runs with partial=True (--partial)"
        )
    return result
