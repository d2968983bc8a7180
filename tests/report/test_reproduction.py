"""What a report gives under "To reproduce" produces the same rows."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import fastcart as fc
from fastcart.cli import main
from fastcart.report import reproduction
from fastcart.report.reproduction import build_reproduction
from tests.analysis.support import train_fixed_lengths

SHORT = {"max_episodes": 8, "eval_episodes": 3}
CONFIG = fc.PRESETS["classic-q"].replace(**SHORT)
COLUMNS = ["config", "seed", "episodes", "steps", "score"]


def train_with_keywords(seed, mode="a", rate=1.0, max_episode_steps=200):
    return [len(repr((mode, rate))), max_episode_steps], None


def run_reproduction(result):
    """Return the reproduced sweep, and whether a command produced it."""
    command, toml, python, _ = build_reproduction(result)
    if python:
        namespace = {}
        exec(python.replace("fc.sweep(", "sweep("), {"sweep": sweep_in_process}, namespace)
        return namespace["reproduced"], False
    if toml:
        Path("sweep.toml").write_text(toml)
    program, *arguments = shlex.split(command)
    assert (program, main([*arguments, "--out", "reproduced", "--workers", "1"])) == ("fastcart", 0)
    return fc.load_sweep("reproduced"), True


def sweep_in_process(*arguments, **options):
    return fc.sweep(*arguments, workers=1, **options)


def assert_reproduces(config, seeds, options, expects_command):
    result = sweep_in_process(config, seeds, out="original", **options)
    reproduced, is_command = run_reproduction(fc.load_sweep("original"))
    assert is_command == expects_command
    assert reproduced.runs.select(COLUMNS) == result.runs.select(COLUMNS)
    assert reproduced.lengths == result.lengths
    if isinstance(config, dict):
        assert reproduced.design.labels == result.design.labels


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "seeds", "options"),
    [
        (None, 3, {}),
        ("classic-q", range(7, 10), {"fall_reward": -1, "mirror": True, "stop": None, **SHORT}),
        ("quick", [9, 2, 2**63 - 1], {"mirror": False, "trace_decay": None, "start_range": (-0.1, 0.02)}),
        ("quick", [5], {"grid": {"gamma": [0.9, 1 / 3], "alpha": [0.1, fc.Linear(0.5, 0.1, 10)]}, **SHORT}),
        ("quick", 2, {"grid": {"bins": [3, (1, 1, [-0.1, 0, 0.1], 4)], "mirror": [True, False]}, **SHORT}),
        ("quick", 2, {"grid": {"start_range": [(-0.1, 0.02)]}, **SHORT}),
        ("quick", 2, {"grid": {"bins": [(1, 1, 4, 4)], "stop": [None, fc.Streak(2, 0.1)]}, **SHORT}),
        ("quick", 2, {"grid": {"theta_threshold_radians": [0.2, 0.6]}, **SHORT}),
        ("quick", 2, {"arithmetic": "exact", "initial_q": fc.Uniform(-1, 1), **SHORT}),
        ("classic-q", 2, {"epsilon": lambda episode: 1 / (episode + 3), **SHORT}),
        ("classic-q", 2, {"initial_q": np.random.default_rng(0).random(CONFIG.shape), **SHORT}),
        ("classic-mc", 2, {"alpha": "1/visits", "grid": {"visits": ["every", "last"]}, **SHORT}),
        ("classic-q", 2, {"epsilon.start": 0.5, "grid": {"bins.2": [3, 5], "eval_task.length": [0.5, 1]}, **SHORT}),
        ("classic-q", 2, {"eval_task": {"length": 1, "gravity": 5}, "total_timesteps": 90}),
        ("classic-q", 2, {"grid": {"step_reward": ["1 / (step - 1)", "1 / (step - 2)"]}, "check_every": 2, **SHORT}),
        (CONFIG, 2, {"grid": {"algorithm": ["sarsa", "monte-carlo"], "visits": ["first", "last"]}}),
        (["classic-q", "classic-mc", "quick"], 2, SHORT),
        ([CONFIG.replace(alpha=0.1, gamma=0.5), CONFIG.replace(alpha=0.2, check_every=2)], 2, {}),
        (fc.Config(algorithm="double-q", bins=1, **SHORT), 2, {}),
        (fc.Config(max_episodes=600, total_timesteps=50), 2, {}),
        ([CONFIG.replace(bins=1), CONFIG.replace(bounds=(1, 1, 1, 1))], 2, {}),
        (
            {'Q "tuned"': CONFIG, "\\ \N{GRINNING FACE}": "quick"},
            2,
            {"grid": {"gamma": [0.9, 1]}, "total_timesteps": 60},
        ),
        ({"only": "quick"}, 2, SHORT),
        (train_fixed_lengths, 2, {"grid": {"scale": [1, 2]}, "length": 1, "eval_episodes": 2}),
        (train_with_keywords, 2, {"mode": "bb", "grid": {"rate": [2.0, 3]}, "max_episode_steps": 500}),
    ],
)
def test_the_command_reproduces_the_rows(config, seeds, options):
    assert_reproduces(config, seeds, options, expects_command=True)


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ({"Q": "quick", "custom": train_fixed_lengths, "C": CONFIG}, {"total_timesteps": 60, "stop": fc.Streak(2)}),
        (["quick", train_with_keywords], {"grid": {"eval_task.length": [1, 2]}, "alpha.start": 0.5, **SHORT}),
        (train_with_keywords, {"grid": {"mode": ["none", "1", "a b"]}}),
    ],
)
def test_python_code_reproduces_what_a_command_cannot(config, options):
    assert_reproduces(config, 2, options, expects_command=False)


@pytest.mark.parametrize("config", [CONFIG, train_fixed_lengths])
def test_seeds_too_many_to_list_are_read_from_the_directory(config, monkeypatch):
    monkeypatch.setattr(reproduction, "MAX_SEEDS_LENGTH", 4)
    assert_reproduces(config, [40, 7, 19], {}, expects_command=False)


@pytest.mark.slow
def test_a_directory_of_format_1_has_a_command():
    result = fc.load_sweep(Path(__file__).parents[1] / "fixtures" / "sweep-format-1")
    reproduced, is_command = run_reproduction(result)
    assert is_command
    assert reproduced.runs.select(COLUMNS) == result.runs.select(COLUMNS)


def test_a_simple_sweep_has_a_simple_command():
    result = fc.sweep("classic-q", range(5, 8), max_episodes=4, grid={"alpha": [0.1, 0.5]})
    command = "fastcart sweep classic-q --max-episodes 4 --grid alpha=0.1,0.5 --seeds 5:8"
    assert build_reproduction(result) == reproduction.Reproduction(command)
