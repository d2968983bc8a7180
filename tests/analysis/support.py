"""Sweeps with chosen results, for the tests of summaries, comparisons, plots and reports."""

import copy

import numpy as np
import pyarrow as pa

import fastcart as fc


def replace_columns(result, **columns):
    """Return a copy of a sweep in which these columns of `runs` are replaced."""
    result = copy.copy(result)
    for name, values in columns.items():
        field = result.runs.schema.field(name)
        values = pa.array(values if isinstance(values, list) else np.ravel(values), field.type)
        result.runs = result.runs.set_column(result.runs.column_names.index(name), field, values)
    return result


def make_tiny_sweep(seeds=200, config="classic-q", **options):
    return fc.sweep(config, seeds, **{"max_episodes": 2, "eval_episodes": 1} | options)


def make_partial_directory(parent):
    """Return the directory of a sweep of 80 runs, of which one shard in two has run."""
    grid = {"alpha": [0.1, 0.5]}
    fc.sweep("classic-q", 40, grid=grid, max_episodes=5, out=parent / "half", shard="0/2", workers=2)
    return parent / "half"


def format_unwrapped(result):
    """Return the printed text of a summary or a comparison in one line."""
    return " ".join(str(result).split())


def balance_by_angular_velocity(observations):
    return (observations[:, 3] > 0).astype(int)


def train_fixed_lengths(seed, scale=1, has_policy=True):
    """A learner whose episode lengths depend only on its arguments."""
    return scale * np.arange(10 + seed % 3, 20), balance_by_angular_velocity if has_policy else None
