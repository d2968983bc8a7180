"""Print summaries and comparisons in the format that the flags select."""

import math
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fastcart.cli.output import print_json, print_text
lazy from fastcart.analysis.comparison import Comparison
lazy from fastcart.analysis.results import Results
lazy from fastcart.analysis.summary import summarize
lazy from fastcart.analysis.text.export import ExportableResult

TableFormat = Annotated[
    Literal["text", "csv", "markdown", "latex", "json"] | None,
    Parameter(name="--format", help="How to print the table. All formats but text list every config. [default: text]"),
]
COMPARISON_KEYS = ("metric", "confidence", "baseline", "winner", "winner_share", "family", "notes")


def resolve_format(table_format: str | None, json: bool) -> str:
    """Combine the flags `--format` and `--json`."""
    if json and table_format not in (None, "json"):
        raise ValueError(f"--json conflicts with --format {table_format}; keep one of the two")
    return "json" if json else table_format or "text"


def print_summary(results: Results, output_format: str) -> None:
    summary = summarize(results)
    fields = {"runs": int(summary.results.counts.sum()), "missing": summary.missing}
    _print_table(summary, output_format, fields | {"confidence": summary.confidence, "coverage": summary.coverage})


def print_comparison(comparison: Comparison, output_format: str) -> None:
    _print_table(comparison, output_format, {key: getattr(comparison, key) for key in COMPARISON_KEYS})


def _print_table(result: ExportableResult, output_format: str, json_fields: dict[str, Any]) -> None:
    if output_format == "json":
        # JSON has no infinity, so the time to stop of runs that never stopped is null.
        rows = [
            {k: None if v in (math.inf, -math.inf) else v for k, v in row.items()} for row in result.table.to_pylist()
        ]
        print_json(json_fields | {"configs": rows})
    else:
        exporters = {"csv": result.to_csv, "markdown": result.to_markdown, "latex": result.to_latex}
        print_text(exporters.get(output_format, result.__repr__)().removesuffix("\n"))
