"""`train`, and the `Run` that it returns."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config import notation, scores
from fastcart.config.core import Config
from fastcart.config.request import Source, resolve_config
from fastcart.learners.agent import Agent
from fastcart.learners.base import RunSet
from fastcart.training.driver import BatchTrainer
from fastcart.training.results import BatchResult
from fastcart.utils import validation
from fastcart.utils.progress import Progress
lazy from fastcart.analysis.diagnosis import Diagnosis, diagnose

COLUMN_WIDTH = 40  # characters, for a terminal of 80


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One finished training. `print(run)` shows its whole config.

    Attributes:
        config: All options.
        preset: The name of the preset or the function that the config started from.
        overrides: The options that the caller set.
        seed: The seed, also if it was drawn.
        lengths: The length of each finished training episode.
        episodes: The number of finished training episodes.
        steps: The number of training steps.
        falls: The number of training episodes that terminated.
        stopped: Whether the stop rule ended the training.
        diverged: Whether a reward or a learned value became NaN or infinite. Such a run has no score.
        checks: The score of each periodic evaluation, by the episodes before it, or by the steps with
            `check_every_steps`.
        check_steps: The number of steps in periodic evaluations.
        check_falls: The number of their episodes that terminated.
        score: The mean episode length in the final greedy evaluation.
        reached_limit: The fraction of those episodes that reached the time limit.
        solved: Whether the score is at least 95% of the time limit.
        auc: The mean, over the budget `total_timesteps`, of the length of the episode that each step belongs to.
    """

    config: Config
    preset: str | None
    overrides: tuple[str, ...]
    seed: int
    lengths: NDArray[np.int32]
    episodes: int
    steps: int
    falls: int
    stopped: bool
    diverged: bool
    checks: dict[int, float]
    check_steps: int
    check_falls: int
    score: float | None
    reached_limit: float | None
    solved: bool | None
    auc: float | None
    _agent: Agent | None
    _result: BatchResult

    @property
    def agent(self) -> Agent:
        """The greedy agent at the end of training, or at `kept_checkpoint`."""
        if self._agent is None:
            raise ValueError(f"this run has no agent, because the function {self.preset} returned no usable policy")
        return self._agent

    @property
    def kept_checkpoint(self) -> int | None:
        """The key in `checks` of the checkpoint that `keep_best` kept, or None."""
        if not self.checks or not self.config.keep_best or self.diverged:
            return None
        return max(reversed(self.checks), key=self.checks.__getitem__)

    @property
    def verdict(self) -> str:
        """The final evaluation in a few words."""
        if self.diverged:
            return "diverged to NaN or infinity, so it has no score"
        if self.score is None:
            return "not evaluated"
        return scores.format_verdict(self.score, self.config.eval_config.max_episode_steps)

    def diagnose(self) -> Diagnosis:
        """Explain why the run did or did not learn. This may replay the training.

        Returns:
            Measurements and findings, which print as a short report.
        """
        return diagnose(self)

    def describe_config(self) -> str:
        """Format the whole config.

        Returns:
            Two options a line where they fit, with a star on each override.
        """
        options = self.config.options
        options |= options.pop("keywords", None) or {}
        overridden = {name.partition(".")[0] for name in self.overrides}
        lines: list[str] = []
        for name, value in options.items():
            entry = f"{'*' if name in overridden else ' '} {name} = {notation.format_value(value)}"
            if lines and max(len(lines[-1]), len(entry)) < COLUMN_WIDTH:
                entry = lines.pop().ljust(COLUMN_WIDTH) + entry
            lines.append(entry)
        return "\n".join([f"{self.preset or 'config'}{' with overrides (*)' if self.overrides else ''}:", *lines])

    def __repr__(self) -> str:
        name = " ".join([self.preset or self.config.algorithm, *(f"+{name}" for name in self.overrides)])
        return f"<Run {name}, seed {self.seed}: {self.episodes:,} episodes, {self.steps:,} steps, {self.verdict}>"

    def __str__(self) -> str:
        return f"{self!r}\n{self.describe_config()}"


_SCALAR_FIELDS = [
    field.name
    for field in dataclasses.fields(BatchResult)
    if field.name in Run.__dataclass_fields__ and field.name not in ("lengths", "checks")
]


def train(config: Source = None, *, seed: int | None = None, progress: bool | None = None, **overrides: Any) -> Run:
    """Train one agent and evaluate it.

    Args:
        config: A preset's name, a `Config`, or a function `(seed, **keywords)` that returns its episode lengths and a
            policy. The default is the preset of the requested `algorithm`'s family, which is `stable` without one.
        seed: From 0 to 2**63 - 1. If omitted, one is drawn and recorded in the run.
        progress: Whether long work shows a progress bar. By default it does in a terminal or a notebook.
        **overrides: Options of `Config`, or the function's keywords.

    Returns:
        The run, with its totals, its score and its agent.

    Raises:
        ValueError: If an option is unknown, invalid or without effect.
    """
    (config, preset), seed = resolve_config(config, overrides), validation.resolve_seed(seed)
    trainer = BatchTrainer(RunSet.from_run(config, seed), keep_agents=True)
    budget, unit = (config.max_episodes, "episodes") if config.max_episodes else (config.total_timesteps or 1, "steps")
    with Progress(budget, unit, progress) as bar:
        result = trainer.train(lambda: bar.poll(lambda: budget * trainer.get_progress()))
    fields = {name: getattr(result, name).item() for name in _SCALAR_FIELDS}
    fields = {name: None if math.isnan(value) else value for name, value in fields.items()}
    if not result.evaluated[0]:
        fields["solved"] = None
    check_keys = result.checks["step" if config.check_every_steps else "episode"].tolist()
    agent = trainer.batch.get_agent(0)
    if agent is not None and config.eval_task:
        agent._config = config.eval_config  # So that `evaluate()` replays the episodes behind the score.
    return Run(
        config=config,
        preset=preset,
        overrides=tuple(overrides),
        seed=seed,
        lengths=result.lengths,
        checks=dict(zip(check_keys, result.checks["score"].tolist(), strict=True)),
        _agent=agent,
        _result=result,
        **fields,
    )
