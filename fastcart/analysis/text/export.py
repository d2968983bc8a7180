"""The export methods that summaries and comparisons share."""

import abc
import csv
import io
from typing import Any

import pyarrow as pa

from fastcart.analysis.text.table import Layout, TextTable, render_latex, render_markdown, render_terminal

TERMINAL_ROW_COUNT = 20
FORMULA_PREFIXES = ("=", "+", "-", "@")


class ExportableResult(abc.ABC):
    """A result with one row per config, which prints as a table."""

    table: pa.Table

    @abc.abstractmethod
    def build_text_table(self, max_row_count: int, layout: Layout) -> TextTable:
        """Format the best `max_row_count` configs."""

    def __repr__(self) -> str:
        return render_terminal(self.build_text_table(TERMINAL_ROW_COUNT, "terminal"))

    def to_markdown(self) -> str:
        """Export every config as a GitHub-flavored Markdown table, with the main columns and the notes.

        Returns:
            The text, with Markdown and HTML in labels escaped.
        """
        return render_markdown(self.build_text_table(len(self.table), "compact"))

    def to_latex(self) -> str:
        """Export every config as a LaTeX table, with the main columns and the notes.

        Returns:
            A `table` environment that needs the package booktabs, with special characters in labels escaped.
        """
        return render_latex(self.build_text_table(len(self.table), "compact"))

    def to_csv(self) -> str:
        """Export all columns of `table` as CSV, at full precision.

        Returns:
            The text. A string that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
        """
        buffer = io.StringIO()
        writer = csv.writer(buffer, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
        writer.writerow(self.table.column_names)
        writer.writerows(map(_escape_formula, row.values()) for row in self.table.to_pylist())
        return buffer.getvalue()


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_PREFIXES) else value
