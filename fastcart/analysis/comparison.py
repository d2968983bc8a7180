"""`compare`, and the `Comparison` that it returns."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.analysis.differences import find_mismatches, find_unnamed_settings
from fastcart.analysis.results import Results, collect_results
from fastcart.analysis.samples import ComparisonSamples, collect_samples
from fastcart.analysis.text.comparison import ComparisonLayout, format_settings
from fastcart.analysis.text.export import ExportableResult
from fastcart.analysis.text.table import Layout, TextTable
from fastcart.analysis.verdicts import compute_verdicts
from fastcart.stats.validation import validate_level


class Comparison(ExportableResult):
    """Each config, tested against a baseline. It prints as a table.

    Attributes:
        table: An Arrow table with a row per config.
        metric: The name of the metric.
        confidence: The confidence level of each interval, and of all verdicts together.
        baseline: The baseline's value in the column `name`.
        winner: The name of the config with the best mean. It is None if the metric gives no ranking, as when no run
            met its stop rule.
        winner_share: The fraction of bootstrap resamples in which the winner is the best, or None.
        family: The number of comparisons for which the p-values are corrected.
        notes: Sentences on the options that differ, and on censored, missing, diverged and unscored runs.
    """

    def __init__(self, samples: ComparisonSamples, baseline: str | int | None, confidence: float) -> None:
        tests, configs = compute_verdicts(samples, baseline, confidence), samples.select(samples.results.configs)
        # The stop rule determines a time to stop, and the part of a learning curve that is carried forward.
        depends_on_stop = samples.metric.required_option != "eval_episodes"
        mismatches = find_mismatches(configs, tests.baseline_index, depends_on_stop)
        unnamed_settings = find_unnamed_settings(configs, samples.names)

        names, probabilities = list(map(str, samples.names)), tests.best_probabilities
        is_baseline = np.arange(len(names)) == tests.baseline_index
        tested_columns = {"paired": tests.is_paired, **tests.differences}
        columns: dict[str, Any] = {
            "name": names,
            "source": samples.select(samples.results.sources),
            "config": samples.select(samples.results.ids),
            "label": samples.select(samples.results.labels),
            "runs": samples.counts,
            "mean": samples.means,
            **{name: pa.array(values, mask=is_baseline) for name, values in tested_columns.items()},
            "verdict": tests.verdicts,
            "differs": pa.array([" ".join(item.option for item in items) or None for items in mismatches], pa.string()),
            "best_share": pa.nulls(len(names), pa.float64()) if probabilities is None else probabilities,
            "training_steps": samples.mean_steps,
            "other_options": pa.array([format_settings(items) or None for items in unnamed_settings], pa.string()),
        }
        self.table, self.metric, self.confidence = pa.table(columns), samples.metric.column, confidence
        self.baseline, self.family = names[tests.baseline_index], tests.test_count
        self.winner = None if tests.best_index is None else names[tests.best_index]
        self.winner_share = None if probabilities is None else float(probabilities[tests.best_index])
        self._layout = ComparisonLayout(self.table, samples, tests, mismatches, unnamed_settings, confidence)
        self.notes = tuple(self._layout.make_data_notes())

    def build_text_table(self, max_row_count: int, layout: Layout) -> TextTable:
        return self._layout.format_table(max_row_count, layout)


def compare(
    *results: Results,
    metric: str = "score",
    baseline: str | int | None = None,
    confidence: float = 0.95,
    partial: bool = False,
) -> Comparison:
    """Test each config against a baseline, paired by seed where both have the same seeds.

    Args:
        *results: Sweeps, runs or sweep directories.
        metric: `score`, `solved`, `reached_limit`, `auc`, or the `episodes` or `steps` until the stop rule is met, of
            which fewer are better. If no config has a stop rule, `steps` compares the steps that training took.
        baseline: A config's label, id, directory or index, or settings such as `"alpha=0.1"`. The default is the
            first of two configs, or the best of more.
        confidence: The confidence level of each interval, and of all verdicts together.
        partial: Whether to accept a directory with runs missing.

    Returns:
        The comparison.

    Raises:
        ValueError: If fewer than two configs have the metric, or `baseline` does not match exactly one.
    """
    confidence = validate_level("confidence", confidence)
    sources: Any = results[0] if len(results) == 1 else results
    return Comparison(collect_samples(collect_results(sources, partial), metric), baseline, confidence)
