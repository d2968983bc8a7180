"""The 162-box actor-critic of Barto, Sutton and Anderson (1983), as a loop over `fastcart.jit`.

    python scripts/actor_critic.py [seeds]

The critic learns the value of each box (a discrete state). The actor learns an action preference for each box from
the critic's TD error. Both use eligibility traces. The only reward is -1 on termination.
"""

import argparse

import numpy as np
from numba import njit
from numpy.typing import NDArray

from fastcart import jit

BOXES = jit.bins([[-0.8, 0.8], [-0.5, 0.5], np.radians([-6, -1, 0, 1, 6]), np.radians([-50, 50])])

ACTOR_RATE, ACTOR_DECAY = 1000.0, 0.9
CRITIC_RATE, CRITIC_DECAY = 0.5, 0.8
GAMMA = 0.95
NOISE_STD = 0.01  # of the Gaussian noise that is added to the actor's preference


@njit
def train_actor_critic(rng: np.random.Generator, trials: int, goal: int) -> NDArray[np.int64]:
    """Return the length of each trial, up to the first that lasts `goal` steps."""
    preference, value = np.zeros(BOXES.cells), np.zeros(BOXES.cells)
    lengths = np.zeros(trials, np.int64)
    for trial in range(trials):
        actor_trace, critic_trace = np.zeros(BOXES.cells), np.zeros(BOXES.cells)
        state, terminated = jit.reset(rng), False
        box = jit.cell(state, BOXES)
        while not terminated:
            push_right = preference[box] + NOISE_STD * rng.standard_normal() > 0
            actor_trace[box] += (1 - ACTOR_DECAY) * (1 if push_right else -1)
            critic_trace[box] += 1 - CRITIC_DECAY

            state, terminated = jit.step(state, push_right)
            predicted_value, box = value[box], jit.cell(state, BOXES)
            td_error = (-1.0 if terminated else GAMMA * value[box]) - predicted_value
            for index in range(BOXES.cells):
                preference[index] += ACTOR_RATE * td_error * actor_trace[index]
                value[index] += CRITIC_RATE * td_error * critic_trace[index]
                actor_trace[index] *= ACTOR_DECAY
                critic_trace[index] *= CRITIC_DECAY

            lengths[trial] += 1
            if lengths[trial] == goal:
                return lengths[: trial + 1]
    return lengths


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Balance the pole with the 162-box actor-critic.")
    parser.add_argument("seeds", type=int, nargs="?", default=10, help="the number of runs")
    parser.add_argument("--trials", type=int, default=500, help="the maximum number of trials in a run")
    parser.add_argument("--goal", type=int, default=100_000, help="the trial length that ends a run")
    options = parser.parse_args(arguments)
    if min(vars(options).values()) < 1:
        parser.error(f"every number must be at least 1, but got {vars(options)}")
    for seed in range(options.seeds):
        lengths = train_actor_critic(np.random.default_rng(seed), options.trials, options.goal)
        if lengths[-1] == options.goal:
            print(f"seed {seed}: balanced for {options.goal:,} steps after {len(lengths) - 1} failures")
        else:
            print(f"seed {seed}: {len(lengths)} failures, the longest trial {lengths.max():,} steps")


if __name__ == "__main__":
    main()
