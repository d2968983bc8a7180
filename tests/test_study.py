"""docs/study.md at a small size, and the scripts that tune and report the presets."""

from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastcart as fc
from fastcart.analysis.tuning.space import make_space
from scripts import report_presets, search_presets
from tests.manual import find_code_blocks

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[1] / "docs" / "study.md"


def test_study_runs_at_a_small_size(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    study, tuning_example = find_code_blocks(PAGE, "python")
    assert len([line for line in study.splitlines() if line]) <= 20
    assert "= 96, 200, 30_000" in study
    namespace = {}
    exec(study.replace("= 96, 200, 30_000", "= 2, 3, 1000"), namespace)
    plt.close(namespace["figure"])

    result, robustness = namespace["result"], namespace["robustness"]
    assert result.design.labels == ("Q-learning", "Tile coding", "DQN", "PPO")
    assert result.runs["steps"].to_pylist() == [1000] * 9 + [960] * 3
    scores = robustness.runs["score"].to_numpy().reshape(4, 5, 3)
    assert scores[:, 2].ravel().tolist() == result.runs["score"].to_pylist()
    header = "| config | solved | mean score | auc | steps |"
    assert header in capsys.readouterr().out
    assert header in PAGE.read_text()
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")

    exec(tuning_example, namespace)
    assert len(namespace["tuned"].trials) == 24


def test_each_preset_has_a_valid_search_space():
    for preset, (space, _) in search_presets.SEARCHES.items():
        assert make_space(space, fc.PRESETS[preset]).keys() == space.keys()


def test_search_script_compares_the_winner_with_the_preset(monkeypatch, capsys):
    arguments = "tile-coding --trials 2 --seeds 2 --test-seeds 2 --workers 1"
    monkeypatch.setattr("sys.argv", ["search_presets.py", *arguments.split()])
    search_presets.main()
    assert {"<Tuning", "preset", "winner"} <= set(capsys.readouterr().out.split())


def test_report_script_counts_periodic_evaluations_apart(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["report_presets.py", "tile-coding", "--seeds", "1"])
    report_presets.main()
    run = fc.train("tile-coding", seed=0)
    assert f"| {run.episodes} | {run.steps:,} | {run.check_steps:,} | {run.falls} |" in capsys.readouterr().out
