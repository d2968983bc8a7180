"""The sizes of a tile-coding config, and the option values that tile coding cannot use."""

import math
from typing import Any

from fastcart.config.bins import DIMENSIONS, MAX_TABLE_BYTES
from fastcart.config.notation import FrozenArray
from fastcart.config.schedules import INVERSE_VISITS

MAX_TILINGS = 256
MAX_BINS = 10_000  # per dimension, so that float32 resolves each of the `bins * tilings` cells


def get_weights_shape(config: Any) -> tuple[int, ...]:
    """Return the number of tilings, the tile count of each dimension, and the number of actions."""
    # A displaced tiling needs one more tile to cover the bounds.
    tile_counts = (count + 1 if count > 1 and config.tilings > 1 else count for count in config.bins)
    return (config.tilings, *tile_counts, 2)


def count_trajectory_steps(config: Any) -> int:
    """Return how many observations a run must store for the lambda-returns of one episode."""
    if config.trace_decay is None:
        return 0
    return int(min(config.max_episode_steps, config.total_timesteps or math.inf)) + 1


def validate_tile_coding(config: Any) -> None:
    """Raise `ValueError` for a value that only a table can use, or for a size above the limits."""
    setting = f"with tilings={config.tilings}"
    for dimension, entry in zip(DIMENSIONS, config.bins, strict=True):
        if not isinstance(entry, int):
            raise ValueError(f"{setting}, bins for {dimension} must be a count, because tiles have equal widths")
        if entry > MAX_BINS:
            raise ValueError(f"{setting}, bins for {dimension} must be at most {MAX_BINS:,}, not {entry:,}")
    if isinstance(config.alpha, str):
        raise ValueError(f"{setting}, alpha must be a number or a schedule; {INVERSE_VISITS} needs tilings=none")
    if isinstance(config.initial_q, FrozenArray):
        raise ValueError(f"{setting}, initial_q must be a number or uniform(low, high); a table needs tilings=none")
    if (byte_count := 8 * math.prod(get_weights_shape(config))) > MAX_TABLE_BYTES:
        raise ValueError(
            f"{setting}, bins {config.bins} need {byte_count / 1e9:,.1f} GB of weights and the limit is "
            f"{MAX_TABLE_BYTES / 1e9:g} GB; use fewer bins or tilings"
        )
