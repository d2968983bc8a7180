"""Statistics over the observations of a run: its training's if the learner can replay that, or else its policy's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.analysis.diagnosis.result import BinHistogram
from fastcart.config.bins import DIMENSIONS, Edges
from fastcart.config.core import Config, uses_option
from fastcart.learners.agent import Agent, Observations
from fastcart.learners.evaluation import evaluate
from fastcart.utils.validation import validate_interval

NEAR_LIMIT_FRACTION = 0.75  # of the angle limit
PROBE_EPISODES = 20
MAX_PROBE_STEPS = 2000  # per episode. Probes call the policy from Python, so a long time limit is cut to this.
CELLS_PER_CHUNK = 2**20


def get_probe_task(config: Config) -> dict[str, Any]:
    """Return the task options of `config`, with the time limit capped at `MAX_PROBE_STEPS`."""
    return config.task | {"max_episode_steps": min(config.max_episode_steps, MAX_PROBE_STEPS)}


def record_greedy_observations(agent: Agent, config: Config, seed: int) -> Observations:
    """Return the observations of `PROBE_EPISODES` greedy episodes."""
    chunks = []

    def record_and_act(observations: Observations) -> NDArray[np.int64]:
        chunks.append(observations.copy())
        return agent.act(observations)  # type: ignore[no-any-return]

    evaluate(record_and_act, PROBE_EPISODES, seed, **get_probe_task(config))
    return np.concatenate(chunks)


def discretize(observations: Observations, edges: Edges) -> NDArray[np.intp]:
    """Return the bin indices, with one row per dimension."""
    return np.array(list(map(np.digitize, observations.T, edges, strict=True)))


def iter_cell_observations(edges: Edges) -> Iterator[Observations]:
    """Yield, in chunks, one observation inside each cell: the lowest float32 in each of its bins."""
    axis_values = []
    for axis_edges in edges:
        rounded = axis_edges.astype(np.float32)
        rounded_up = np.where(rounded < axis_edges, np.nextafter(rounded, np.float32(np.inf)), rounded)
        axis_values.append(np.r_[np.finfo(np.float32).min, rounded_up])
    shape = [len(values) for values in axis_values]
    for start in range(0, math.prod(shape), CELLS_PER_CHUNK):
        indices = np.unravel_index(np.arange(start, min(start + CELLS_PER_CHUNK, math.prod(shape))), shape)
        yield np.column_stack([values[index] for values, index in zip(axis_values, indices, strict=True)])


class ObservationCounter:
    """Accumulates bin counts and wrong-way pushes over chunks of observations.

    Args:
        config: The run's config.
        agent: Its agent, or None if that cannot act.
    """

    def __init__(self, config: Config, agent: Agent | None) -> None:
        self._config, self._agent = config, agent
        self._edges = config.edges if uses_option(config, "bins") else None
        self._bounds = np.transpose([validate_interval("bounds", bound) for bound in config.bounds])
        self._bin_counts = [np.zeros(len(axis_edges) + 1, np.int64) for axis_edges in self._edges or ()]
        self._outside_counts = np.zeros(4, np.int64)
        self._falling_count = self._wrong_action_count = 0
        self.observation_count = 0
        self.visited_cells = np.zeros(config.shape[:-1], np.bool_) if config.family == "tabular" else None

    def add_observations(self, observations: Observations) -> None:
        self.observation_count += len(observations)
        if self._edges is not None:
            bin_indices, (low, high) = discretize(observations, self._edges), self._bounds
            for counts, indices in zip(self._bin_counts, bin_indices, strict=True):
                counts += np.bincount(indices, minlength=len(counts))
            self._outside_counts += np.count_nonzero((observations < low) | (observations > high), axis=0)
            if self.visited_cells is not None:
                self.visited_cells[tuple(bin_indices)] = True
        theta, theta_dot = observations[:, 2], observations[:, 3]
        relative_angle = np.abs(theta) / self._config.theta_threshold_radians
        is_falling = (relative_angle > NEAR_LIMIT_FRACTION) & (relative_angle <= 1) & (theta * theta_dot > 0)
        if self._agent is not None and is_falling.any():
            actions = self._agent.act(observations[is_falling])
            self._falling_count += len(actions)
            self._wrong_action_count += int(np.count_nonzero(actions != (theta[is_falling] > 0)))

    def get_wrong_action_rate(self) -> float | None:
        return self._wrong_action_count / self._falling_count if self._falling_count else None

    def get_histograms(self) -> list[BinHistogram]:
        histograms = []
        for axis, counts in enumerate(self._bin_counts if self.observation_count else ()):
            has_bounds = isinstance(self._config.bins[axis], int) and len(counts) > 1
            outside = float(self._outside_counts[axis] / self.observation_count) if has_bounds else None
            histograms.append(BinHistogram(DIMENSIONS[axis], counts.tolist(), outside))
        return histograms
