"""The distinct trainings of a result. Configs that differ only in `eval_task` have the same learning curve."""

from collections.abc import Sequence
from typing import Any

from fastcart.analysis.names import ConfigName, Label, make_config_names
from fastcart.analysis.results import ResultSet, rank_configs
from fastcart.config.core import derive_config


def name_trainings(results: ResultSet, config_indices: Sequence[int]) -> dict[int, ConfigName]:
    """Return the name of each distinct training among these configs, by the index of its best config."""
    groups = _group_by_training(results, config_indices)
    if len(groups) == len(config_indices):
        return {index: results.names[index] for index in config_indices}
    ranks = {index: rank for rank, index in enumerate(rank_configs(results))}
    best_indices = [min(group, key=ranks.__getitem__) for group in groups]
    labels = [_merge_labels(results, group) for group in groups]
    names = make_config_names(labels, [results.configs[index] for index in best_indices], results.has_named_sources)[1]
    return {index: name._replace(config_index=index) for index, name in zip(best_indices, names, strict=True)}


def _group_by_training(results: ResultSet, config_indices: Sequence[int]) -> list[list[int]]:
    """Group the configs that have the same seeds, and the same options except `eval_task`."""
    if len({results.configs[index].eval_task for index in config_indices}) == 1:
        return [[index] for index in config_indices]
    seeds, groups = results.get_seeds(), dict[Any, list[int]]()
    for index in config_indices:
        key = derive_config(results.configs[index], {"eval_task": None}), seeds[results.get_rows(index)].tobytes()
        groups.setdefault(key, []).append(index)
    return list(groups.values())


def _merge_labels(results: ResultSet, config_indices: list[int]) -> Label:
    """Return a label with the names of all these configs, and the settings that they share."""
    labels = [results.label_parts[index] for index in config_indices]
    settings = tuple(setting for setting in labels[0].settings if all(setting in label.settings for label in labels))
    name = " / ".join(dict.fromkeys(label.name for label in labels if label.name))
    source = " / ".join(dict.fromkeys(label.source for label in labels))
    return Label(name or ("" if settings else results.configs[config_indices[0]].algorithm), settings, source)
