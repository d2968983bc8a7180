"""A plan as JSON documents, one per segment. This module alone knows the stored keys and the formats' differences."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastcart.config import notation
from fastcart.config.core import OPTIONS, Config, derive_config, get_option, validate_option
from fastcart.config.request import Base, SweepRequest
from fastcart.config.task import DefaultArithmetic
from fastcart.config.training import DefaultBudget
from fastcart.sweeps.columns import UNUSED, OptionColumns
from fastcart.sweeps.design import Design, LabelParts
from fastcart.sweeps.fingerprint import Fingerprint
from fastcart.sweeps.plan import BatchGroup, Plan, PlanSegment
from fastcart.version import __version__

FORMAT_VERSION = 2
COLUMNS_ADDED_IN_FORMAT_2 = ("auc", "checks")

type Document = dict[str, Any]


def encode_last_segment(plan: Plan, has_new_design: bool) -> bytes:
    """Return the file of the plan's last segment. It also stores the design, if the segment is the first to use it."""
    document = {"format": FORMAT_VERSION, "fastcart": __version__}
    if has_new_design:
        document |= _encode_design(plan.design) | _encode_fingerprint(plan.fingerprint)
    document |= _encode_segment(plan.segments[-1])
    return json.dumps(document | {"checksum": _compute_checksum(document)}).encode()


def parse_document(content: bytes, path: Path) -> Document:
    """Parse and verify the content of the plan file at `path`.

    Raises:
        ValueError: If the file is corrupt, or has a newer format.
    """
    try:
        document: Document = json.loads(content)
        is_newer = document["format"] > FORMAT_VERSION
        is_intact = document.pop("checksum", None) == _compute_checksum(document)
    except ValueError, KeyError, TypeError, RecursionError:
        is_newer = is_intact = False
    if is_newer:
        raise ValueError(
            f"{path} has sweep format {document['format']}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade fastcart"
        )
    if not is_intact:
        raise ValueError(f"{path} is corrupt or was edited; restore it, or use a new output directory")
    return document


def decode_plan(documents: Sequence[Document]) -> Plan:
    """Return the plan that consists of these documents, of which there is at least one."""
    first, *others = documents
    design = _decode_design(first)
    omitted_columns = COLUMNS_ADDED_IN_FORMAT_2 if first["format"] == 1 else ()
    plan = Plan((design,), (_decode_segment(first),), _decode_fingerprint(first, design), omitted_columns)
    for document in others:
        if "labels" in document:
            design = _decode_design(document)
            plan = plan.extend_design(design, _decode_fingerprint(document, design))
        plan = plan.add_segment(_decode_segment(document))
    return plan


def _compute_checksum(document: Document) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def _encode_segment(segment: PlanSegment) -> Document:
    seeds = segment.seeds
    is_consecutive = (np.diff(seeds) == 1).all()
    return {
        "seeds": {"first": int(seeds[0]), "count": len(seeds)} if is_consecutive else seeds.tolist(),
        "groups": [
            {"configs": group.config_indices.tolist(), "batch_size": group.batch_size, "tasks": group.task_count}
            for group in segment.groups
        ],
    }


def _decode_segment(document: Document) -> PlanSegment:
    seeds = document["seeds"]
    return PlanSegment(
        seeds=seeds["first"] + np.arange(seeds["count"]) if isinstance(seeds, dict) else np.array(seeds, np.int64),
        groups=[
            BatchGroup(np.array(group["configs"], np.int64), group["batch_size"], group.get("tasks", 1))
            for group in document["groups"]
        ],
    )


def _encode_fingerprint(fingerprint: Fingerprint) -> Document:
    return {
        "results_versions": dict(fingerprint.results_versions),
        "trigonometry": fingerprint.libm_fingerprint,
        "fused_uniform": fingerprint.is_uniform_fused,
    }


def _decode_fingerprint(document: Document, design: Design) -> Fingerprint:
    return Fingerprint(
        results_versions=document.get("results_versions") or {config.family: 1 for config in design.configs},
        libm_fingerprint=document["trigonometry"],
        is_uniform_fused=document.get("fused_uniform", False),
    )


def _encode_design(design: Design) -> Document:
    distinct_parts = {parts: index for index, parts in enumerate(dict.fromkeys(design.label_parts))}
    return {
        "preset": design.preset,
        **_encode_configs(design.configs),
        "columns": design.varied,
        "labels": design.labels,
        "label_parts": [
            {"name": parts.name, "options": parts.option_names, "custom": parts.is_custom} for parts in distinct_parts
        ],
        "label_indices": [distinct_parts[parts] for parts in design.label_parts],
        "request": design.request and _encode_request(design.request, design.columns),
    }


def _decode_design(document: Document) -> Design:
    labels = tuple(document["labels"])
    configs = _decode_configs(document, len(labels))
    if document["format"] == 1:
        label_parts = tuple(map(_parse_format_1_label, labels, configs, strict=True))
    else:
        distinct_parts = [LabelParts(p["name"], tuple(p["options"]), p["custom"]) for p in document["label_parts"]]
        label_parts = tuple(distinct_parts[index] for index in document["label_indices"])
    request = document.get("request")
    return Design(
        configs=configs,
        varied=tuple(document["columns" if "columns" in document else "varied"]),
        labels=labels,
        label_parts=label_parts,
        preset=document["preset"],
        request=request and _decode_request(request, configs),
        columns=OptionColumns(configs),
    )


def _parse_format_1_label(label: str, config: Config) -> LabelParts:
    """Format 1 stored only the text. A `name=` inside parentheses is a field of a schedule or a stop rule."""
    first_word = label.partition(" ")[0]
    option_names = re.findall(r"(\w+)=", re.sub(r"\(.*?\)", "", label))
    name = None if "=" in first_word or first_word == config.algorithm else first_word
    return LabelParts(name, tuple(option_names), is_custom=False)


def _encode_configs(configs: Sequence[Config]) -> Document:
    """Store each value once. `places` has each config's index into a varied option's values, or -1 for the default."""
    shared, varied, value_indices = {}, {}, {}
    attributes, format_value = list(map(vars, configs)), OptionColumns(configs).format_value
    for name in filter(set().union(*attributes).__contains__, OPTIONS):
        values = [options.get(name, UNUSED) for options in attributes]
        keys = [(type(value), format_value(value)) for value in values]  # Equal values can differ in type.
        distinct = {
            key: value
            for key, value in zip(keys, values, strict=True)
            if value is not UNUSED and not isinstance(value, DefaultArithmetic)
        }
        key_indices = {key: index for index, key in enumerate(distinct)}
        indices = [key_indices.get(key, -1) for key in keys]
        if not any(indices):
            shared[name] = _encode_value(values[0])
        elif distinct:
            varied[name], value_indices[name] = list(map(_encode_value, distinct.values())), indices
    return {"shared": shared, "varied": varied, "places": value_indices}


def _decode_configs(document: Document, config_count: int) -> tuple[Config, ...]:
    shared = {name: _decode_value(name, value) for name, value in document["shared"].items()}
    options = [dict(shared) for _ in range(config_count)]
    for name, encoded in document["varied"].items():
        values = [_decode_value(name, value) for value in encoded]
        for config_options, index in zip(options, document["places"][name], strict=True):
            if index >= 0:
                config_options[name] = values[index]
    defaults = Config()
    return tuple(derive_config(defaults, config_options) for config_options in options)


def _encode_value(value: Any) -> Any:
    return {"default": int(value)} if isinstance(value, DefaultBudget) else notation.serialize_value(value)


def _decode_value(name: str, value: Any) -> Any:
    if name == "max_episodes" and isinstance(value, dict):
        return DefaultBudget(value["default"])
    return validate_option(name, value)


def _encode_request(request: SweepRequest, columns: OptionColumns) -> Document:
    """Store each value as the index of a config that holds it."""
    names = {*request.options, *request.grid, *(name for base in request.bases for name in base.options)}
    holders = {name: {value: index for index, value in enumerate(columns.get_values(name))} for name in names}

    def encode_options(options: Mapping[str, Any]) -> Document:
        return {name: holders[name][value] for name, value in options.items()}

    return {
        "bases": [
            {
                **({} if isinstance(base.source, Config) else {"preset": base.source}),
                **({"options": encode_options(base.options)} if base.options else {}),
                **({"name": base.name} if base.name else {}),
            }
            for base in request.bases
        ],
        "base_configs": _encode_configs([base.source for base in request.bases if isinstance(base.source, Config)]),
        "options": encode_options(request.options),
        "grid": {name: [holders[name][value] for value in values] for name, values in request.grid.items()},
    }


def _decode_request(document: Document, configs: Sequence[Config]) -> SweepRequest:
    def decode_options(options: Document) -> dict[str, Any]:
        return {name: get_option(configs[index], name) for name, index in options.items()}

    bases = document["bases"]
    base_configs = iter(_decode_configs(document["base_configs"], sum("preset" not in base for base in bases)))
    return SweepRequest(
        bases=tuple(
            Base(
                source=base["preset"] if "preset" in base else next(base_configs),
                options=decode_options(base.get("options", {})),
                name=base.get("name"),
            )
            for base in bases
        ),
        options=decode_options(document["options"]),
        grid={name: [get_option(configs[i], name) for i in indices] for name, indices in document["grid"].items()},
    )
