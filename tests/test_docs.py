"""The manual's examples run, its links resolve, and its generated pages are current."""

import inspect
import re
from pathlib import Path

import pytest

import fastcart as fc
from fastcart.cli import app, main
from scripts import generate_reference
from tests.manual import find_code_blocks, find_commands, run_python_blocks

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
UNEXECUTED_PAGES = ("study.md",)  # Its own test runs it at a small size.


def parametrize_pages(predicate):
    return pytest.mark.parametrize("page", list(filter(predicate, PAGES)), ids=lambda page: page.name)


@pytest.mark.slow
@parametrize_pages(lambda page: page.name not in UNEXECUTED_PAGES and find_code_blocks(page, "python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_python_blocks(page)


@parametrize_pages(find_commands)
def test_commands_use_real_flags(page):
    for arguments in find_commands(page):
        assert app.parse_args(arguments, exit_on_error=False)[0].__name__ in (arguments[0], "help_print")


@pytest.mark.slow
def test_the_first_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    commands = find_commands(ROOT / "docs" / "getting-started.md")
    assert commands
    for arguments in commands:
        assert main(arguments) == 0, arguments


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@parametrize_pages(bool)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), (path, anchor)


def test_generated_pages_are_current():
    for path, content in generate_reference.generate_pages().items():
        assert path.read_text() == content, "run python scripts/generate_reference.py"


def test_the_options_page_names_every_preset():
    assert set(fc.PRESETS) <= set(re.findall(r"`([\w-]+)`", (ROOT / "docs" / "options.md").read_text()))


def test_public_docstrings_describe_every_parameter():
    undocumented = [
        f"{name}: {parameter}"
        for name, member in generate_reference.iter_public_members()
        if callable(member) and member is not fc.Config
        for parameter in re.findall(r"(?:^\(|, )\**([a-z]\w*)", generate_reference.format_signature(member))
        if not re.search(rf"^    \**(\w+, )*{parameter}\b.*:", inspect.getdoc(member) or "", re.MULTILINE)
    ]
    assert undocumented == []
