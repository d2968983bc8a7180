"""A user's function as a learner in sweeps."""

import os
import signal
import textwrap
import threading

import numba
import psutil
import pyarrow as pa
import pytest

import fastcart as fc
from fastcart.config.core import get_option
from fastcart.sweeps import scheduler
from tests.sweeps.support import (
    SHORT,
    InlineExecutor,
    assert_rows_equal_train,
    list_batch_files,
    requires_posix,
    start_python,
    take_snapshot,
    wait_for_exit,
    wait_until,
)


def train_threshold(seed, episodes=3, threshold=0.0, mode=None):
    return [seed + 10] * episodes, lambda observations: observations[:, 2] + observations[:, 3] > threshold


def fail_on_seed_5(seed, scale=1):
    return [scale // (seed != 5)], None


def get_configs(function, *keyword_sets):
    return [fc.train(function, seed=0, **keywords).config for keywords in keyword_sets]


@pytest.mark.slow
@pytest.mark.parametrize("executor", [None, InlineExecutor()], ids=["inline", "executor"])
def test_function_is_resumed_and_extended_beside_a_built_in_learner(executor, tmp_path):
    options = {"workers": 1, "executor": executor, "out": tmp_path, "eval_episodes": 3}
    sources = {"Q": SHORT, "Rule": train_threshold}
    fc.sweep(sources, 2, grid={"threshold": [0, 0.5]}, **options)
    list_batch_files(tmp_path)[-1].unlink()
    fc.sweep(sources, 3, grid={"threshold": [0, 0.5]}, **options)
    fc.sweep(sources, 3, grid={"threshold": [0, 0.5, 1]}, **options)
    result = fc.load_sweep(tmp_path)
    configs = get_configs(train_threshold, *({"threshold": value, "eval_episodes": 3} for value in (0, 0.5, 1)))
    assert_rows_equal_train(result, [SHORT, *configs], range(3))
    assert result.design.labels == ("Q", "Rule threshold=0", "Rule threshold=0.5", "Rule threshold=1")
    assert result.config_table["threshold"] == pa.chunked_array([[None, 0, 0.5, 1]])


def test_keyword_that_collides_with_a_result_column_is_prefixed(tmp_path):
    grid = {"episodes": [1, 2], "mode": [None, "a"]}
    result = fc.sweep(train_threshold, 1, grid=grid, total_timesteps=15, eval_episodes=0, workers=1, out=tmp_path)
    loaded = fc.load_sweep(tmp_path)
    assert (loaded.runs, loaded.design) == (result.runs, result.design)
    assert loaded.design.varied == ("keywords.episodes", "mode")
    assert loaded.runs["keywords.episodes"].to_pylist() == [1, 1, 2, 2]
    assert loaded.runs["episodes"].to_pylist() == [1] * 4
    assert [get_option(config, "mode") for config in loaded.design.configs] == [None, "a"] * 2
    assert loaded.design.labels[-1] == "train_threshold total_timesteps=15 eval_episodes=0 episodes=2 mode=a"


def test_function_that_cannot_be_pickled_names_the_alternative():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent to a worker process: .*lock.*workers=1"):
        fc.sweep(lambda seed: ([1 + lock.locked()], None), 2, executor=InlineExecutor())


@pytest.mark.slow
def test_nogil_function_runs_on_threads(monkeypatch):
    monkeypatch.delattr(scheduler, "acquire_process_pool")
    train_compiled = numba.njit(nogil=True)(lambda seed: ((seed + 1,), None))
    assert fc.sweep(train_compiled, 4, workers=2).runs["steps"].to_pylist() == [1, 2, 3, 4]


def test_keyword_values_that_format_alike_are_refused():
    with pytest.raises(ValueError, match="2 different configs have the label 'train_threshold mode=none'"):
        fc.sweep(train_threshold, 1, grid={"mode": [None, "none"]})


def make_constant_learner(length):
    return lambda seed: ([length], None)


def test_functions_with_one_name_get_distinct_labels():
    result = fc.sweep([make_constant_learner(5), make_constant_learner(6)], 1, workers=1)
    assert result.runs["steps"].to_pylist() == [5, 6]
    assert len(set(result.design.labels)) == 2


def test_changed_function_is_refused_on_resume(tmp_path):
    fc.sweep(make_constant_learner(5), 2, workers=1, out=tmp_path)
    assert len(fc.sweep(make_constant_learner(5), 3, workers=1, out=tmp_path).runs) == 3
    before = take_snapshot(tmp_path)
    with pytest.raises(ValueError, match=r"different configs \(function: stored <lambda>@\w+, requested <lambda>@\w+;"):
        fc.sweep(make_constant_learner(6), 3, workers=1, out=tmp_path)
    assert take_snapshot(tmp_path) == before


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_exception_names_seed_and_keywords_and_keeps_finished_rows(workers, tmp_path):
    with pytest.raises(ValueError, match=r"fail_on_seed_5\(seed=5, scale=7\) failed .*ZeroDivisionError") as caught:
        fc.sweep(fail_on_seed_5, 6, scale=7, workers=workers, out=tmp_path)
    assert fc.load_sweep(tmp_path, partial=True).runs == caught.value.result.runs
    assert 6 - workers <= len(caught.value.result.runs) <= 5  # The other worker may be in a run.


SCRIPT = """
import os, sys, time
from pathlib import Path
import fastcart as fc

def wait_for_two_processes(seed):
    directory = Path.cwd()
    (directory / f"{os.getpid()}.pid").touch()
    while len(list(directory.glob("*.pid"))) < 2 or seed >= 100:
        time.sleep(0.01)
    return [seed + 1], None

print("started", flush=True)
"""


@pytest.mark.slow
def test_script_without_main_guard_uses_processes_and_is_never_imported_by_a_reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KMP_INIT_AT_FORK", raising=False)  # Importing joblib sets it, which must not prevent reuse.
    calls = """
    for seeds in (4, 8):
        fc.sweep(["stable", wait_for_two_processes], seeds, workers=2, out="a")
    """
    (tmp_path / "script.py").write_text(SCRIPT + textwrap.dedent(calls))
    with start_python(tmp_path / "script.py") as process:
        assert wait_for_exit(process) == (0, "started\n", "")
    assert len({file.stem for file in tmp_path.glob("*.pid")} - {str(process.pid)}) == 2  # The workers were reused.
    (tmp_path / "script.py").unlink()
    assert fc.load_sweep("a").runs["steps"].to_pylist()[8:] == list(range(1, 9))


@pytest.mark.slow
@requires_posix
def test_ctrl_c_kills_the_workers_and_keeps_finished_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call = """
    try:
        fc.sweep(wait_for_two_processes, [0, 1, *range(100, 120)], workers=2, out="a")
    except fc.Interrupted as interrupt:
        print(len(interrupt.result.runs))
    """
    with start_python(SCRIPT + textwrap.dedent(call)) as process:
        wait_until(lambda: process.poll() is not None or len(list_batch_files("a")) == 2)
        os.killpg(process.pid, signal.SIGINT)
        assert wait_for_exit(process) == (0, "started\n2\n", "")
    assert not any(psutil.pid_exists(int(file.stem)) for file in tmp_path.glob("*.pid"))


@pytest.mark.slow
def test_edited_module_gets_new_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = """
import importlib
from pathlib import Path
import fastcart as fc
sys.path.insert(0, ".")
for length in (5, 66):
    Path("edited.py").write_text(f"def train(seed):\\n    return [{length}], None\\n")
    importlib.invalidate_caches()
    module = importlib.reload(importlib.import_module("edited"))
    print(fc.sweep(module.train, 2, workers=2).runs["steps"].to_pylist())
"""
    with start_python(code) as process:
        assert wait_for_exit(process) == (0, "[5, 5]\n[66, 66]\n", "")
