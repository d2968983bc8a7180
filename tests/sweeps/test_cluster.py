"""Sweeps on a real Dask cluster on loopback."""

import contextlib
import os
import re
import shutil
import signal
import socket
import sys
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster

import fastcart as fc
from fastcart.cli import main
from fastcart.sweeps import cluster as connection
from fastcart.sweeps.collector import ResultCollector
from tests.sweeps.support import (
    PACKAGE_DIRECTORY,
    TIMEOUT_SECONDS,
    assert_rows_equal_train,
    list_batch_files,
    requires_posix,
    start_command,
    start_python,
    wait_for_exit,
    wait_until,
)

pytestmark = [requires_posix, pytest.mark.slow]


@contextlib.contextmanager
def create_local_cluster(worker_count):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    with (
        # By default, the cluster drops a killed worker that a busy machine does not restart within 15 s.
        dask.config.set({"distributed.deploy.lost-worker-timeout": TIMEOUT_SECONDS}),
        LocalCluster(n_workers=worker_count, threads_per_worker=1, processes=True, **loopback) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def shared_client():
    with create_local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
    return shared_client


def list_busy_workers(client):
    """Return the addresses of the workers that are running a task."""
    thread_counts = client.run(lambda dask_worker: len(dask_worker.active_threads))
    return [address for address, thread_count in thread_counts.items() if thread_count]


@pytest.mark.parametrize("interface", ["executor", "scheduler"])
def test_killed_worker_loses_no_row(interface, client, tmp_path, monkeypatch):
    add_batch, pids, killed_addresses = ResultCollector.add_batch, client.run(os.getpid), []

    def add_and_kill(*arguments):
        add_batch(*arguments)
        if not killed_addresses:
            killed_addresses.append(min(list_busy_workers(client) or pids))
            os.kill(pids[killed_addresses[0]], signal.SIGKILL)

    grid = {"eval_episodes": list(range(1, 13))}  # Twelve batches, of which six are submitted at a time.
    expected = fc.sweep("classic-q", 128, grid=grid, workers=1)
    monkeypatch.setattr(ResultCollector, "add_batch", add_and_kill)
    if interface == "executor":
        fc.sweep("classic-q", 128, grid=grid, executor=client.get_executor(), out=tmp_path)
    else:
        flags = "--seeds", "128", "--grid", f"eval_episodes={grid['eval_episodes']}", "--out", str(tmp_path)
        assert main(["sweep", "classic-q", *flags, "--scheduler", client.scheduler.address]) == 0
    result = fc.load_sweep(tmp_path)
    assert (result.runs, result.lengths) == (expected.runs, expected.lengths)
    wait_until(lambda: len(client.nthreads().keys() - killed_addresses) == 2)  # The nanny has replaced the worker.


def test_batch_abandoned_by_dask_is_resubmitted(tmp_path):
    def exit_on_first_call(seed, directory):
        if (call_count := len(list(Path(directory).iterdir()))) < 1:
            Path(directory, str(call_count)).touch()
            os._exit(1)
        return [seed + 1], None

    # Dask abandons a task after one lost worker here, instead of four.
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        create_local_cluster(1) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        result = fc.sweep(exit_on_first_call, 1, directory=str(tmp_path), executor=client.get_executor())
    assert (result.runs["steps"].to_pylist(), len(list(tmp_path.iterdir()))) == ([1], 1)


def test_ctrl_c_keeps_the_finished_rows_and_frees_the_cluster(client, tmp_path):
    # Without a force or a start offset the pole never falls, so the second config's evaluation takes hours.
    flags = "--force-mag 0 --start-range 0 --max-episodes 1 --max-episode-steps 100000 --grid eval-episodes=0,1000000"
    destination = "--scheduler", client.scheduler.address, "--out", tmp_path
    with start_command("sweep", "--seeds", 3, *flags.split(), *destination) as process:
        wait_until(lambda: process.poll() is not None or (list_batch_files(tmp_path) and list_busy_workers(client)))
        process.send_signal(signal.SIGINT)
        assert wait_for_exit(process) == (130, "", f"3 runs are in {tmp_path}; the same command resumes\ninterrupted\n")
    wait_until(lambda: not list_busy_workers(client))
    result = fc.load_sweep(tmp_path, partial=True)
    assert_rows_equal_train(result, result.design.configs[:1], range(3))


@pytest.mark.parametrize(
    ("copied_files", "message"),
    [
        (["remote.py"], f"error: a worker has fastcart 0.0.1 and the client has {fc.__version__}"),
        ([], "No module named 'fastcart.sweeps.remote'"),
    ],
    ids=["another version", "no fastcart"],
)
def test_worker_with_other_code_is_refused(copied_files, message, tmp_path):
    other = tmp_path / "fastcart"
    (other / "sweeps").mkdir(parents=True)
    (other / "__init__.py").touch()
    (other / "version.py").write_text('__version__ = "0.0.1"')
    for name in copied_files:
        shutil.copy(PACKAGE_DIRECTORY / "sweeps" / name, other / "sweeps")

    code = "from distributed.cli.dask_worker import main; main()"
    flags = "--no-nanny", "--no-dashboard", "--nthreads", 1, "--host", "127.0.0.1", "--local-directory", tmp_path
    with (
        create_local_cluster(0) as cluster,
        start_python(code, cluster.scheduler_address, *flags, import_root=tmp_path),
    ):
        with start_command("sweep", "--scheduler", cluster.scheduler_address, "--out", tmp_path / "a") as process:
            status, stdout, stderr = wait_for_exit(process)
        assert (status, stdout) == (2, "")
        assert message in stderr.splitlines()[-1]
    assert not list_batch_files(tmp_path / "a")


def test_sweep_waits_for_workers_but_not_for_a_closed_scheduler():
    with create_local_cluster(0) as cluster:
        address = cluster.scheduler_address
        with start_command("sweep", "--scheduler", address) as process:
            assert process.stderr.readline() == "The cluster has no workers; waiting for one.\n"
            wait_until(lambda: cluster.scheduler.tasks)
            cluster.close()
            status, stdout, stderr = wait_for_exit(process)
    assert (status, stdout) == (2, "")
    assert re.match(f"error: the .* at {address} ", stderr.splitlines()[-1])
    assert "Traceback" not in stderr


def test_unreachable_scheduler_is_named(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:  # Bound, so that no other process gets the port, but not listening.
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert main(["sweep", "--scheduler", address, "--out", str(tmp_path / "a")]) == 2
    assert capsys.readouterr().err == f"error: no Dask scheduler responded at {address} within 0.2 s\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", ["", "8786", "tcp://", "nonsense://x:1"])
def test_malformed_address_is_refused(address, capsys, monkeypatch):
    monkeypatch.setattr("distributed.Client", None)
    assert main(["sweep", "--scheduler", address]) == 2
    assert capsys.readouterr().err.startswith("error: scheduler must be an address such as")


def test_missing_dask_names_the_extra(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["sweep", "--scheduler", ""]) == 2
    assert 'the extra "dask"' in capsys.readouterr().err
