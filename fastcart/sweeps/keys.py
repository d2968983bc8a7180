"""The key columns of a sweep's rows, which its plan determines: config id, label, seed and the varied options."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.sweeps.arrow import make_primitive_array, make_string_array
from fastcart.sweeps.columns import UNUSED, OptionColumns
from fastcart.sweeps.design import Design
from fastcart.sweeps.plan import IndexArray, Plan, Seeds

MAX_CHUNK_BYTES = 2**30  # of text in one chunk of a column, which Arrow limits to twice that


class KeyTable:
    """The keys of each config.

    Attributes:
        config_table: A row per config: its id, its label and each varied option.
    """

    def __init__(self, design: Design, labels: Sequence[str], column_types: dict[str, type]) -> None:
        columns = {"config": make_string_array(design.ids), "label": make_string_array(labels)}
        for name, column_type in column_types.items():
            columns[name] = _make_option_column(design.columns, name, column_type)
        self.config_table = pa.Table.from_arrays(list(columns.values()), list(columns))
        # A label may omit a text column's value, so the columns' mean widths count too.
        mean_width = self.config_table.get_total_buffer_size() // len(labels)
        self._rows_per_chunk = max(1, MAX_CHUNK_BYTES // max(mean_width, *map(len, labels)))

    @classmethod
    def from_design(cls, design: Design) -> KeyTable:
        """Return the keys that a result shows."""
        return cls(design, design.labels, _infer_column_types(design))

    @classmethod
    def from_plan(cls, plan: Plan) -> KeyTable:
        """Return the keys that a directory's files hold: the first design's columns, and each config's first label."""
        labels = {i: label for d in reversed(plan.designs) for i, label in zip(d.ids, d.labels, strict=True)}
        return cls(plan.design, [labels[i] for i in plan.design.ids], _infer_column_types(plan.designs[0]))

    def prepend_keys(self, config_indices: IndexArray, seeds: Seeds, results: pa.Table) -> pa.Table:
        """Return the results of these runs, preceded by their keys."""
        chunks = [
            self.config_table.take(make_primitive_array(config_indices[start : start + self._rows_per_chunk]))
            for start in range(0, len(config_indices) or 1, self._rows_per_chunk)
        ]
        keys = pa.concat_tables(chunks).add_column(2, "seed", make_primitive_array(seeds))
        return pa.Table.from_arrays([*keys.columns, *results.columns], [*keys.column_names, *results.column_names])

    def has_runs(self, table: pa.Table, config_indices: IndexArray, seeds: Seeds) -> bool:
        """Return whether the columns `config` and `seed` of `table` list exactly these runs."""
        expected_ids = self.config_table["config"].take(make_primitive_array(config_indices))
        return table["config"].equals(expected_ids) and table["seed"].equals(
            pa.chunked_array([make_primitive_array(seeds)])
        )


def _infer_column_types(design: Design) -> dict[str, type]:
    return {name: _infer_column_type(design.columns.get_values(name)) for name in design.varied}


def _infer_column_type(values: list[Any]) -> type:
    """A column holds numbers or booleans if all its values are, and text otherwise."""
    values = [value for value in values if value is not None and value is not UNUSED]
    for column_type in (bool, int, float) if values else ():
        if all(_is_representable(value, column_type) for value in values):
            return column_type
    return str


def _is_representable(value: Any, column_type: type) -> bool:
    if isinstance(value, float):
        return column_type is float
    if isinstance(value, bool) or column_type is bool:
        return isinstance(value, bool) and column_type is bool
    return isinstance(value, int) and abs(value) < (2**53 if column_type is float else 2**63)


def _make_option_column(columns: OptionColumns, name: str, column_type: type) -> Any:
    """A value is null if it is none or unused, or if it extended a directory whose column cannot represent it."""
    values = columns.get_values(name)
    if column_type is str:
        null_mask = np.array([value is None or value is UNUSED for value in values])
        return make_string_array(list(map(columns.format_value, values)), null_mask)
    is_valid = [_is_representable(value, column_type) for value in values]
    numbers: Any = np.array([value if valid else 0 for value, valid in zip(values, is_valid, strict=True)], column_type)
    return make_primitive_array(numbers, ~np.array(is_valid))
