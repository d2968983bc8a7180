"""The text layout of a comparison."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastcart.analysis.differences import CONDITIONS, Mismatch, Settings
from fastcart.analysis.names import format_compact_value
from fastcart.analysis.samples import ComparisonSamples
from fastcart.analysis.text.cells import (
    EMPTY_CELL,
    Cell,
    NumberFormat,
    format_count,
    format_diverged_note,
    format_list,
    format_percent,
    get_metric_format,
)
from fastcart.analysis.text.table import Layout, TextTable
from fastcart.analysis.verdicts import INCONCLUSIVE, MIN_BOOTSTRAP_SEEDS, VERDICTS, Verdicts
from fastcart.config.notation import format_value
from fastcart.sweeps.columns import UNUSED

WIN_RATE = NumberFormat(100, "%", decimals=0)
MAX_OPTION_NOTES = 20
UNEQUAL_STEPS_RATIO = 1.5  # of the highest to the lowest mean of training steps, from which there is a note


def format_settings(settings: Settings) -> str:
    """Return text such as `gamma=0.9 mirror=true, without trace_decay`."""
    used = " ".join(f"{option}={format_compact_value(value, 17)}" for option, value in settings if value is not UNUSED)
    unused = format_list([option for option, value in settings if value is UNUSED], 3)
    return ", ".join(filter(None, [used, f"without {unused}" if unused else ""]))


class ComparisonLayout(NamedTuple):
    """What the text of a comparison shows. The lists have an element per config."""

    table: pa.Table
    samples: ComparisonSamples
    tests: Verdicts
    mismatches: list[list[Mismatch]]
    unnamed_settings: list[Settings]
    confidence: float

    def format_table(self, max_row_count: int, layout: Layout) -> TextTable:
        """Format the baseline, and then the best of the other configs."""
        metric, baseline_index = self.samples.metric, self.tests.baseline_index
        ranking = np.argsort(-metric.direction * self.samples.means, kind="stable")
        indices = [baseline_index, *ranking[ranking != baseline_index][: max_row_count - 1].tolist()]
        number_format, rows = get_metric_format(metric), []
        for index, row in zip(indices, self.table.take(indices).to_pylist(), strict=True):
            rows.append(
                [
                    Cell(number_format.format_value(row["mean"])),
                    number_format._replace(is_signed=True).format_with_interval(row, "difference"),
                    WIN_RATE.format_with_interval(row, "improvement"),
                    *([_format_p_value(row["p_value"])] if layout == "full" else []),
                    Cell(f"{row['verdict']}*" if self.mismatches[index] else row["verdict"]),
                ]
            )
        header = ["config", "mean", "difference", "wins", *(["p"] if layout == "full" else []), "verdict"]
        notes = [*self._describe_mismatches(), *self._make_method_notes(len(indices)), *self.make_data_notes()]
        names = [self.samples.names[index] for index in indices]
        return TextTable(f"Compared on {metric.title}", header, names, rows, notes)

    def _describe_mismatches(self) -> list[str]:
        values_by_option: dict[tuple[str, Any], dict[Any, None]] = {}
        for option, value, baseline_value in itertools.chain.from_iterable(self.mismatches):
            values_by_option.setdefault((option, baseline_value), {})[value] = None
        descriptions = [
            f"{CONDITIONS[option]} ({option} is {format_list([*map(format_value, values)], 3, ' or ')}, "
            f"not {format_value(baseline_value)})"
            for (option, baseline_value), values in values_by_option.items()
        ]
        return [f"* Differs from the baseline in {', '.join(descriptions)}."] if descriptions else []

    def _make_method_notes(self, row_count: int) -> list[str]:
        tests, direction, notes = self.tests, self.samples.metric.direction, []
        config_count = len(tests.verdicts)
        if config_count > row_count:
            counts = (f"{tests.verdicts.count(word):,} {word}" for word in (*VERDICTS[abs(direction)], INCONCLUSIVE))
            notes.append(
                f"These are {row_count} of {config_count:,} configs ({', '.join(counts)}); "
                "--format csv or `.table` has all."
            )
        is_paired = np.delete(tests.is_paired, tests.baseline_index)
        if is_paired.any():
            pairing = "Paired by seed" if is_paired.all() else "Paired by seed where the seeds match"
        else:
            pairing = "Unpaired, because the seeds differ"
        notes.append(
            f"{pairing}. In parentheses: {format_percent(self.confidence)} intervals. Wins: how often a run "
            f"{'beats' if direction else 'exceeds'} the baseline's, with a tie as half."
        )
        if tests.test_count > 1:
            reason = (
                ": all pairs, because the results selected the baseline" if tests.test_count >= config_count else ""
            )
            notes.append(
                f"Verdicts, but not intervals, have Holm's correction for {tests.test_count:,} comparisons{reason}."
            )
        if INCONCLUSIVE in tests.verdicts:
            notes.append("Cannot tell does not mean equal. More seeds narrow the interval.")
        if config_count > 2 and tests.best_index is not None:
            notes.append(self._describe_best(tests.best_index))
        return notes

    def _describe_best(self, best_index: int) -> str:
        tie_count = int(np.count_nonzero(self.samples.means == self.samples.means[best_index])) - 1
        ties = f", tied with {format_count(tie_count, 'other')}" if tie_count else ""
        if (probabilities := self.tests.best_probabilities) is None:
            stability = f"Testing its rank requires {MIN_BOOTSTRAP_SEEDS} seeds per config."
        else:
            stability = f"It is the best in {probabilities[best_index]:.0%} of resamples of the seeds."
        return f"Best: {self.samples.names[best_index]}{ties}. {stability}"

    def make_data_notes(self) -> list[str]:
        """Return the notes on options that differ, and on censored, missing, diverged and unscored runs."""
        samples, notes = self.samples, self._describe_unnamed_settings()
        metric, run_count = samples.metric, len(samples.values)
        if samples.censored_count:
            notes.append(
                f"{metric.column.capitalize()} count up to the smallest budget, {samples.limits[0]:,.0f}: "
                f"{samples.censored_count:,} of {run_count:,} runs had not stopped by then"
                + (", so there is no best config." if samples.censored_count == run_count else ".")
            )
        if metric.direction == 0:
            notes.append("No config has a stop rule, so these are the steps that training took; fewer are not better.")
        elif metric.required_option == "eval_episodes":
            notes += self._describe_unequal_steps()
        if samples.results.missing:
            notes.append(f"Missing: {format_count(samples.results.missing, 'run')}. The estimates are for the others.")
        if diverged_count := int(samples.results.get_column("diverged").sum()):
            notes.append(format_diverged_note(diverged_count))
        if samples.undefined_count:
            notes.append(
                f"Omitted for lack of {metric.requirement}: {format_count(samples.undefined_count, 'config')}."
            )
        return notes

    def _describe_unnamed_settings(self) -> list[str]:
        """Return a note for each group of configs that agree on the options that their names do not show."""
        groups: dict[Settings, list[str]] = {}
        for name, settings in zip(self.samples.names, self.unnamed_settings, strict=True):
            if settings:
                groups.setdefault(settings, []).append(str(name))
        notes = [
            f"Other options of {format_list(names, 3, '; ')}: {format_settings(settings)}."
            for settings, names in list(groups.items())[:MAX_OPTION_NOTES]
        ]
        if len(groups) > MAX_OPTION_NOTES:
            options = ", ".join(dict.fromkeys(option for settings in groups for option, _ in settings))
            notes.append(f"The column other_options has the remaining configs' values of {options}.")
        return notes

    def _describe_unequal_steps(self) -> list[str]:
        steps, names = self.samples.mean_steps, self.samples.names
        lowest, highest = int(steps.argmin()), int(steps.argmax())
        if steps[highest] <= UNEQUAL_STEPS_RATIO * steps[lowest]:
            return []
        return [
            f"Training took from {steps[lowest]:,.0f} steps ({names[lowest]}) to {steps[highest]:,.0f} "
            f"({names[highest]}) on average. For equal steps, use the same total_timesteps and no stop rule."
        ]


def _format_p_value(p_value: float | None) -> Cell:
    if p_value is None:
        return EMPTY_CELL
    return Cell("< 0.001" if p_value < 0.001 else f"{p_value:.3f}")
