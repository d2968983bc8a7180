"""The result columns of a sweep, derived from the fields of `BatchResult`."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastcart.learners.base import Flags, Floats, Ints
from fastcart.sweeps.arrow import make_list_array, make_primitive_array
from fastcart.training.results import CHECK, BatchResult

_ARROW_TYPES: dict[Any, Any] = {Ints: pa.int64(), Flags: pa.bool_(), Floats: pa.float64()}
_CHECK_FIELDS = [pa.field(name, pa.from_numpy_dtype(CHECK[name])) for name in CHECK.names or ()]
# Each of these fields concatenates a list per run, whose length is in another field.
_LIST_SIZE_FIELDS = frozendict(lengths="episodes", checks="check_counts")
# These fields only supply the nulls and the offsets of others.
_AUXILIARY_FIELDS = ("evaluated", "check_counts")

SCALAR_COLUMNS: frozendict[str, Any] = frozendict(
    (field.name, _ARROW_TYPES[field.type])
    for field in dataclasses.fields(BatchResult)
    if field.name not in (*_LIST_SIZE_FIELDS, *_AUXILIARY_FIELDS)
)
LIST_COLUMNS: frozendict[str, Any] = frozendict(
    lengths=pa.large_list(pa.field("element", pa.int32())),
    checks=pa.large_list(pa.field("element", pa.struct(_CHECK_FIELDS))),
)
RESULT_SCHEMA = pa.schema([*SCALAR_COLUMNS.items(), *LIST_COLUMNS.items()])
RESERVED_COLUMNS = frozenset({"config", "label", "seed", *RESULT_SCHEMA.names})


def make_column(values: NDArray[Any]) -> Any:
    """Return an Arrow array of numbers, booleans or `CHECK` records, in which NaN becomes null."""
    if values.dtype == CHECK:
        return pa.StructArray.from_arrays([make_column(values[f.name]) for f in _CHECK_FIELDS], fields=_CHECK_FIELDS)
    return make_primitive_array(values, np.isnan(values) if values.dtype.kind == "f" else None)


def make_result_table(result: BatchResult) -> pa.Table:
    """Return a row of `RESULT_SCHEMA` per run. The episode lengths are not copied."""
    columns = {name: make_column(getattr(result, name)) for name in SCALAR_COLUMNS if name != "solved"}
    columns["solved"] = make_primitive_array(result.solved, ~result.evaluated)
    for name, list_type in LIST_COLUMNS.items():
        item_counts = getattr(result, _LIST_SIZE_FIELDS[name])
        columns[name] = make_list_array(list_type, make_column(getattr(result, name)), item_counts)
    return pa.Table.from_arrays([columns[name] for name in RESULT_SCHEMA.names], schema=RESULT_SCHEMA)
