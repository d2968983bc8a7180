"""Numbers and intervals as table cells."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

lazy from fastcart.analysis.estimates import INTERVAL_SUFFIXES
lazy from fastcart.analysis.metrics import Metric

NEVER = "never"  # an infinite time to stop


class Cell(NamedTuple):
    """A table cell. Its parts stay separate, so that each output format can lay them out."""

    value: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} ({self.interval})" if self.interval else self.value


EMPTY_CELL = Cell("-")


class NumberFormat(NamedTuple):
    """The format of one kind of number."""

    scale: float = 1
    suffix: str = ""
    decimals: int = 1
    is_signed: bool = False

    def format_value(self, value: float) -> str:
        """Format a number that has no interval."""
        return NEVER if value == math.inf else f"{self.scale * value:,.{self.decimals}f}{self.suffix}"

    def format_columns(self, row: Mapping[str, Any], column: str) -> list[Cell]:
        """Format the estimate `row[column]` as two cells, such as `97.0%` and `95.7% to 97.9%`."""
        value, low, high = (text + self.suffix for text in self._format_estimate(row, column))
        return [Cell(value), Cell("" if row[f"{column}_low"] == math.inf else f"{low} to {high}")]

    def format_with_interval(self, row: Mapping[str, Any], column: str) -> Cell:
        """Format the estimate `row[column]` as one cell, such as `97.0% (95.7-97.9)`."""
        if row[column] is None:
            return EMPTY_CELL
        if row[column] == math.inf:
            return Cell(NEVER)
        value, low, high = self._format_estimate(row, column)
        if row[f"{column}_high"] == math.inf:
            return Cell(value + self.suffix, f"{low}+")
        return Cell(value + self.suffix, f"{low} to {high}" if self.is_signed else f"{low}-{high}")

    def _format_estimate(self, row: Mapping[str, Any], column: str) -> list[str]:
        """Format an estimate and the ends of its interval, with enough decimals to distinguish the ends."""
        value, low, high = (self.scale * row[column + suffix] for suffix in INTERVAL_SUFFIXES)
        decimals = self.decimals if max(high, -low) < 2000 or high - low < 10 else 0
        if decimals and high > low:
            decimals = min(4, max(decimals, math.ceil(math.log10(0.3 / (high - low))) + 1))
        sign = "+" if self.is_signed else ""
        return [NEVER if number == math.inf else f"{number:{sign}z,.{decimals}f}" for number in (value, low, high)]


PERCENT: NumberFormat = NumberFormat(100, "%")
DECIMAL: NumberFormat = NumberFormat()
INTEGER: NumberFormat = NumberFormat(decimals=0)


def get_metric_format(metric: Metric) -> NumberFormat:
    if metric.is_fraction:
        return PERCENT
    return INTEGER if metric.column == "steps" else DECIMAL


def format_diverged_note(run_count: int) -> str:
    return f"Diverged: {format_count(run_count, 'run')}, counted as unsolved and as scoring 0."


def format_count(count: int, noun: str) -> str:
    """Return text such as `1 run` or `2,000 runs`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_percent(fraction: float) -> str:
    """Return a level such as 0.95 as `95%`."""
    return f"{100 * fraction:g}%"


def format_list(items: Sequence[str], max_count: int, separator: str = ", ") -> str:
    """Join the first `max_count` items, and give the number of the others."""
    text = separator.join(items[:max_count])
    return f"{text} and {len(items) - max_count:,} more" if len(items) > max_count else text
