"""Partition runs into batches that fill the SIMD lanes, spread over the workers, and cost little to lose."""

import math
from collections.abc import Hashable, Iterable

import numpy as np

from fastcart.config.core import Config, derive_config
from fastcart.learners.base import BatchLimits, get_learner
from fastcart.sweeps.design import Design
from fastcart.sweeps.plan import BatchGroup, IndexArray, PlanSegment, RunGrid

MAX_BATCH_RUNS = 4096
MAX_BATCH_SECONDS = 60
MIN_BATCH_RUNS = 8  # Fewer runs in a batch with that many lanes take as long.
# Runs of unknown cost get this many batches, so a crash loses under 1% of them per worker.
UNKNOWN_COST_BATCH_COUNT = 128


class Partitioner:
    """Sizes batches for `worker_count` workers."""

    def __init__(self, worker_count: int) -> None:
        self._worker_count = worker_count

    def get_limits(self, design: Design, config_indices: IndexArray) -> BatchLimits:
        """Return limits that hold for a batch of any of these configs, which have one batch key."""
        configs = [design.configs[index] for index in set(design.batching_representatives[config_indices].tolist())]
        return merge_limits(map(get_learner(configs[0].family).get_batch_limits, configs))

    def partition_runs(self, design: Design, runs: RunGrid) -> PlanSegment:
        """Return the segment of a plan that holds these runs."""
        groups = _group_configs(design, runs.config_indices)
        limits = [self.get_limits(design, indices.ravel()) for indices in groups]
        agent_counts = [len(indices) * len(runs.seeds) for indices in groups]
        costs = [count * (limit.seconds_per_run or 0) for count, limit in zip(agent_counts, limits, strict=True)]
        total_cost = sum(costs) or 1
        batch_groups = []
        for indices, limit, agent_count, cost in zip(groups, limits, agent_counts, costs, strict=True):
            task_count = indices.shape[1]
            agents_per_batch = self._compute_batch_size(agent_count, task_count, limit, cost / total_cost)
            batch_groups.append(BatchGroup(indices.ravel(), agents_per_batch * task_count, task_count))
        return PlanSegment(runs.seeds, batch_groups)

    def _compute_batch_size(self, agent_count: int, task_count: int, limits: BatchLimits, cost_fraction: float) -> int:
        """Return the agents per batch, for a group that has `cost_fraction` of the estimated work."""
        capacity = min(limits.max_runs, MAX_BATCH_RUNS) // task_count
        if limits.seconds_per_run is None:
            batch_count = max(UNKNOWN_COST_BATCH_COUNT, 8 * self._worker_count)
            return max(1, min(capacity, math.ceil(agent_count / batch_count)))
        if limits.seconds_per_run * capacity > MAX_BATCH_SECONDS:
            capacity = int(MAX_BATCH_SECONDS / limits.seconds_per_run) // limits.lane_count * limits.lane_count
        capacity = max(capacity, min(limits.lane_count, limits.max_runs))
        # The estimates are rough, so a group that can fill the lanes of more workers gets them too.
        worker_count = max(
            math.ceil(self._worker_count * cost_fraction),
            min(self._worker_count, math.ceil(agent_count / (4 * limits.lane_count))),
        )
        batch_count = math.ceil(agent_count / (capacity * worker_count)) * worker_count
        return max(math.ceil(agent_count / batch_count), min(MIN_BATCH_RUNS, limits.lane_count, capacity))


def merge_limits(limits: Iterable[BatchLimits]) -> BatchLimits:
    """Return the strictest value of each limit."""
    distinct = set(limits)
    durations = [limit.seconds_per_run for limit in distinct]
    return BatchLimits(
        lane_count=min(limit.lane_count for limit in distinct),
        max_runs=min(limit.max_runs for limit in distinct),
        max_bytes=max(limit.max_bytes for limit in distinct),
        seconds_per_run=None if None in durations else max(filter(None, durations), default=0),
        holds_gil=any(limit.holds_gil for limit in distinct),
    )


def estimate_batch_bytes(limits: BatchLimits, run_count: int) -> int:
    """Return the memory that a worker needs for a batch. A worker process needs as much for any number of runs."""
    return limits.max_bytes if limits.holds_gil else limits.max_bytes * run_count // limits.max_runs


def _group_configs(design: Design, config_indices: IndexArray) -> list[IndexArray]:
    """Return the configs that can share batches, as matrices of indices by training config and evaluation task."""
    rows = [[index] for index in config_indices.tolist()]
    if "eval_task" in design.columns.varying_attributes:
        by_training: dict[Config, list[int]] = {}
        for (index,) in rows:
            by_training.setdefault(derive_config(design.configs[index], {"eval_task": None}), []).append(index)
        rows = list(by_training.values())
    representatives = design.batching_representatives.tolist()
    key_indices: dict[Hashable, int] = {}
    key_index_by_representative = {}
    for index in {representatives[row[0]] for row in rows}:
        config = design.configs[index]
        key = config.family, get_learner(config.family).get_batch_key(config)
        key_index_by_representative[index] = key_indices.setdefault(key, len(key_indices))
    groups: dict[tuple[int, int], list[list[int]]] = {}
    for row in rows:
        groups.setdefault((key_index_by_representative[representatives[row[0]]], len(row)), []).append(row)
    return [np.array(group, np.int64) for group in groups.values()]
