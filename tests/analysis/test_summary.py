import math

import numpy as np
import pytest

import fastcart as fc
from fastcart import stats
from fastcart.analysis.summary import summarize
from tests.analysis.support import make_partial_directory, make_tiny_sweep, replace_columns, train_fixed_lengths


@pytest.fixture(scope="module")
def ten_runs():
    return fc.sweep("quick", 10)


def get_summary_row(result):
    (row,) = result.summary().table.to_pylist()
    return row


def test_each_config_is_summarized_from_its_own_runs():
    result = fc.sweep("classic-q", 50, grid={"max_episode_steps": [30, 100]}, total_timesteps=4000)
    rows = result.summary(confidence=0.9, coverage=0.8).table.to_pylist()
    for index, (row, limit) in enumerate(zip(rows, [30, 100], strict=True)):
        runs = {name: np.array(values) for name, values in result.runs.slice(50 * index, 50).to_pydict().items()}
        score, reached_limit = runs["score"], runs["reached_limit"]
        expected = {
            "solved": (runs["solved"].mean(), *stats.wilson_interval(runs["solved"].sum(), 50, 0.9)),
            "stopped": (runs["stopped"].mean(), *stats.wilson_interval(runs["stopped"].sum(), 50, 0.9)),
            "mean": (score.mean(), *stats.mean_interval(score, limit, 0.9)),
            "iqm": (stats.compute_iqm(score), *stats.iqm_interval(score, limit, 0.9)),
            "reached_limit": (reached_limit.mean(), *stats.mean_interval(reached_limit, 1, 0.9)),
            "auc": (runs["auc"].mean(), *stats.mean_interval(runs["auc"], limit, 0.9)),
        }
        for name, estimate in expected.items():
            assert [row[name + suffix] for suffix in ("", "_low", "_high")] == pytest.approx(estimate), name
        assert (row["tolerance_low"], row["tolerance_high"]) == stats.tolerance_interval(score, 0.8, 0.9)
        assert (row["max_episode_steps"], row["runs"], row["steps"]) == (limit, 50, runs["steps"].mean())
    assert "Time limits differ, from 30 to 100" in str(result.summary())
    assert "auc" in str(result.summary()).splitlines()[2].split()


def test_the_limit_is_that_of_the_evaluation():
    result = make_tiny_sweep(4, max_episode_steps=5, eval_task={"max_episode_steps": 900})
    row = get_summary_row(result)
    assert (row["limit"], row["mean_high"]) == (900, stats.mean_interval(result.runs["score"], 900)[1])


def test_runs_that_never_stopped_are_censored_and_not_dropped(ten_runs):
    # The four that never stopped took the fewest steps, as bad runs do.
    episodes, steps = [10, 20, 30, 40, 50, 60, *[500] * 4], [*range(7000, 13_000, 1000), *[5000] * 4]
    row = get_summary_row(replace_columns(ten_runs, episodes=episodes, steps=steps, stopped=np.arange(10) < 6))
    assert (row["stopped"], row["episodes_to_stop"], row["steps_to_stop"]) == (0.6, 50, 11_000)
    assert (row["episodes_to_stop_low"], row["episodes_to_stop_high"]) == (20, math.inf)


def test_the_median_time_is_infinite_if_most_runs_never_stop(ten_runs):
    result = replace_columns(ten_runs, stopped=np.arange(10) < 4)
    assert get_summary_row(result)["episodes_to_stop"] == math.inf
    assert "Never: not within the training budget." in str(result.summary())


def test_a_diverged_run_counts_as_a_score_of_zero(ten_runs):
    result = replace_columns(ten_runs, score=[None, *[500.0] * 9], diverged=np.arange(10) < 1)
    assert (get_summary_row(result)["mean"], get_summary_row(result)["diverged"]) == (450, 1)
    assert "Diverged: 1 run," in str(result.summary())


def test_too_few_runs_for_a_tolerance_interval_give_a_note(ten_runs):
    assert get_summary_row(ten_runs)["tolerance_low"] is None
    assert "requires 46 runs" in str(ten_runs.summary())


def test_undefined_estimates_are_null():
    result = fc.sweep("quick", 3, grid={"eval_episodes": [0, 5], "stop": [None, "streak(2)"]}, max_episodes=20)
    table = result.summary().table.to_pydict()
    assert [value is None for value in table["mean"]] == [True, True, False, False]
    assert [value is None for value in table["stopped"]] == [True, False, True, False]
    assert table["auc"] == [None] * 4
    assert "No scores for 2 configs, because eval_episodes is 0." in str(result.summary())


def test_a_function_without_a_policy_has_no_score():
    summary = fc.sweep(train_fixed_lengths, 2, grid={"has_policy": [True, False]}, workers=1).summary()
    assert [value is None for value in summary.table["mean"].to_pylist()] == [False, True]
    assert "No scores for 1 config, because a function returned no policy." in str(summary)


def test_a_keyword_with_the_name_of_a_statistic_gets_a_prefix():
    def train_with_limit(seed, limit):
        return [limit], None

    table = fc.sweep(train_with_limit, 1, grid={"limit": [3, 4]}, workers=1).summary().table
    assert (table["keywords.limit"].to_pylist(), table["limit"].to_pylist()) == ([3, 4], [500, 500])


def test_without_scores_and_a_stop_rule_the_mean_episode_length_is_shown():
    result = fc.sweep("classic-q", 3, grid={"alpha": [0.1, 0.5]}, max_episodes=5, eval_episodes=0, stop=None)
    assert f"{sum(result.runs['steps'].to_pylist()[:3]) / 15:.1f}" in str(result.summary())


def test_missing_runs_are_counted(tmp_path):
    result = fc.load_sweep(make_partial_directory(tmp_path), partial=True)
    assert result.summary().table["runs"].to_pylist() == result.counts.tolist()
    assert "Missing: 40 of 80 runs" in str(result.summary())


def test_the_text_of_one_config_has_a_row_per_estimate(ten_runs):
    lines = str(replace_columns(ten_runs, score=[500.0] * 10, solved=[True] * 10).summary()).splitlines()
    assert lines[0] == "quick: 10 runs, time limit 500"
    assert lines[3].split() == ["solved", "100.0%", "65.5%", "to", "100.0%"]
    assert lines[4].split() == ["mean", "score", "500.0", "345.8", "to", "500.0"]


def test_unequal_training_steps_are_shown():
    result = replace_columns(make_tiny_sweep(2, grid={"alpha": [0.1, 0.2]}), steps=[246_000] * 2 + [109_000] * 2)
    assert [line.split()[-1] for line in str(result.summary()).splitlines()[2:5]] == ["steps", "246,000", "109,000"]


def test_a_large_grid_shows_its_best_configs():
    result = fc.sweep("classic-q", 2, grid={"alpha": np.arange(1, 31) / 100}, max_episodes=5)
    text = str(replace_columns(result, score=np.repeat(np.arange(30.0), 2)).summary())
    names = [line.split()[0] for line in text.splitlines() if line.startswith("alpha=")]
    assert names == [f"alpha={number / 100}" for number in range(30, 10, -1)]
    assert "These are the best 20" in text
    assert max(map(len, text.splitlines())) <= 80


def test_several_sweeps_and_runs_are_summarized_together(ten_runs):
    run = fc.train("classic-q", seed=7, max_episodes=5)
    table = summarize([ten_runs, run]).table
    assert table.select(["source", "label", "runs", "mean"]).to_pydict() == {
        "source": ["sweep 1", "seed 7"],
        "label": ["quick", "classic-q max_episodes=5"],
        "runs": [10, 1],
        "mean": [ten_runs.runs["score"].to_numpy().mean(), run.score],
    }
