"""The examples and the names in the manual of release 0.1.0 keep working."""

import functools
from pathlib import Path

import pytest

import fastcart as fc
from fastcart.cli import app
from tests.manual import find_code_blocks, find_commands, run_python_blocks

PAGES = sorted((Path(__file__).parents[1] / "fixtures" / "manual-0.1.0").glob("*.txt"))
MODULE_NAMES = """
    PRESETS Agent Config Exponential Harmonic Interrupted Linear Logarithmic RollingMean Run Step Streak Sweep Uniform
    compare evaluate load_config load_sweep play sweep train write_report jit.bins jit.cell jit.physics jit.reset
    jit.step plots.heatmap plots.learning_curves plots.policy plots.scores plots.sensitivity stats.difference
    stats.holm stats.iqm_interval stats.mean_interval stats.median_interval stats.tolerance_interval
    stats.wilson_interval
"""
RUN_NAMES = """
    lengths episodes steps falls stopped checks check_steps check_falls score reached_limit solved diverged diagnose
    seed config.id config.edges config.replace agent.q agent.edges agent.world agent.act agent.evaluate agent.save
"""
SWEEP_NAMES = "runs configs lengths missing curves summary compare seeds design.configs"
OPTION_NAMES = """
    algorithm bins bounds alpha gamma epsilon epsilon_per ties initial_q step_reward fall_reward limit_reward on_fall
    trace_decay mirror visits improve_every max_episodes stop check_every check_episodes keep_best eval_episodes
    max_episode_steps arithmetic gravity masscart masspole length force_mag tau kinematics_integrator x_threshold
    theta_threshold_radians start_range
"""


@pytest.mark.parametrize(
    ("create_object", "names"),
    [
        (lambda: fc, MODULE_NAMES),
        (lambda: fc.train(seed=0), RUN_NAMES),
        (lambda: fc.sweep(seeds=2), SWEEP_NAMES),
        (lambda: fc.Config(), OPTION_NAMES),
    ],
    ids=["module", "run", "sweep", "config"],
)
def test_documented_names_exist(create_object, names):
    root, absent = create_object(), object()
    get_attribute = functools.partial(functools.reduce, lambda value, name: getattr(value, name, absent))
    assert [name for name in names.split() if get_attribute(name.split("."), root) is absent] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_python_blocks(page)
    for arguments in find_commands(page):
        assert app.parse_args(arguments, exit_on_error=False)[0].__name__ == arguments[0]
    for source in find_code_blocks(page, "toml"):
        Path("config.toml").write_text(source)
        assert fc.load_config("config.toml")
