"""A batch as a job that any worker can train, and the cancellation of a job in another process."""

import contextlib
import functools
import secrets
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor
from pathlib import Path

import numpy as np

from fastcart.learners.base import RunSet
from fastcart.sweeps import cluster, remote
from fastcart.sweeps.design import Design
from fastcart.sweeps.fingerprint import Fingerprint, compute_fingerprint, describe_mismatch
from fastcart.sweeps.plan import BatchSpec
from fastcart.training.results import BatchResult
lazy from fastcart.training.driver import BatchTrainer


def make_run_set(design: Design, batch: BatchSpec) -> RunSet:
    """Return the runs of a batch, with only the configs that they use."""
    config_indices, seeds = batch.get_runs()
    distinct = sorted(set(config_indices.tolist()))
    return RunSet([design.configs[index] for index in distinct], np.array(distinct).searchsorted(config_indices), seeds)


@contextlib.contextmanager
def open_remote_submitter(executor: Executor) -> Iterator[Callable[[RunSet], Future[BatchResult]]]:
    """Yield a function that submits runs to the workers of `executor`, which may be other processes or machines.

    An `Executor` cannot cancel a running job, and a process pool waits for it at shutdown. The jobs of a pool
    therefore stop by themselves when the cancellation file is removed, at the end of this block.
    """
    with contextlib.ExitStack() as stack:
        cancellation_file = None
        if isinstance(executor, ProcessPoolExecutor):
            cancellation_file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="fastcart-")).name

        def submit_runs(runs: RunSet) -> Future[BatchResult]:
            # Without the nonce, Dask would take the job for an equal one that it has cancelled or abandoned.
            arguments = runs, compute_fingerprint(runs.configs), cancellation_file, secrets.token_hex(8)
            function = runs.configs[0].function
            module_names = function.module_names if function else ()
            return remote.submit_call(executor, functools.partial(_train_until_cancelled, *arguments), module_names)

        yield submit_runs


def _train_until_cancelled(
    runs: RunSet, fingerprint: Fingerprint, cancellation_file: str | None, _nonce: str
) -> BatchResult:
    def raise_if_cancelled() -> None:
        if (cancellation_file and not Path(cancellation_file).exists()) or cluster.is_current_task_cancelled():
            raise CancelledError

    raise_if_cancelled()
    if mismatch := describe_mismatch(fingerprint, runs.configs):
        raise ValueError(f"a worker cannot train this sweep: {mismatch}; use workers that match this machine")
    return BatchTrainer(runs).train(raise_if_cancelled)
