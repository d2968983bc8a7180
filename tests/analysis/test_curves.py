from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fastcart as fc
from fastcart.analysis import accumulator, curves
from tests.analysis.support import train_fixed_lengths


def get_final_level(run):
    if run.stopped and isinstance(run.config.stop, fc.CheckScore):
        return list(run.checks.values())[-1]
    if not run.episodes:
        return run.steps
    return run.lengths[-run.config.stop.episodes :].mean() if run.stopped else run.lengths[-1]


def describe_values(values):
    return {
        "runs": len(values),
        "mean": np.mean(values),
        "std": np.std(values),
        "skew": stats.skew(values) if np.std(values) > 1e-9 else 0,
        "p10": np.percentile(values, 10),
        "median": np.median(values),
        "p90": np.percentile(values, 90),
    }


def iter_reference_rows(runs, x, every, end):
    """Yield one config's rows, from lists with an element per episode or per step."""
    sequences = [(run.lengths.repeat(run.lengths) if x == "steps" else run.lengths).tolist() for run in runs]
    padded = [sequence + [get_final_level(run)] * end for sequence, run in zip(sequences, runs, strict=True)]
    for start in range(0, end, every):
        stop = min(start + every, end)
        training = np.mean([getattr(run, x) >= stop for run in runs])
        values = [np.mean(sequence[start:stop]) for sequence in padded]
        yield {x.removesuffix("s"): stop, "training": training, **describe_values(values)}


def assert_curves_match_reference(result, x, every, until=None):
    rows = iter(result.curves(every, x=x, until=until).to_pylist())
    for config_id, config in result.configs.items():
        runs = [fc.train(config, seed=seed) for seed in result.seeds.tolist()]
        if x == "steps":
            end = min(until or config.total_timesteps, config.total_timesteps)
        else:
            end = min(until or max(result.runs["episodes"].to_pylist()), config.max_episodes)
        for expected in iter_reference_rows(runs, x, every, end):
            row = next(rows)
            assert row["config"] == config_id
            assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert next(rows, None) is None


@pytest.fixture(scope="module")
def by_episodes():
    """Runs that stop at different times, that exhaust their budget, and that have no stop rule."""
    grid = {"stop": ["rolling_mean(4, 0.6)", "streak(3)", None], "max_episodes": [12, 45]}
    return fc.sweep("quick", 12, grid=grid, eval_episodes=0, workers=2)


@pytest.fixture(scope="module")
def by_steps():
    """The same for a budget in steps. The shorter one ends within the first episode."""
    grid = {"stop": ["rolling_mean(4, 0.6)", "check_score(0.5)", None], "total_timesteps": [5, 3000]}
    return fc.sweep("quick", 8, grid=grid, check_every_steps=400, eval_episodes=0, workers=2)


@pytest.mark.parametrize(("every", "until"), [(1, None), (7, None), (100, None), (4, 10), (10, 1000)])
def test_curves_by_episode_match_the_reference(by_episodes, every, until):
    assert_curves_match_reference(by_episodes, "episodes", every, until)


@pytest.mark.parametrize(("every", "until"), [(1, 40), (170, None), (5000, None), (250, 9000)])
def test_curves_by_step_match_the_reference(by_steps, every, until):
    assert_curves_match_reference(by_steps, "steps", every, until)


def test_the_mean_of_a_curve_by_step_is_the_auc(by_steps):
    assert by_steps.curves(3000, x="steps")["mean"].to_pylist() == pytest.approx(
        by_steps.summary().table["auc"].to_pylist()
    )


def test_without_a_budget_in_steps_a_curve_ends_with_its_longest_run():
    result = fc.sweep("classic-q", 3, grid={"max_episodes": [3, 30]}, eval_episodes=0)
    ends = result.curves(10**6, x="steps")["step"].to_pylist()
    assert ends == result.runs["steps"].to_numpy().reshape(2, 3).max(axis=1).tolist()


def test_a_function_has_curves_in_both_units():
    result = fc.sweep(train_fixed_lengths, 1, eval_episodes=0, workers=1)
    assert result.curves()["mean"].to_pylist() == list(range(10, 20))
    assert result.curves(7, x="steps", until=14)["mean"].to_pylist() == pytest.approx([10, (3 * 10 + 4 * 11) / 7])


@pytest.mark.slow
def test_a_directory_of_many_batches_gives_the_same_curves(tmp_path, monkeypatch):
    monkeypatch.setattr(curves, "CHUNK_SIZE", 50)
    options = {"grid": {"gamma": [0.9, 0.99]}, "eval_episodes": 0, "out": tmp_path, "workers": 3}
    options |= {"max_episodes": 40, "total_timesteps": 4000}
    fc.sweep("quick", 20, **options)
    subset = fc.sweep("quick", [31, 4, 30, 17], **options)  # It selects some rows of each batch.
    for result in (subset, fc.load_sweep(tmp_path)):
        assert_curves_match_reference(result, "episodes", 3)
        assert_curves_match_reference(result, "steps", 300)


@pytest.mark.parametrize(("y", "field"), [("check_score", "score"), ("coverage", "coverage")])
@pytest.mark.parametrize(
    ("interval", "x", "every", "positions"),
    [
        ({"check_every": 8, "max_episodes": 20}, None, None, [8, 16, 20]),
        ({"check_every_steps": 700, "total_timesteps": 2100}, None, None, [700, 1400, 2100]),
        ({"check_every": 4, "total_timesteps": 2000}, "steps", 400, [400, 800, 1200, 1600, 2000]),
    ],
)
def test_check_curves_have_each_runs_latest_evaluation(y, field, interval, x, every, positions):
    result = fc.sweep("quick", 9, stop="streak(3)", eval_episodes=0, **interval)
    column = "step" if "total_timesteps" in interval else "episode"
    rows = result.curves(every, x=x, y=y, until=positions[-1]).to_pylist()
    assert [row[column] for row in rows] == positions
    for row in rows:
        earlier = ([check[field] for check in run if check[column] <= row[column]] for run in result.checks.to_pylist())
        expected = describe_values([values[-1] for values in earlier if values])
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_configs_without_periodic_evaluations_have_no_check_curve():
    result = fc.sweep("classic-q", 2, grid={"check_every": [None, 2, 3]}, max_episodes=6, eval_episodes=0)
    table = result.curves(y="check_score")
    assert table.select(["check_every", "episode"]).to_pydict() == {
        "check_every": [2, 2, 2, 3, 3],
        "episode": [2, 4, 6, 3, 6],
    }


def test_a_directory_of_format_1_has_curves_by_step():
    result = fc.load_sweep(Path(__file__).parents[1] / "fixtures" / "sweep-format-1")
    first_lengths = [lengths[0] for lengths in result.lengths.to_pylist()[: result.counts[0]]]
    assert result.curves(1, x="steps", until=1)["mean"][0].as_py() == pytest.approx(np.mean(first_lengths))


def test_the_mean_includes_the_runs_that_stopped():
    result = fc.sweep("quick", 200, eval_episodes=0)
    table, episodes = result.curves(1).to_pydict(), result.runs["episodes"].to_numpy()
    index = int(np.quantile(episodes, 0.95))
    active = [lengths[index] for lengths in result.lengths.to_pylist() if len(lengths) > index]
    assert table["training"][index] == pytest.approx(len(active) / 200)
    assert table["mean"][index] == pytest.approx((sum(active) + 500 * (200 - len(active))) / 200)
    assert table["mean"][index] > np.mean(active)


def test_percentiles_use_the_first_runs_and_the_mean_uses_all(monkeypatch):
    monkeypatch.setattr(accumulator, "MAX_PERCENTILE_RUNS", 10)
    result = fc.sweep("classic-q", 40, max_episodes=6, eval_episodes=0, workers=3)
    table, lengths = result.curves(1), np.array(result.lengths.to_pylist())
    assert table["median"].to_pylist() == np.median(lengths[:10], axis=0).tolist()
    assert table["mean"].to_pylist() == pytest.approx(lengths.mean(axis=0))


def test_by_default_a_curve_has_at_most_200_rows():
    table = fc.sweep("classic-q", 2, max_episodes=401, eval_episodes=0).curves()
    assert table["episode"].to_pylist() == [*range(3, 401, 3), 401]


def test_configs_are_selected_by_id_or_label_and_keep_their_options(by_episodes):
    design = by_episodes.design
    table = by_episodes.curves(100, configs=[design.labels[5], design.ids[0]])
    assert table["config"].to_pylist() == [design.ids[5], design.ids[0]]
    assert table["max_episodes"].to_pylist() == [45, 12]
    assert len(by_episodes.curves(configs=[])) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": 0}, "every must be an integer"),
        ({"every": 2.5}, "every must be an integer"),
        ({"until": -1}, "until must be an integer"),
        ({"configs": ["nothing"]}, "unknown config 'nothing'"),
        ({"configs": 3}, "configs must be ids or labels"),
        ({"x": "step"}, "did you mean 'steps'"),
        ({"y": "loss"}, "unknown y 'loss'"),
        ({"y": "coverage"}, "requires periodic evaluations"),
    ],
)
def test_invalid_arguments_raise_value_error(by_episodes, options, message):
    with pytest.raises(ValueError, match=message):
        by_episodes.curves(**options)


def test_too_many_rows_are_refused(by_episodes, monkeypatch):
    monkeypatch.setattr(curves, "MAX_ROWS", 100)
    with pytest.raises(ValueError, match="would have 171 rows and the limit is 100; raise every"):
        by_episodes.curves(1)
