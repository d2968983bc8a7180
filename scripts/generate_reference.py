"""Write docs/api.md and the table in docs/options.md from the docstrings and the option declarations."""

import dataclasses
import inspect
import re
from pathlib import Path

import fastcart as fc
from fastcart.config import notation
from fastcart.config.core import GROUPS, OPTIONS
from fastcart.config.option import ALL_ALGORITHMS, BUILT_IN_ALGORITHMS, TABULAR_ALGORITHMS, get_group_options

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
TABLE_REGION = re.compile(r"(?<=<!-- generated options -->\n).*(?=<!-- end -->)", re.DOTALL)
SECTION_TITLE = re.compile(r"^(Args|Attributes|Returns|Raises|Yields):$", re.MULTILINE)
ALGORITHM_NAMES = {ALL_ALGORITHMS: "all", BUILT_IN_ALGORITHMS: "built-in", TABULAR_ALGORITHMS: "tabular"}
API_HEADER = """# API reference

`python scripts/generate_reference.py` generates this page from the docstrings. `fc` is `fastcart`. The
[environments](environments.md) and the [options](options.md) have pages of their own.
"""


def format_docstring(member):
    """Return a Google-style docstring as Markdown."""
    text, *sections = SECTION_TITLE.split(inspect.getdoc(member) or "")
    blocks = [text.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = [" ".join(entry.split()) for entry in re.split(r"\n    (?=\S)", body) if entry.strip()]
        if title in ("Returns", "Yields"):
            blocks.append(f"**{title}:** {' '.join(entries)}")
        elif member is fc.Config and title == "Args":
            blocks.append("**Args:** the [options](options.md).")
        else:
            blocks.append(f"**{title}:**\n\n" + "\n".join(re.sub(r"^([^:]+):", r"- `\1`:", entry) for entry in entries))
    return "\n\n".join(blocks)


def format_signature(member):
    """Return the parameters without annotations, which the docstring describes."""
    if member is fc.Config:
        return "(**options)"
    is_constructed_by_users = not inspect.isclass(member) or "Args:" in (inspect.getdoc(member) or "")
    if not is_constructed_by_users:
        return ""
    function = member.__init__ if inspect.isclass(member) else getattr(member, "py_func", member)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return re.sub(r"Physics\([^)]*\)", "CARTPOLE", str(inspect.Signature(parameters)))


def iter_public_members():
    """Yield the qualified name and the object of each public function, class, method and property."""
    for name in fc.__all__:
        member = getattr(fc, name)
        if inspect.ismodule(member):
            yield from ((f"fc.{name}.{inner}", getattr(member, inner)) for inner in member.__all__)
        elif callable(member):
            yield f"fc.{name}", member
            if inspect.isclass(member) and not issubclass(member, notation.CallSpec):
                yield from iter_class_members(member)


def iter_class_members(cls):
    fields = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for name, member in vars(cls).items():
        member = getattr(member, "__func__", member)
        if name[0] != "_" and name not in fields and (inspect.isfunction(member) or inspect.isdatadescriptor(member)):
            yield f"{cls.__name__}.{name}", member


def generate_api_page():
    blocks = [API_HEADER.strip()]
    for name, member in iter_public_members():
        blocks.append(f"{'##' if name.startswith('fc.') else '###'} {name}")
        if callable(member) and (signature := format_signature(member)):
            blocks.append(f"`{name.rpartition('.')[2]}{signature}`")
        blocks.append(format_docstring(member))
    return "\n\n".join(blocks) + "\n"


def generate_option_tables():
    lines = []
    for group in reversed(GROUPS):
        lines += ["", f"### {group.__name__.removesuffix('Options')} options", ""]
        lines += ["| option | default | algorithms | meaning |", "|---|---|---|---|"]
        for name in get_group_options(group):
            option = OPTIONS[name]
            algorithms = ALGORITHM_NAMES.get(tuple(option.algorithms)) or ", ".join(option.algorithms)
            requirement = f" Needs {option.precondition.description}." if option.precondition else ""
            default = notation.format_value(option.default)
            lines.append(f"| `{name}` | `{default}` | {algorithms} | {option.help}{requirement} |")
    return "\n".join(lines) + "\n\n"


def generate_pages():
    """Return the current content of each generated page, by path."""
    options_page = DOCS_DIRECTORY / "options.md"
    return {
        DOCS_DIRECTORY / "api.md": generate_api_page(),
        options_page: TABLE_REGION.sub(lambda _: generate_option_tables(), options_page.read_text()),
    }


if __name__ == "__main__":
    for path, content in generate_pages().items():
        path.write_text(content)
