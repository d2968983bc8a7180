"""Validation of the arguments of `sweep` that are not options of a config."""

import re
from typing import Any, NamedTuple

import numpy as np

from fastcart.config.request import to_sequence
from fastcart.sweeps.plan import MAX_RUNS, Seeds
from fastcart.utils import validation


class Shard(NamedTuple):
    """Every `shard_count`-th batch, starting at `shard_index`."""

    shard_index: int
    shard_count: int


def validate_seeds(seeds: Any) -> Seeds:
    """Return the seeds as an array. A count n means `range(n)`.

    Raises:
        ValueError: If there is no seed or more than `MAX_RUNS`, or if one is invalid or repeated.
    """
    if validation.is_number(seeds):
        return np.arange(validation.validate_int("seeds", seeds, 1, MAX_RUNS))
    values = to_sequence(seeds, MAX_RUNS)
    if values is None:
        raise validation.make_value_error("seeds", "be a count or a list of at least one seed", seeds)
    if len(values) > MAX_RUNS:
        raise ValueError(f"there are more seeds than the limit of {MAX_RUNS:,} runs; split the sweep")

    if isinstance(values, range):
        first, _ = map(_validate_seed, (values[0], values[-1]))
        return first + np.arange(len(values)) * (values.step if len(values) > 1 else 0)
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu":
        _validate_seed(values.min())
        _validate_seed(values.max())
    else:
        values = list(map(_validate_seed, values))
    array = np.array(values, np.int64)
    ordered = np.sort(array)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise ValueError(f"seeds must be distinct, but {repeated[0]} is repeated")
    return array


def _validate_seed(seed: Any) -> int:
    return validation.validate_int("each of seeds", seed, 0, validation.MAX_SEED)


def validate_shard(shard: Any, out: object) -> Shard:
    """Return the shard with a zero-based index.

    Raises:
        ValueError: If `shard` is neither None, `(i, n)` nor `"i/n"`, or is set without `out`.
    """
    if shard is None:
        return Shard(0, 1)
    if out is None:
        raise ValueError("shard needs out, the output directory of all shards")
    text = "/".join(map(str, shard)) if validation.is_sequence(shard) else str(shard)
    index, count = map(int, match.groups()) if (match := re.fullmatch(r"(\d+)/(\d+)", text)) else (0, 0)
    if not count or index > count:
        raise validation.make_value_error("shard", "be i/n, with i from 0 to n - 1 or from 1 to n", shard)
    return Shard(index % count, count)
