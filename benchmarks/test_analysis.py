"""From a sweep directory to a summary, a comparison, curves by step and a report, loading included.

Training the million runs takes minutes. To keep them for the next time, name a directory in FASTCART_MILLION.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import fastcart as fc
from benchmarks.jobs import run_process

MANY_RUNS, MANY_CONFIGS = "a million runs", "6,000 configs"
CURVES_SCRIPT = "import sys, fastcart as fc; assert len(fc.load_sweep(sys.argv[1]).curves(x='steps'))"


class StoredSweep(NamedTuple):
    name: str
    directory: Path
    run_count: int


@pytest.fixture(scope="module", params=[MANY_RUNS, MANY_CONFIGS])
def sweep(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    if request.param == MANY_RUNS:
        result = fc.sweep(seeds=1_000_000, out=os.environ.get("FASTCART_MILLION", directory))
    else:
        grid = {"alpha": np.linspace(0.02, 0.8, 100), "gamma": np.linspace(0.8, 1, 60)}
        result = fc.sweep("quick", 20, grid=grid, max_episodes=40, eval_episodes=10, out=directory)
    return StoredSweep(request.param, result.directory, len(result.runs))


def measure_call(benchmark, job, sweep, function, rounds=3):
    benchmark.group = f"{job}, {sweep.name}"
    return benchmark.pedantic(function, (sweep.directory,), rounds=rounds)


def measure_process(benchmark, job, sweep, *arguments):
    """Time a Python process whose last argument is the directory, and record its peak memory."""
    peak_bytes = measure_call(benchmark, job, sweep, lambda path: run_process([sys.executable, *arguments, path]), 1)
    benchmark.extra_info["note"] = f"{peak_bytes / 1e6:,.0f} MB of peak memory"


def test_summary(benchmark, sweep):
    summary = measure_call(benchmark, "load and summary", sweep, lambda path: fc.load_sweep(path).summary())
    assert np.sum(summary.table["runs"]) == sweep.run_count


@pytest.mark.parametrize("sweep", [MANY_CONFIGS], indirect=True)
def test_compare(benchmark, sweep):
    assert len(measure_call(benchmark, "load and `compare`", sweep, fc.compare).table) == 6000


def test_curves_by_step(benchmark, sweep):
    measure_process(benchmark, 'a process that loads and calls `curves(x="steps")`', sweep, "-c", CURVES_SCRIPT)


def test_report(benchmark, sweep, tmp_path):
    page = tmp_path / "report.html"
    measure_process(benchmark, "`fastcart report`", sweep, "-m", "fastcart", "report", "--out", page)
    benchmark.extra_info["note"] += f", and a page of {page.stat().st_size / 1e6:.2f} MB"
