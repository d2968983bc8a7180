"""Train batches in this thread, on a thread pool, on a process pool, or on any `Executor`."""

import collections
import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any

from fastcart.sweeps import cluster
from fastcart.sweeps.collector import FinishedBatch, ResultCollector
from fastcart.sweeps.jobs import make_run_set, open_remote_submitter
from fastcart.sweeps.plan import BatchSpec
from fastcart.sweeps.process_pool import acquire_process_pool
from fastcart.sweeps.resources import count_executor_workers
from fastcart.training.results import BatchResult
from fastcart.utils.progress import Progress
lazy from fastcart.training.driver import BatchTrainer

POLL_INTERVAL_SECONDS = 0.1
WORKER_COUNT_INTERVAL_SECONDS = 2.0  # A cluster may grow.
MAX_RESUBMISSIONS = 4  # of one batch. Dask itself tries each submission on four workers.

logger = logging.getLogger("fastcart")


class BatchScheduler:
    """Trains batches, and adds each result to the collector in the calling thread.

    Any exception cancels the other batches, after the results that are complete have been collected.
    """

    def __init__(self, collector: ResultCollector, progress: Progress) -> None:
        self._collector, self._progress = collector, progress
        self._local_trainers: dict[BatchSpec, BatchTrainer] = {}
        self._run_counts: dict[BatchSpec, int] = {}  # of the trained batches
        self._pending: dict[Future[Any], BatchSpec] = {}
        self._resubmission_counts: collections.Counter[BatchSpec] = collections.Counter()
        self._cancelled = threading.Event()

    def run_in_threads(self, batches: Sequence[BatchSpec], worker_count: int) -> None:
        """Train the batches in this process."""
        if min(worker_count, len(batches)) <= 1:
            for batch in batches:
                self._collect(batch, self._train_locally(batch, self._report_progress))
            return
        pool = ThreadPoolExecutor(worker_count, thread_name_prefix="fastcart")
        try:
            self.run_on_executor(pool, batches, worker_count)
        finally:
            pool.shutdown(wait=False)  # A running batch ends at its next progress callback.

    def run_in_processes(self, batches: Sequence[BatchSpec], worker_count: int) -> None:
        """Train batches that hold the GIL."""
        if min(worker_count, len(batches)) <= 1:
            self.run_in_threads(batches, 1)
            return
        with acquire_process_pool(worker_count) as pool:
            self._dispatch(pool, batches, worker_count)  # loky fails the pending futures when it kills its workers.

    def run_on_executor(self, executor: Executor, batches: Sequence[BatchSpec], worker_count: int) -> None:
        """Train the batches on an executor, and leave it open."""
        try:
            self._dispatch(executor, batches, worker_count)
        finally:
            for future in self._pending:
                future.cancel()

    def _dispatch(self, executor: Executor, batches: Sequence[BatchSpec], worker_count: int) -> None:
        queued = collections.deque(batches)
        # Not `concurrent.futures.wait`: Ctrl-C inside it can leave a future locked, and the pool never shuts down.
        completed: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        next_count_time = time.monotonic() + WORKER_COUNT_INTERVAL_SECONDS
        with open_remote_submitter(executor) as submit_runs, self._collect_on_error():
            while queued or self._pending:
                while queued and len(self._pending) < 2 * worker_count + 2:  # This bounds the results in memory.
                    batch = queued.popleft()
                    submitted: Future[Any] = (
                        executor.submit(self._train_locally, batch)
                        if isinstance(executor, ThreadPoolExecutor)
                        else submit_runs(make_run_set(self._collector.plan.design, batch))
                    )
                    self._pending[submitted] = batch
                    submitted.add_done_callback(completed.put)
                if future := _get_next(completed):
                    try:
                        output = future.result()
                    except Exception as error:
                        self._count_resubmission(self._pending[future], error)
                        queued.appendleft(self._pending[future])
                    else:
                        self._collect(self._pending[future], output)
                    del self._pending[future]
                self._report_progress()
                if time.monotonic() > next_count_time:
                    worker_count = max(worker_count, count_executor_workers(executor))
                    next_count_time = time.monotonic() + WORKER_COUNT_INTERVAL_SECONDS

    def _count_resubmission(self, batch: BatchSpec, error: Exception) -> None:
        """Raise `error`, unless the batch failed because it lost its workers and may be submitted again."""
        if not cluster.is_worker_loss(error):
            raise error
        self._resubmission_counts[batch] += 1
        if self._resubmission_counts[batch] > MAX_RESUBMISSIONS:
            error.add_note(f"Batch {batch.name} lost its workers in {MAX_RESUBMISSIONS + 1} submissions.")
            raise error
        logger.warning(f"Batch {batch.name} lost its workers; submitting it again.")

    @contextlib.contextmanager
    def _collect_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._cancelled.set()
            for future, batch in self._pending.items():
                if future.done() and not future.cancelled() and not future.exception():
                    with contextlib.suppress(OSError, ValueError):  # A failed write leaves the rows in memory.
                        self._collect(batch, future.result())
            raise

    def _train_locally(self, batch: BatchSpec, report_progress: Callable[[], None] = lambda: None) -> FinishedBatch:
        def on_progress() -> None:
            if self._cancelled.is_set():
                raise CancelledError
            report_progress()

        on_progress()
        trainer = self._local_trainers[batch] = BatchTrainer(make_run_set(self._collector.plan.design, batch))
        try:
            result = trainer.train(on_progress)
        finally:
            del self._local_trainers[batch], trainer  # This frees the batch's memory.
        self._run_counts[batch] = batch.run_count
        return self._collector.encode_result(batch, result)

    def _collect(self, batch: BatchSpec, output: BatchResult | FinishedBatch) -> None:
        """A local batch encodes its own result, in parallel with the others."""
        if isinstance(output, BatchResult):
            output = self._collector.encode_result(batch, output)
        self._collector.add_batch(output)
        self._run_counts[batch] = batch.run_count

    def _report_progress(self) -> None:
        def count_trained_runs() -> float:
            partial_counts = {batch: trainer.get_progress() for batch, trainer in self._local_trainers.copy().items()}
            return sum((partial_counts | self._run_counts).values())

        self._progress.poll(count_trained_runs)


def _get_next[T](completed: queue.SimpleQueue[T]) -> T | None:
    try:
        return completed.get(timeout=POLL_INTERVAL_SECONDS)
    except queue.Empty:
        return None
