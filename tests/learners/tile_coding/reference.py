"""Tile coding in plain Python over Gymnasium, as docs/tile-coding.md defines it. It imports nothing from fastcart."""

import functools
import itertools
import math
import operator
from types import SimpleNamespace

import numpy as np

from tests import reference


class Tilings:
    def __init__(self, tilings, bins, bounds):
        self.count, self.bins, self.bounds = tilings, bins, [reference.get_interval(bound) for bound in bounds]
        self.displacements = [
            next(d for d in itertools.count(first) if math.gcd(d, tilings) == 1) for first in (1, 3, 5, 7)
        ]
        self.shape = (tilings, *(n + 1 if n > 1 and tilings > 1 else n for n in bins), 2)

    def find_cell(self, value, axis):
        (low, high), cell_count = self.bounds[axis], self.bins[axis] * self.count
        position = (np.float32(value) - np.float32(low)) * np.float32(cell_count / (high - low))
        return int(min(max(position, 0), cell_count - 1))

    def find_coordinate(self, cell, tiling, axis):
        return (cell + self.displacements[axis] * tiling % self.count) // self.count if self.bins[axis] > 1 else 0

    def find_tiles(self, observation):
        cells = [self.find_cell(value, axis) for axis, value in enumerate(observation)]
        return tuple(
            (tiling, *(self.find_coordinate(cell, tiling, axis) for axis, cell in enumerate(cells)))
            for tiling in range(self.count)
        )

    def count_reachable_tiles(self):
        return sum(
            math.prod(
                len({self.find_coordinate(cell, tiling, axis) for cell in range(count * self.count)})
                for axis, count in enumerate(self.bins)
            )
            for tiling in range(self.count)
        )


def sum_weights(weights, tiles):
    return functools.reduce(operator.add, (weights[tile] for tile in tiles)).copy()


class TileLearner(reference.Learner):
    """The tabular reference, with a tuple of tiles as the state."""

    def __init__(self, seed, options, tilings):
        super().__init__(seed, options)
        self.tilings = tilings
        if isinstance(options.initial_q, tuple):
            generator = np.random.default_rng(reference.make_seed_sequence(seed, reference.TABLE_KEY))
            low, high = options.initial_q
            self.weights = (low + (high - low) * generator.random(tilings.shape)) / tilings.count
        else:
            self.weights = np.full(tilings.shape, options.initial_q / tilings.count)
        self.tables = [self]

    def __getitem__(self, tiles):
        return sum_weights(self.weights, tiles)

    def get_q(self, tiles=None):
        return self.weights.copy() if tiles is None else self[tiles]

    def observe(self, observation):
        tiles = self.tilings.find_tiles(observation)
        self.visited_states.update(tiles)
        return tiles, next(self.random_bits)

    def update_table(self, transition, target, table_index=0):
        increment = self.alpha / self.tilings.count * (target - self[transition.state][transition.action])
        for tile in transition.state:
            self.weights[tile][transition.action] += increment

    def learn_from_lambda_returns(self, transitions):
        trace_decay, target, next_values = self.options.trace_decay, None, self[transitions[-1].next_state]
        for transition in reversed(transitions):
            self.tables = [{transition.next_state: next_values}]
            bootstrap = self.compute_bootstrap(transition)
            if target is not None:
                bootstrap = (1 - trace_decay) * bootstrap + trace_decay * target
            target = transition.reward + transition.discount * bootstrap
            next_values = self[transition.state]
            next_values[transition.action] += self.alpha * (target - next_values[transition.action])
            self.update_table(transition, target)
        self.tables = [self]


def train(seed, tilings, **overrides):
    """Return the run's record, whose `q` is the kept weights."""
    task = {name: value for name, value in overrides.items() if name not in reference.DEFAULTS}
    options = SimpleNamespace(**reference.DEFAULTS | overrides)
    learner = TileLearner(seed, options, Tilings(tilings, options.bins, options.bounds))

    def evaluate_weights(weights, spawn_key, episode_count, task=task):
        def select_action(observation):
            q_left, q_right = sum_weights(weights, learner.tilings.find_tiles(observation))
            return int(q_right > q_left)

        env = reference.Environment(reference.make_seed_sequence(seed, spawn_key), **task)
        return env.run_episodes(select_action, episode_count)

    with np.errstate(all="ignore"):
        run = reference.run_training(learner, reference.Environment(seed, **task), evaluate_weights)
        eval_task = task | dict(options.eval_task or {})
        run.evaluation, _ = evaluate_weights(run.q, reference.EVALUATION_KEY, options.eval_episodes, eval_task)
    run.diverged = not (learner.rewards_are_finite and np.isfinite(learner.weights).all())
    for row in run.check_rows:
        row["coverage"] = round(row["coverage"] * (run.q.size // 2)) / learner.tilings.count_reachable_tiles()
    return run
