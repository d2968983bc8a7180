"""A shortened name says which config it is."""

import pytest
from rich.cells import cell_len

import fastcart as fc
from fastcart.analysis.abbreviation import shorten_names
from fastcart.analysis.names import Label, make_config_names
from fastcart.config.core import get_option


def make_name_list(*entries):
    """Each entry is a source, a name, a preset, and the overrides that the label shows."""
    configs = [fc.PRESETS[preset].replace(**overrides) for _, _, preset, overrides in entries]
    labels = [
        Label(name, tuple((option, get_option(config, option)) for option in overrides), source)
        for (source, name, _, overrides), config in zip(entries, configs, strict=True)
    ]
    return make_config_names(labels, configs, show_sources=True)[1]


@pytest.fixture(scope="module")
def names_of_two_sweeps():
    presets = {"Q": "classic-q", "My PPO": "ppo"}
    return make_name_list(
        *(("cs", name, presets[name], {"eval_task.length": length}) for name in presets for length in (0.25, 1)),
        *(("old", "classic-q", "classic-q", {"max_episodes": 100, "alpha": alpha}) for alpha in (0.1, 0.3)),
    )


def test_the_heading_has_an_entry_for_each_value():
    names = make_name_list(("", "Q", "classic-q", {"alpha": 0.1, "gamma": 0.9}), ("", "P", "ppo", {}))
    assert shorten_names(names, 16) == (["Q, 0.1, 0.9", "P, unused, 0.98"], "config, alpha, gamma", ())


def test_rows_with_equal_values_are_not_named_by_them():
    names = make_name_list(("", "Q", "classic-q", {"alpha": 0.5, "gamma": 0.99}), ("", "Q", "classic-q", {}))
    assert shorten_names(names, 15).texts == ["#0 alpha=0.5", "Q"]


def test_an_abbreviation_keeps_the_distinguishing_words(names_of_two_sweeps):
    assert shorten_names(names_of_two_sweeps, 20).texts == [
        "#0 Q...length=0.25",
        "#1 cs: Q...length=1",
        "#2 My...length=0.25",
        "#3 My PPO...length=1",
        "#4 old: alpha=0.1",
        "#5 old: alpha=0.3",
    ]


def test_a_long_option_name_does_not_displace_its_value():
    names = make_name_list(*(("", name, "dqn", {"target_update_interval": n}) for name in "AB" for n in (10, 50)))
    expected = ["#0 A...interval=10", "#1 A...interval=50", "#2 B...interval=10", "#3 B...interval=50"]
    assert shorten_names(names, 20).texts == expected


def test_a_long_word_keeps_both_ends():
    names = make_name_list(*(("", f"QLearningWithEligibilityTraces{number}", "classic-q", {}) for number in (1, 2)))
    assert shorten_names(names, 20).texts == ["#0 QLearni...Traces1", "#1 QLearni...Traces2"]


def test_texts_are_distinct_and_fit_at_every_width(names_of_two_sweeps):
    for max_width in range(12, 50):
        texts = shorten_names(names_of_two_sweeps, max_width).texts
        assert len(set(texts)) == len(names_of_two_sweeps)
        assert max(map(cell_len, texts)) <= max_width
