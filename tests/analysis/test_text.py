"""Names fit in a terminal, and labels stay text in every export."""

import csv
import io
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

import fastcart as fc
from fastcart.analysis.names import Label, make_config_names
from tests.analysis.support import make_tiny_sweep

BASE = fc.Config(max_episodes=2, eval_episodes=1)
LABELS = [
    "=1+1",
    "-2",
    "@home",
    "a | b",
    "*Q* _x_ `y` ~~z~~",
    "<b>&amp;</b>",
    "[a](b)",
    r"$\alpha_1$ 5% #{^}",
    'a, "b"',
]


def make_labelled_sweep(labels):
    return fc.sweep({label: BASE.replace(alpha=index / 100) for index, label in enumerate(labels)}, 3)


@pytest.fixture(scope="module", params=["summary", "compare"])
def labelled(request):
    return getattr(make_labelled_sweep(LABELS), request.param)()


def get_table_lines(result):
    return str(result).split("\n\n")[1].splitlines()


def get_first_column(result):
    return [line.split("  ")[0] for line in get_table_lines(result)]


def test_csv_has_the_whole_table_and_no_formula(labelled):
    rows = list(csv.DictReader(io.StringIO(labelled.to_csv())))
    assert list(rows[0]) == labelled.table.column_names
    assert [row["label"] for row in rows] == ["'=1+1", "'-2", "'@home", *LABELS[3:]]
    assert [float(row["mean"]) for row in rows] == labelled.table["mean"].to_pylist()


def test_negative_numbers_stay_numbers_in_csv():
    text = make_tiny_sweep(2, grid={"fall_reward": [-1, -2]}).summary().to_csv()
    assert [row["fall_reward"] for row in csv.DictReader(io.StringIO(text))] == ["-1.0", "-2.0"]


def test_markdown_renders_each_label_as_plain_text(labelled):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(labelled.to_markdown())
    inlines = [token.children for token in tokens if token.type == "inline"][1:]  # The title is bold.
    assert {child.type for children in inlines for child in children} == {"text"}
    assert set(LABELS) <= {"".join(child.content for child in children) for children in inlines}
    assert sum(token.type == "tr_open" for token in tokens) == 1 + len(LABELS)


def test_latex_escapes_each_special_character(labelled):
    latex = labelled.to_latex()
    assert r"\$\textbackslash{}alpha\_1\$ 5\% \#\{\textasciicircum{}\} & " in latex
    assert "\n{[}a{]}(b) & " in latex
    assert not re.search(r"(?<!\\)[$%#_~^]|[<>|]", latex)
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert len(rows) == 1 + len(LABELS)
    assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows}) == 1


def test_exports_have_every_config_and_the_notes():
    comparison = fc.sweep("classic-q", 2, grid={"max_episodes": range(1, 31)}, eval_episodes=1).compare(baseline=0)
    for text in (comparison.to_markdown(), comparison.to_latex()):
        assert len(re.findall(r"^(\| )?max\\?_episodes=", text, re.MULTILINE)) == 30
        assert "Differs from the baseline in budget" in text


@pytest.mark.parametrize("method", ["summary", "compare"])
def test_long_default_labels_take_one_row_each_and_stay_distinct(method):
    points = np.random.default_rng(0).random((6, 3))
    configs = [BASE.replace(alpha=fc.Exponential(a, b), gamma=c, epsilon=a * b) for a, b, c in points]
    result = getattr(fc.sweep(configs, 3), method)()
    _, *rows = get_table_lines(result)
    assert sorted(row.split()[0] for row in rows) == [f"#{index}" for index in range(6)]
    assert max(map(len, str(result).splitlines())) <= 80
    assert f"#5 is alpha=exponential({points[5, 0]:.4g}, " in str(result)


def test_the_names_of_a_wide_grid_are_its_values():
    grid = {"alpha": [0.1, 0.2], "gamma": [0.9, 1], "epsilon": [0.05, 0.25]}
    header, *rows = get_table_lines(make_tiny_sweep(3, grid=grid).compare(baseline=0))
    assert header.startswith("alpha, gamma, epsilon  ")
    assert rows[0].startswith("0.1, 0.9, 0.05  ")
    assert len(rows) == 8


def test_a_value_that_a_preset_supplies_is_shown():
    sweeps = make_tiny_sweep(3, max_episodes=3), make_tiny_sweep(3, algorithm="sarsa")
    assert get_first_column(fc.compare(*sweeps)) == ["max_episodes, algorithm", "3, q-learning", "2, sarsa"]


def test_a_heading_that_is_wider_than_its_column_is_wrapped():
    result = fc.sweep({"Tutorial": BASE, "B": BASE.replace(alpha=0.1)}, 3, grid={"eval_task.length": [1, 2]})
    expected = ["config,", "eval_task.length", "B, 1", "B, 2", "Tutorial, 1", "Tutorial, 2"]
    lines = get_first_column(result.compare(baseline=0))
    assert lines[:2] + sorted(lines[2:]) == expected


def test_an_abbreviated_name_is_given_in_full_in_a_note():
    labels = [f"Q-learning with tuned settings and {suffix}" for suffix in ("ties", "bins")]
    comparison = make_labelled_sweep(labels).compare()
    assert get_first_column(comparison) == ["config", "#0 Q-learning...ties", "#1 Q-learning...bins"]
    assert str(comparison).endswith(f"#0 is {labels[0]}\n#1 is {labels[1]}")


def test_a_summary_omits_columns_before_it_abbreviates_a_name():
    names = ["Q-learning with tuned settings", "Q-learning from the tutorial"]
    summary = fc.sweep(dict(zip(names, ["stable", "classic-q"], strict=True)), 3, total_timesteps=50).summary()
    header, *rows = get_table_lines(summary)
    assert header.split() == ["config", "mean", "score", "auc"]
    assert all(row.startswith(name) for row, name in zip(rows, names, strict=True))
    assert "| config | solved | mean score | auc |" in summary.to_markdown()


def test_wide_characters_keep_the_columns_aligned():
    lines = get_table_lines(make_labelled_sweep(["倒立振子", "Q", "長" * 60]).summary())
    assert len({cell_len(line[: line.index("0.0%")]) for line in lines[1:]}) == 1
    assert max(map(cell_len, lines)) <= 80


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1 / 3, 0.99995], ["a=0.3333", "a=0.99995"]),
        ([0.123456789, 0.123456123], ["a=0.12345679", "a=0.12345612"]),
        ([0.999999123456, 0.5], ["a=0.999999123456", "a=0.5"]),
        ([fc.Linear(1, 0, 5), 0.1], ["a=linear(1, 0, 5)", "a=0.1"]),
        ([fc.Linear(1, 0, 5), fc.Linear(1, 0, 9)], ["a.over=5", "a.over=9"]),
        (["x a=1", "y"], ["a=x a=1", "a=y"]),
    ],
)
def test_names_are_compact_and_distinct(values, expected):
    common, names = make_config_names([Label("preset", (("a", value), ("b", 1))) for value in values], [BASE] * 2)
    assert list(map(str, names)) == expected
    assert str(common).startswith("preset ") and str(common).endswith(" b=1")
