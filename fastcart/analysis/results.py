"""One view of runs, sweeps and sweep directories, which summaries, comparisons, plots and reports share."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.analysis.names import ConfigName, Label, make_config_names
from fastcart.config.core import get_option
from fastcart.stats.moments import Floats, Ints
from fastcart.sweeps.arrow import make_primitive_array
from fastcart.sweeps.result import Sweep, load_sweep
from fastcart.utils import validation
from fastcart.utils.files import PathLike
lazy from fastcart.training.run import Run

type ResultSource = Sweep | Run | PathLike
type Results = ResultSource | Sequence[ResultSource] | ResultSet


class ResultSet:
    """The configs of one or more sweeps, concatenated. Runs are ordered by config.

    Attributes:
        sweeps: The sweeps. A `Run` is a sweep of one row.
        sweep_names: The directory of each sweep, or its number.
        configs: Every config. `ids`, `labels`, `sources` and `counts` have one element for each.
        varied: The options that any of the sweeps varies.
    """

    def __init__(self, sweeps: Sequence[Sweep], sweep_names: Sequence[str]) -> None:
        self.sweeps, self.sweep_names = sweeps, sweep_names
        designs = [sweep.design for sweep in sweeps]
        self.configs = [config for design in designs for config in design.configs]
        self.ids = [config_id for design in designs for config_id in design.ids]
        self.labels = [label for design in designs for label in design.labels]
        self.sources = [name for name, design in zip(sweep_names, designs, strict=True) for _ in design.configs]
        self.varied = list(dict.fromkeys(option for design in designs for option in design.varied))
        self.counts: Ints = np.concatenate([sweep.counts for sweep in sweeps])
        self.missing = sum(sweep.missing for sweep in sweeps)
        self.has_named_sources = len(sweeps) > 1 and all(sweep.directory for sweep in sweeps)
        self._starts = self.counts.cumsum() - self.counts

    @functools.cached_property
    def label_parts(self) -> list[Label]:
        """Each config's label as data."""
        all_parts = (parts for sweep in self.sweeps for parts in sweep.design.label_parts)
        labels = []
        for config, parts, text, source in zip(self.configs, all_parts, self.labels, self.sources, strict=True):
            settings = tuple((option, get_option(config, option)) for option in parts.option_names)
            labels.append(Label(parts.name or ("" if settings else text), settings, source))
        return labels

    @functools.cached_property
    def _name_parts(self) -> tuple[ConfigName, list[ConfigName]]:
        return make_config_names(self.label_parts, self.configs, self.has_named_sources)

    @property
    def common_name(self) -> ConfigName:
        """What all labels have in common."""
        return self._name_parts[0]

    @property
    def names(self) -> list[ConfigName]:
        """Each config's label without `common_name`."""
        return self._name_parts[1]

    def get_column(self, name: str) -> Floats:
        """Return a column of the runs as floats. A null, as for a diverged run, becomes 0."""
        return np.nan_to_num(self._concatenate_column(name), copy=False)

    def _concatenate_column(self, name: str) -> Floats:
        return np.concatenate([sweep.runs[name].cast(pa.float64()) for sweep in self.sweeps])

    def get_seeds(self) -> Ints:
        return np.concatenate([sweep.runs["seed"] for sweep in self.sweeps])

    def get_rows(self, config_index: int) -> slice:
        """Return the rows of one config's runs."""
        return slice(self._starts[config_index], self._starts[config_index] + self.counts[config_index])

    @functools.cached_property
    def has_scores(self) -> Any:
        """Whether each config is evaluated, and each of its runs had a policy. A function may return none."""
        is_null = np.isnan(self._concatenate_column("solved"))
        is_evaluated = np.array([config.eval_episodes > 0 for config in self.configs])
        return is_evaluated & ~(compute_config_means(is_null.astype(np.float64), self.counts) > 0)

    def find_configs(self, keys: Iterable[str] | None) -> list[int]:
        """Return the indices of the configs with these ids or labels, or of all configs for None."""
        if keys is None:
            return list(range(len(self.configs)))
        if not isinstance(keys, Iterable):
            raise validation.make_value_error("configs", "be ids or labels", keys)
        indices_by_key: dict[str, list[int]] = {}
        for index, config_keys in enumerate(zip(self.labels, self.ids, strict=True)):
            for key in config_keys:
                indices_by_key.setdefault(key, []).append(index)
        indices = []
        for key in [keys] if isinstance(keys, str) else map(str, keys):
            if key not in indices_by_key:
                raise validation.make_unknown_name_error("config", key, self.labels[:20])
            indices += indices_by_key[key]
        return list(dict.fromkeys(indices))

    def iter_batches(self, columns: Sequence[str]) -> Iterator[tuple[Ints, pa.Table]]:
        """Yield, batch by batch, each run's index in `configs` and a table of `columns`."""
        offset = 0
        for sweep in self.sweeps:
            for config_indices, table in sweep.iter_batches(columns):
                yield config_indices + offset, table
            offset += len(sweep.counts)

    def build_table(self, columns: dict[str, Any], config_indices: Ints | None = None) -> pa.Table:
        """Return `columns` behind the keys of each row's config. A NaN becomes a null."""
        if len(self.sweeps) == 1:
            keys = self.sweeps[0].config_table
        else:
            keys = pa.table({"config": self.ids, "label": self.labels, "source": self.sources})
        if config_indices is not None:
            keys = keys.take(config_indices)
        # Only a function's keyword can have the name of a statistic.
        names = [f"keywords.{name}" if name in columns else name for name in keys.column_names]
        values = [make_primitive_array(column, np.isnan(column)) for column in columns.values()]
        return pa.Table.from_arrays([*keys.columns, *values], [*names, *columns])


def collect_results(results: Results, partial: bool = False) -> ResultSet:
    """Open a sweep, a run, a sweep's directory, or a list of those. `partial` accepts a directory with runs missing."""
    if isinstance(results, ResultSet):
        return results
    sources: Sequence[Any] = results if isinstance(results, list | tuple) else [results]
    if not sources:
        raise ValueError("no results were given; pass at least one sweep, run or sweep directory")
    sweeps, names = [], []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | os.PathLike):
            sweep, name = load_sweep(source, partial=partial), str(Path(source))
        elif isinstance(source, Sweep):
            sweep, name = source, source.directory.name if source.directory else f"sweep {number}"
        elif isinstance(source, Run):
            sweep, name = Sweep.from_run(source), f"seed {source.seed}"
        else:
            requirement = "be a sweep, a run or a sweep's directory (for arrays of scores, see fastcart.stats)"
            raise validation.make_value_error("each result", requirement, source)
        sweeps.append(sweep)
        names.append(name.encode(errors="replace").decode())  # A directory's name need not be valid Unicode.
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return ResultSet(sweeps, names)


def iter_equal_size_groups(counts: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield the indices of the configs that have equally many runs, and a matrix of their row indices."""
    starts = counts.cumsum() - counts
    for run_count in np.unique(counts[counts > 0]):
        config_indices = np.flatnonzero(counts == run_count)
        yield config_indices, starts[config_indices, None] + np.arange(run_count)


def compute_config_means(values: Floats, counts: Ints) -> Floats:
    """Return the mean of each config's values, or NaN if it has no runs."""
    means = np.full(len(counts), np.nan)
    for config_indices, rows in iter_equal_size_groups(counts):
        means[config_indices] = values[rows].mean(axis=1)
    return means


def rank_configs(results: ResultSet) -> list[int]:
    """Return the configs' indices, best first: by mean score, then by fewest episodes to stop, then by mean length."""
    episodes, steps, score, stopped = map(results.get_column, ("episodes", "steps", "score", "stopped"))
    mean_episodes, mean_steps, mean_score, mean_time_to_stop = (
        compute_config_means(values, results.counts)
        for values in (episodes, steps, score, np.where(stopped, episodes, episodes.max(initial=0) + 1))
    )
    return list(map(int, np.lexsort((-mean_steps / np.maximum(mean_episodes, 1), mean_time_to_stop, -mean_score))))
