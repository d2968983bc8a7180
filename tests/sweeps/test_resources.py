"""The default number of workers."""

import threading
import types

import joblib
import psutil
import pytest

import fastcart as fc
from fastcart.learners.base import BatchLimits, get_learner
from fastcart.sweeps import resources
from fastcart.training.driver import BatchTrainer
from tests.sweeps.support import SHORT, TIMEOUT_SECONDS, list_batch_files

GB = 10**9


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, 64 * GB),
        ("0::/", {"memory.max": "max"}, 64 * GB),
        ("0::/", {"memory.max": 2 * GB}, 2 * GB),
        ("0::/job/step", {"job/memory.max": 3 * GB, "job/step/memory.max": "max", "other/memory.max": 1}, 3 * GB),
        ("5:cpu:/a\n4:memory:/job", {"memory/job/memory.limit_in_bytes": 4 * GB}, 4 * GB),
        ("4:memory:/container", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 64 * GB),
    ],
)
def test_available_memory_respects_cgroup_limits(tmp_path, monkeypatch, membership, files, expected):
    for name, content in (files | ({"cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=64 * GB))
    assert resources.get_available_memory() == expected


@pytest.mark.parametrize(
    ("workers", "memory", "expected"), [(None, 100 * GB, 6), (None, 3 * GB, 2), (None, 1, 1), (3, 1, 3)]
)
def test_default_workers_respect_cpu_quota_and_memory(tmp_path, monkeypatch, workers, memory, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)
    monkeypatch.setattr(resources, "get_available_memory", lambda: memory)
    monkeypatch.setattr(get_learner("tabular"), "get_batch_limits", lambda _: BatchLimits(8, 80, 10 * GB, 7.5))
    threads, barrier, train = set(), threading.Barrier(expected, timeout=TIMEOUT_SECONDS), BatchTrainer.train

    def train_concurrently(*arguments):
        threads.add(threading.current_thread())
        barrier.wait()
        return train(*arguments)

    monkeypatch.setattr(BatchTrainer, "train", train_concurrently)
    fc.sweep(SHORT, 96, workers=workers, out=tmp_path)
    assert (len(threads), len(list_batch_files(tmp_path))) == (expected, 12)
