import numpy as np
import pytest

import fastcart as fc
from fastcart.learners.tabular import lanes

SHORT = {"max_episodes": 80, "eval_episodes": 7}


def get_rows_by_seed(result):
    return {
        row["seed"]: (row, lengths)
        for row, lengths in zip(result.runs.to_pylist(), result.lengths.to_pylist(), strict=True)
    }


@pytest.mark.parametrize("preset", ["classic-q", "classic-mc"])
def test_a_fast_run_is_the_same_alone_in_any_batch_and_on_any_workers(preset, monkeypatch):
    expected_rows = get_rows_by_seed(fc.sweep(preset, 300, workers=1, **SHORT))
    assert get_rows_by_seed(fc.sweep(preset, range(299, -1, -1), workers=3, **SHORT)) == expected_rows
    monkeypatch.setattr(lanes, "ITERATIONS_PER_CALL", 5)
    for seeds in ([17], [299, 17], range(10, 27)):
        assert get_rows_by_seed(fc.sweep(preset, seeds, workers=1, **SHORT)) == {
            seed: expected_rows[seed] for seed in seeds
        }
    for seed in (0, 17, 299):
        run, (row, lengths) = fc.train(preset, seed=seed, **SHORT), expected_rows[seed]
        assert (run.lengths.tolist(), run.score, run.falls) == (lengths, row["score"], row["falls"])


def test_a_three_step_return():
    run = fc.train("classic-mc", seed=0, bins=1, alpha=1, gamma=0.9, epsilon=0, max_episodes=1, max_episode_steps=3)
    assert run.agent.q.ravel() == pytest.approx([2.71, 0])


def test_a_fall_on_the_last_step_is_a_fall():
    options = {"seed": 0, "bins": 1, "alpha": 1, "epsilon": 0, "max_episodes": 1, "limit_reward": 5, "fall_reward": -3}
    (steps,) = fc.train("classic-q", **options).lengths
    fallen, upright = (fc.train("classic-q", max_episode_steps=limit, **options) for limit in (steps, steps - 1))
    assert (fallen.falls, fallen.agent.q.ravel()[0]) == (1, pytest.approx(-3))
    assert upright.falls == 0
    assert upright.agent.q.ravel()[0] > 5


def test_an_omitted_seed_is_drawn_and_recorded():
    first, second = fc.train("classic-q", **SHORT), fc.train("classic-q", **SHORT)
    assert first.seed != second.seed
    np.testing.assert_array_equal(fc.train("classic-q", seed=first.seed, **SHORT).agent.q, first.agent.q)


def test_checks_do_not_disturb_training_and_keep_the_best_table():
    run = fc.train("classic-q", seed=1, check_every=20)
    assert run.lengths.tolist() == fc.train("classic-q", seed=1).lengths.tolist()
    best = max(reversed(run.checks), key=run.checks.get)
    assert best < run.episodes
    np.testing.assert_array_equal(run.agent.q, fc.train("classic-q", seed=1, max_episodes=best).agent.q)


def test_a_budget_shorter_than_the_stop_rules_window():
    run = fc.train("classic-q", seed=0, max_episodes=3, max_episode_steps=2)
    assert (run.lengths.tolist(), run.stopped) == ([2, 2, 2], False)


def test_a_run_shows_its_result_and_its_whole_config_with_overrides_marked():
    run = fc.train("classic-q", seed=4, max_episode_steps=5)
    assert repr(run) == "<Run classic-q +max_episode_steps, seed 4: 50 episodes, 250 steps, score 5.00 of 5, solved>"
    assert "* max_episode_steps = 5" in str(run)
    assert all(f"  {name} = " in str(run) for name in run.config.options if name != "max_episode_steps")
    assert repr(fc.train("classic-q", seed=4, eval_episodes=0)).endswith("not evaluated>")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("checks", [{}, {"check_every": 1}])
@pytest.mark.parametrize("algorithm", ["q-learning", "monte-carlo", "double-q"])
def test_a_table_that_diverged_is_never_scored(algorithm, checks, tmp_path):
    config = fc.Config(algorithm=algorithm, step_reward=1e308, max_episodes=100, arithmetic="exact", **checks)
    run = fc.train(config, seed=0)
    assert (run.diverged, run.score, run.reached_limit, run.solved) == (True, None, None, False)
    assert "diverged" in repr(run)
    assert not np.isfinite(run.agent.q).all()
    for use in (run.agent.evaluate, lambda: run.agent.save(tmp_path / "agent.npz")):
        with pytest.raises(ValueError, match="q must be finite"):
            use()

    # Enough runs that finite ones take over the lanes of those that diverged.
    swept = fc.sweep([config, config.replace(step_reward=1)], 70, workers=1).runs
    fields = swept.select(["diverged", "score", "solved"]).to_pylist()
    assert fields[:70] == [{"diverged": True, "score": None, "solved": False}] * 70
    assert fields[70:] == fc.sweep(config, 70, step_reward=1).runs.select(list(fields[0])).to_pylist()
    assert not any(row["diverged"] for row in fields[70:])


@pytest.mark.slow
def test_a_grid_mixes_numbers_expressions_and_none_in_every_reward():
    grid = {"step_reward": [1, "1 - abs(x)"], "fall_reward": [0, "-step"], "limit_reward": [None, -50, "x"]}
    result = fc.sweep("classic-q", 2, grid=grid, max_episodes=40, max_episode_steps=20, workers=1)
    expected = [fc.train(config, seed=seed).lengths.tolist() for config in result.configs.values() for seed in (0, 1)]
    assert result.lengths.to_pylist() == expected
