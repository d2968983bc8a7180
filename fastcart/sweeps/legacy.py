"""Derive the columns that the Parquet files of a format-1 directory lack."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from fastcart.config.stopping import CheckScore
from fastcart.learners.base import RunSet
from fastcart.sweeps.arrow import make_list_array
from fastcart.sweeps.fingerprint import describe_mismatch
from fastcart.sweeps.jobs import make_run_set
from fastcart.sweeps.plan import BatchSpec, Plan
from fastcart.sweeps.schema import LIST_COLUMNS, make_column, make_result_table
from fastcart.training.results import CHECK, compute_auc
lazy from fastcart.training.driver import BatchTrainer


def derive_column(name: str, plan: Plan, spec: BatchSpec, read_columns: Callable[[list[str]], pa.Table]) -> Any:
    """Return the column `auc` or `checks` of a batch.

    The scores of periodic evaluations do not follow from any stored column, so the batch is trained again for them.

    Raises:
        ValueError: If the batch must be trained again, and this process would not reproduce it.
    """
    runs = make_run_set(plan.design, spec)
    no_checks, no_check_counts = np.empty(0, CHECK), np.zeros(spec.run_count, np.int64)
    if name == "checks":
        if any(config.has_checks for config in runs.configs):
            return _retrain_runs(plan, runs)[name]
        return make_list_array(LIST_COLUMNS[name], make_column(no_checks), no_check_counts)

    budgeted = [config for config in runs.configs if config.total_timesteps]
    if not budgeted:
        return make_column(np.full(spec.run_count, np.nan))
    if any(isinstance(config.stop, CheckScore) for config in budgeted):
        return _retrain_runs(plan, runs)[name]
    table: Any = read_columns(["episodes", "steps", "stopped", "diverged", "lengths"])
    totals = {column: table[column].to_numpy() for column in ("episodes", "steps", "stopped", "diverged")}
    lengths = table["lengths"].combine_chunks().flatten().to_numpy()
    result: Any = types.SimpleNamespace(**totals, lengths=lengths, checks=no_checks, check_counts=no_check_counts)
    return make_column(compute_auc(runs, result))


def _retrain_runs(plan: Plan, runs: RunSet) -> pa.Table:
    if mismatch := describe_mismatch(plan.fingerprint, plan.design.configs):
        raise ValueError(f"a directory of format 1 stores no periodic evaluations, and retraining differs: {mismatch}")
    return make_result_table(BatchTrainer(runs).train())
