"""The samples of a comparison, and the lookup of its baseline."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastcart.analysis.metrics import Metric, compute_metric
from fastcart.analysis.names import ConfigName, make_config_names
from fastcart.analysis.results import ResultSet, compute_config_means
from fastcart.config import notation
from fastcart.config.core import Config, get_option, uses_option
from fastcart.stats.moments import Floats, Ints
from fastcart.utils import validation

SETTING_SEPARATOR = re.compile(r"\s+(?=[\w.-]+=(?!=))(?![^()]*\))")  # a space before `name=`, outside parentheses


@dataclasses.dataclass(frozen=True)
class ComparisonSamples:
    """The configs that have runs and a value of the metric."""

    results: ResultSet
    metric: Metric
    config_indices: Ints  # in `results`; the next five fields have an element for each
    names: list[ConfigName]
    counts: Ints
    means: Floats
    limits: Floats
    mean_steps: Floats
    values: Floats  # per run, ordered by config and then by seed
    seeds: Ints
    censored_count: int  # runs that did not meet their stop rule within `limits`
    undefined_count: int  # configs that have no value of the metric

    def select[Item](self, items: list[Item]) -> list[Item]:
        """Return the elements for these configs of a list that has one for each config of `results`."""
        return [items[index] for index in self.config_indices]

    def find_baseline(self, baseline: str | int) -> int:
        """Return the index of the config with this index, id, label, name or directory, or with these settings."""
        if not isinstance(baseline, str):
            return validation.validate_int("baseline", baseline, 0, len(self.names) - 1)
        results, names = self.results, list(map(str, self.names))
        keys = zip(*map(self.select, (results.ids, results.labels, results.sources)), names, strict=True)
        spellings = {baseline, str(Path(baseline))}
        matches = [index for index, config_keys in enumerate(keys) if not spellings.isdisjoint(config_keys)]
        if not matches:
            terms = SETTING_SEPARATOR.split(baseline.strip())
            matches = [
                index
                for index, config_index in enumerate(self.config_indices)
                if all(
                    term == results.label_parts[config_index].name or _has_setting(results.configs[config_index], term)
                    for term in terms
                )
            ]
        if not matches and baseline.removeprefix("#").isdecimal():
            return self.find_baseline(int(baseline.removeprefix("#")))
        if not matches:
            raise validation.make_unknown_name_error("baseline", baseline, names[:20])
        if len(matches) > 1:
            raise ValueError(
                f"baseline {baseline!r} matches {len(matches):,} configs; name one, such as {names[matches[0]]!r}"
            )
        return matches[0]


def _has_setting(config: Config, setting: str) -> bool:
    """Return whether `setting`, which the user typed as `option=value`, holds in the config."""
    option, separator, text = setting.partition("=")
    option = option.replace("-", "_")
    if not separator or not uses_option(config, option):
        return False
    actual = notation.format_value(get_option(config, option))
    return actual == text or actual == notation.format_value(notation.parse_value(text))


def collect_samples(results: ResultSet, metric_name: str) -> ComparisonSamples:
    """Return the samples of every config that can be compared on the metric. There must be at least two."""
    measured = compute_metric(results, metric_name)
    metric, counts, is_defined = measured.metric, results.counts, measured.is_defined
    is_included: Any = is_defined & (counts > 0)
    if is_included.sum() < 2:
        if len(counts) > 1 and not is_defined.all():
            raise ValueError(
                f"metric={metric.column} requires {metric.requirement} in at least two configs, but "
                f"{is_defined.sum():,} of {len(counts):,} have it; set it, or choose another metric"
            )
        raise ValueError("a comparison requires runs of two configs; pass another sweep, or a sweep with a grid")

    # Configs whose runs are missing also determine the names, so that those do not change as a sweep progresses.
    labels = [results.label_parts[index] for index in np.flatnonzero(is_defined)]
    configs = [results.configs[index] for index in np.flatnonzero(is_defined)]
    names = make_config_names(labels, configs, results.has_named_sources)[1]
    names = [names[index] for index in np.flatnonzero(is_included[is_defined])]
    run_configs, seeds = np.repeat(np.arange(len(counts)), counts), results.get_seeds()
    rows = np.lexsort((seeds, run_configs))[is_included[run_configs]]
    return ComparisonSamples(
        results=results,
        metric=metric,
        config_indices=np.flatnonzero(is_included),
        names=[name._replace(config_index=index) for index, name in enumerate(names)],
        counts=counts[is_included],
        means=measured.means[is_included],
        limits=measured.limits[is_included],
        mean_steps=compute_config_means(results.get_column("steps"), counts)[is_included],
        values=measured.values[rows],
        seeds=seeds[rows],
        censored_count=int(np.count_nonzero(measured.is_censored[rows])),
        undefined_count=int(np.count_nonzero(~is_defined)),
    )
