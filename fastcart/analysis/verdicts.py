"""The statistics of a comparison: differences from a baseline, corrected p-values and verdicts."""

from typing import Any, NamedTuple

import numpy as np

from fastcart.analysis.results import iter_equal_size_groups
from fastcart.analysis.samples import ComparisonSamples
from fastcart.stats.bootstrap import bootstrap_best_probability
from fastcart.stats.differences import Difference, difference, holm
from fastcart.stats.moments import Floats

MIN_BOOTSTRAP_SEEDS = 5  # With fewer, the resamples hardly vary.
BASELINE, INCONCLUSIVE = "baseline", "cannot tell"
# By the metric's direction: the verdicts for a higher and for a lower mean than the baseline's.
VERDICTS = frozendict({1: ("better", "worse"), -1: ("worse", "better"), 0: ("more", "fewer")})


class Verdicts(NamedTuple):
    """The result of `compute_verdicts`. Arrays have an element per config."""

    baseline_index: int
    best_index: int | None  # None if the metric ranks no config above another
    test_count: int  # for which the p-values are corrected
    is_paired: Any
    differences: dict[str, Floats]  # the fields of `Difference`
    verdicts: list[str]
    best_probabilities: Floats | None


def compute_verdicts(samples: ComparisonSamples, baseline: str | int | None, confidence: float) -> Verdicts:
    """Test each config against the baseline, which defaults to the first of two configs or the best of more."""
    direction, config_count = samples.metric.direction, len(samples.counts)
    has_ranking = direction != 0 and samples.censored_count < len(samples.values)
    best_index = int(np.argmax(direction * samples.means)) if has_ranking else None
    if baseline is None and config_count > 2 and best_index is not None:
        # The data select the baseline, so any pair of configs could have been tested.
        baseline_index, test_count = best_index, config_count * (config_count - 1) // 2
    else:
        baseline_index, test_count = samples.find_baseline(0 if baseline is None else baseline), config_count - 1

    columns, is_paired = _compute_differences(samples, baseline_index, confidence)
    if direction < 0:
        estimate, low, high = columns["improvement"], columns["improvement_low"], columns["improvement_high"]
        columns.update(improvement=1 - estimate, improvement_low=1 - high, improvement_high=1 - low)
    is_tested = np.arange(config_count) != baseline_index
    columns["p_value"][is_tested] = holm(columns["p_value"][is_tested], test_count)
    verdicts = np.where(columns["difference"] > 0, *VERDICTS[direction])
    verdicts = np.where(is_tested, np.where(columns["p_value"] <= 1 - confidence, verdicts, INCONCLUSIVE), BASELINE)

    probabilities = None
    if has_ranking and samples.counts.min() >= MIN_BOOTSTRAP_SEEDS:
        probabilities = bootstrap_best_probability(direction * samples.values, samples.seeds, samples.counts)
    return Verdicts(baseline_index, best_index, test_count, is_paired, columns, verdicts.tolist(), probabilities)


def _compute_differences(
    samples: ComparisonSamples, baseline_index: int, confidence: float
) -> tuple[dict[str, Floats], Any]:
    """Return each field of `Difference` as an array over the configs, and whether each config is paired."""
    baseline_rows = slice(samples.counts[:baseline_index].sum(), samples.counts[: baseline_index + 1].sum())
    baseline_values, baseline_seeds = samples.values[baseline_rows], samples.seeds[baseline_rows]
    limits = np.maximum(samples.limits, samples.limits[baseline_index])
    columns, is_paired = np.empty((len(Difference._fields), len(limits))), np.zeros(len(limits), np.bool_)
    for indices, rows in iter_equal_size_groups(samples.counts):
        if rows.shape[1] == len(baseline_seeds):
            is_paired[indices] = (samples.seeds[rows] == baseline_seeds).all(axis=1)
        for paired in set(is_paired[indices].tolist()):
            mask = is_paired[indices] == paired
            columns[:, indices[mask]] = difference(
                samples.values[rows[mask]], baseline_values, limits[indices[mask]], paired=paired, confidence=confidence
            )
    return dict(zip(Difference._fields, columns, strict=True)), is_paired
