"""The text layout of a summary."""

import math
from typing import Any

import numpy as np

from fastcart.analysis.estimates import SummaryData
from fastcart.analysis.names import ConfigName
from fastcart.analysis.results import rank_configs
from fastcart.analysis.text.cells import (
    DECIMAL,
    EMPTY_CELL,
    INTEGER,
    PERCENT,
    Cell,
    format_count,
    format_diverged_note,
    format_percent,
)
from fastcart.analysis.text.table import Layout, TextTable, fits_terminal
from fastcart.stats.intervals import compute_min_run_count

type Row = dict[str, Any]

ESTIMATES = {
    "solved": ("solved", PERCENT),
    "mean": ("mean score", DECIMAL),
    "iqm": ("interquartile mean", DECIMAL),
    "reached_limit": ("episodes at the limit", PERCENT),
    "auc": ("area under the curve", DECIMAL),
    "stopped": ("met the stop rule", PERCENT),
    "episodes_to_stop": ("episodes to stop", INTEGER),
    "steps_to_stop": ("steps to stop", INTEGER),
}
COLUMN_ORDER = (*ESTIMATES, "tolerance_low", "steps_per_episode", "steps", "runs")
MEDIANS = ("episodes_to_stop", "steps_to_stop")


def format_summary(summary: SummaryData, max_row_count: int, layout: Layout) -> TextTable:
    """Format a row per estimate for one config, and otherwise a row for each of the best `max_row_count` configs."""
    if len(summary.table) == 1:
        table = _format_one_config(summary)
    else:
        table = _format_many_configs(summary, max_row_count, layout)
    notes, run_counts = list(table.notes), summary.results.counts
    if summary.missing:
        planned_count = summary.missing + run_counts.sum()
        notes.append(f"Missing: {summary.missing:,} of {planned_count:,} runs. The estimates are for the others.")
    if diverged_count := int(np.sum(summary.table["diverged"])):
        notes.append(format_diverged_note(diverged_count))
    if unscored_count := np.count_nonzero(~summary.results.has_scores):
        scope = "" if unscored_count == len(run_counts) else f" for {format_count(int(unscored_count), 'config')}"
        is_skipped = np.array([not config.eval_episodes for config in summary.results.configs])
        causes = ["eval_episodes is 0"] if is_skipped.any() else []
        causes += ["a function returned no policy"] if is_skipped.sum() < unscored_count else []
        notes.append(f"No scores{scope}, because {' or '.join(causes)}.")
    return table._replace(notes=notes)


def _format_one_config(summary: SummaryData) -> TextTable:
    (row,), (name,) = summary.table.to_pylist(), summary.results.names
    columns = [column for column in ESTIMATES if row[column] is not None]
    confidence, notes = format_percent(summary.confidence), []
    if row["runs"] == 1:
        columns = [column for column in columns if column != "iqm"]
        header, rows = ["", "value"], [[_format_single_run(row, column)] for column in columns]
        notes.append("One run has no useful interval. Sweep several seeds to estimate the config's performance.")
    else:
        header = ["", "estimate", f"{confidence} interval"]
        rows = [ESTIMATES[column][1].format_columns(row, column) for column in columns]
        if row["tolerance_low"] is not None:
            coverage, interval = format_percent(summary.coverage), _format_tolerance(row, " to ")
            notes.append(f"At least {coverage} of runs score {interval}, with {confidence} confidence.")
        elif row["mean"] is not None:
            run_count = compute_min_run_count(summary.coverage, summary.confidence)
            notes.append(f"A tolerance interval for the score of one run requires {run_count:,} runs.")
    if row["runs"]:
        average = " on average" if row["runs"] > 1 else ""
        notes.append(f"Training took {row['episodes']:,.0f} episodes and {row['steps']:,.0f} steps{average}.")
    prefixes = ["median " if column in MEDIANS and row["runs"] > 1 else "" for column in columns]
    names = [ConfigName(prefix + ESTIMATES[column][0]) for prefix, column in zip(prefixes, columns, strict=True)]
    title = f"{name}: {format_count(row['runs'], 'run')}, time limit {row['limit']:,}"
    return TextTable(title, header, names, rows, [*notes, *_explain_never([row], columns)])


def _format_many_configs(summary: SummaryData, max_row_count: int, layout: Layout) -> TextTable:
    results, table = summary.results, summary.table
    common, names = results.common_name, results.names
    indices = rank_configs(results)[:max_row_count] if len(table) > max_row_count else list(range(len(table)))
    rows = table.take(indices).to_pylist() if len(table) > max_row_count else table.to_pylist()
    has_equal_counts = len(np.unique(results.counts)) == 1
    title = f"{common}: {len(table):,} configs" if str(common) else f"{len(table):,} configs"
    if has_equal_counts:
        title += f" of {format_count(int(results.counts[0]), 'run')} each"

    required, optional = _select_columns(summary, rows, layout)
    while True:
        columns = sorted([*required, *optional, *([] if has_equal_counts else ["runs"])], key=COLUMN_ORDER.index)
        titles, cells = zip(*(_format_column(summary, rows, column) for column in columns), strict=True)
        text_table = TextTable(
            title,
            ["config", *titles],
            [names[index] for index in indices],
            list(zip(*cells, strict=True)),
            _make_column_notes(summary, rows, columns),
        )
        if layout != "terminal" or not optional or fits_terminal(text_table):
            return text_table
        optional.pop()


def _select_columns(summary: SummaryData, rows: list[Row], layout: Layout) -> tuple[list[str], list[str]]:
    """Return the columns to show, and those to add, in order of priority, while they fit in a terminal."""
    table = summary.table
    defined = [name for name in (*ESTIMATES, "tolerance_low") if table[name].null_count < len(table)]
    if layout == "full":
        return [*defined, "steps"], []
    required: list[str] = [name for name in ("mean", "auc" if "auc" in defined else "solved") if name in defined]
    optional = ["solved"] if "solved" in defined and "solved" not in required else []
    if not required:
        required = ["stopped" if "stopped" in defined else "steps_per_episode"]
    time_to_stop = "steps_to_stop" if "auc" in defined else "episodes_to_stop"
    optional += [time_to_stop] if any(row[time_to_stop] not in (None, math.inf) for row in rows) else []
    return required, [*optional, "steps"] if len({row["steps"] for row in rows}) > 1 else optional


def _format_column(summary: SummaryData, rows: list[Row], column: str) -> tuple[str, list[Cell]]:
    """Return a column's title and cells."""
    match column:
        case "runs" | "steps":
            return column, [EMPTY_CELL if row[column] is None else Cell(f"{row[column]:,.0f}") for row in rows]
        case "steps_per_episode":
            return "steps per episode", [
                Cell(f"{row['steps'] / row['episodes']:,.1f}") if row["episodes"] else EMPTY_CELL for row in rows
            ]
        case "tolerance_low":
            title = f"{format_percent(summary.coverage)} of runs score"
            return title, [Cell(_format_tolerance(row, "-")) for row in rows]
    title, number_format = ESTIMATES[column]
    # The interval of one run covers nearly all possible values.
    format_cell = _format_single_run if summary.results.counts.max() == 1 else number_format.format_with_interval
    return "auc" if column == "auc" else title, [format_cell(row, column) for row in rows]


def _make_column_notes(summary: SummaryData, rows: list[Row], columns: list[str]) -> list[str]:
    has_intervals, sentences = summary.results.counts.max() > 1, []
    if not has_intervals:
        sentences.append("One run per config has no useful interval; add seeds.")
    elif ESTIMATES.keys() & columns:
        sentences.append(f"In parentheses: {format_percent(summary.confidence)} intervals.")
    if "auc" in columns:
        sentences.append("auc: the area under the curve of episode length by step, divided by the budget.")
    if has_intervals and set(MEDIANS) & set(columns):
        sentences.append("Times to stop are medians.")
    if has_intervals and "steps" in columns:
        sentences.append("Steps: mean training steps per run.")
    notes = [" ".join(sentences)] if sentences else []
    if len(limits := np.unique(summary.table["limit"])) > 1:
        notes.append(f"Time limits differ, from {limits[0]:,} to {limits[-1]:,}, and so do the highest scores.")
    if len(summary.table) > len(rows):
        notes.append(
            f"These are the best {len(rows)}; --format csv or `.table` has all. Selection biases their estimates "
            "upward, so test them again on new seeds."
        )
    return notes + _explain_never(rows, columns)


def _explain_never(rows: list[Row], columns: list[str]) -> list[str]:
    suffix = "_high" if len(rows) == 1 and rows[0]["runs"] > 1 else ""
    is_shown = any(row[column + suffix] == math.inf for row in rows for column in MEDIANS if column in columns)
    return ["Never: not within the training budget."] if is_shown else []


def _format_single_run(row: Row, column: str) -> Cell:
    if row[column] is None:
        return EMPTY_CELL
    if column in ("solved", "stopped"):
        return Cell("yes" if row[column] else "no")
    return Cell(ESTIMATES[column][1].format_value(row[column]))


def _format_tolerance(row: Row, separator: str) -> str:
    low, high = row["tolerance_low"], row["tolerance_high"]
    if low is None:
        return EMPTY_CELL.value
    return f"{low:,.1f}" if low == high else f"{low:,.1f}{separator}{high:,.1f}"
