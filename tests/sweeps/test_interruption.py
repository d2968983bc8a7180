"""Ctrl-C, SIGTERM, SIGKILL and a full disk."""

import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import fastcart as fc
from tests.sweeps.support import (
    SHORT,
    assert_rows_equal_train,
    list_batch_files,
    requires_posix,
    start_python,
    take_snapshot,
    wait_for_exit,
)

pytestmark = requires_posix

# One short config, and then more endless batches than there are workers.
INTERRUPTED_SWEEP = """
import contextlib
from concurrent.futures import ProcessPoolExecutor
import fastcart as fc
from fastcart.sweeps.collector import ResultCollector
from tests.sweeps.support import ENDLESS, SHORT, assert_rows_equal_train

mode, out = sys.argv[1], sys.argv[2] or None
add_batch = ResultCollector.add_batch
ResultCollector.add_batch = lambda *arguments: (add_batch(*arguments), print("collected", flush=True))
configs = [SHORT, *(ENDLESS.replace(eval_episodes=count) for count in range(4, 10))]
try:
    with ProcessPoolExecutor(2) if mode == "processes" else contextlib.nullcontext() as pool:
        fc.sweep(configs, 3, workers=1 if mode == "inline" else 2, executor=pool, out=out)
except fc.Interrupted as interrupt:
    print(int(interrupt.signal_number), interrupt, flush=True)
    assert_rows_equal_train(interrupt.result, [SHORT], range(3))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "sender", "signal_number", "is_stored"),
    [
        ("inline", "kill", signal.SIGINT, False),
        ("threads", "kill", signal.SIGINT, True),
        ("threads", "kill", signal.SIGTERM, False),
        ("processes", "kill", signal.SIGTERM, False),
        ("processes", "killpg", signal.SIGINT, True),  # A terminal signals the whole process group.
    ],
)
def test_signal_ends_endless_runs_and_keeps_finished_rows(mode, sender, signal_number, is_stored, tmp_path):
    with start_python(INTERRUPTED_SWEEP, mode, tmp_path if is_stored else "") as process:
        assert process.stdout.readline() == "collected\n"
        time.sleep(0.3)  # The endless runs start.
        getattr(os, sender)(process.pid, signal_number)
        status, stdout, stderr = wait_for_exit(process)
    assert status == 0, stderr
    assert f"{signal_number} 3 finished runs are in {tmp_path if is_stored else 'this exception'}" in stdout
    if is_stored:
        assert_rows_equal_train(fc.load_sweep(tmp_path, partial=True), [SHORT], range(3))


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_sigterm_handler_is_unchanged_after_a_sweep(handler):
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        fc.sweep(SHORT, 1)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(fc.sweep, SHORT, 1).result()
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, previous)


def test_repeated_sigterm_does_not_lose_the_finished_rows():
    def terminate_twice(seed):
        if seed == 2:
            try:
                signal.raise_signal(signal.SIGTERM)
            finally:
                assert signal.getsignal(signal.SIGTERM) is signal.SIG_IGN
                signal.raise_signal(signal.SIGTERM)
        return [1], None

    with pytest.raises(fc.Interrupted) as caught:
        fc.sweep(terminate_twice, 4, workers=1)
    assert (len(caught.value.result.runs), caught.value.signal_number) == (2, signal.SIGTERM)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


EVAL_EPISODE_COUNTS = [1, 2, 3]  # Each needs its own batch.
CONFIGS = [SHORT.replace(eval_episodes=count) for count in EVAL_EPISODE_COUNTS]


def assert_resumable(out, stored_config_count):
    """Assert that the first configs are stored, and that the same call finishes the sweep and leaves no other file."""
    before = take_snapshot(out / "runs")
    assert len(before) == stored_config_count
    if stored_config_count:
        assert_rows_equal_train(fc.load_sweep(out, partial=True), CONFIGS[:stored_config_count], range(4))
    assert_rows_equal_train(fc.sweep(CONFIGS, 4, out=out), CONFIGS, range(4))
    assert take_snapshot(out / "runs").items() > before.items()
    assert sorted(path.name for path in out.iterdir()) == ["plan", "runs"]
    assert len(list_batch_files(out)) == 3


# The plan is the first file to be written, followed by one file per config.
@pytest.mark.slow
@pytest.mark.parametrize(("file_index", "stored_config_count"), [(0, 0), (2, 1)])
def test_sigkill_during_a_write_loses_only_that_file(file_index, stored_config_count, tmp_path):
    code = f"""
import itertools, os
import fastcart as fc
from tests.sweeps.support import SHORT

file_indices = itertools.count()
os.fsync = lambda _: next(file_indices) == {file_index} and os.kill(os.getpid(), signal.SIGKILL)
fc.sweep(SHORT, 4, grid={{"eval_episodes": {EVAL_EPISODE_COUNTS}}}, workers=1, out=sys.argv[1])
"""
    with start_python(code, tmp_path) as process:
        assert wait_for_exit(process) == (-signal.SIGKILL, "", "")
    assert len(list(tmp_path.glob(".draft-*"))) == 1
    assert_resumable(tmp_path, stored_config_count)


@pytest.mark.parametrize(
    ("file_count", "stored_config_count", "path"), [(0, 0, "plan/0"), (3, 2, r"runs/000-00000008\.parquet")]
)
def test_full_disk_leaves_the_unwritten_rows_with_the_caller(
    file_count, stored_config_count, path, tmp_path, monkeypatch
):
    free_slots = iter(range(file_count))

    def fsync(_):
        if next(free_slots, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=f"No space left on device: .*{path}'") as caught:
        patch.setattr(os, "fsync", fsync)
        fc.sweep(CONFIGS, 4, workers=1, out=tmp_path)
    if file_count:
        assert not caught.value.result.is_saved
        assert_rows_equal_train(caught.value.result, CONFIGS, range(4))
    assert not list(tmp_path.glob(".draft-*"))
    assert_resumable(tmp_path, stored_config_count)
