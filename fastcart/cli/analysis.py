"""The commands that read saved agents and sweeps."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fastcart as fc
from fastcart.cli.agents import AgentFile
from fastcart.cli.flags import INTEGER, Force, Json
from fastcart.cli.output import print_fields, print_text
from fastcart.cli.summaries import TableFormat, print_comparison, print_summary, resolve_format
lazy from fastcart.analysis.results import collect_results
lazy from fastcart.analysis.text.cells import format_count

Partial = Annotated[bool, Parameter(help="Accept a directory with runs missing.")]
METRIC_HELP = "score, solved, reached_limit, auc, or the episodes or steps to stop. [default: score]"
BASELINE_HELP = "A label, a directory, or settings such as alpha=0.1. [default: the first of two, or the best]"


def play(
    agent: AgentFile,
    /,
    *,
    out: Annotated[Path | None, Parameter(alias="--gif", help="Write this .gif file instead.")] = None,
    force: Force = False,
    episodes: Annotated[int, INTEGER, Parameter(help="How many to play. [default: 1]")] = 1,
    seed: Annotated[int | None, INTEGER, Parameter(help="If omitted, replay the episodes that scored the run.")] = None,
    steps: Annotated[int | None, INTEGER, Parameter(help="The most steps in all. [default: 1,000 for a GIF]")] = None,
) -> None:
    """Show a saved agent in a window, or write a GIF."""
    lengths = fc.play(fc.Agent.load(agent), out, episodes=episodes, seed=seed, steps=steps, overwrite=force)
    print_fields((f"episode {number}", format_count(length, "step")) for number, length in enumerate(lengths, 1))


def report(
    *directories: Annotated[Path, Parameter(help="One or more outputs of `fastcart sweep --out`.")],
    out: Annotated[Path | None, Parameter(help="The page. [default: report.html in the only directory]")] = None,
    force: Force = False,
    partial: Partial = False,
    table_format: TableFormat = None,
    json: Json = False,
) -> None:
    """Write the summary and the plots of one or more sweeps as one HTML page."""
    output_format, results = resolve_format(table_format, json), collect_results(directories, partial)
    path = fc.write_report(results, out, overwrite=force)
    print_summary(results, output_format)
    if output_format == "text":
        print_text(f"\nWrote {out or path}")


def compare(
    *directories: Annotated[Path, Parameter(help="One sweep of several configs, or several sweeps.")],
    metric: Annotated[str, Parameter(help=METRIC_HELP)] = "score",
    baseline: Annotated[str | None, Parameter(help=BASELINE_HELP)] = None,
    confidence: Annotated[float, Parameter(help="The confidence level. [default: 0.95]")] = 0.95,
    partial: Partial = False,
    table_format: TableFormat = None,
    json: Json = False,
) -> None:
    """Test which configs are better or worse than a baseline."""
    output_format = resolve_format(table_format, json)
    comparison = fc.compare(*directories, metric=metric, baseline=baseline, confidence=confidence, partial=partial)
    print_comparison(comparison, output_format)
