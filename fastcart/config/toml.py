"""Config files: the options of `Config` as TOML keys, besides `preset`, `[grid]` and `configs`."""

import importlib
import json
import re
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastcart.config import notation, presets
from fastcart.config.core import OPTIONS, Config, is_known_option, list_option_names, validate_option
from fastcart.config.hints import make_unknown_option_error
from fastcart.config.request import Base, Source, SweepRequest, resolve_config, resolve_source
from fastcart.config.task import DefaultArithmetic
from fastcart.utils import validation
from fastcart.utils.files import PathLike, resolve_path

SYNTAX = 'words and schedules need "straight quotes", lists need [brackets], and write true, false and 0.5 just so'
FUNCTION_NAME = re.compile(r"(?P<module>[\w.]+?)(\.py)?:(?P<function>\w+)")


def import_source(text: str) -> Source:
    """Return a preset's name as it is, and import `module:function`, from the working directory too."""
    if not (match := FUNCTION_NAME.fullmatch(text)):
        return presets.validate_preset_name(text)
    if (directory := str(Path.cwd())) not in sys.path:
        sys.path.append(directory)
    try:
        function: Source = getattr(importlib.import_module(match["module"]), match["function"])
    except Exception as error:  # A user's module can raise anything.
        raise ValueError(f"cannot import {text}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise validation.make_value_error(text, "be a function", function)
    return function


def read_request(path: PathLike, source: Source = None) -> SweepRequest:
    """Read a config file. `source` is the preset or the function for a file that names none."""
    try:
        return _parse_request(tomllib.loads(resolve_path(path).read_text(encoding="utf-8-sig")), source)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}; {SYNTAX}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse_request(table: dict[str, Any], source: Source) -> SweepRequest:
    if not table:
        raise ValueError("the file sets no option")
    file_source = _pop_preset(table)
    if source and file_source and source != file_source:
        raise ValueError(f"the file starts from the preset {file_source}, not {source}; name only one")
    source = source or file_source
    grid, entries = table.pop("grid", {}), table.pop("configs", [])
    if isinstance(entries, dict) and all(isinstance(entry, dict) for entry in entries.values()):
        entries = [entry | {"label": label} for label, entry in entries.items()]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise validation.make_value_error("configs", "be tables, each headed [[configs]] or [configs.LABEL]", entries)
    bases = [_parse_base(entry, source) for entry in entries] or [Base(source)]
    if source and all(base.source != source for base in bases):
        raise ValueError(f"{source} would have no effect, because each of configs names another preset")
    starts = [resolve_source(base.source or presets.DEFAULT, {})[0] for base in bases]
    options, axes = _parse_options("the file", table, starts), _parse_options("grid", grid, starts, is_grid=True)
    for name in axes:
        if name in options or any(name in base.options for base in bases):
            raise ValueError(f"{name} is both set and a grid axis; keep one of the two")
    return SweepRequest(tuple(bases), options, axes)


def _pop_preset(table: dict[str, Any]) -> Source:
    """A file only names presets. A function would make reading it run code, so that comes from the caller."""
    if FUNCTION_NAME.fullmatch(str(table.get("preset"))):
        raise ValueError(f"a config file runs no code, so preset cannot be {table['preset']}; pass it as an argument")
    return presets.validate_preset_name(table.pop("preset")) if "preset" in table else None


def _parse_base(entry: dict[str, Any], default_source: Source) -> Base:
    source, label = _pop_preset(entry) or default_source, entry.pop("label", None)
    start = resolve_source(source or presets.DEFAULT, {})[0]
    return Base(source, _parse_options("each of configs", entry, [start]), label)


def _parse_options(name: str, table: Any, starts: list[Config], is_grid: bool = False) -> dict[str, Any]:
    """Return a table with option names as keys. They may have hyphens like flags, and dotted keys name fields."""
    if not isinstance(table, dict):
        raise validation.make_value_error(name, "be a table of options", table)
    options: dict[str, Any] = {}
    for key, value in _flatten_table(table):
        option = key.replace("-", "_")
        if option in ("seed", "seeds"):
            raise ValueError(f"{key} is not an option of a config; give it as --{key}")
        start = next((start for start in starts if is_known_option(start, option)), None)
        if start is None:
            names = [name for start in starts for name in list_option_names(start)]
            raise make_unknown_option_error("key", key, [*names, "preset", "grid", "configs"])
        if option in options:
            raise ValueError(f"{option} is set twice")
        if not is_grid:
            validate_option(option, value, start)  # Here, the error can name the file.
        options[option] = value
    return options


def _flatten_table(table: dict[str, Any]) -> list[tuple[str, Any]]:
    items = []
    for key, value in table.items():
        has_fields = isinstance(value, dict) and value and key.replace("-", "_") in OPTIONS
        items += [(f"{key}.{field}", item) for field, item in value.items()] if has_fields else [(key, value)]
    return items


def describes_one_config(request: SweepRequest) -> bool:
    return not request.grid and len(request.bases) == 1 and not request.bases[0].options and not request.bases[0].name


def load_config(path: PathLike) -> Config | SweepRequest:
    """Read a TOML config file.

    Args:
        path: The file. Its keys override its `preset`, or the default preset if it names none.

    Returns:
        A `Config`. For a file with `[grid]` or `configs`, a request that `sweep` takes in place of a preset.

    Raises:
        ValueError: If the file is not valid TOML, or an option is unknown or invalid.
        OSError: If the file cannot be read.
    """
    request = read_request(path)
    if not describes_one_config(request):
        return request
    try:
        return resolve_config(request.bases[0].source, request.options)[0]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _format_toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key} = {_format_toml_value(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False)


def format_assignment(name: str, value: Any) -> str:
    """Return one line of a config file."""
    return f"{name} = {_format_toml_value(notation.serialize_value(value))}"


def format_preset_as_toml(name: str) -> str:
    """Return a preset as a file to edit, with every option that it uses."""
    name = presets.validate_preset_name(name)
    blocks = [f"# The preset that supplies any option left out.\n{format_assignment('preset', name)}\n"]
    for option_name, value in presets.PRESETS[name].options.items():
        option = OPTIONS[option_name]
        # As comments, these do not conflict with an edit of the algorithm or of the angle threshold.
        is_conditional = option.precondition or not {"double-q", "monte-carlo"} <= {*option.algorithms}
        is_default = is_conditional and value == option.default and option_name not in ("bounds", "epsilon")
        prefix = "# " if is_default or isinstance(value, DefaultArithmetic) else ""
        blocks.append(f"# {option.help}\n{prefix}{format_assignment(option_name, value)}\n")
    return "\n".join(blocks)
