"""The flags that several commands share. Those of a config are generated from the options of `Config`."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter, Token

from fastcart.config import notation, presets
from fastcart.config.core import ENV_OPTIONS, GROUPS, OPTIONS, uses_option
from fastcart.config.request import Base, SweepRequest, make_request
from fastcart.config.toml import import_source, read_request
from fastcart.utils import validation

GROUP_HELP = {
    "Learning": "The preset supplies the defaults. In brackets: that of the first preset which uses the option. "
    "An EXPRESSION is a number, or a formula of x, x_dot, theta, theta_dot, action and step.",
    "Tabular": "A SCHEDULE is a number, exponential(start,decay,floor), linear(start,end,over), "
    "step(start,end,after), harmonic(start,floor) or logarithmic(start,floor,scale).",
}
# The first of these words that occurs in an option's annotation gives the name of its type.
TYPE_NAMES = {
    **{"Rate": "SCHEDULE", "Reward": "EXPRESSION", "StopRule": "RULE", "Mapping": "DICT", "Uniform": "VALUE"},
    **{"Bins": "LIST", "Bounds": "LIST", "tuple": "LIST", "float": "NUMBER", "int": "INT", "str": "CHOICE"},
}
FLAG_OPTIONS = [name for name in OPTIONS if name not in ("function", "keywords")]
BARE_PAIR = re.compile(r"[^,()\[\]]+,[^,()\[\]]+")


def format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _describe_default(name: str) -> str:
    for preset_name, preset in presets.PRESETS.items():
        if uses_option(preset, name):
            prefix = "default" if preset_name == presets.DEFAULT else f"default in {preset_name}"
            return f"[{prefix}: {notation.format_value(getattr(preset, name))}]"
    return f"[default: {notation.format_value(OPTIONS[name].default)}]"


def _declare_flag(field: dataclasses.Field[Any], group: Group) -> Any:
    """Return the annotation of an option's flag: a switch, or text for the option's validator."""
    help = f"{OPTIONS[field.name].help} {_describe_default(field.name)}"
    if field.type is bool:
        return Annotated[bool | None, Parameter(help=help, group=group, negative=format_flag(f"no_{field.name}"))]
    metavar = next(name for word, name in TYPE_NAMES.items() if re.search(rf"\b{word}\b", str(field.type)))
    return Annotated[str | None, Parameter(help=help, group=group, metavar=metavar, allow_leading_hyphen=True)]


def _make_flag_class(names: Collection[str]) -> Any:
    flags = []
    for sort_key, group_class in enumerate(reversed(GROUPS), 1):
        title = group_class.__name__.removesuffix("Options")
        group = Group(f"{title} options", sort_key=sort_key, help=GROUP_HELP.get(title, ""))
        fields = [field for field in dataclasses.fields(group_class) if field.name in names]
        flags += [(field.name, _declare_flag(field, group), None) for field in fields]
    flag_class = dataclasses.make_dataclass("Flags", flags, kw_only=True)
    flag_class.__module__ = __name__  # Otherwise cyclopts takes it for a builtin.
    return Annotated[flag_class | None, Parameter(name="*")]


if TYPE_CHECKING:
    Options = Any
    TaskOptions = Any
else:
    Options, TaskOptions = _make_flag_class(FLAG_OPTIONS), _make_flag_class(ENV_OPTIONS)


def _parse_number(_: Any, tokens: Sequence[Token]) -> Any:
    return notation.parse_value(tokens[0].value)


# Cyclopts would round 1.5 to 2. This leaves it to the library's validator, which refuses it.
INTEGER = Parameter(converter=_parse_number)
PRESET_HELP = f"{', '.join(presets.PRESETS)}, or module:function. The default is {presets.DEFAULT}."
Preset = Annotated[str | None, Parameter(help=PRESET_HELP)]
ConfigFile = Annotated[Path | None, Parameter(help="A TOML file of options. Flags override it.")]
Settings = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        metavar="NAME=VALUE",
        help="Set a function's keyword, or a dotted field such as epsilon.decay=0.99.",
    ),
]
Json = Annotated[bool, Parameter(help="Print JSON, for scripts.")]
Force = Annotated[bool, Parameter(help="Replace an output file that fastcart did not write.")]


def get_flag_values(flags: Options) -> dict[str, Any]:
    """Return the options that were given as flags."""
    values = {name: value for name, value in vars(flags).items() if value is not None} if flags else {}
    for name, value in values.items():
        if isinstance(value, str) and value.startswith("--"):
            raise ValueError(f"{format_flag(name)} needs a value before {value}")
    if BARE_PAIR.fullmatch(pair := values.get("initial_q", "")) and not pair.endswith(".npz"):
        raise ValueError(f"--initial-q {pair} is ambiguous; write uniform({pair}) for a range, or a decimal point")
    return values


def split_assignment(flag: str, text: str, example: str) -> tuple[str, str]:
    """Return the option's name and the text of its value from `name=value`."""
    name, equals, value = text.partition("=")
    if not equals:
        raise validation.make_value_error(flag, f"be a name and its value, such as {example}", text)
    return name.strip().replace("-", "_"), value


def _parse_text(name: str, text: str) -> Any:
    """An option's validator parses text itself. A function's keyword has none."""
    return text if name in OPTIONS and OPTIONS[name].parses_text else notation.parse_value(text)


def parse_grid(axes: Iterable[str]) -> dict[str, list[Any]]:
    """Return the values of each `--grid name=a,b`."""
    grid = {}
    for axis in axes:
        name, text = split_assignment("--grid", axis, "alpha=0.1,0.5")
        if name in grid:
            raise ValueError(f"--grid names {name} twice; list its values once")
        items = notation.split_values(text)
        # Brackets around all the values are optional, except for options whose one value is a list.
        if len(items) == 1 and items[0].startswith("[") and name not in ("bins", "bounds", "net_arch"):
            items = notation.split_values(items[0][1:-1])
        grid[name] = [_parse_text(name, item.strip("'\"")) for item in items]
    return grid


def parse_seeds(text: str) -> Any:
    """Return the count, the range or the list that a flag such as `--seeds` gives."""
    if match := re.fullmatch(r"(\d+):(\d+)", text):
        return range(*map(int, match.groups()))
    if re.fullmatch(r"\d{1,3},\d{3}|\d{1,2}(,\d{3}){2}|\d+ ?(-|\.\.) ?\d+", text):
        raise validation.make_value_error(
            "seeds", "be a count without commas, a range such as 0:10, or a list in [brackets]", text
        )
    return notation.parse_value(text)


def _reject_misplaced_argument(argument: str, values: Mapping[str, Any]) -> None:
    """A stray word is parsed as a preset, so name what it was meant for."""
    for name, value in values.items():
        if isinstance(value, bool) and argument.lower() in ("true", "false"):
            flag = format_flag(name)
            raise ValueError(f"{flag} takes no value; write {flag} or {format_flag(f'no_{name}')}")
    if "=" in argument or argument[:1].isdigit():
        raise ValueError(f"{argument} belongs to no flag; join a list with commas, and repeat --grid for each axis")
    if argument.endswith(".toml"):
        raise ValueError(f"{argument} is not a preset; give a file as --config {argument}")


def merge_request(
    source_names: Sequence[str], file: Path | None, flags: Options, settings: Settings = None, grid: Iterable[str] = ()
) -> SweepRequest:
    """Return the request of a config file, if any, with the command line on top."""
    values = get_flag_values(flags)
    for name, text in (split_assignment("--set", setting, "planning_steps=5") for setting in settings or ()):
        if name in values:
            raise ValueError(f"{name} is set twice")
        values[name] = _parse_text(name, text)
    for name in source_names:
        _reject_misplaced_argument(name, values)
    sources = list(map(import_source, source_names)) or [None]
    if file and len(sources) > 1:
        raise ValueError(f"--config {file} takes one preset at most; list several in the file, under [[configs]]")
    request = read_request(file, sources[0]) if file else SweepRequest(tuple(map(Base, sources)))
    return make_request(request, parse_grid(grid), values)
