"""A sweep's request in terms of presets, which is what a command line or a config file can name."""

from collections.abc import Iterator
from typing import Any

from fastcart.config.core import OPTIONS, Config, derive_config
from fastcart.config.presets import PRESETS
from fastcart.config.request import Base, SweepRequest, expand_request
from fastcart.sweeps.design import Design


def get_overrides(config: Config, start: Config) -> dict[str, Any]:
    """Return the options to set on `start` to get `config`."""
    options = config.options
    overrides = {name: value for name, value in options.items() if value != getattr(start, name)}
    overrides.pop("arithmetic", None)
    try:
        derived = derive_config(start, overrides)
    except ValueError:  # Valid only with an explicit arithmetic, or with an explicit budget for an array schedule.
        return overrides | {name: options[name] for name in ("arithmetic", "max_episodes") if name in options}
    # The defaults of these two depend on other options.
    dependent = (name for name in ("arithmetic", "max_episodes") if getattr(derived, name) != getattr(config, name))
    return overrides | {name: getattr(config, name) for name in dependent}


def find_nearest_preset(config: Config) -> str:
    """Return the preset that differs from the config in the fewest options."""
    return min(PRESETS, key=lambda name: sum(getattr(config, key) != getattr(PRESETS[name], key) for key in OPTIONS))


def _iter_candidates(design: Design) -> Iterator[SweepRequest]:
    """Yield requests that may expand to the design, the most compact first."""
    presets: dict[str, str] = {}  # by algorithm

    def convert_base(base: Base, shared_names: set[str]) -> Base:
        if not isinstance(config := base.source, Config):
            return base
        if base.name or config.algorithm not in presets:
            presets[config.algorithm] = design.preset or find_nearest_preset(config)
        preset = presets[config.algorithm]
        overrides = {k: v for k, v in get_overrides(config, PRESETS[preset]).items() if k not in shared_names}
        return Base(preset, overrides | dict(base.options), base.name)

    if request := design.request:
        shared_names = {*request.options, *request.grid}
        yield request._replace(bases=tuple(convert_base(base, shared_names) for base in request.bases))
    entries = zip(design.configs, design.labels, design.label_parts, strict=True)
    yield SweepRequest(
        tuple(
            convert_base(Base(config, name=label if parts.is_custom else None), set())
            for config, label, parts in entries
        )
    )


def _hoist_shared_options(request: SweepRequest) -> SweepRequest:
    """Move the options that all bases have in common to the request."""
    first, *others = request.bases
    shared = {k: v for k, v in first.options.items() if all(k in b.options and b.options[k] == v for b in others)}
    bases = tuple(b._replace(options={k: v for k, v in b.options.items() if k not in shared}) for b in request.bases)
    return SweepRequest(bases, {**request.options, **shared}, request.grid)


def make_preset_request(design: Design) -> SweepRequest | None:
    """Return a request whose bases are presets and which expands to the design's configs, or None if there is none."""
    for request in map(_hoist_shared_options, _iter_candidates(design)):
        try:
            if tuple(expand_request(request)) == design.configs:
                return request
        except ValueError:  # An option of a base has no effect once the shared options apply.
            continue
    return None
