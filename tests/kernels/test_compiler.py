"""The disk cache and the compile targets. Each test starts new processes."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastcart as fc
from fastcart.kernels.compiler import COMPILED_PACKAGES
from tests.kernels import env_workload, workload

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]

CALLEE = """
from fastcart.kernels.compiler import inline_function

@inline_function
def add_offset(x):
    return x + {}
"""
CALLER = """
import json, os
from fastcart.kernels.callee import add_offset
from fastcart.kernels.compiler import inline_function, kernel

def make_kernel(factor):
    @inline_function
    def multiply(x):
        return factor * x
    multiply.process = os.getpid()  # Equal closures may have different pickles.

    def scale(x):
        return multiply(add_offset(x))
    return kernel(scale, factor)

kernels = [make_kernel(2), make_kernel(3)]
print(json.dumps({"values": [k(10) for k in kernels], "loaded": [bool(k.stats.cache_hits) for k in kernels]}))
"""


def run_python(*arguments, directory, warning=None, **variables):
    environment = os.environ | {"PYTHONPATH": str(directory)} | {name: str(value) for name, value in variables.items()}
    process = subprocess.run(
        [sys.executable, "-B", *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert [warning in line for line in process.stderr.splitlines()] == [True] if warning else not process.stderr
    return json.loads(process.stdout)


@pytest.fixture
def package_copy(tmp_path):
    """A copy of the package, with a small kernel in one file and its callee in another."""
    shutil.copytree(Path(fc.__file__).parent, tmp_path / "fastcart", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "fastcart/kernels/callee.py").write_text(CALLEE.format(1))
    (tmp_path / "fastcart/kernels/caller.py").write_text(CALLER)
    return tmp_path


def run_caller(directory, **variables):
    return run_python(
        "-m", "fastcart.kernels.caller", directory=directory, NUMBA_CACHE_DIR=directory / "cache", **variables
    )


def test_variants_are_cached_separately_until_a_callee_is_edited(package_copy):
    assert run_caller(package_copy) == {"values": [22, 33], "loaded": [False, False]}
    assert len(list(package_copy.glob("cache/*/*.nbi"))) == 2
    assert run_caller(package_copy) == {"values": [22, 33], "loaded": [True, True]}
    (package_copy / "fastcart/kernels/callee.py").write_text(CALLEE.format(5))
    assert run_caller(package_copy) == {"values": [30, 45], "loaded": [False, False]}


def test_compiler_settings_are_part_of_the_cache_key(tmp_path):
    def compute_key(**variables):
        code = "import json, fastcart.kernels.compiler as compiler; print(json.dumps(compiler._compute_cache_key()))"
        return run_python("-c", code, directory=ROOT, **{"NUMBA_BOUNDSCHECK": 0} | variables)

    default_key = compute_key()
    assert compute_key(NUMBA_NUM_THREADS=1, NUMBA_CACHE_DIR=tmp_path) == default_key
    for name, value in [("NUMBA_OPT", 0), ("NUMBA_BOUNDSCHECK", 1), ("NUMBA_LOOP_VECTORIZE", 0)]:
        assert compute_key(**{name: value}) != default_key


def test_the_cache_key_covers_every_module_that_defines_compiled_code():
    pattern = re.compile(r"^\s*@(inline_function|shared_function|kernel|primitive)\b|(=|return) kernel\(", re.MULTILINE)
    paths = [path for path in (ROOT / "fastcart").rglob("*.py") if pattern.search(path.read_text())]
    assert {path.relative_to(ROOT / "fastcart").parts[0] for path in paths} == set(COMPILED_PACKAGES)


def test_environments_and_jit_functions_give_the_same_bits_without_the_compiler():
    without_jit = run_python("-W", "error", "-m", env_workload.__name__, directory=ROOT, NUMBA_DISABLE_JIT=1)
    assert without_jit == env_workload.compute_digest()


def test_training_without_the_compiler_names_the_cause():
    code = """
import json, pytest, fastcart
with pytest.raises(ValueError) as captured:
    fastcart.train(seed=0)
print(json.dumps(str(captured.value)))
"""
    assert "NUMBA_DISABLE_JIT" in run_python("-c", code, directory=ROOT, NUMBA_DISABLE_JIT=1)


def test_corrupt_cache_entries_are_recompiled_once(package_copy):
    run_caller(package_copy)
    min(package_copy.glob("cache/*/*.nbi")).write_bytes(b"")
    code_file = max(package_copy.glob("cache/*/*.nbc"))
    code_file.write_bytes(code_file.read_bytes()[:100])
    assert run_caller(package_copy) == {"values": [22, 33], "loaded": [False, False]}
    assert run_caller(package_copy) == {"values": [22, 33], "loaded": [True, True]}


def test_kernels_run_without_a_writable_cache_directory(package_copy):
    for directory in ("cache", "fastcart/kernels/__pycache__"):
        (package_copy / directory).touch()  # A file at that path blocks root too, unlike a mode.
    assert run_caller(package_copy, XDG_CACHE_HOME=package_copy / "cache", HOME=package_copy / "cache")["values"] == [
        22,
        33,
    ]
    assert not list(package_copy.rglob("*.nbi"))


def test_fast_runs_give_the_same_bits_on_a_generic_cpu(tmp_path):
    methods = ["expected-sarsa", "monte-carlo"]
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": tmp_path}
    if platform.machine() == "x86_64":
        target["warning"] = "no FMA instructions"  # exactly once
    assert run_python("-m", workload.__name__, *methods, directory=ROOT, **target) == workload.compute_digests(methods)


def test_every_method_passes_bounds_checks(tmp_path):
    checked_digests = run_python("-m", workload.__name__, directory=ROOT, NUMBA_BOUNDSCHECK=1, NUMBA_CACHE_DIR=tmp_path)
    assert checked_digests == workload.compute_digests([])
