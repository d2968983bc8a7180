"""The runs of a sweep and their partition into batches, as plain data."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.sweeps.design import Design
from fastcart.sweeps.fingerprint import Fingerprint

MAX_RUNS = 20_000_000

type Seeds = NDArray[np.int64]
type IndexArray = NDArray[np.int64]


class BatchGroup(NamedTuple):
    """Configs that can share a batch.

    The runs of a group are ordered by training config, then by seed, then by evaluation task.

    Attributes:
        config_indices: Indices into the design. Each `task_count` consecutive configs differ only in `eval_task`.
        batch_size: Runs per batch. It is a multiple of `task_count`, so each agent is trained in one batch only.
        task_count: Evaluation tasks per training config.
    """

    config_indices: IndexArray
    batch_size: int
    task_count: int = 1


class RunGrid(NamedTuple):
    """Each of these configs with each of these seeds."""

    config_indices: IndexArray
    seeds: Seeds

    @property
    def run_count(self) -> int:
        return len(self.config_indices) * len(self.seeds)


@dataclasses.dataclass(frozen=True, eq=False)
class PlanSegment:
    """Runs that one call added to a sweep, and their partition into batches.

    A directory stores the partition, so all processes that work on it derive the same batches. It therefore needs no
    lock, and never holds a run twice.
    """

    seeds: Seeds
    groups: list[BatchGroup]

    @property
    def runs(self) -> RunGrid:
        return RunGrid(np.concatenate([group.config_indices for group in self.groups]), self.seeds)

    def remap_configs(self, index_map: IndexArray) -> PlanSegment:
        """Return the segment for a design in which config `i` has the index `index_map[i]`."""
        groups = [group._replace(config_indices=index_map[group.config_indices]) for group in self.groups]
        return PlanSegment(self.seeds, groups)


@dataclasses.dataclass(frozen=True, eq=False)
class BatchSpec:
    """The runs from `start` to `stop` of a group. It is the unit of storage, of sharding and of loss in a crash."""

    name: str
    group: BatchGroup
    seeds: Seeds
    start: int
    stop: int

    @property
    def run_count(self) -> int:
        return self.stop - self.start

    def get_runs(self) -> tuple[IndexArray, Seeds]:
        """Return each run's index into the design, and its seed."""
        task_count = self.group.task_count
        agent_indices, task_indices = np.divmod(np.arange(self.start, self.stop), task_count)
        training_indices, seed_indices = np.divmod(agent_indices, len(self.seeds))
        return self.group.config_indices[training_indices * task_count + task_indices], self.seeds[seed_indices]


class Plan(NamedTuple):
    """All that a directory records about its sweep.

    Attributes:
        designs: The first design, then each one that extended it. Each contains all configs of the one before.
        segments: The planned runs. Their config indices refer to the last design.
        fingerprint: That of the last design.
        omitted_columns: The result columns that the directory's Parquet files lack, because its format is older.
    """

    designs: tuple[Design, ...]
    segments: tuple[PlanSegment, ...]
    fingerprint: Fingerprint
    omitted_columns: tuple[str, ...] = ()

    @property
    def design(self) -> Design:
        return self.designs[-1]

    def extend_design(self, design: Design, fingerprint: Fingerprint) -> Plan:
        """Return the plan with a design that contains all configs of the current one."""
        index_map = design.find_configs(self.design)
        segments = tuple(segment.remap_configs(index_map) for segment in self.segments)
        return self._replace(designs=(*self.designs, design), segments=segments, fingerprint=fingerprint)

    def add_segment(self, segment: PlanSegment) -> Plan:
        """Return the plan with more runs."""
        return self._replace(segments=(*self.segments, segment))


def check_run_count(run_count: int) -> None:
    """Raise `ValueError` if a sweep or a directory would have more than `MAX_RUNS` runs."""
    if run_count > MAX_RUNS:
        raise ValueError(f"the sweep would have {run_count:,} runs and the limit is {MAX_RUNS:,}; split it")


def list_batches(segments: Iterable[PlanSegment]) -> list[BatchSpec]:
    """Return all batches, each named by the index of its segment and the index of its first run in that segment."""
    batches = []
    for segment_index, segment in enumerate(segments):
        group_offset = 0
        for group in segment.groups:
            run_count = len(group.config_indices) * len(segment.seeds)
            for start in range(0, run_count, group.batch_size):
                name, stop = f"{segment_index:03}-{group_offset + start:08}", min(start + group.batch_size, run_count)
                batches.append(BatchSpec(name, group, segment.seeds, start, stop))
            group_offset += run_count
    return batches


def collect_seeds(segments: Sequence[PlanSegment]) -> Seeds:
    """Return the distinct seeds, in the order in which they were added."""
    seeds = np.concatenate([segment.seeds for segment in segments])
    return seeds if len(segments) == 1 else seeds[np.sort(np.unique(seeds, return_index=True)[1])]


def count_runs(segments: Iterable[PlanSegment]) -> int:
    """Return the total number of runs."""
    return sum(segment.runs.run_count for segment in segments)


def find_unplanned_runs(segments: Iterable[PlanSegment], requested: RunGrid) -> list[RunGrid]:
    """Return the requested runs that no segment contains, as disjoint sets."""
    unplanned = [requested]
    for segment in segments:
        planned, remainder = segment.runs, []
        for config_indices, seeds in unplanned:
            is_planned = np.isin(config_indices, planned.config_indices)
            remainder.append(RunGrid(config_indices[~is_planned], seeds))
            if is_planned.any():
                remainder.append(RunGrid(config_indices[is_planned], seeds[~np.isin(seeds, planned.seeds)]))
        unplanned = [runs for runs in remainder if runs.run_count]
    return unplanned


class RunSelection:
    """The runs that a result contains, and their order: by config, then by seed as given.

    Args:
        index_map: For each config of the plan, its index in the result's design, or -1 if it is not selected.
        seeds: The selected seeds.
    """

    def __init__(self, index_map: IndexArray, seeds: Seeds) -> None:
        self.index_map, self.seeds = index_map, seeds
        self._seed_order = seeds.argsort(kind="stable")
        self._sorted_seeds = seeds[self._seed_order]

    def compute_sort_keys(self, batch: BatchSpec) -> IndexArray:
        """Return `config index * seed count + seed index` for each run, or a negative number if it is not selected."""
        config_indices, seeds = batch.get_runs()
        positions = np.minimum(self._sorted_seeds.searchsorted(seeds), len(self.seeds) - 1)
        sort_keys = self.index_map[config_indices] * len(self.seeds) + self._seed_order[positions]
        return np.where(self._sorted_seeds[positions] == seeds, sort_keys, -1)
