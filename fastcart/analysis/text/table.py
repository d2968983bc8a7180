"""A table of formatted cells, and its rendering for a terminal, Markdown and LaTeX."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len, set_cell_size

from fastcart.analysis.abbreviation import shorten_names
from fastcart.analysis.names import ConfigName
from fastcart.analysis.text.cells import Cell

# Which columns a table has: the main ones that fit in a terminal, all main ones, or every one.
type Layout = Literal["terminal", "compact", "full"]

TERMINAL_WIDTH = 80
MIN_NAME_WIDTH = 12
COLUMN_GAP = "  "

# The last three alternatives are what GitHub would turn into a link or an emoji.
MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$@]|(?<![^\W_])_|_(?![^\W_])|#(?=\d)|:(?=\S)|(?<=www)\.", re.IGNORECASE)
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # Braces keep a leading `[` or `*` from being read as an argument of the preceding line break.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


class TextTable(NamedTuple):
    """A formatted result. `header` has one entry for `names` and then one for each cell of a row."""

    title: str
    header: Sequence[str]
    names: Sequence[ConfigName]  # the first column
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str]


def _measure_columns(table: TextTable) -> tuple[list[int], int]:
    """Return the width of each column of cells, and the width that is left for the names."""
    columns = zip(table.header[1:], *table.rows, strict=True)
    widths = [max(len(str(cell)) for cell in column) for column in columns]
    return widths, TERMINAL_WIDTH - sum(widths) - len(COLUMN_GAP) * len(widths)


def fits_terminal(table: TextTable) -> bool:
    """Return whether each row fits in one line without abbreviating its name."""
    name_width = _measure_columns(table)[1]
    return name_width >= len(table.header[0]) and not shorten_names(table.names, name_width).abbreviated


def render_terminal(table: TextTable) -> str:
    """Render aligned columns, with the names shortened so that each row fits in one line."""
    blocks, notes = [_wrap_text(table.title)], list(table.notes)
    if table.rows:
        widths, name_width = _measure_columns(table)
        name_width = max(MIN_NAME_WIDTH, name_width)
        names = shorten_names(table.names, name_width)
        *leading_lines, heading = textwrap.wrap(names.heading, name_width) or [table.header[0]]
        notes += [f"#{name.config_index} is {name}" for name in names.abbreviated]
        first_column = [heading, *names.texts]
        name_width = max(map(cell_len, first_column))
        lines = [
            COLUMN_GAP.join(
                [set_cell_size(name, name_width), *map(str.ljust, map(str, cells), widths, strict=True)]
            ).rstrip()
            for name, cells in zip(first_column, [table.header[1:], *table.rows], strict=True)
        ]
        blocks.append("\n".join([*leading_lines, *lines]))
    if notes:
        blocks.append("\n".join(map(_wrap_text, notes)))
    return "\n\n".join(blocks)


def render_markdown(table: TextTable) -> str:
    """Render the title, a GitHub-flavored Markdown table and a paragraph per note."""
    blocks = [f"**{_escape_markdown(table.title)}**"]
    if table.rows:
        header, *rows = (f"| {' | '.join(map(_escape_markdown, row))} |" for row in _iter_text_rows(table))
        blocks.append("\n".join([header, "|:---|" + "---:|" * (len(table.header) - 1), *rows]))
    return "\n\n".join([*blocks, *map(_escape_markdown, table.notes)]) + "\n"


def render_latex(table: TextTable) -> str:
    """Render a `table` environment with the notes below the rows. It needs the package booktabs."""
    header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in _iter_text_rows(table))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(table.title)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\par\smallskip\raggedright\footnotesize",
        *map(_escape_latex, table.notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _iter_text_rows(table: TextTable) -> Iterable[Sequence[str]]:
    yield table.header
    for name, row in zip(table.names, table.rows, strict=True):
        yield [str(name), *map(str, row)]


def _wrap_text(text: str) -> str:
    return textwrap.fill(text, TERMINAL_WIDTH, break_on_hyphens=False)


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(LATEX_ESCAPES))  # `--` is a ligature.
