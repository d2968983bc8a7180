"""`Agent`: the base class of the agents of all families."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcart.config.core import Config, make_env_config
from fastcart.config.training import MAX_EVAL_EPISODES
from fastcart.learners import agent_file
from fastcart.learners.base import SpawnKey, import_family
from fastcart.learners.episodes import draw_start_states, run_episodes
from fastcart.utils import validation
from fastcart.utils.files import PathLike
from fastcart.utils.progress import Progress

DEFAULT_EVAL_EPISODES = 100

type Observations = NDArray[np.float32]  # C-contiguous and writeable, of shape (n, 4)


class Agent:
    """A greedy policy, with the task and the random stream on which it is scored.

    `run.agent` and `Agent.load` give an agent of any family. Calling the class makes a tabular one.

    Args:
        q: The Q-table, of shape `(*bin counts, 2)`. Dropped dimensions may be left out.
        edges: The interior bin edges of each of the four dimensions. An empty list drops one.
        seed: The seed whose evaluation stream `evaluate()` plays. If omitted, one is drawn.
        eval_episodes: How many episodes `evaluate()` plays.
        **task: The time limit, the arithmetic and the physics, as in `Config`.

    Raises:
        ValueError: If an argument is invalid, or the shape of `q` does not match `edges`.
    """

    family: ClassVar[str]
    seed: int
    _config: Config  # Its task options and `eval_episodes` define the evaluation.

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        agent: Self = object.__new__(import_family("tabular").TabularAgent if cls is Agent else cls)
        return agent

    def __init__(
        self, q: ArrayLike, edges: Any, *, seed: int | None = None, eval_episodes: int = 100, **task: Any
    ) -> None:
        """This only declares the signature: `__new__` selects the tabular subclass, which implements it."""

    @property
    def world(self) -> dict[str, Any]:
        """The time limit, the arithmetic and the physics, as keywords for `Agent` or `evaluate`."""
        return self._config.task

    def act(self, observation: ArrayLike) -> Any:
        """Select the greedy action. Equal values select 0, a push to the left.

        Args:
            observation: One observation, or an array of shape `(..., 4)`.

        Returns:
            An int for one observation, and otherwise an int64 array without the last axis.

        Raises:
            ValueError: If the observation has another shape or contains NaN, or the agent diverged.
        """
        observations = _convert_observations(observation)
        actions = self._select_actions(observations.reshape(-1, 4))
        return actions.reshape(observations.shape[:-1]) if observations.ndim > 1 else actions.item()

    def compute_action_values(self, observation: ArrayLike) -> NDArray[np.float64]:
        """Compute what the agent maximizes: Q-values, or the logits of a policy network.

        Args:
            observation: One observation, or an array of shape `(..., 4)`.

        Returns:
            An array of shape `(..., 2)`, with the values of a push to the left and to the right.

        Raises:
            ValueError: If the observation has another shape.
        """
        observations = _convert_observations(observation)
        return self._compute_values(observations.reshape(-1, 4)).reshape(*observations.shape[:-1], 2)

    def evaluate(
        self, episodes: int | None = None, seed: int | None = None, *, progress: bool | None = None, **task: Any
    ) -> NDArray[np.int32]:
        """Play greedy episodes. With no arguments, these are the episodes behind the run's score.

        Args:
            episodes: How many to play.
            seed: The start states are those of `env.reset(seed=seed)` and the `env.reset()` calls after it.
            progress: Whether long work shows a progress bar. By default it does in a terminal or a notebook.
            **task: Task options that override the agent's own, such as `length=1.0`.

        Returns:
            The length of each episode.

        Raises:
            ValueError: If an argument is invalid, or the agent diverged.
        """
        self._validate_parameters()
        episodes = self._eval_episodes if episodes is None else episodes
        episode_count = validation.validate_int("episodes", episodes, 1, MAX_EVAL_EPISODES)
        config = make_env_config(task, self._config) if task else self._config
        spawn_key = SpawnKey.EVALUATION if seed is None else SpawnKey.RESETS
        seed = self.seed if seed is None else validation.resolve_seed(seed)
        with Progress(episode_count, "episodes", progress) as bar:
            return self._run_episodes(config, seed, spawn_key, episode_count, bar.update)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the agent atomically, as a NumPy archive.

        Args:
            path: The file, whose name must end in `.npz`. An agent file there is replaced.
            overwrite: Whether to replace any other file there.

        Raises:
            ValueError: If `path` holds an unrelated file, or the agent diverged.
            OSError: If writing fails.
        """
        agent_file.check_agent_path(path, overwrite)
        self._validate_parameters()
        arrays, settings = self._get_file_content()
        settings = {"seed": self.seed, "eval_episodes": self._eval_episodes, **self.world, **settings}
        agent_file.write_agent_file(path, self.family, arrays, settings)

    @staticmethod
    def load(path: PathLike) -> Agent:
        """Read a file that `save` wrote, for any family.

        Args:
            path: The file.

        Returns:
            The agent.

        Raises:
            ValueError: If the file is damaged, or is from a later release.
            OSError: If it cannot be read.
        """
        agent: Agent = agent_file.read_agent_file(path)
        return agent

    @property
    def _eval_episodes(self) -> int:
        return self._config.eval_episodes or DEFAULT_EVAL_EPISODES

    # A family implements `_compute_values` or `_select_actions`, and overrides the rest as it needs.

    def _compute_values(self, observations: Observations) -> NDArray[np.float64]:
        return np.eye(2)[self._select_actions(observations)]

    def _select_actions(self, observations: Observations) -> NDArray[np.int64]:
        values = self._compute_values(observations)
        if np.isnan(observations).any() or not np.isfinite(values).all():
            self._validate_parameters()
            raise ValueError("observation must contain only finite numbers")
        return (values[:, 1] > values[:, 0]).astype(np.int64)

    def _run_episodes(
        self, config: Config, seed: int, spawn_key: int, episode_count: int, on_progress: Callable[[int], None]
    ) -> NDArray[np.int32]:
        """Return the lengths of greedy episodes. `on_progress` takes the number that have finished."""
        states = draw_start_states(config, seed, spawn_key, episode_count)
        return run_episodes(self._select_actions, config, states, lambda: None)

    def _validate_parameters(self) -> None:
        """Raise `ValueError` if a learned parameter is not finite."""

    def _get_file_content(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Return the arrays and the further settings from which `Learner.restore_agent` rebuilds the agent."""
        raise ValueError("this agent's policy is a Python function, which an agent file cannot store")


def _convert_observations(observation: ArrayLike) -> NDArray[np.float32]:
    try:
        observations = np.asarray(observation, np.float32, order="C")
    except TypeError, ValueError:  # Most often the pair that `env.reset()` returns.
        raise validation.make_value_error(
            "observation", "be an array of numbers, without the info", observation
        ) from None
    if observations.shape[-1:] != (4,):
        raise validation.make_value_error("the shape of observation", "be (4,) or (n, 4)", observations.shape)
    return observations if observations.flags.writeable else observations.copy()  # A kernel has one signature.
