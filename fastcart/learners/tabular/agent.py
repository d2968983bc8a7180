"""`TabularAgent`: a Q-table and its bins."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcart.config import bins as binning
from fastcart.config.core import Config, make_env_config
from fastcart.config.notation import FrozenArray
from fastcart.kernels.cartpole.binning import BinGrid, find_state_index
from fastcart.kernels.compiler import kernel
from fastcart.kernels.rl.exploration import select_greedy_action
from fastcart.learners.agent import Agent, Observations
from fastcart.learners.tabular.discretization import encode_grids
from fastcart.learners.tabular.evaluation import evaluate_policy
from fastcart.utils import validation


@kernel
def _select_greedy_actions(
    observations: Observations,
    q: NDArray[np.float64],
    axes: NDArray[Any],
    edges: NDArray[np.float32],
    actions: NDArray[np.int64],
) -> bool:
    """Fill in `actions`. Return whether no observation contains NaN, and the Q-values of all are finite."""
    is_valid = True
    for index in range(len(actions)):
        x, x_dot, theta, theta_dot = (
            observations[index, 0],
            observations[index, 1],
            observations[index, 2],
            observations[index, 3],
        )
        left_index = np.uint64(2 * find_state_index((x, x_dot, theta, theta_dot), BinGrid(axes, edges), 0))
        q_left, q_right = q[left_index], q[left_index + np.uint64(1)]
        actions[index] = select_greedy_action(q_left, q_right)
        is_valid &= (x == x) & (x_dot == x_dot) & (theta == theta) & (theta_dot == theta_dot)
        is_valid &= (abs(q_left) < np.inf) & (abs(q_right) < np.inf)
    return is_valid


class TabularAgent(Agent):
    """An agent that acts greedily on a Q-table. See `Agent` for the arguments."""

    family = "tabular"

    def __init__(
        self, q: ArrayLike, edges: Any, *, seed: int | None = None, eval_episodes: int = 100, **task: Any
    ) -> None:
        if not validation.is_sequence(edges) or not all(map(validation.is_sequence, edges)):
            raise validation.make_value_error("edges", "be four lists of interior edges", edges)
        bins = binning.validate_bins("edges", edges)
        values = np.array(FrozenArray.from_value("q", q))
        binning.validate_table_shape("q", values.shape, bins)
        config = make_env_config(task).replace(bins=bins, eval_episodes=eval_episodes)
        self._assign(values, config, validation.resolve_seed(seed))
        self._validate_parameters()

    @classmethod
    def from_training(cls, q: NDArray[np.float64], config: Config, seed: int) -> Self:
        """Return the agent of a run without validation, so that a diverged table can be inspected."""
        agent = cls.__new__(cls)
        agent._assign(q, config, seed)
        return agent

    def _assign(self, q: NDArray[np.float64], config: Config, seed: int) -> None:
        self._values, self._config, self._grid = q.ravel(), config, encode_grids([config])
        self.seed = seed

    @property
    def q(self) -> NDArray[np.float64]:
        """The Q-table. Changes made to it in place take effect."""
        return self._values.reshape(self._config.shape)

    @property
    def edges(self) -> binning.Edges:
        """The interior bin edges of each dimension."""
        return self._config.edges

    def _validate_parameters(self) -> None:
        if count := np.count_nonzero(~np.isfinite(self._values)):
            raise ValueError(f"q must be finite, but {count:,} of its {self._values.size:,} values are not")

    def _compute_values(self, observations: Observations) -> NDArray[np.float64]:
        values: NDArray[np.float64] = self.q[tuple(map(np.digitize, observations.T, self.edges, strict=True))]
        return values

    def _select_actions(self, observations: Observations) -> NDArray[np.int64]:
        actions = np.empty(len(observations), np.int64)
        if not _select_greedy_actions(observations, self._values, *self._grid, actions):
            self._validate_parameters()
            raise ValueError("observation must not contain NaN")
        return actions

    def _run_episodes(
        self, config: Config, seed: int, spawn_key: int, episode_count: int, on_progress: Callable[[int], None]
    ) -> NDArray[np.int32]:
        policy = select_greedy_action(self._values[::2], self._values[1::2])
        return evaluate_policy(policy, self._grid, config, seed, spawn_key, episode_count, on_progress)

    def _get_file_content(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        return {"q": self.q, **{f"edges_{axis}": row for axis, row in enumerate(self.edges)}}, {}

    def __repr__(self) -> str:
        bins = " x ".join(map(str, self._config.shape[:-1]))
        return f"<Agent with {bins} bins, time limit {self._config.max_episode_steps}, {self._config.arithmetic}>"
