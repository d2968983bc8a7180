"""`sweep`: train many seeds of many configs."""

import collections
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from fastcart.config.request import make_request
from fastcart.sweeps.arguments import validate_seeds, validate_shard
from fastcart.sweeps.collector import ResultCollector
from fastcart.sweeps.design import Design, make_design
from fastcart.sweeps.fingerprint import compute_fingerprint
from fastcart.sweeps.interruption import attach_finished_runs
from fastcart.sweeps.partition import Partitioner, estimate_batch_bytes
from fastcart.sweeps.plan import BatchSpec, Plan, RunGrid, RunSelection, Seeds, check_run_count, list_batches
from fastcart.sweeps.resources import count_cpus, count_executor_workers, limit_workers_by_memory
from fastcart.sweeps.result import Sweep
from fastcart.sweeps.resume import ensure_runs_are_planned, select_result_design
from fastcart.sweeps.scheduler import BatchScheduler
from fastcart.sweeps.store import SweepStore
from fastcart.utils import validation
from fastcart.utils.files import PathLike
from fastcart.utils.progress import Progress

MAX_WORKERS = 100_000
MAX_LENGTH_BYTES = 16 * 10**9  # of episode lengths in memory, if every run uses its whole budget
MIN_TYPICAL_EPISODE_STEPS = 8  # A constant push ends a standard episode in 8 to 11 steps.

logger = logging.getLogger("fastcart")


def sweep(
    config: Any = None,
    seeds: Any = 100,
    *,
    grid: Mapping[str, Any] | None = None,
    workers: int | None = None,
    out: PathLike | None = None,
    executor: Executor | None = None,
    shard: str | tuple[int, int] | None = None,
    progress: bool | None = None,
    **overrides: Any,
) -> Sweep:
    """Train and evaluate every seed of every config. A row is exactly what `train` gives for its config and seed.

    Args:
        config: A preset's name, a `Config` or a function `(seed, **keywords)`; a list of those; a dict of those by
            label; or what `load_config` returns. The default is as for `train`.
        seeds: The seeds, or a count n for `range(n)`.
        grid: Options, dotted fields or keywords, each with its values. Every combination is a config.
        workers: The number of batches that train at once. The default is the number of CPUs that this process may use,
            as memory allows. With `executor`, the number of workers to size the batches for, by default all.
        out: A directory to stream the results to. The same call resumes it, and more seeds or configs extend it.
        executor: Where to run the batches, instead of on this machine's CPUs.
        shard: `(i, n)` or `"i/n"`, to train one of n shards of the work in `out`. Count from 0 or from 1.
        progress: Whether long work shows a progress bar. By default it does in a terminal or a notebook.
        **overrides: Options of `Config`, or a function's keywords, for all configs.

    Returns:
        A row per run, and the learning curves.

    Raises:
        ValueError: If an argument is invalid, or `out` holds a sweep that this call cannot continue.
        Interrupted: On Ctrl-C or SIGTERM. Its `result` has the finished runs, as does that of any error in training.
    """
    if "seed" in overrides:
        raise ValueError("sweep takes seeds, not seed")
    seeds, (shard_index, shard_count) = validate_seeds(seeds), validate_shard(shard, out)
    if not isinstance(executor, Executor | None):
        requirement = "be a concurrent.futures.Executor, such as client.get_executor()"
        raise validation.make_value_error("executor", requirement, executor)
    if workers is not None:
        workers = validation.validate_int("workers", workers, 1, MAX_WORKERS)
    store = None if out is None else SweepStore(out)
    request = make_request(config, grid, overrides)
    check_run_count(request.max_config_count * len(seeds))  # before a million configs are built
    design = make_design(request)
    run_count = len(design.configs) * len(seeds)
    worker_count = workers or (count_executor_workers(executor) if executor else 1 if run_count == 1 else count_cpus())

    partitioner = Partitioner(worker_count * shard_count)
    if store:
        plan = ensure_runs_are_planned(store, design, seeds, partitioner)
        design = select_result_design(plan, design)
        selection = RunSelection(design.find_configs(plan.design), seeds)
        batches = [batch for batch in list_batches(plan.segments) if (selection.compute_sort_keys(batch) >= 0).any()]
    else:
        _check_length_memory(design, seeds)
        selection = RunSelection(np.arange(len(design.configs)), seeds)
        segment = partitioner.partition_runs(design, RunGrid(selection.index_map, seeds))
        plan, batches = Plan((design,), (segment,), compute_fingerprint(design.configs)), list_batches([segment])

    collector = ResultCollector(plan, store)
    batches = collector.load_stored_batches(batches[shard_index::shard_count])
    if stored_count := sum(batch.spec.run_count for batch in collector.batches.values()):
        logger.info(f"{stored_count:,} runs are already in {out}.")
    with attach_finished_runs(lambda: Sweep(collector, design, selection, run_count)):
        with Progress(sum(batch.run_count for batch in batches), "runs", progress) as bar:
            scheduler = BatchScheduler(collector, bar)
            if executor:
                scheduler.run_on_executor(executor, batches, worker_count)
            else:
                _train_on_this_machine(scheduler, partitioner, plan.design, batches, worker_count, workers is None)
        if store:
            store.check_batches_exist(collector.batches)
            store.remove_temp_files()
        return Sweep(collector, design, selection, run_count)


def _train_on_this_machine(
    scheduler: BatchScheduler,
    partitioner: Partitioner,
    design: Design,
    batches: Sequence[BatchSpec],
    worker_count: int,
    limits_memory: bool,
) -> None:
    """Train on threads the batches that release the GIL, and then the others on processes."""
    if min(worker_count, len(batches)) <= 1:
        scheduler.run_in_threads(batches, 1)
        return
    groups = {id(batch.group): batch.group for batch in batches}
    limits = {key: partitioner.get_limits(design, group.config_indices) for key, group in groups.items()}
    if limits_memory:
        batch_bytes = max(estimate_batch_bytes(limits[key], group.batch_size) for key, group in groups.items())
        worker_count = limit_workers_by_memory(worker_count, batch_bytes)
    scheduler.run_in_threads([batch for batch in batches if not limits[id(batch.group)].holds_gil], worker_count)
    scheduler.run_in_processes([batch for batch in batches if limits[id(batch.group)].holds_gil], worker_count)


def _check_length_memory(design: Design, seeds: Seeds) -> None:
    episode_count = 0
    for index, config_count in collections.Counter(design.batching_representatives.tolist()).items():
        config = design.configs[index]
        episodes_in_steps = config.total_timesteps and config.total_timesteps // MIN_TYPICAL_EPISODE_STEPS
        episode_count += config_count * min(filter(None, (config.max_episodes, episodes_in_steps)), default=0)
    if (size := 4 * len(seeds) * episode_count) > MAX_LENGTH_BYTES:
        raise ValueError(
            f"the runs could produce {size / 1e9:,.0f} GB of episode lengths and the limit in memory is "
            f"{MAX_LENGTH_BYTES / 1e9:g} GB; stream them to a directory with out= (--out), or lower the budget"
        )
