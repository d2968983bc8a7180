"""Time several implementations of each job, and print one table of how they compare.

A benchmark's `group` is the job. Its `extra_info` has the `implementation`, the `work` done in one call, and optionally
the `unit` of that work and a `note`. The first implementation of a group is compared with each of the others.
"""

import os
import platform

import numba
import pytest
from cpuinfo import get_cpu_info

import fastcart as fc
from fastcart.kernels.compiler import has_avx512


@pytest.fixture(scope="session", autouse=True, params=range(int(os.environ.get("PASSES", 1))))
def _repeat_passes():
    """A shared machine can be slow for all rounds of one implementation. PASSES repeats the whole table."""


@pytest.fixture
def run_benchmark(benchmark):
    """Return a function that times `call`, which returns how much work it did. A first call warms it up."""

    def measure_call(job, implementation, call, unit="steps", rounds=5):
        benchmark.group = job
        benchmark.extra_info.update(implementation=implementation, work=call(), unit=unit)
        benchmark.pedantic(call, rounds=rounds)

    return measure_call


def _get_rate(result):
    """Use the best round, because noise only adds time."""
    return result.extra_info.get("work", 1) / result.stats.min


def _format_speed(result):
    if result.extra_info.get("work", 1) == 1:
        return f"{result.stats.min:.3g} s"
    rate, unit = _get_rate(result), result.extra_info.get("unit", "steps")
    return f"{rate / 1e6:,.4g} M {unit}/s" if rate >= 1e5 else f"{rate:,.0f} {unit}/s"


def _format_row(job, first, *others):
    ratios = [
        f"{_get_rate(first) / _get_rate(other):,.2f}x {other.extra_info['implementation']} ({_format_speed(other)})"
        for other in others
    ]
    notes = [result.extra_info["note"] for result in (first, *others) if "note" in result.extra_info]
    return f"| {job} | {_format_speed(first)} | {'; '.join(ratios + notes)} |"


def pytest_terminal_summary(terminalreporter, config):
    jobs = {}
    for result in filter(None, config._benchmarksession.benchmarks):
        best, implementation = jobs.setdefault(result.group, {}), result.extra_info.get("implementation")
        best[implementation] = max(result, best.get(implementation, result), key=_get_rate)
    lines = [
        f"\n{get_cpu_info().get('brand_raw')}, {os.process_cpu_count()} cores, {'with' if has_avx512() else 'without'} "
        f"AVX-512. Python {platform.python_version()}, Numba {numba.__version__}, fastcart {fc.__version__}.\n",
        "| job | fastcart | against |\n|---|---|---|",
        *(_format_row(job, *best.values()) for job, best in jobs.items()),
    ]
    terminalreporter.write_line("\n".join(lines))
