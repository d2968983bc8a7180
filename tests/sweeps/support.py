"""Helpers for the tests of sweeps."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest

import fastcart as fc
from fastcart.sweeps.schema import SCALAR_COLUMNS

PACKAGE_DIRECTORY = Path(fc.__file__).parent
TIMEOUT_SECONDS = 180  # enough for a compile on a busy machine
SHORT = fc.PRESETS["classic-q"].replace(max_episodes=30, eval_episodes=3)
# Without a force or a start offset the pole never falls, so a run takes 10^12 steps.
ENDLESS = fc.Config(force_mag=0, start_range=0, max_episode_steps=10**7, max_episodes=10**5)

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and resource limits")


class InlineExecutor(Executor):
    """Runs each job at once, with `patches` applied as if it were on another machine."""

    def __init__(self, *patches):
        self.patches = patches

    def submit(self, function, /, *arguments):
        future = Future()
        with pytest.MonkeyPatch.context() as monkeypatch:
            for patch in self.patches:
                monkeypatch.setattr(*patch)
            future.set_result(function(*arguments))
        return future


@functools.cache
def train_row(config, seed):
    """Return the scalar results, the episode lengths and the periodic scores of `train`."""
    run = fc.train(config, seed=seed)
    return {name: getattr(run, name) for name in SCALAR_COLUMNS}, run.lengths.tolist(), run.checks


def assert_rows_equal_train(result, configs, seeds):
    """Assert that the rows are those of `train`, for each config and seed in this order."""
    runs = [(config, seed) for config in configs for seed in seeds]
    keys = result.runs.select(["config", "seed"]).to_pylist()
    assert keys == [{"config": config.id, "seed": seed} for config, seed in runs]
    checks = [
        {check["step" if config.check_every_steps else "episode"]: check["score"] for check in run_checks}
        for (config, _), run_checks in zip(runs, result.checks.to_pylist(), strict=True)
    ]
    rows = zip(result.runs.select(list(SCALAR_COLUMNS)).to_pylist(), result.lengths.to_pylist(), checks, strict=True)
    assert list(rows) == [train_row(*run) for run in runs]


def list_batch_files(directory):
    return sorted(Path(directory).glob("runs/*.parquet"))


def take_snapshot(directory):
    """Return each file's content, inode and modification time."""
    files = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


@contextlib.contextmanager
def start_python(code, *arguments, import_root=PACKAGE_DIRECTORY.parent):
    """Yield a Python process that runs `code`, or a script. It and its children are killed at the end of the block."""
    # A shell starts background jobs with SIGINT ignored.
    preamble = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program = [str(code)] if isinstance(code, Path) else ["-c", preamble + code]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [import_root, Path(__file__).parents[2]]))}
    command = [sys.executable, "-P", *program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9) if os.name == "posix" else process.kill()


def start_command(*arguments):
    """Return the context manager of a process that runs `fastcart` with these arguments."""
    return start_python("from fastcart.cli import main; sys.exit(main())", *arguments)


def wait_for_exit(process):
    """Return the exit status, stdout, and stderr without the compile notices."""
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    return process.returncode, stdout, "".join(line for line in stderr.splitlines(True) if "Compiling" not in line)
