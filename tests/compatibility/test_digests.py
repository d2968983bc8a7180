"""A config and a seed give the same id and the same bits in every release."""

import json

import pytest

from tests.compatibility.digests import CASE_FILES, compute_digests

CASES = [case for path in CASE_FILES for case in json.loads(path.read_text())]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['preset']} {case['options']}")
def test_results_equal_stored_digests(case):
    assert compute_digests(case["preset"], case["options"]) == case["digests"]
