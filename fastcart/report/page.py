"""`write_report`, which fills in the template page.html."""

from pathlib import Path

import jinja2
import numpy as np

from fastcart.analysis.comparison import compare
from fastcart.analysis.metrics import compute_metric
from fastcart.analysis.results import Results, ResultSet, collect_results
from fastcart.analysis.summary import summarize
from fastcart.analysis.text.table import TextTable
from fastcart.config import notation
from fastcart.config.core import OPTIONS
from fastcart.report.figures import render_images
from fastcart.report.reproduction import CONFIG_FILE, build_reproduction
from fastcart.sweeps.columns import UNUSED, collect_values
from fastcart.training.run import Run
from fastcart.utils import validation
from fastcart.utils.files import PathLike, check_output_path, write_atomically
from fastcart.version import __version__

MAX_TABLE_ROWS = 50
MAX_OPTION_VALUES = 12
SIGNATURE = b'<meta name="generator" content="fastcart">'  # in the head of page.html


def write_report(result: Results, path: PathLike | None = None, *, overwrite: bool = False) -> Path:
    """Write one HTML page with the summary, the plots, the comparisons, the config and the reproduction command.

    Args:
        result: A sweep, a run, a sweep's directory, or a list of those.
        path: An `.html` file. An earlier report there is replaced. For one sweep with a directory, the default is
            `report.html` in it.
        overwrite: Whether to replace any other file there.

    Returns:
        The path of the page.

    Raises:
        ValueError: If `path` is missing, has another suffix or holds an unrelated file.
        OSError: If writing fails.
    """
    results = collect_results(result)
    path = _get_default_path(results) if path is None else path
    target = check_output_path(path, _is_report, overwrite)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise validation.make_value_error("the report's name", "end in .html", Path(path).name)
    metrics = _select_metrics(results)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastcart.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("page.html").render(
        title=_make_title(results),
        summary=summarize(results).build_text_table(MAX_TABLE_ROWS, "full"),
        images=list(render_images(results, metrics, result if isinstance(result, Run) else None)),
        comparisons=_format_comparisons(results, metrics),
        reproductions=list(zip(results.sweep_names, map(build_reproduction, results.sweeps), strict=True)),
        config_file=CONFIG_FILE,
        options=_list_options(results),
        version=__version__,
    )
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))  # A directory's name need not be valid Unicode.
    return target


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return SIGNATURE in file.read(1000)


def _get_default_path(results: ResultSet) -> Path:
    if len(results.sweeps) > 1 or results.sweeps[0].directory is None:
        raise ValueError("only the report of one sweep directory has a default path; pass one (--out), such as a.html")
    return results.sweeps[0].directory / "report.html"


def _make_title(results: ResultSet) -> str:
    if len(results.sweeps) > 1:
        return ", ".join(results.sweep_names)
    (sweep,) = results.sweeps
    if sweep.directory:
        return sweep.directory.name
    title = ", ".join(list(dict.fromkeys(filter(None, (label.name for label in results.label_parts))))[:8]) or "sweep"
    return f"{title}, seed {sweep.seeds[0]}" if len(sweep.runs) == 1 else title


def _select_metrics(results: ResultSet) -> list[str]:
    """Return the metrics on which at least two configs can be compared."""
    metrics = []
    for name in ("score", "auc", "steps"):
        measured = compute_metric(results, name)
        is_compared = measured.is_defined & (results.counts > 0)
        has_values = ~measured.is_censored[np.repeat(is_compared, results.counts)]
        if is_compared.sum() > 1 and measured.metric.direction and has_values.any():
            metrics.append(name)
    return metrics


def _format_comparisons(results: ResultSet, metrics: list[str]) -> list[TextTable]:
    """Return a table per metric. A note that the first one has is not repeated."""
    tables = [compare(results, metric=name).build_text_table(MAX_TABLE_ROWS, "full") for name in metrics]
    for index, table in enumerate(tables[1:], 1):
        tables[index] = table._replace(notes=[note for note in table.notes if note not in tables[0].notes])
    return tables


def _list_options(results: ResultSet) -> list[tuple[str, list[str], str]]:
    """Return the name, the values and the description of each option in use. The varied options come first."""
    options = []
    for name in dict.fromkeys([*results.varied, *OPTIONS]):
        values = [value for value in dict.fromkeys(collect_values(results.configs, name)) if value is not UNUSED]
        texts = list(map(notation.format_value, values[:MAX_OPTION_VALUES]))
        if len(values) > MAX_OPTION_VALUES:
            texts.append(f"and {len(values) - MAX_OPTION_VALUES:,} more")
        if texts:
            options.append((name, texts, OPTIONS[name].help if name in OPTIONS else ""))
    return options
