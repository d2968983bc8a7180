"""Plain Python over Gymnasium. Bins and tables use Python's own types, which beat NumPy on single values."""

import math
import random
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from .recipe import NEVER, Recipe

type Table = list[list[float]]


def train(recipe: Recipe, seeds: int) -> NDArray[np.int32]:
    """Return episode lengths of shape (seeds, episodes), zero after a stop."""
    lengths = np.zeros((seeds, len(recipe.epsilon)), np.int32)
    window, mean = recipe.stop or NEVER
    for seed, row in enumerate(lengths):
        for episode_count, length in enumerate(_iter_episodes(recipe, seed), start=1):
            row[episode_count - 1] = length
            if episode_count >= window and row[episode_count - window : episode_count].sum() >= mean * window:
                break
    return lengths


def _iter_episodes(recipe: Recipe, seed: int) -> Iterator[int]:
    """Learn from one episode after another, yielding the length of each."""
    env = gym.make("CartPole-v1")
    draw_uniform = random.Random(seed).random
    q = [[0.0, 0.0] for _ in range(math.prod(recipe.bins))]
    axes = [(count, count / (2 * bound)) for count, bound in zip(recipe.bins, recipe.bounds, strict=True)]
    learns_per_step = recipe.algorithm == "q-learning"

    def find_state_index(observation: NDArray[np.float32]) -> int:
        state_index = 0
        for value, (count, scale) in zip(observation.tolist(), axes, strict=True):
            state_index = state_index * count + min(max(int(value * scale + count / 2), 0), count - 1)
        return state_index

    for episode, epsilon in enumerate(recipe.epsilon.tolist()):
        state_index = find_state_index(env.reset(seed=None if episode else seed)[0])
        trajectory = []
        terminated = truncated = False
        while not (terminated or truncated):
            values = q[state_index]
            unit = draw_uniform()
            action = int(unit < epsilon / 2 if unit < epsilon else values[1] > values[0])
            trajectory.append((state_index, action))
            observation, _, terminated, truncated, _ = env.step(action)
            state_index = find_state_index(observation)
            if learns_per_step:
                target = 1.0 if terminated else 1.0 + recipe.gamma * max(q[state_index])
                values[action] += recipe.alpha * (target - values[action])
        if not learns_per_step:
            _learn_first_visits(recipe, q, trajectory)
        yield len(trajectory)


def _learn_first_visits(recipe: Recipe, q: Table, trajectory: list[tuple[int, int]]) -> None:
    returns = {}
    episode_return = 0.0
    for pair in reversed(trajectory):
        episode_return = 1.0 + recipe.gamma * episode_return
        returns[pair] = episode_return  # In reverse order, the first visit writes last.
    for (state_index, action), episode_return in returns.items():
        q[state_index][action] += recipe.alpha * (episode_return - q[state_index][action])
