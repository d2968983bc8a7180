import numpy as np
import pytest

import fastcart as fc
from fastcart import stats
from fastcart.stats.bootstrap import bootstrap_best_probability
from tests.analysis.support import format_unwrapped, make_partial_directory, make_tiny_sweep, replace_columns
from tests.stats.populations import draw_samples

NOISE = 0.5 * draw_samples("uniform", 200, 4)


def make_scored_sweep(*scores):
    """Return a config for each list of scores, with alpha 0.1, 0.2 and so on."""
    grid = {"alpha": np.arange(1, len(scores) + 1) / 10}
    return replace_columns(make_tiny_sweep(len(scores[0]), grid=grid), score=np.array(scores, float))


def get_verdicts(comparison):
    return comparison.table["verdict"].to_pylist()


def test_equal_seeds_are_paired_in_any_order():
    first = replace_columns(make_tiny_sweep(), score=NOISE[0])
    second = replace_columns(make_tiny_sweep(range(199, -1, -1), alpha=0.1), score=NOISE[0][::-1] + 20)
    comparison = fc.compare(first, second)
    row, expected = comparison.table.to_pylist()[1], stats.difference(NOISE[0] + 20, NOISE[0], 500, paired=True)
    assert [row[name] for name in expected._fields] == pytest.approx(expected)
    assert (row["paired"], row["verdict"], row["improvement"]) == (True, "better", 1)
    assert "Paired by seed." in format_unwrapped(comparison)


@pytest.mark.parametrize("seeds", [range(200, 400), range(50)])
def test_different_seeds_are_unpaired(seeds):
    scores = NOISE[1][: len(seeds)]
    first = replace_columns(make_tiny_sweep(), score=NOISE[0])
    comparison = first.compare(replace_columns(make_tiny_sweep(seeds), score=scores))
    row, expected = comparison.table.to_pylist()[1], stats.difference(scores, NOISE[0], 500, paired=False)
    assert [row[name] for name in expected._fields] == pytest.approx(expected)
    assert "Unpaired, because the seeds differ" in format_unwrapped(comparison)


@pytest.mark.parametrize("scores", [([500] * 3, [400] * 3), ([500] * 200, [500] * 200), NOISE[:2]])
def test_an_insignificant_difference_is_inconclusive(scores):
    comparison = make_scored_sweep(*scores).compare()
    assert get_verdicts(comparison) == ["baseline", "cannot tell"]
    assert "Cannot tell does not mean equal" in format_unwrapped(comparison)


def test_verdicts_are_corrected_for_multiple_comparisons():
    baseline, improved = NOISE[0], NOISE[0] + 11
    pair = make_scored_sweep(baseline, improved).compare()
    many = make_scored_sweep(baseline, improved, *[baseline] * 7).compare(baseline=0)
    assert (get_verdicts(pair)[1], get_verdicts(many)[1]) == ("better", "cannot tell")
    assert many.table["p_value"][1].as_py() == pytest.approx(8 * pair.table["p_value"][1].as_py())
    assert "Holm's correction for 8 comparisons." in format_unwrapped(many)


def test_the_default_baseline_of_a_grid_is_its_best_config_with_a_correction_for_all_pairs():
    comparison = make_scored_sweep(*(NOISE + np.array([[0], [200], [100], [0]]))).compare()
    assert get_verdicts(comparison) == ["worse", "baseline", "worse", "worse"]
    assert (comparison.winner, comparison.winner_share, comparison.family) == ("alpha=0.2", 1, 6)
    assert "Best: alpha=0.2. It is the best in 100% of resamples" in format_unwrapped(comparison)


def test_tied_winners_split_the_resamples():
    comparison = make_scored_sweep([500] * 9, [500] * 9, [100] * 9).compare()
    assert comparison.table["best_share"].to_pylist() == [0.5, 0.5, 0]
    assert "tied with 1 other" in format_unwrapped(comparison)


def test_too_few_seeds_are_not_resampled():
    comparison = make_scored_sweep([1], [2], [3]).compare()
    assert comparison.winner_share is None
    assert "requires 5 seeds per config" in format_unwrapped(comparison)


@pytest.mark.parametrize("size", [30, pytest.param(5000, marks=pytest.mark.slow)])
def test_the_best_probability_matches_a_reference_bootstrap(size):
    rng, scores = np.random.default_rng(1), draw_samples("normal", size, 3)
    scores += np.array([[0], [40], [60]]) / np.sqrt(size) - scores.mean(axis=1, keepdims=True)
    scores += 300 * rng.random(size)  # The effect of a seed on all configs must cancel.
    winners = [scores[:, rng.integers(size, size=size)].mean(axis=1).argmax() for _ in range(2000)]
    probabilities = bootstrap_best_probability(scores.ravel(), np.tile(np.arange(size), 3), np.full(3, size))
    assert probabilities == pytest.approx(np.bincount(winners) / 2000, abs=0.06)


@pytest.mark.parametrize(
    ("metric", "budget"), [("episodes", {"max_episodes": 40}), ("steps", {"total_timesteps": 40, "max_episodes": None})]
)
def test_a_shorter_time_to_stop_is_better_and_a_censored_run_counts_as_its_budget(metric, budget):
    result = make_tiny_sweep(100, grid={"alpha": [0.1, 0.2]}, **budget)
    result = replace_columns(result, stopped=np.arange(200) >= 50, **{metric: np.full(200, 10)})
    comparison = result.compare(metric=metric)
    row = comparison.table.to_pylist()[1]
    assert (row["difference"], row["improvement"], row["verdict"]) == (-15, 0.75, "better")
    assert row["improvement_low"] < 0.75 < row["improvement_high"]
    assert comparison.winner == "alpha=0.2"


def test_a_run_that_fails_in_few_steps_does_not_count_as_fast():
    result = make_tiny_sweep(50, grid={"alpha": [0.1, 0.2]}, max_episodes=4)
    result = replace_columns(result, stopped=np.arange(100) >= 50, steps=np.repeat([40, 900], 50))
    comparison = result.compare(metric="steps")
    assert comparison.table["mean"].to_pylist() == [4 * 500, 900]
    assert get_verdicts(comparison) == ["baseline", "better"]


def test_a_short_budget_does_not_count_as_fast_learning():
    sweeps = [fc.sweep("classic-q", 20, max_episodes=budget) for budget in (30, 60)]
    for comparison in (
        fc.compare(*sweeps, metric="episodes"),
        fc.sweep("classic-q", 20, grid={"max_episodes": [30, 60]}).compare(metric="episodes"),
    ):
        assert comparison.table["mean"].to_pylist() == [30, 30]
        assert get_verdicts(comparison) == ["baseline", "cannot tell"]
        assert "40 of 40 runs had not stopped" in format_unwrapped(comparison)


@pytest.mark.parametrize("metric", ["episodes", "steps"])
def test_there_is_no_best_config_if_no_run_stopped(metric):
    comparison = make_tiny_sweep(9, grid={"alpha": [0.1, 0.2, 0.3]}).compare(metric=metric)
    assert (comparison.winner, comparison.winner_share, comparison.family) == (None, None, 2)
    assert comparison.table["best_share"].null_count == 3
    assert "Best:" not in format_unwrapped(comparison)
    assert "so there is no best config" in format_unwrapped(comparison)


def test_without_a_stop_rule_steps_are_the_training_steps_and_have_no_ranking():
    result = make_tiny_sweep(100, grid={"alpha": [0.1, 0.2]}, stop=None)
    result = replace_columns(result, steps=np.repeat([900, 100], 100))
    comparison = result.compare(metric="steps")
    assert (get_verdicts(comparison), comparison.winner) == (["baseline", "fewer"], None)
    assert comparison.table["mean"].to_pylist() == [900, 100]
    assert "from 100 steps (alpha=0.2) to 900 (alpha=0.1)" in format_unwrapped(result.compare())


def test_auc_is_compared_like_a_score():
    result = fc.sweep({"slow": "classic-q", "fast": "stable"}, 40, total_timesteps=5000, stop=None, eval_episodes=0)
    slow, fast = result.runs["auc"].to_numpy().reshape(2, 40)
    row, expected = result.compare(metric="auc").table.to_pylist()[1], stats.difference(fast, slow, 500, paired=True)
    assert [row[name] for name in expected._fields] == pytest.approx(expected)
    assert (row["name"], row["verdict"], row["differs"]) == ("fast", "better", None)


def test_scores_are_bounded_by_the_time_limit_of_the_evaluation():
    result = make_tiny_sweep(3, grid={"alpha": [0.1, 0.2]}, max_episode_steps=5, eval_task={"max_episode_steps": 900})
    baseline, scores = result.runs["score"].to_numpy().reshape(2, 3)
    assert scores.min() > 5
    expected = stats.difference(scores, baseline, 900, paired=True)
    assert result.compare().table["difference_high"][1].as_py() == expected.difference_high


def test_a_baseline_is_found_by_index_id_label_or_settings():
    result = make_tiny_sweep(2, grid={"alpha": [0.1, fc.Linear(1, 0, 9)], "gamma": [0.9, 1]})
    for baseline in (
        *(2, "2", "#2", result.design.ids[2], result.design.labels[2]),
        *("gamma=0.90 alpha=linear(1, end=0, over=9)", "classic-q alpha.over=9 gamma=0.9"),
    ):
        assert result.compare(baseline=baseline).baseline == "alpha=linear(1, 0, 9) gamma=0.9"
    for baseline, message in [("alpha=0.1", "matches 2 configs"), ("alpha=0.3", "unknown baseline"), (4, "0 to 3")]:
        with pytest.raises(ValueError, match=message):
            result.compare(baseline=baseline)


def test_configs_without_scores_are_omitted_with_a_note():
    comparison = fc.compare(make_tiny_sweep(3, eval_episodes=0), make_tiny_sweep(3, grid={"alpha": [0.1, 0.2]}))
    assert comparison.table["name"].to_pylist() == ["alpha=0.1", "alpha=0.2"]
    assert "Omitted for lack of scores (eval_episodes): 1 config." in format_unwrapped(comparison)


def test_missing_runs_require_partial(tmp_path):
    directory = make_partial_directory(tmp_path)
    with pytest.raises(ValueError, match="lacks 40 of its 80 runs"):
        fc.compare(directory)
    assert "Missing: 40 runs" in format_unwrapped(fc.compare(directory, partial=True))


def test_invalid_arguments_raise_value_error():
    scored, unscored = make_tiny_sweep(2), make_tiny_sweep(2, eval_episodes=0)
    for arguments, options, message in [
        ([], {}, "no results were given"),
        ([scored], {}, "requires runs of two configs"),
        ([scored, unscored], {}, r"metric=score requires scores \(eval_episodes\) .* 1 of 2 have it"),
        ([scored, scored], {"metric": "auc"}, "metric=auc requires total_timesteps"),
        ([scored, [1, 2]], {}, "be a sweep, a run or a sweep's directory"),
        ([scored, scored], {"metric": "scores"}, "did you mean 'score'"),
        ([scored, scored], {"confidence": 95}, "confidence must be a fraction"),
    ]:
        with pytest.raises(ValueError, match=message):
            fc.compare(*arguments, **options)
