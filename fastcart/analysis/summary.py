"""`summarize`, and the `Summary` that it returns."""

from fastcart.analysis.estimates import SummaryData, build_summary_table
from fastcart.analysis.results import Results, collect_results
from fastcart.analysis.text.export import ExportableResult
from fastcart.analysis.text.summary import format_summary
from fastcart.analysis.text.table import Layout, TextTable
from fastcart.stats.validation import validate_level


class Summary(SummaryData, ExportableResult):
    """Estimates with intervals for each config. It prints as a table.

    Attributes:
        table: An Arrow table with a row per config. Each estimate has a `_low` and a `_high` column.
        missing: The number of planned runs that are not in the results.
        confidence: The confidence level of every interval.
        coverage: The fraction of runs that the tolerance interval contains.
    """

    def build_text_table(self, max_row_count: int, layout: Layout) -> TextTable:
        return format_summary(self, max_row_count, layout)


def summarize(results: Results, *, confidence: float = 0.95, coverage: float = 0.9) -> Summary:
    """Estimate the performance of each config.

    Args:
        results: A sweep, a run, a sweep's directory, or a list of those.
        confidence: The confidence level of every interval.
        coverage: The fraction of runs that the tolerance interval must contain.

    Returns:
        The summary. An estimate that a config cannot have is null in its table.

    Raises:
        ValueError: If a level is not a valid fraction.
    """
    results, confidence = collect_results(results), validate_level("confidence", confidence)
    return Summary(build_summary_table(results, confidence, coverage), results.missing, confidence, coverage, results)
