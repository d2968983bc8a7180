"""Why a run did or did not learn, for every family of learners."""

import contextlib

import numpy as np

from fastcart.analysis.diagnosis import experiments
from fastcart.analysis.diagnosis.findings import iter_findings
from fastcart.analysis.diagnosis.observations import (
    ObservationCounter,
    iter_cell_observations,
    record_greedy_observations,
)
from fastcart.analysis.diagnosis.result import Diagnosis
from fastcart.config.core import Config
from fastcart.config.scores import is_solved
from fastcart.learners.agent import Agent
from fastcart.learners.base import get_learner
from fastcart.learners.evaluation import evaluate, make_agent
from fastcart.training.run import Run

__all__ = ["Diagnosis", "diagnose"]

RANDOM_EPISODES = 1000


def diagnose(run: Run) -> Diagnosis:
    """Measure a run, and explain its score. This may train the run again, which gives the same bits.

    Args:
        run: The result of `train`.

    Returns:
        The measurements and the findings.
    """
    config, agent = run.config, _get_training_task_agent(run)
    counter = ObservationCounter(config, agent)
    for observations in get_learner(config.family).replay_observations(config, run.seed, run.steps):
        counter.add_observations(observations)
    if agent is not None and not counter.observation_count:
        counter.add_observations(record_greedy_observations(agent, config, run.seed))

    score, training_task_score, off_track_rate, critical_cell = run.score, None, None, None
    checkpoint_scores: list[float] = []
    if agent is not None:
        score = float(run.agent.evaluate().mean()) if score is None else score
        training_task_score = float(agent.evaluate().mean()) if config.eval_task else score
        if not is_solved(training_task_score, config.max_episode_steps):
            off_track_rate = experiments.measure_off_track_rate(agent)
            checkpoint_scores = experiments.score_late_checkpoints(run)
            critical_cell = experiments.find_critical_cell(run, agent, training_task_score)

    diagnosis = Diagnosis(
        finite=not run.diverged,
        score=score,
        random_score=_score_random_policy(config.eval_config, run.seed),
        coverage=None if counter.visited_cells is None else float(counter.visited_cells.mean()),
        nonzero=_measure_nonzero_fraction(run) if config.family == "tabular" else None,
        spreads=counter.get_histograms(),
        wrong_way=counter.get_wrong_action_rate(),
        off_track=off_track_rate,
        checkpoint_scores=checkpoint_scores,
        critical_cell=critical_cell,
        findings=[],
    )
    findings = list(iter_findings(run, diagnosis, training_task_score))
    diagnosis.findings.extend(findings or ["No check found a cause. Compare several seeds with a sweep."])
    return diagnosis


def _get_training_task_agent(run: Run) -> Agent | None:
    """Return the run's agent without `eval_task`, or None if the run diverged or has no policy."""
    with contextlib.suppress(ValueError):
        if not run.diverged:
            return make_agent(run.agent, run.config)
    return None


def _score_random_policy(config: Config, seed: int) -> float:
    rng = np.random.default_rng(0)
    return float(evaluate(lambda batch: rng.random(len(batch)) < 0.5, RANDOM_EPISODES, seed, **config.task).mean())


def _measure_nonzero_fraction(run: Run) -> float:
    chunks = map(run.agent.compute_action_values, iter_cell_observations(run.config.edges))
    return float(sum(map(np.count_nonzero, chunks)) / np.prod(run.config.shape))
