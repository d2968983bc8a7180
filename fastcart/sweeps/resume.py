"""Reconcile a request with the plan in its output directory: start it, resume it, extend it or refuse it."""

import dataclasses

from fastcart.config.core import derive_config
from fastcart.sweeps.design import Design, describe_difference
from fastcart.sweeps.fingerprint import compute_fingerprint, describe_mismatch
from fastcart.sweeps.partition import Partitioner
from fastcart.sweeps.plan import Plan, RunGrid, Seeds, check_run_count, count_runs, find_unplanned_runs
from fastcart.sweeps.store import SweepStore


def ensure_runs_are_planned(store: SweepStore, design: Design, seeds: Seeds, partitioner: Partitioner) -> Plan:
    """Add to the stored plan the requested runs that it lacks, and return it.

    Raises:
        ValueError: If the stored configs neither contain the requested ones nor are contained in them, or if this
            process would not reproduce the stored results.
    """
    while True:
        stored = store.read_plan()
        if stored is None:
            plan = Plan((design,), (), compute_fingerprint(design.configs))
        else:
            plan = _merge_design(stored, design, store)
        has_new_design = stored is None or len(plan.designs) > len(stored.designs)
        unplanned = find_unplanned_runs(plan.segments, RunGrid(plan.design.find_configs(design), seeds))
        check_run_count(count_runs(plan.segments) + sum(runs.run_count for runs in unplanned))
        for runs in unplanned:
            plan = plan.add_segment(partitioner.partition_runs(plan.design, runs))
            if not store.write_last_segment(plan, has_new_design):
                break  # Another process has changed the plan, so read it again.
            has_new_design = False
        else:
            return plan


def _merge_design(plan: Plan, requested: Design, store: SweepStore) -> Plan:
    stored_ids, requested_ids = set(plan.design.ids), set(requested.ids)
    if not (stored_ids < requested_ids or requested_ids <= stored_ids):
        difference = describe_difference(plan.design, requested)
        if set(plan.design.list_values("function")) != set(requested.list_values("function")):
            difference += "; a function's hash changes with its source, and with the helpers and globals that it reads"
        raise ValueError(f"out={store.path} contains different configs ({difference}); use a new output directory")
    if mismatch := describe_mismatch(plan.fingerprint, plan.design.configs):
        raise ValueError(
            f"out={store.path} cannot be continued here: {mismatch}; continue it with the release and on the "
            "machine that started it, or use a new output directory"
        )
    if stored_ids < requested_ids:
        return plan.extend_design(requested, compute_fingerprint(requested.configs))
    return plan._replace(designs=(*plan.designs[:-1], _attach_functions(plan.design, requested)))


def _attach_functions(stored: Design, requested: Design) -> Design:
    """Return the stored design with the request's callables, because a plan holds only a function's name and hash."""
    functions = {config.function: config.function for config in requested.configs if config.function}
    if not functions:
        return stored
    configs = (
        derive_config(config, {"function": functions[config.function]}) if config.function in functions else config
        for config in stored.configs
    )
    return dataclasses.replace(stored, configs=tuple(configs))


def select_result_design(plan: Plan, requested: Design) -> Design:
    """Return the requested design, unless it only repeats the stored configs: then their order and labels hold."""
    is_repeat = len(requested.configs) == len(plan.design.configs)
    return plan.design if is_repeat and not any(parts.is_custom for parts in requested.label_parts) else requested
