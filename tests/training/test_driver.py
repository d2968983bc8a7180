"""Periodic evaluation, `CheckScore`, `eval_task` and `auc`, for every family."""

import numpy as np
import pytest

import fastcart as fc
from fastcart.learners.base import RunSet
from fastcart.training.driver import BatchTrainer

FAMILIES = pytest.mark.parametrize(
    "preset", ["classic-q", *(pytest.param(name, marks=pytest.mark.slow) for name in ("tile-coding", "dqn"))]
)


def compute_auc(lengths, budget, final_level):
    by_step = [length for length in lengths for _ in range(length)]
    return np.mean(by_step + [final_level] * (budget - len(by_step)))


@FAMILIES
def test_periodic_evaluations_come_at_exact_steps_and_do_not_change_training(preset):
    options = {"seed": 1, "total_timesteps": 2100, "stop": None}
    run = fc.train(preset, check_every_steps=500, **options)
    assert (list(run.checks), run.steps) == ([500, 1000, 1500, 2000, 2100], 2100)
    assert run.check_steps == pytest.approx(run.config.check_episodes * sum(run.checks.values()))
    assert run.lengths.tolist() == fc.train(preset, check_every_steps=None, **options).lengths.tolist()
    assert run.auc == pytest.approx(compute_auc(run.lengths, 2100, run.lengths[-1]))


def test_check_score_stops_at_the_first_evaluation_that_passes():
    options = {"seed": 0, "total_timesteps": 20_000, "check_every_steps": 200}
    scores = fc.train(stop=None, **options).checks
    first_pass = next(step for step, score in scores.items() if score >= 400)
    run = fc.train(stop=fc.CheckScore(0.8), **options)
    assert (run.stopped, run.steps, run.kept_checkpoint) == (True, first_pass, first_pass)
    assert run.auc == pytest.approx(compute_auc(run.lengths, 20_000, scores[first_pass]))


def test_auc_carries_forward_the_episodes_that_met_the_stop_rule():
    run = fc.train(seed=0, total_timesteps=50_000, stop=fc.RollingMean(5, 0.5))
    assert run.stopped
    assert run.auc == pytest.approx(compute_auc(run.lengths, 50_000, run.lengths[-5:].mean()))
    assert fc.train(seed=0).auc is None


@FAMILIES
def test_eval_task_trains_each_agent_once(preset):
    base = fc.PRESETS[preset].replace(total_timesteps=3000, check_every_steps=1000)
    tasks = [{"length": 1.0}, {"max_episode_steps": 20}, {"theta_threshold_radians": 0.3}]
    configs = [base.replace(eval_task=task) for task in tasks]
    trainer = BatchTrainer(RunSet(configs, np.repeat(np.arange(3), 2), np.tile([5, 6], 3)))
    result, runs = trainer.train(), [fc.train(base, seed=seed) for seed in (5, 6)]
    assert len(trainer.batch.get_training_stats().steps) == 2
    assert result.score.tolist() == [run.agent.evaluate(**task).mean() for task in tasks for run in runs]
    assert result.lengths.tolist() == [*runs[0].lengths, *runs[1].lengths] * 3
    assert result.checks["score"].tolist() == [*runs[0].checks.values(), *runs[1].checks.values()] * 3
    run = fc.train(configs[1], seed=5)
    assert (run.score, run.solved) == (run.agent.evaluate().mean(), result.score[2] >= 19)
