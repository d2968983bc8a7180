"""The command, config file or Python code that runs a sweep again."""

import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastcart.config import notation
from fastcart.config.core import OPTIONS, Config, uses_option
from fastcart.config.custom import FunctionSpec
from fastcart.config.notation import FrozenArray
from fastcart.config.presets import PRESETS
from fastcart.config.request import Base, SweepRequest
from fastcart.config.toml import FUNCTION_NAME, format_assignment
from fastcart.report.requests import find_nearest_preset, get_overrides, make_preset_request
from fastcart.stats.moments import Ints
from fastcart.sweeps.result import Sweep

CONFIG_FILE = "sweep.toml"
# In characters. A shell accepts little more than MAX_SEEDS_LENGTH in one command.
MAX_FLAGS_LENGTH, MAX_SEEDS_LENGTH, MAX_SOURCE_LENGTH = 600, 30_000, 1_000_000


class Reproduction(NamedTuple):
    """A shell command, with the text of `CONFIG_FILE` if it reads that, or else Python code."""

    command: str | None = None
    toml: str | None = None
    python: str | None = None
    adds_runs: bool = False  # It trains every seed of every config, and the sweep lacks some of those.


def build_reproduction(sweep: Sweep) -> Reproduction:
    """Return what gives the sweep's rows again, in order. Only the default labels of listed configs may differ."""
    seeds = _format_seeds(sweep.seeds)
    functions = list(dict.fromkeys(config.function for config in sweep.design.configs if config.function))
    reproduction = None
    if len(seeds) <= MAX_SEEDS_LENGTH:
        reproduction = _reproduce_functions(sweep, functions, seeds) if functions else _reproduce_presets(sweep, seeds)
    if reproduction is None or len(reproduction.toml or reproduction.python or "") > MAX_SOURCE_LENGTH:
        reproduction = Reproduction(python=_format_reload(sweep, functions))
    return reproduction._replace(adds_runs=len(sweep.runs) < len(sweep.seeds) * len(sweep.design.configs))


def _format_seeds(seeds: Ints) -> str:
    """Return the argument of `--seeds`."""
    if (np.diff(seeds) != 1).any():
        return f"[{','.join(map(str, seeds[:MAX_SEEDS_LENGTH].tolist()))}]"
    return f"{seeds[0]}:{int(seeds[-1]) + 1}" if seeds[0] else str(len(seeds))


def _format_command(arguments: list[str], seeds: str) -> str:
    return shlex.join(["fastcart", "sweep", *arguments, "--seeds", seeds])


def _reproduce_presets(sweep: Sweep, seeds: str) -> Reproduction | None:
    if (request := make_preset_request(sweep.design)) is None:
        return None
    flags = None if any(base.options or base.name for base in request.bases) else _format_flags(request)
    if flags is None:
        return Reproduction(_format_command(["--config", CONFIG_FILE], seeds), _format_toml(request))
    return Reproduction(_format_command([*(str(base.source) for base in request.bases if base.source), *flags], seeds))


def _survives_parsing(option: str, value: Any) -> bool:
    """Return whether the command line reads the value's text as that value."""
    if isinstance(value, tuple):
        return all(_survives_parsing(option, item) for item in value)
    if isinstance(value, FrozenArray):
        return False
    if option.partition(".")[0] in OPTIONS:
        return True
    # A function's keyword has no validator that would restore its type.
    return value.isidentifier() and notation.parse_value(value) == value if isinstance(value, str) else True


def _format_argument(option: str, value: Any) -> str:
    """A keyword that is the float 1.0 must not become the integer 1."""
    if isinstance(value, tuple):
        return f"[{', '.join(_format_argument(option, item) for item in value)}]"
    is_keyword_float = isinstance(value, float) and option.partition(".")[0] not in OPTIONS
    return repr(value) if is_keyword_float else notation.format_value(value)


def _format_flags(request: SweepRequest) -> list[str] | None:
    """Return the flags for the shared options and the grid, or None if flags cannot express them briefly."""
    settings = [*request.options.items(), *((option, tuple(values)) for option, values in request.grid.items())]
    if not all(_survives_parsing(*setting) for setting in settings):
        return None
    flags = []
    for option, value in request.options.items():
        flag = option.replace("_", "-")
        if option not in OPTIONS:
            flags += ["--set", f"{option}={_format_argument(option, value)}"]
        elif isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            flags += [f"--{flag}", notation.format_value(value)]
    for option, values in request.grid.items():
        if len(values) == 1 and isinstance(values[0], tuple):  # One pair would be read as two values.
            return None
        flags += ["--grid", f"{option}={','.join(_format_argument(option, value) for value in values)}"]
    return flags if len(shlex.join(flags)) <= MAX_FLAGS_LENGTH else None


def _format_toml(request: SweepRequest) -> str:
    sources = {base.source for base in request.bases}
    shared_source = sources.pop() if len(sources) == 1 else None
    tables = [("", {**({"preset": shared_source} if shared_source else {}), **request.options})]
    if request.grid:
        tables.append(("[grid]\n", {option: tuple(values) for option, values in request.grid.items()}))
    for base in request.bases:
        keys = {"label": base.name, "preset": None if shared_source else base.source}
        entry = {**{key: value for key, value in keys.items() if value}, **base.options}
        if entry or len(request.bases) > 1:
            tables.append(("[[configs]]\n", entry))
    blocks = (header + "".join(f"{format_assignment(*item)}\n" for item in table.items()) for header, table in tables)
    return "\n".join(filter(None, blocks))


def _is_importable(function: FunctionSpec) -> bool:
    return bool(FUNCTION_NAME.fullmatch(function.name)) and not function.name.startswith("__main__:")


def _get_function_options(config: Config) -> dict[str, Any]:
    """Return the options of a function's config that its signature names, or that differ from their defaults."""
    assert config.function
    overrides = get_overrides(config, Config(algorithm=config.algorithm, function=config.function))
    overrides.pop("keywords", None)
    named = (name for name in config.function.parameters if name in OPTIONS and uses_option(config, name))
    return {name: getattr(config, name) for name in named if name not in (config.keywords or ())} | overrides


def _reproduce_functions(sweep: Sweep, functions: list[FunctionSpec], seeds: str) -> Reproduction | None:
    """A config file cannot name a function, so all but the simplest requests become Python code."""
    request = sweep.design.request
    if request is None or any(base.options for base in request.bases):
        return None
    first, *others = request.bases
    if not others and not first.name and isinstance(first.source, Config) and _is_importable(functions[0]):
        options = {**_get_function_options(first.source), **(first.source.keywords or {}), **request.options}
        options = {name: value for name, value in options.items() if name not in request.grid}
        # A keyword with an option's name would be parsed as that option.
        if OPTIONS.keys().isdisjoint(first.source.keywords or ()):
            flags = _format_flags(request._replace(options=options))
            if flags is not None:
                return Reproduction(_format_command([functions[0].name, *flags], seeds))

    entries = [
        f"{base.name!r}: {_format_source(base)}" if first.name else _format_source(base) for base in request.bases
    ]
    opening, closing = "{}" if first.name else "[]"
    arguments = ["configs", f"range({seeds.replace(':', ', ')})" if ":" in seeds else seeds]
    if request.grid:
        arguments.append(f"grid={_format_literal(request.grid)}")
    lines = [f"configs = {opening}", *(f"    {entry}," for entry in entries), closing]
    lines.append(f"reproduced = fc.sweep({', '.join([*arguments, *_format_keywords(request.options)])})")
    return Reproduction(python=_format_script(functions, lines))


def _format_literal(value: Any) -> str:
    """Return a Python expression for a value."""
    if isinstance(value, notation.CallSpec):
        return f"fc.{value!r}"
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key!r}: {_format_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_format_literal, value))}]"
    if isinstance(value, float) and np.isinf(value):
        return f"float('{value}')"
    return repr(None if value is None else notation.serialize_value(value))


def _format_keywords(options: Mapping[str, Any]) -> list[str]:
    dotted = {name: value for name, value in options.items() if not name.isidentifier()}
    keywords = [f"{name}={_format_literal(value)}" for name, value in options.items() if name not in dotted]
    return [*keywords, f"**{_format_literal(dotted)}"] if dotted else keywords


def _format_source(base: Base) -> str:
    if not isinstance(config := base.source, Config):
        return repr(config)
    if config.function is None:
        preset = find_nearest_preset(config)
        return f"fc.PRESETS[{preset!r}].replace({', '.join(_format_keywords(get_overrides(config, PRESETS[preset])))})"
    options = _get_function_options(config) | ({"keywords": config.keywords} if config.keywords else {})
    if not options:
        return config.function.short_name
    keywords = ", ".join(_format_keywords(options))
    return f"fc.Config(algorithm='function', function={config.function.short_name}, {keywords})"


def _format_script(functions: list[FunctionSpec], lines: list[str]) -> str:
    imports = [
        f"from {function.name.partition(':')[0]} import {function.short_name}"
        if _is_importable(function)
        else f"# Define {function.short_name} as it was for this sweep."
        for function in functions
    ]
    return "\n".join(["import fastcart as fc", *imports, "", *lines])


def _format_reload(sweep: Sweep, functions: list[FunctionSpec]) -> str:
    """Return code that takes the configs and seeds from the sweep itself, for when they are too long to list."""
    if sweep.directory:
        lines = [f"result = fc.load_sweep({str(sweep.directory)!r}, partial=True)"]
    else:
        lines = ["# `result` is the sweep of this report."]
    lines.append("configs = result.design.configs")
    if functions:
        entries = ", ".join(f"{function.short_name!r}: {function.short_name}" for function in functions)
        lines.append(f"functions = {{{entries}}}")
        lines.append(
            "configs = [c.replace(function=functions[c.function.short_name]) if c.function else c for c in configs]"
        )
    return _format_script(functions, [*lines, "reproduced = fc.sweep(configs, result.seeds)"])
