"""Networks give the same bits whatever the CPU's vector width, and without FMA instructions."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SCRIPT = """
import json, sys
from tests.compatibility.digests import compute_digests
print(json.dumps([compute_digests(case["preset"], case["options"]) for case in json.load(sys.stdin)]))
"""


@pytest.mark.slow
def test_a_generic_cpu_target_gives_the_stored_digests():
    """Bounds checks are on as well: the kernels otherwise have none."""
    cases = json.loads((ROOT / "tests/fixtures/digests/neural.json").read_text())
    cases = [case for case in cases if case["options"]]  # Emulated FMAs would make the whole presets slow.
    variables = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    command = [sys.executable, "-c", SCRIPT]
    output = subprocess.check_output(command, input=json.dumps(cases), cwd=ROOT, env=variables, text=True)
    assert json.loads(output) == [case["digests"] for case in cases]
