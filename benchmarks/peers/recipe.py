"""The job that every peer is given."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Stop(NamedTuple):
    """End a run once its last `window` episodes average at least `mean` steps."""

    window: int
    mean: float


class Recipe(NamedTuple):
    """Tabular control of CartPole-v1: a reward of 1 per step, no bootstrap after a fall, ties to action 0.

    `bins` and `bounds` are the count and half-width of the uniform bins for cart position, cart velocity,
    pole angle and angular velocity. `epsilon` has a value for each episode, so its size is the budget.
    Monte Carlo is first-visit. Only the obvious loop takes the fields after `stop`.
    """

    algorithm: Literal["q-learning", "monte-carlo", "lambda-returns"]
    bins: tuple[int, int, int, int]
    bounds: tuple[float, float, float, float]
    alpha: float
    gamma: float
    epsilon: NDArray[np.float64]
    stop: Stop | None = None
    physics: tuple[float, float] | None = None  # the pole's half-length and the force, unless they are the defaults
    trace_decay: float = 0.0  # for the algorithm "lambda-returns"
    initial_range: float = 0.0  # Initial values are uniform from 0 to this.
    check_every: int = 0  # episodes between greedy evaluations of 10 episodes, which keep the best table


NEVER = Stop(window=1, mean=np.inf)

CLASSIC_Q = Recipe(
    algorithm="q-learning",
    bins=(4, 2, 8, 4),
    bounds=(2.4, 2.0, 0.5, 2.0),
    alpha=0.5,
    gamma=0.99,
    epsilon=np.maximum(0.01, 0.995 ** np.arange(600.0)),
    stop=Stop(window=50, mean=450.0),
)

CLASSIC_MC = Recipe(
    algorithm="monte-carlo",
    bins=(6, 12, 12, 12),
    bounds=(4.8, 3.5, 0.42, 3.5),
    alpha=0.1,
    gamma=0.99,
    epsilon=np.interp(np.arange(5000.0), (0, 500), (1.0, 0.1)),
)
