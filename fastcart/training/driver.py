"""Train a batch of any family: periodic evaluation, keep-best, `CheckScore` and the final score."""

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config, derive_config
from fastcart.config.scores import is_solved
from fastcart.config.stopping import CheckScore, compute_min_steps
from fastcart.learners.base import (
    NEVER,
    EvaluationRequest,
    Floats,
    Ints,
    PausePoints,
    ProgressCallback,
    RunSet,
    SpawnKey,
    get_learner,
)
from fastcart.training.results import CHECK, BatchResult, compute_auc, take_segments


def _merge_eval_tasks(rows: RunSet) -> tuple[RunSet, Ints]:
    """Return the distinct trainings among runs that may differ only in `eval_task`, and the training of each."""
    if all(config.eval_task is None for config in rows.configs):
        return rows, np.arange(len(rows.seeds))
    indices: dict[Config, int] = {}
    config_indices = rows.expand(lambda c: indices.setdefault(derive_config(c, {"eval_task": None}), len(indices)))
    distinct, run_indices = np.unique(np.stack([config_indices, rows.seeds]), axis=1, return_inverse=True)
    return RunSet(list(indices), distinct[0].copy(), distinct[1].copy()), run_indices


def _get_passing_steps(config: Config) -> int:
    if not isinstance(config.stop, CheckScore):
        return NEVER
    return compute_min_steps(config.stop.share, config.check_episodes * config.max_episode_steps)


class BatchTrainer:
    """Trains and scores runs whose configs have one batch key.

    Attributes:
        batch: The learner's batch, with one run for all rows that differ only in `eval_task`.
    """

    def __init__(self, rows: RunSet, keep_agents: bool = False) -> None:
        self._rows, self._config = rows, rows.configs[0]
        self._runs, self._run_indices = _merge_eval_tasks(rows)
        self.batch = get_learner(self._config.family).create_batch(self._runs, keep_agents)
        run_count = len(self._runs.seeds)
        self._check_steps, self._check_falls = np.zeros(run_count, np.int64), np.zeros(run_count, np.int64)
        self._passed_check = np.zeros(run_count, np.bool_)
        self._scores, self._reached_limit = np.full((2, len(rows.seeds)), np.nan)
        self._solved = np.zeros(len(rows.seeds), np.bool_)
        self._checks: list[NDArray[np.void]] = []
        self._checked_runs: list[Ints] = []

    def get_progress(self) -> float:
        """Return how many rows are trained, counting the used fraction of each unfinished one's budget."""
        stats = self.batch.get_training_stats()
        by_episodes = stats.episodes / self._runs.expand(lambda config: config.max_episodes or NEVER)
        by_steps = stats.steps / self._runs.expand(lambda config: config.total_timesteps or NEVER)
        fractions = np.where(stats.finished | self._passed_check, 1, np.maximum(by_episodes, by_steps))
        return float(fractions[self._run_indices].sum())

    def train(self, on_progress: ProgressCallback = lambda: None) -> BatchResult:
        """Train every run to its end, and score it."""
        run_count, group_size = len(self._runs.seeds), self.batch.max_unscored_runs
        for first in range(0, run_count, group_size):
            run_indices = np.arange(first, min(first + group_size, run_count))
            if self._config.has_checks:
                self._train_with_checks(run_indices, on_progress)
            else:
                never = np.full(len(run_indices), NEVER)
                self.batch.train_until(run_indices, PausePoints(never, never), on_progress)
            if self._config.eval_episodes:
                is_trained = (self._run_indices >= first) & (self._run_indices <= run_indices[-1])
                self._score_rows(is_trained.nonzero()[0], on_progress)
        return self._collect_results()

    def _train_with_checks(self, run_indices: Ints, on_progress: ProgressCallback) -> None:
        """Evaluate each run at every multiple of the interval, and at its end."""
        config, batch, active = self._config, self.batch, run_indices
        episode_interval, step_interval = config.check_every or NEVER, config.check_every_steps or NEVER
        best_steps, passing_steps = np.zeros_like(self._check_steps), self._runs.expand(_get_passing_steps)
        stats = batch.get_training_stats()
        while len(active):
            pause_at = PausePoints(
                episodes=(stats.episodes[active] // episode_interval + 1) * episode_interval,
                steps=(stats.steps[active] // step_interval + 1) * step_interval,
            )
            batch.train_until(active, pause_at, on_progress)
            stats = batch.get_training_stats()
            request = EvaluationRequest(self._runs.select(active), SpawnKey.CHECKS, config.check_episodes)
            evaluation = batch.evaluate_policies(active, request, on_progress)
            self._check_steps[active] += evaluation.steps
            self._check_falls[active] += evaluation.falls

            is_finite = ~stats.diverged[active]
            checked, steps = active[is_finite], evaluation.steps[is_finite]
            self._record_checks(checked, stats.episodes[checked], stats.steps[checked], steps / config.check_episodes)
            self._passed_check[checked] = steps >= passing_steps[checked]
            if config.keep_best:
                improved = steps >= best_steps[checked]  # Of equal scores, the later has learned more.
                best_steps[checked[improved]] = steps[improved]
                batch.save_checkpoints(checked[improved])
            active = active[~(stats.finished | self._passed_check)[active]]
        if config.keep_best:
            batch.restore_checkpoints(run_indices[~stats.diverged[run_indices]])

    def _record_checks(self, run_indices: Ints, episodes: Ints, steps: Ints, scores: Floats) -> None:
        checks = np.empty(len(run_indices), CHECK)
        checks["episode"], checks["step"], checks["score"] = episodes, steps, scores
        checks["coverage"] = self.batch.get_coverage(run_indices)
        self._checks.append(checks)
        self._checked_runs.append(run_indices)

    def _score_rows(self, row_indices: Ints, on_progress: ProgressCallback) -> None:
        """Evaluate the policies of these rows, with one request for each `eval_task`."""
        rows, episode_count = self._rows.select(row_indices), self._config.eval_episodes
        groups: dict[object, list[int]] = {}
        for index in sorted(set(rows.config_indices.tolist())):
            groups.setdefault(rows.configs[index].eval_task, []).append(index)
        for config_indices in groups.values():
            is_member = np.isin(rows.config_indices, config_indices) if len(groups) > 1 else slice(None)
            tasks = RunSet(
                [rows.configs[index].eval_config for index in config_indices],
                np.array(config_indices).searchsorted(rows.config_indices[is_member]),
                rows.seeds[is_member],
            )
            selected, request = row_indices[is_member], EvaluationRequest(tasks, SpawnKey.EVALUATION, episode_count)
            evaluation = self.batch.evaluate_policies(self._run_indices[selected], request, on_progress)
            divisors = np.where(evaluation.steps > 0, episode_count, np.nan)  # A run without a policy has no steps.
            self._scores[selected] = scores = evaluation.steps / divisors
            self._reached_limit[selected] = evaluation.limit_count / divisors
            self._solved[selected] = is_solved(scores, tasks.expand(lambda config: config.max_episode_steps))

    def _collect_checks(self) -> tuple[NDArray[np.void], Ints]:
        """Return the records of all periodic evaluations, ordered by run, and their number for each run."""
        run_count = len(self._runs.seeds)
        if not self._checks:
            return np.empty(0, CHECK), np.zeros(run_count, np.int64)
        checked_runs = np.concatenate(self._checked_runs)
        checks = np.concatenate(self._checks)[checked_runs.argsort(kind="stable")]
        return checks, np.bincount(checked_runs, minlength=run_count)

    def _collect_results(self) -> BatchResult:
        stats, runs = self.batch.get_training_stats(), self._run_indices
        diverged = stats.diverged[runs]
        checks, check_counts = self._collect_checks()
        lengths = self.batch.get_episode_lengths()
        if self._runs is not self._rows:
            lengths, checks = take_segments(lengths, stats.episodes, runs), take_segments(checks, check_counts, runs)
        result = BatchResult(
            episodes=stats.episodes[runs],
            steps=stats.steps[runs],
            falls=stats.falls[runs],
            stopped=(stats.stopped | self._passed_check)[runs],
            diverged=diverged,
            check_steps=self._check_steps[runs],
            check_falls=self._check_falls[runs],
            score=np.where(diverged, np.nan, self._scores),
            reached_limit=np.where(diverged, np.nan, self._reached_limit),
            solved=self._solved & ~diverged,
            auc=np.empty(0),
            evaluated=(~np.isnan(self._scores) | diverged) & (self._config.eval_episodes > 0),
            check_counts=check_counts[runs],
            lengths=lengths,
            checks=checks,
        )
        result.auc = compute_auc(self._rows, result)
        return result
