"""`TileCodingAgent`: weights, and the tilings that they belong to."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fastcart.config.bins import Bins, Bounds
from fastcart.config.core import Config, make_env_config
from fastcart.config.tile_coding import get_weights_shape
from fastcart.learners.agent import Agent, Observations
from fastcart.learners.base import EvaluationRequest, Floats, RunSet
from fastcart.learners.tile_coding.policy import Policies, fill_action_values, make_policies, play_policies
from fastcart.learners.tile_coding.tiles import encode_grids, view_weights
from fastcart.utils import validation

TILING_OPTIONS = ("tilings", "bins", "bounds")


class TileCodingAgent(Agent):
    """An agent that acts greedily on the sums of its active tiles' weights. `train` and `Agent.load` create one."""

    family = "tile_coding"

    def __init__(self, weights: Floats, config: Config, seed: int) -> None:
        self._flat_weights, self._config, self.seed = np.empty(weights.size), config, seed
        self.weights[...] = weights
        self._grids = encode_grids([config])

    @property
    def weights(self) -> Floats:
        """The weights, by tiling, the four tile coordinates and action. Changes made in place take effect."""
        return view_weights(self._flat_weights, self._config)

    @property
    def tilings(self) -> int:
        """The number of tilings."""
        return cast(int, self._config.tilings)

    @property
    def bins(self) -> Bins:
        """The number of tile widths that `bounds` spans in each dimension."""
        return self._config.bins

    @property
    def bounds(self) -> Bounds:
        """The range that is tiled in each dimension."""
        return self._config.bounds

    def _make_policies(self) -> Policies:
        return make_policies(self._flat_weights, self._grids, self.tilings)

    def _validate_parameters(self) -> None:
        if count := np.count_nonzero(~np.isfinite(self._flat_weights)):
            raise ValueError(
                f"weights must be finite, but {count:,} of their {self._flat_weights.size:,} values are not"
            )

    def _compute_values(self, observations: Observations) -> Floats:
        values = np.empty((len(observations), 2))
        fill_action_values(self._make_policies(), observations, values.ravel())
        return values

    def _run_episodes(
        self, config: Config, seed: int, spawn_key: int, episode_count: int, on_progress: Callable[[int], None]
    ) -> NDArray[np.int32]:
        request = EvaluationRequest(RunSet.from_run(config, seed), spawn_key, episode_count)
        episodes = play_policies(self._make_policies(), np.zeros(1, np.int64), request, on_progress)
        lengths: NDArray[np.int32] = episodes.lengths[0]
        return lengths

    def _get_file_content(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        options = self._config.options
        return {"weights": self.weights}, {name: options[name] for name in TILING_OPTIONS if name in options}

    def __repr__(self) -> str:
        tilings = f"{self.tilings} tilings of {' x '.join(map(str, self.bins))} bins"
        return f"<Agent with {tilings}, time limit {self._config.max_episode_steps}, {self._config.arithmetic}>"


def restore_agent(arrays: Mapping[str, NDArray[Any]], settings: Mapping[str, Any]) -> TileCodingAgent:
    """Return the agent of a file, after validating that its weights fit its tilings."""
    task = dict(settings)
    seed = validation.resolve_seed(task.pop("seed"))
    options = {name: task.pop(name) for name in (*TILING_OPTIONS, "eval_episodes") if name in task}
    config, weights = make_env_config(task).replace(**options), arrays["weights"]
    if config.tilings is None:
        raise ValueError("the settings of a tile-coding agent must include tilings")
    if weights.dtype != np.float64 or weights.shape != get_weights_shape(config):
        requirement = f"be float64 with the shape {get_weights_shape(config)}"
        raise validation.make_value_error("weights", requirement, (weights.dtype.name, weights.shape))
    agent = TileCodingAgent(weights, config, seed)
    agent._validate_parameters()
    return agent
