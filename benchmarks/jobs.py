"""Calls to time. Each returns how many steps it trained."""

import subprocess
import sys

import fastcart as fc

PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def make_sweep_call(config, seeds, **options):
    options = {"workers": 1, "eval_episodes": 0, "progress": False} | options
    return lambda: int(fc.sweep(config, seeds, **options).runs["steps"].to_numpy().sum())


def make_peer_call(train, recipe, seeds):
    return lambda: int(train(recipe, seeds).sum(dtype="int64"))


def run_process(command):
    """Run a command, and return its peak memory in bytes (on Linux)."""
    launcher = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command]  # A direct child would inherit this process's peak.
    return 1024 * int(subprocess.check_output(launcher))
