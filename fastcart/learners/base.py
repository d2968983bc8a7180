"""The interface between a family of learners and the rest of fastcart. This module imports no Numba."""

import enum
import importlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config, get_batch_key

type Ints = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type Floats = NDArray[np.float64]
# A batch calls it every few tens of milliseconds. It may raise, which cancels the work.
type ProgressCallback = Callable[[], None]

NEVER = 2**62  # an episode or step count that no run reaches


class SpawnKey(enum.IntEnum):
    """The random streams of a seed, as spawn keys of NumPy's `SeedSequence`."""

    RESETS = -1  # no spawn key: the stream of `env.reset(seed=seed)`
    EXPLORATION = 0
    INITIALIZATION = 1
    CHECKS = 2
    EVALUATION = 3
    SAMPLING = 4  # of minibatches


class BatchLimits(NamedTuple):
    """What a scheduler needs to size the batches of a config."""

    lane_count: int  # runs that train side by side; fewer leave the hardware idle
    max_runs: int  # in one batch, as memory allows
    max_bytes: int  # that a batch of `max_runs` may take
    seconds_per_run: float | None  # a rough upper estimate for a run in a full batch; None if unknown
    holds_gil: bool = False  # Threads cannot train such batches in parallel.


class RunSet(NamedTuple):
    """Several runs. Run `i` has `configs[config_indices[i]]` and `seeds[i]`."""

    configs: Sequence[Config]
    config_indices: Ints
    seeds: Ints

    @classmethod
    def from_run(cls, config: Config, seed: int) -> RunSet:
        return cls([config], np.zeros(1, np.int64), np.array([seed], np.int64))

    def select(self, run_indices: Ints) -> RunSet:
        return RunSet(self.configs, self.config_indices[run_indices], self.seeds[run_indices])

    def expand(self, get_value: Callable[[Config], Any]) -> NDArray[Any]:
        """Return a value of each run's config."""
        return np.array([get_value(config) for config in self.configs])[self.config_indices]


class PausePoints(NamedTuple):
    """For each of some runs, the totals at which it pauses, whichever comes first. `NEVER` disables one."""

    episodes: Ints
    steps: Ints


class TrainingStats(NamedTuple):
    """The totals of each run so far."""

    episodes: Ints  # finished ones
    steps: Ints  # including those of an unfinished episode
    falls: Ints
    stopped: Flags  # by `Streak` or `RollingMean`; the driver applies `CheckScore`
    diverged: Flags
    finished: Flags  # It cannot train further: it stopped, used its budget, or gave up after diverging.


class EvaluationRequest(NamedTuple):
    """Greedy episodes for some policies. Each plays the task of its config, from the start states of its seed."""

    runs: RunSet  # an entry per policy. All configs have the same arithmetic and integrator.
    spawn_key: int
    episode_count: int


class EvaluationResult(NamedTuple):
    """The totals of each policy's episodes. All are 0 for a run that has no policy."""

    steps: Ints
    falls: Ints
    limit_count: Ints  # episodes that lasted to the time limit, even if they fell on that step


class TrainingBatch(Protocol):
    """The runs of one batch. It owns their memory."""

    max_unscored_runs: int = NEVER  # The driver scores the runs in groups of this size, before it trains the next.

    def train_until(self, run_indices: Ints, pause_at: PausePoints, on_progress: ProgressCallback) -> None:
        """Train these runs until each finishes or reaches its pause point. A pause never changes a result."""

    def get_training_stats(self) -> TrainingStats:
        """Return the totals of all runs. It may be called from another thread during training, for progress."""

    def get_episode_lengths(self) -> NDArray[np.int32]:
        """Return the lengths of the finished training episodes of all runs, concatenated."""

    def evaluate_policies(
        self, run_indices: Ints, request: EvaluationRequest, on_progress: ProgressCallback
    ) -> EvaluationResult:
        """Play the current greedy policies of these runs. `request.runs` has an entry for each."""

    def save_checkpoints(self, run_indices: Ints) -> None:
        """Store the current policies of these runs, replacing their earlier checkpoints."""

    def restore_checkpoints(self, run_indices: Ints) -> None:
        """Make the checkpoints of these finished runs their current policies and agents."""

    def get_agent(self, run_index: int) -> Any:
        """Return a run's `Agent`, or None if it has none. The batch must have been created with `keep_agents`."""

    def get_coverage(self, run_indices: Ints) -> Floats:
        """Return the fraction of its states that each run has visited, or NaN without a table."""
        return np.full(len(run_indices), np.nan)


class Learner(Protocol):
    """A family of learners. Its package exports one instance as `LEARNER`."""

    results_version: int  # Increment it with any change to what a config and a seed give.

    def get_batch_key(self, config: Config) -> Hashable:
        """Return a key that is equal for configs whose runs can share a batch."""
        return get_batch_key(config)

    def get_batch_limits(self, config: Config) -> BatchLimits:
        """Return the limits of a batch in which this is the most expensive config."""

    def create_batch(self, runs: RunSet, keep_agents: bool) -> TrainingBatch:
        """Allocate runs whose configs have one batch key. Without `keep_agents`, only their policies are needed."""

    def restore_agent(self, arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> Any:
        """Return the `Agent` of an agent file, after validating both arguments."""

    def replay_observations(self, config: Config, seed: int, step_count: int) -> Iterator[NDArray[np.float32]]:
        """Train a run again for `step_count` steps, and yield its observations in chunks, if the family can."""
        yield from ()


def import_family(family: str) -> ModuleType:
    """Import the package of a `Config.family`. The others stay unloaded, which keeps the start quick."""
    return importlib.import_module(f"fastcart.learners.{family}")


def get_learner(family: str) -> Learner:
    learner: Learner = import_family(family).LEARNER
    return learner


def summarize_episodes(lengths: NDArray[np.int32], falls: Ints, max_episode_steps: Ints) -> EvaluationResult:
    """Return the totals of episode lengths that are indexed by policy and episode."""
    limit_count = np.count_nonzero(lengths == max_episode_steps[:, None], axis=1)
    return EvaluationResult(lengths.sum(axis=1, dtype=np.int64), falls, limit_count)
