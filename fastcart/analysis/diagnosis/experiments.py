"""Counterfactuals: the score that a run would have with another checkpoint, a longer track or one reversed action."""

import numpy as np
from numpy.typing import NDArray

from fastcart.analysis.diagnosis.observations import (
    MAX_PROBE_STEPS,
    PROBE_EPISODES,
    discretize,
    get_probe_task,
    record_greedy_observations,
)
from fastcart.analysis.diagnosis.result import CriticalCell
from fastcart.config.core import uses_option
from fastcart.learners.agent import Agent, Observations
from fastcart.learners.evaluation import make_agent
from fastcart.training.run import Run, train

CHECKPOINT_COUNT = 40  # over the whole training
CANDIDATE_CELL_COUNT = 16
LARGE_GAIN = 2  # the ratio of scores that counts as an explanation
UNREACHABLE_POSITION = 1e6


def choose_check_interval(run: Run) -> tuple[str, int]:
    """Return the name and the value of an option that gives the run about `CHECKPOINT_COUNT` periodic evaluations."""
    name, total = ("check_every_steps", run.steps) if run.config.total_timesteps else ("check_every", run.episodes)
    return name, max(1, total // CHECKPOINT_COUNT)


def score_late_checkpoints(run: Run) -> list[float]:
    """Return the scores of periodic evaluations in the second half of training, training again if it had none."""
    if not uses_option(run.config, "check_every"):
        return []
    checks = run.checks
    if not run.config.has_checks:  # Periodic evaluations do not change the training.
        name, interval = choose_check_interval(run)
        checks = train(run.config.replace(**{name: interval}), seed=run.seed).checks
    return [score for position, score in checks.items() if 2 * position > max(checks)]


def measure_off_track_rate(agent: Agent) -> float | None:
    """Return the fraction of the agent's episodes that last longer on an endless track, or None if they are random."""
    lengths = agent.evaluate()
    if not np.array_equal(agent.evaluate(), lengths):
        return None
    # One step more than the longest episode is enough to tell.
    step_limit = min(int(lengths.max()) + 1, agent.world["max_episode_steps"])
    return float(np.mean(agent.evaluate(x_threshold=UNREACHABLE_POSITION, max_episode_steps=step_limit) > lengths))


def find_critical_cell(run: Run, agent: Agent, score: float) -> CriticalCell | None:
    """Reverse the greedy action in each of the most visited cells, and return the best if it doubles the score."""
    config, task = run.config, get_probe_task(run.config)
    if config.family != "tabular" or LARGE_GAIN * score > min(config.max_episode_steps, MAX_PROBE_STEPS):
        return None
    edges, observations = config.edges, record_greedy_observations(agent, config, run.seed)
    cells, first_indices, counts = np.unique(
        discretize(observations, edges), axis=1, return_index=True, return_counts=True
    )

    def reverse_action(candidate: int) -> Agent:
        def select_actions(batch: Observations) -> NDArray[np.int64]:
            is_in_cell = (cells[:, candidate] == discretize(batch, edges).T).all(axis=1)
            return agent.act(batch) ^ is_in_cell  # type: ignore[no-any-return]

        return make_agent(select_actions, config, run.seed)

    # The cell is selected on other episodes than those that score it, which avoids selection bias.
    candidates = np.argsort(-counts, kind="stable")[:CANDIDATE_CELL_COUNT].tolist()
    best = max(candidates, key=lambda index: reverse_action(index).evaluate(PROBE_EPISODES, run.seed, **task).sum())
    reversed_score = float(reverse_action(best).evaluate(**task).mean())
    if reversed_score < LARGE_GAIN * score:
        return None
    values = agent.compute_action_values(observations[first_indices[best]])
    return CriticalCell(cells[:, best].tolist(), values.tolist(), reversed_score)
