"""Validators for the options that shape a Q-table: bins, bounds and initial values."""

import dataclasses
import functools
import math
import os
import zipfile
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastcart.config.notation import CallSpec, FrozenArray, format_value
from fastcart.utils import validation
from fastcart.utils.files import resolve_path

DIMENSIONS = ("cart position", "cart velocity", "pole angle", "angular velocity")
MAX_TABLE_BYTES = 2 * 10**9
MAX_EDGE = 1e30
MAX_BIN_COUNT = 10**9

type Bins = tuple[int | tuple[float, ...], ...]
type Bounds = tuple[float | tuple[float, float], ...]
type Edges = tuple[NDArray[np.float64], ...]


@dataclasses.dataclass(frozen=True)
class Uniform(CallSpec):
    """Random initial values for `initial_q`.

    Args:
        low: The lower end of their range.
        high: The upper end.

    Raises:
        ValueError: If `low` exceeds `high`, or either is not finite.
    """

    low: float
    high: float
    VALIDATORS: ClassVar = {"low": validation.validate_float, "high": validation.validate_float}

    def __post_init__(self) -> None:
        super().__post_init__()
        validation.validate_interval("initial_q", (self.low, self.high))


def _label_dimensions(name: str, value: Any) -> list[tuple[str, Any]]:
    if not validation.is_sequence(value) or len(value) != 4:
        raise validation.make_value_error(name, f"have four entries ({', '.join(DIMENSIONS)})", value)
    return [(f"{name} for {dimension}", entry) for dimension, entry in zip(DIMENSIONS, value, strict=True)]


def _validate_edges(name: str, value: Any) -> int | tuple[float, ...]:
    edges = np.asarray(FrozenArray.from_value(name, value))
    if edges.ndim != 1 or not np.isfinite(edges).all():
        raise validation.make_value_error(name, "be a list of finite interior edges", value)
    if (np.abs(edges) > MAX_EDGE).any():
        requirement = f"have edges within +-{MAX_EDGE:g} (list only interior edges: the outer bins are unbounded)"
        raise validation.make_value_error(name, requirement, value)
    if (np.diff(edges) <= 0).any():
        raise validation.make_value_error(name, "have edges in increasing order", value)
    return tuple((edges + 0.0).tolist()) or 1


def _is_canonical(value: Any, entry_type: type[float]) -> bool:
    """Return whether `value` is four positive numbers of this type. That spares a large search the full validation."""
    if type(value) not in (tuple, list) or len(value) != len(DIMENSIONS):
        return False
    return all(type(entry) is entry_type and 0 < entry <= MAX_BIN_COUNT for entry in value)


def _validate_dimension(name: str, value: Any) -> int | tuple[float, ...]:
    if validation.is_sequence(value):
        return _validate_edges(name, value)
    return validation.validate_int(name, value, 1, MAX_BIN_COUNT)


def validate_bins(name: str, value: Any) -> Bins:
    """Return a bin count or a tuple of interior edges per dimension. One number is the count of all four."""
    if _is_canonical(value, int):
        bins: Bins = tuple(value)
    else:
        entries = _label_dimensions(name, [value] * 4 if validation.is_number(value) else value)
        bins = tuple(_validate_dimension(label, entry) for label, entry in entries)
    byte_count = 16 * math.prod(count_bins(bins))
    if byte_count > MAX_TABLE_BYTES:
        raise ValueError(
            f"bins {count_bins(bins)} need a {byte_count / 1e9:,.1f} GB table and the limit is "
            f"{MAX_TABLE_BYTES / 1e9:g} GB; use fewer bins"
        )
    return bins


def validate_range(name: str, value: Any) -> float | tuple[float, float]:
    """Return a half-width if the range is symmetric, and otherwise a low-high pair."""
    if type(value) is float and 0 < value <= 1e30:  # A search validates thousands of these.
        return value
    low, high = validation.validate_interval(name, value)
    return high if low == -high else (low, high)


def validate_bounds(name: str, value: Any) -> Bounds:
    """Return a half-width or a low-high pair per dimension."""
    if _is_canonical(value, float):
        return tuple(value)
    bounds = []
    for label, entry in _label_dimensions(name, value):
        bound = validate_range(label, entry)
        if bound == 0 or (isinstance(bound, tuple) and bound[0] == bound[1]):
            raise validation.make_value_error(label, "be wider than 0", entry)
        bounds.append(bound)
    return tuple(bounds)


def _read_agent_table(name: str, path: str | os.PathLike[str]) -> tuple[Any, list[Any]]:
    try:
        with resolve_path(path, name).open("rb") as file:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            return archive["q"], [archive[f"edges_{axis}"] for axis in range(4)]
    except KeyError:
        raise ValueError(f"{name}={path} has no Q-table; only the file of a tabular agent has one") from None
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{name}={path} is not the file of a tabular agent: {error}") from None


def validate_initial_q(name: str, value: Any) -> float | Uniform | FrozenArray:
    """Return a number, a range or a table. That of an agent keeps its edges, for `validate_initial_table`."""
    edges = None
    if isinstance(value, Uniform | FrozenArray):
        return value
    if isinstance(value, os.PathLike) or (isinstance(value, str) and value.lower().endswith(".npz")):
        value, edges = _read_agent_table(name, value)
    elif hasattr(value, "q"):
        value, edges = value.q, value.edges
    elif not validation.is_sequence(value):
        if not validation.is_number(value):
            requirement = "be a number, uniform(low, high), a table, or a tabular agent or its .npz file"
            raise validation.make_value_error(name, requirement, value)
        return validation.validate_float(name, value)
    table = FrozenArray.from_value(name, value)
    if not np.isfinite(table).all():
        raise validation.make_value_error(name, "contain only finite numbers", value)
    return Uniform(*np.asarray(table)) if table.shape == (2,) else dataclasses.replace(table, edges=edges)


def validate_initial_table(table: FrozenArray, bins: Bins, bounds: Bounds) -> None:
    if table.edges is not None:
        for dimension, stored, requested in zip(DIMENSIONS, table.edges, compute_edges(bins, bounds), strict=True):
            if not np.array_equal(stored, requested):
                raise ValueError(
                    f"initial_q is an agent with other edges for {dimension} than bins and bounds give; "
                    "use the agent's preset, or bins=agent.edges"
                )
    validate_table_shape("initial_q", table.shape, bins)


def count_bins(bins: Sequence[int | tuple[float, ...]]) -> tuple[int, ...]:
    """Return the number of bins in each dimension."""
    return tuple([entry if isinstance(entry, int) else len(entry) + 1 for entry in bins])


def validate_table_shape(name: str, shape: tuple[int, ...], bins: Bins) -> None:
    """A table may leave out the dropped dimensions, or have a row per state."""
    counts = count_bins(bins)
    if shape not in ((*counts, 2), (*(n for n in counts if n > 1), 2), (math.prod(counts), 2)):
        raise validation.make_value_error(f"the shape of {name}", f"be {(*counts, 2)} to fit the bins", shape)


def compute_flat_edges(discretizations: Sequence[tuple[Bins, Bounds]]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the concatenated interior edges of many discretizations, and their counts by discretization and dimension.

    Evenly spaced edges round as `np.linspace` does, which would be slow to call for each config of a search.
    """
    entries = [entry for bins, _ in discretizations for entry in bins]
    ranges: list[Any] = [bound for _, bounds in discretizations for bound in bounds]
    lows = np.array([-bound if type(bound) is float else bound[0] for bound in ranges])
    highs = np.array([bound if type(bound) is float else bound[1] for bound in ranges])
    edge_counts = np.array(count_bins(entries)) - 1
    starts = np.cumsum(edge_counts) - edge_counts
    positions = np.arange(1.0, edge_counts.sum() + 1) - starts.repeat(edge_counts)
    edges = positions * ((highs - lows) / (edge_counts + 1)).repeat(edge_counts) + lows.repeat(edge_counts)
    if tuple in set(map(type, entries)):
        for start, entry in zip(starts.tolist(), entries, strict=True):
            if isinstance(entry, tuple):
                edges[start : start + len(entry)] = entry
    return edges, edge_counts.reshape(-1, len(DIMENSIONS))


@functools.lru_cache(maxsize=16)
def compute_edges(bins: Bins, bounds: Bounds) -> Edges:
    """Return the interior edges of each dimension, read-only."""
    flat_edges, edge_counts = compute_flat_edges([(bins, bounds)])
    edges = tuple(np.split(flat_edges, np.cumsum(edge_counts)[:-1]))
    for row in edges:
        row.flags.writeable = False
    return edges


@functools.lru_cache(maxsize=16)
def validate_symmetry(bins: Bins, bounds: Bounds) -> None:
    for dimension, row in zip(DIMENSIONS, compute_edges(bins, bounds), strict=True):
        # The tolerance admits edges that were once float32, or that are zero except for rounding.
        if len(row) and np.abs(row + row[::-1]).max() > 1e-6 * np.abs(row).max() + 1e-12:
            raise ValueError(
                f"mirror needs bins that are symmetric about 0, but the edges for {dimension} run from "
                f"{format_value(float(row[0]))} to {format_value(float(row[-1]))} and are not"
            )
