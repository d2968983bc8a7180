"""Whole processes, from start to exit."""

import itertools
import os
import subprocess
import sys

import pytest


def run_command(arguments, **variables):
    command = [sys.executable, "-m", "fastcart", *arguments.split()]
    subprocess.run(command, env=os.environ | variables, capture_output=True, check=True)


@pytest.mark.parametrize("arguments", ["--help", "train --seed 0", "sweep --seeds 1000"])
def test_warm(benchmark, arguments):
    benchmark.group = f"`fastcart {arguments}`"
    benchmark.pedantic(run_command, [arguments], rounds=10, warmup_rounds=1)


@pytest.mark.parametrize("arguments", ["train --seed 0", "train tile-coding --seed 0", "train ppo --seed 0"])
def test_first_ever(benchmark, tmp_path, arguments):
    caches = (str(tmp_path / str(index)) for index in itertools.count())
    benchmark.group = f"`fastcart {arguments}`, first ever"
    benchmark.pedantic(lambda: run_command(arguments, NUMBA_CACHE_DIR=next(caches)), rounds=2)
