"""A user's function as a learner."""

import traceback
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config import notation
from fastcart.config.core import ENV_OPTIONS, Config
from fastcart.learners.base import (
    BatchLimits,
    EvaluationRequest,
    EvaluationResult,
    Ints,
    Learner,
    PausePoints,
    ProgressCallback,
    RunSet,
    TrainingBatch,
    TrainingStats,
    summarize_episodes,
)
from fastcart.utils import validation
lazy from fastcart.learners.agent import Agent
lazy from fastcart.learners.evaluation import make_agent

MAX_BATCH_RUNS = 4096
PASSED_OPTIONS = (*ENV_OPTIONS, "total_timesteps", "eval_episodes")  # to a function whose signature names them
BATCH_BYTES = 2**28  # a guess at a worker process with its imports


def _get_arguments(config: Config) -> dict[str, Any]:
    """Return the function's keywords, and the options that its signature names."""
    assert config.function
    options = {name: getattr(config, name) for name in config.function.parameters if name in PASSED_OPTIONS}
    # Numba cannot type a subclass of `str`.
    options = {name: str(value) if isinstance(value, str) else value for name, value in options.items()}
    return {**(config.keywords or {}), **options}


def _validate_lengths(values: Any, max_episode_steps: int) -> NDArray[np.int32]:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "iuf" or (array.dtype.kind == "f" and (array % 1 != 0).any()):
        raise validation.make_value_error("the episode lengths", "be a list of step counts", values)
    # On a short array, `argmin` takes a third of the time of `min`.
    if len(array) and not 1 <= array[array.argmin()] <= array[array.argmax()] <= max_episode_steps:
        raise ValueError(
            f"the episode lengths must lie between 1 and max_episode_steps={max_episode_steps:,}, but run from "
            f"{array.min():g} to {array.max():g}; return only episodes that were played, and set max_episode_steps "
            "to the function's time limit"
        )
    return array.astype(np.int32)


def _is_diverged(policy: Any) -> bool:
    return isinstance(policy, tuple) and len(policy) == 2 and not np.isfinite(policy[0]).all()


class FunctionBatch(TrainingBatch):
    """Calls the function once per run."""

    def __init__(self, runs: RunSet, keep_agents: bool) -> None:
        function = runs.configs[0].function
        if function is None or function.callable is None:
            raise ValueError(f"this config stores only the name of {function}; pass the function itself to train it")
        self._function, self._runs = function.callable, runs
        self._arguments = list(map(_get_arguments, runs.configs))
        self._keeps_agent = keep_agents or runs.configs[0].eval_episodes > 0
        run_count = len(runs.seeds)
        if self._keeps_agent:  # A policy may refer to state that the next call overwrites, such as a global table.
            self.max_unscored_runs = 1
        self._agent: Agent | None = None  # of the latest run
        self._lengths = [np.empty(0, np.int32)] * run_count
        self._stats = TrainingStats._make([*np.zeros((3, run_count), np.int64), *np.zeros((3, run_count), np.bool_)])

    def train_until(self, run_indices: Ints, pause_at: PausePoints, on_progress: ProgressCallback) -> None:
        for index in run_indices.tolist():
            on_progress()
            try:
                self._train_run(index)
            except Exception as error:
                raise self._make_run_error(index, error) from error

    def _train_run(self, index: int) -> None:
        config_index, seed, stats = self._runs.config_indices[index], int(self._runs.seeds[index]), self._stats
        config, result = self._runs.configs[config_index], self._function(seed, **self._arguments[config_index])
        if not isinstance(result, tuple) or len(result) != 2:
            raise validation.make_value_error("the result", "be a pair (episode_lengths, policy)", result)
        lengths, policy = _validate_lengths(result[0], config.max_episode_steps), result[1]
        steps = lengths.sum()
        if config.total_timesteps is not None and steps > config.total_timesteps:
            steps = config.total_timesteps
            lengths = lengths[: np.searchsorted(lengths.cumsum(), steps, "right")]
        self._lengths[index], stats.episodes[index], stats.steps[index] = lengths, len(lengths), steps
        stats.falls[index] = np.count_nonzero(lengths < config.max_episode_steps)
        stats.diverged[index], stats.finished[index] = _is_diverged(policy), True
        has_agent = self._keeps_agent and policy is not None and not stats.diverged[index]
        self._agent = make_agent(policy, config, seed) if has_agent else None

    def _make_run_error(self, index: int, error: Exception) -> ValueError:
        """Return an error that names the failed call, and the line in the function's module."""
        config_index = self._runs.config_indices[index]
        function = self._runs.configs[config_index].function
        assert function
        arguments = {"seed": self._runs.seeds[index], **self._arguments[config_index]}
        call = ", ".join(f"{name}={notation.format_value(value)}" for name, value in arguments.items())
        location = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__name__") == function.name.partition(":")[0]:
                location = f" at {frame.f_code.co_filename}:{line}"
        return ValueError(f"{function.short_name}({call}) failed{location} with {type(error).__name__}: {error}")

    def get_training_stats(self) -> TrainingStats:
        return self._stats

    def get_episode_lengths(self) -> NDArray[np.int32]:
        return np.concatenate(self._lengths)

    def evaluate_policies(
        self, run_indices: Ints, request: EvaluationRequest, on_progress: ProgressCallback
    ) -> EvaluationResult:
        (index,), config = run_indices, request.runs.configs[request.runs.config_indices[0]]
        lengths = np.zeros((1, request.episode_count), np.int32)
        if self._agent is not None:
            try:
                lengths[0] = self._agent.evaluate(request.episode_count, progress=False, **config.task)
            except Exception as error:
                raise self._make_run_error(index, error) from error
        limits = np.array([config.max_episode_steps])
        return summarize_episodes(lengths, np.count_nonzero((lengths > 0) & (lengths < limits), axis=1), limits)

    def get_agent(self, run_index: int) -> Agent | None:
        return self._agent

    # A function has no periodic evaluations, so it has no checkpoints.

    def save_checkpoints(self, run_indices: Ints) -> None:
        pass

    def restore_checkpoints(self, run_indices: Ints) -> None:
        pass


class FunctionLearner(Learner):
    results_version = 1

    def get_batch_limits(self, config: Config) -> BatchLimits:
        assert config.function
        releases_gil = getattr(config.function.callable, "targetoptions", {}).get("nogil", False)
        return BatchLimits(
            lane_count=1,
            max_runs=MAX_BATCH_RUNS,
            max_bytes=BATCH_BYTES,
            seconds_per_run=None,
            holds_gil=not releases_gil,
        )

    def create_batch(self, runs: RunSet, keep_agents: bool) -> FunctionBatch:
        return FunctionBatch(runs, keep_agents)

    def restore_agent(self, arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> Agent:
        raise ValueError("an agent file cannot contain a function")


LEARNER = FunctionLearner()
