"""Threads, process pools and the caller's own executors."""

import multiprocessing
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import fastcart as fc
from fastcart.learners.base import get_learner
from fastcart.sweeps import remote, scheduler
from fastcart.utils import platform
from fastcart.utils.progress import Progress
from tests.sweeps.support import SHORT, TIMEOUT_SECONDS, InlineExecutor, assert_rows_equal_train


class FailingExecutor(InlineExecutor):
    """Fails the submissions at these indices with `error`."""

    def __init__(self, error, failing_indices):
        super().__init__()
        self.error, self.failing_indices, self.payloads = error, failing_indices, []

    def submit(self, function, /, *arguments):
        self.payloads.append(arguments)
        if len(self.payloads) - 1 not in self.failing_indices:
            return super().submit(function, *arguments)
        future = Future()
        future.set_exception(self.error)
        return future


@pytest.mark.parametrize("workers", [1, 2, 5])
@pytest.mark.parametrize("seeds", [[17], [9, 2, 17], range(150)], ids=len)
def test_row_is_independent_of_batch_and_workers(seeds, workers):
    assert_rows_equal_train(fc.sweep(SHORT, seeds, workers=workers), [SHORT], seeds)


@pytest.mark.parametrize(
    "create_executor",
    [
        pytest.param(InlineExecutor, id="inline"),
        pytest.param(lambda: ThreadPoolExecutor(3), id="threads"),
        pytest.param(
            lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")), id="processes", marks=pytest.mark.slow
        ),
    ],
)
def test_any_executor_gives_the_same_rows_and_stays_open(create_executor, tmp_path):
    grid = {"check_every": [None, 10]}
    configs = [SHORT.replace(alpha=[0.25] * 30, check_every=interval) for interval in grid["check_every"]]
    with create_executor() as executor:
        for out in (None, tmp_path):
            result = fc.sweep(SHORT, 20, grid=grid, alpha=lambda _: 0.25, executor=executor, out=out)
            assert_rows_equal_train(result, configs, range(20))


@pytest.mark.slow
@pytest.mark.parametrize("executor", [None, InlineExecutor()], ids=["threads", "executor"])
def test_every_family_works_in_one_directory(executor, tmp_path):
    presets = ["stable", "tile-coding", "dqn", "reinforce", "ppo"]
    options = {"total_timesteps": 600, "check_every_steps": 300, "eval_episodes": 2}
    for seeds in (1, 3):
        fc.sweep(presets, seeds, executor=executor, out=tmp_path, **options)
    result = fc.load_sweep(tmp_path)
    assert_rows_equal_train(result, [fc.PRESETS[name].replace(**options) for name in presets], range(3))
    assert result.runs["auc"].null_count == 0


def test_worker_checks_the_release_before_it_unpickles_a_job():
    with pytest.raises(ValueError, match=rf"a worker has fastcart {fc.__version__} and the client has 99\.0"):
        remote.receive("99.0", b"a job in a future format")


def test_worker_with_another_results_version_is_refused():
    with pytest.raises(ValueError, match=r"a worker cannot train .* results_version 2, but the sweep has 1"):
        fc.sweep(SHORT, 2, executor=InlineExecutor((get_learner("tabular"), "results_version", 2)))


@pytest.mark.parametrize(
    ("probe", "message"),
    [("compute_libm_fingerprint", "sine and cosine differ"), ("is_numpy_uniform_fused", "uniform rounds differently")],
)
def test_worker_on_another_platform_trains_only_fast_runs(probe, message):
    other_value = not getattr(platform, probe)()
    executor = InlineExecutor((platform, probe, lambda: other_value))
    assert_rows_equal_train(fc.sweep(SHORT, 2, executor=executor), [SHORT], range(2))
    with pytest.raises(ValueError, match=f"a worker cannot train this sweep: .*{message}"):
        fc.sweep(SHORT, 2, executor=executor, arithmetic="exact")


def make_killed_worker_error():
    from distributed import KilledWorker

    return KilledWorker("task", None, 3)


def test_job_that_lost_its_workers_is_resubmitted_as_a_new_task():
    executor = FailingExecutor(make_killed_worker_error(), range(scheduler.MAX_RESUBMISSIONS))
    assert_rows_equal_train(fc.sweep(SHORT, 3, executor=executor), [SHORT], range(3))
    assert len(set(executor.payloads)) == scheduler.MAX_RESUBMISSIONS + 1


@pytest.mark.parametrize(
    ("make_error", "submission_count"),
    [(make_killed_worker_error, 3 + scheduler.MAX_RESUBMISSIONS), (MemoryError, 3)],
)
def test_error_carries_the_finished_rows(make_error, submission_count):
    executor = FailingExecutor(make_error(), [0, *range(3, 100)])
    with pytest.raises(type(executor.error)) as caught:
        fc.sweep(SHORT, 24, executor=executor, workers=3)
    assert len(executor.payloads) == submission_count
    assert_rows_equal_train(caught.value.result, [SHORT], range(8, 24))
    assert caught.value.__notes__[-1].startswith("16 finished runs are in this exception's `result`")


@pytest.mark.parametrize("workers", [1, 3])
def test_progress_counts_every_run_once(workers, monkeypatch):
    counts = []
    monkeypatch.setattr(Progress, "poll", lambda _, count_runs: counts.append(count_runs()))
    fc.sweep(SHORT, 24, grid={"eval_episodes": [1, 2]}, workers=workers)
    assert counts == sorted(counts)
    assert counts[-1] == 48


def test_growing_executor_receives_more_concurrent_jobs(monkeypatch):
    monkeypatch.setattr(scheduler, "WORKER_COUNT_INTERVAL_SECONDS", 0)
    barrier = threading.Barrier(6, timeout=TIMEOUT_SECONDS)

    class GrowingExecutor(ThreadPoolExecutor):
        def submit(self, function, /, *arguments):
            self._max_workers = 6
            return super().submit(lambda: (barrier.wait(), function(*arguments))[1])

    with GrowingExecutor(1) as executor:
        assert len(fc.sweep(SHORT, 1, grid={"eval_episodes": range(6)}, executor=executor).runs) == 6


def test_waiting_takes_no_lock_that_ctrl_c_could_leave_held():
    """The worker needs a future's lock to finish, and a pool waits for its workers at shutdown."""
    acquiring_threads = []

    class RecordingCondition(threading.Condition):
        def __enter__(self):
            acquiring_threads.append(threading.current_thread())
            return self._lock.acquire()

    class DelayedExecutor(Executor):
        def submit(self, function, /, *arguments):
            future, result = Future(), function(*arguments)
            future._condition = RecordingCondition()
            future._condition.acquire = future._condition.__enter__
            threading.Timer(0.25, future.set_result, [result]).start()
            return future

    fc.sweep(SHORT, 1, executor=DelayedExecutor())
    assert acquiring_threads.count(threading.current_thread()) == 2  # to add the callback, and to get the result
