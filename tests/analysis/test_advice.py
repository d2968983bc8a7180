"""scripts/advice.py, which prints the tables of docs/advice.md."""

from pathlib import Path

import numpy as np
import pytest

from scripts import advice
from scripts.advice import HIGHER, LOWER, Claim


def test_verdict_needs_a_significant_effect_in_the_advised_direction():
    baseline = np.linspace(100, 300, 1000)
    cases = [(20, HIGHER, 0), (20, LOWER, 0), (-20, LOWER, 0), (0, HIGHER, 0), (-5, HIGHER, 10), (-20, HIGHER, 10)]
    claims = [Claim("", "", "score", baseline + effect, baseline, *expectation) for effect, *expectation in cases]
    assert advice.compute_verdicts(claims) == ["holds", "does not", "holds", "inconclusive", "holds", "does not"]


def test_max_drawdown_is_the_largest_decline_from_the_best_earlier_block():
    assert advice.compute_max_drawdown(np.repeat([100, 200, 50, 400, 300], 50)) == 75


def list_claims(markdown):
    return [line.split("|")[1] for line in markdown.splitlines() if line.count("|") == 8]


@pytest.mark.slow
def test_page_has_a_row_for_each_claim(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["advice.py", "--q-seeds", "1", "--mc-seeds", "1", "--workers", "1"])
    advice.main()
    output = capsys.readouterr().out
    assert list_claims(output) == list_claims((Path(__file__).parents[2] / "docs/advice.md").read_text())
    assert output.count("| inconclusive |") == 24  # No effect is significant with one seed.
