"""What counts as solved."""

from typing import Any


def is_solved(score: Any, max_episode_steps: Any) -> Any:
    """Return whether a score, or each of an array, is at least 95% of the time limit: Gymnasium's 475 of 500."""
    return score >= 19 * max_episode_steps / 20


def format_verdict(score: float, max_episode_steps: int) -> str:
    verdict = "solved" if is_solved(score, max_episode_steps) else "not solved"
    return f"score {score:,.2f} of {max_episode_steps:,}, {verdict}"
