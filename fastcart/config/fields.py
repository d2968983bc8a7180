"""The fields of a compound option value, which dotted names such as `epsilon.decay` and `bins.2` refer to."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fastcart.config.notation import CallSpec


def list_fields(value: Any) -> dict[str, Any]:
    """Return the fields of a schedule, a stop rule, a tuple or a mapping, by name. Other values have none."""
    if isinstance(value, CallSpec):
        return {name: getattr(value, name) for name in value.VALIDATORS}
    if isinstance(value, tuple):
        return {str(index): item for index, item in enumerate(value)}
    return dict(value) if isinstance(value, Mapping) else {}


def replace_fields(option_name: str, value: Any, changes: Mapping[str, Any]) -> Any:
    """Return the value with some fields changed. Fields that it lacks are ignored, like any unused option."""
    if option_name == "eval_task":
        return {**(value or {}), **changes}
    current = list_fields(value)
    changes = {name: change for name, change in changes.items() if name in current}
    if isinstance(value, CallSpec):
        return dataclasses.replace(value, **changes)
    return tuple((current | changes).values()) if isinstance(value, tuple) else value
