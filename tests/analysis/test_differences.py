"""A comparison shows every option in which its configs differ."""

import itertools

import pytest

import fastcart as fc
from fastcart.analysis.differences import find_unnamed_settings
from fastcart.analysis.names import ConfigName
from tests.analysis.support import format_unwrapped, make_tiny_sweep, train_fixed_lengths


@pytest.mark.parametrize(
    ("change", "description"),
    [
        ({"max_episode_steps": 200}, "task (max_episode_steps is 200, not 500)"),
        ({"gravity": 1.6}, "task (gravity is 1.6, not 9.8)"),
        ({"start_range": 0.1}, "task (start_range is 0.1, not 0.05)"),
        ({"max_episodes": 20}, "budget (max_episodes is 20, not 2)"),
        ({"total_timesteps": 30}, "budget (total_timesteps is 30, not none)"),
        ({"eval_episodes": 7}, "evaluation (eval_episodes is 7, not 1)"),
        ({"eval_task": {"length": 1}}, "evaluation (eval_task is dict(length=1), not none)"),
    ],
)
def test_a_different_budget_task_or_evaluation_is_flagged_beside_the_verdict(change, description):
    comparison = fc.compare(make_tiny_sweep(5), make_tiny_sweep(5, **change))
    assert comparison.table["differs"].to_pylist() == [None, *change]
    assert "cannot tell* " in format_unwrapped(comparison)
    assert f"* Differs from the baseline in {description}." in format_unwrapped(comparison)


def test_a_different_way_of_learning_is_not_flagged():
    comparison = fc.compare(make_tiny_sweep(5), make_tiny_sweep(5, fall_reward=-1, stop="streak(3)"))
    assert comparison.table["differs"].null_count == 2


def test_a_different_stop_rule_is_flagged_for_a_time_to_stop():
    comparison = fc.compare(make_tiny_sweep(5), make_tiny_sweep(5, stop="streak(3)"), metric="steps")
    assert comparison.table["differs"].to_pylist() == [None, "stop"]


def test_the_options_of_unlabelled_configs_are_in_a_note():
    base = fc.Config(eval_episodes=1)
    sweeps = [fc.sweep(config, 2) for config in (base.replace(max_episodes=2), base.replace(max_episodes=3, gamma=0.5))]
    text = format_unwrapped(fc.compare(*sweeps))
    assert "Other options of sweep 1: q-learning: gamma=0.99 max_episodes=2." in text
    assert "Other options of sweep 2: q-learning: gamma=0.5 max_episodes=3." in text


@pytest.mark.slow
def test_an_option_that_a_preset_lost_is_in_a_note():
    comparison = make_tiny_sweep(2, "quick", grid={"algorithm": ["q-learning", "double-q"]}).compare()
    assert comparison.table["other_options"].to_pylist() == ["trace_decay=0.53", "without trace_decay"]
    assert "Other options of algorithm=double-q: without trace_decay." in format_unwrapped(comparison)


@pytest.mark.parametrize(
    "grid", [{"alpha": [0.1, 0.2]}, {"epsilon.decay": [0.9, 0.99], "bins.2": [3, 4]}, {"eval_task.length": [1, 2]}]
)
def test_options_that_the_names_show_are_not_repeated(grid):
    assert make_tiny_sweep(2, grid=grid).compare().table["other_options"].null_count == 2 ** len(grid)


def test_custom_labels_and_functions_do_not_hide_options():
    configs = {"A": fc.Config(max_episodes=2, gravity=5), "B": train_fixed_lengths}
    comparison = fc.sweep(configs, 2, eval_episodes=1, workers=1).compare()
    assert comparison.table["name"].to_pylist() == ["A", "B"]
    assert comparison.table["other_options"].to_pylist() == [
        "family=tabular algorithm=q-learning gravity=5",
        "family=custom algorithm=function gravity=9.8",
    ]
    assert comparison.table["differs"].to_pylist() == [None, "max_episodes gravity"]


@pytest.mark.parametrize("presets", list(itertools.combinations(fc.PRESETS, 2)), ids="/".join)
def test_every_difference_between_two_presets_is_listed(presets):
    first, second = configs = [fc.PRESETS[name] for name in presets]
    expected = {name for name, value in first.options.items() if second.options.get(name, value) != value}
    if first.family == second.family:  # An option that is none in one and unused in the other has no effect in either.
        exclusive = first.options.keys() ^ second.options.keys()
        expected |= {name for name in exclusive if (first.options | second.options)[name] is not None}
    else:
        expected.add("family")
    for settings in find_unnamed_settings(configs, [ConfigName(name) for name in presets]):
        assert {option for option, _ in settings} == expected
