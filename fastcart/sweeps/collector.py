"""The finished batches of a sweep, in memory or in a directory."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from fastcart.sweeps import batch_file, legacy
from fastcart.sweeps.keys import KeyTable
from fastcart.sweeps.plan import BatchSpec, Plan
from fastcart.sweeps.schema import LIST_COLUMNS, SCALAR_COLUMNS, make_result_table
from fastcart.sweeps.store import SweepStore
from fastcart.training.results import BatchResult


class FinishedBatch(NamedTuple):
    """A batch, its result columns that are in memory, and the content of its file if that is still to be written."""

    spec: BatchSpec
    table: pa.Table
    file_content: bytearray | None = None


class ResultCollector:
    """Holds the scalar columns of each finished batch. With a store, the list columns stay on disk.

    Attributes:
        batches: The finished batches, by name.
    """

    def __init__(self, plan: Plan, store: SweepStore | None) -> None:
        self.plan, self.store = plan, store
        self.batches: dict[str, FinishedBatch] = {}

    @functools.cached_property
    def stored_keys(self) -> KeyTable:
        """The key columns of the directory's files."""
        return KeyTable.from_plan(self.plan)

    def encode_result(self, spec: BatchSpec, result: BatchResult) -> FinishedBatch:
        """Convert the result of a batch. Any thread may call this."""
        table = make_result_table(result)
        if self.store is None:
            return FinishedBatch(spec, table)
        rows = self.stored_keys.prepend_keys(*spec.get_runs(), table.drop_columns(list(self.plan.omitted_columns)))
        return FinishedBatch(spec, table, batch_file.encode_table(rows))

    def add_batch(self, batch: FinishedBatch) -> None:
        """Record a batch and write its file. If that fails, its results stay in memory."""
        spec, table, file_content = batch
        self.batches[spec.name] = FinishedBatch(spec, table)
        if self.store and file_content:
            self.store.write_batch(spec.name, file_content)
            written = [name for name in LIST_COLUMNS if name not in self.plan.omitted_columns]
            self.batches[spec.name] = FinishedBatch(spec, table.drop_columns(written))

    def load_stored_batches(self, specs: Iterable[BatchSpec]) -> list[BatchSpec]:
        """Load those of the batches that the directory has, and return the others."""
        stored_names, remaining = self.store.list_batch_names() if self.store else set(), []
        for spec in specs:
            if spec.name in stored_names:
                self.batches[spec.name] = FinishedBatch(spec, self._read_columns(spec, list(SCALAR_COLUMNS)))
            else:
                remaining.append(spec)
        return remaining

    def is_saved(self) -> bool:
        """Return whether the directory still exists, and has the file of every finished batch."""
        if self.store is None:
            return False
        try:
            self.store.check_batches_exist(self.batches)
        except OSError, ValueError:
            return False
        return True

    def get_columns(self, name: str, columns: Sequence[str]) -> pa.Table:
        """Return result columns of a finished batch."""
        spec, table, _ = self.batches[name]
        if unloaded := [column for column in columns if column not in table.column_names]:
            loaded = self._read_columns(spec, unloaded)
            table = pa.Table.from_arrays([*table.columns, *loaded.columns], [*table.column_names, *unloaded])
        return table.select(list(columns))

    def _read_columns(self, spec: BatchSpec, columns: list[str]) -> pa.Table:
        omitted = self.plan.omitted_columns
        table = self._read_file(spec, [name for name in columns if name not in omitted])
        read_file = functools.partial(self._read_file, spec)
        arrays = [
            legacy.derive_column(name, self.plan, spec, read_file) if name in omitted else table[name]
            for name in columns
        ]
        return pa.Table.from_arrays(arrays, columns)

    def _read_file(self, spec: BatchSpec, columns: list[str]) -> pa.Table:
        assert self.store is not None
        path = self.store.get_batch_path(spec.name)
        try:
            table = batch_file.decode_table(path.read_bytes(), ["config", "seed", *columns])
            if table is None or not self.stored_keys.has_runs(table, *spec.get_runs()):
                raise ValueError(f"{path} is corrupt; delete it, and run the sweep again to retrain its runs")
        except FileNotFoundError, ValueError:
            self.store.check_identity()
            raise
        return table
