import dataclasses
import io
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastcart as fc
from fastcart.cli.flags import FLAG_OPTIONS


def test_train_prints_the_config_and_the_result(shell):
    run, out = fc.train("classic-q", seed=3, alpha=0.3), shell.get_output("train classic-q --seed 3 --alpha 0.3")
    assert out.startswith("result ")
    assert "classic-q with overrides (*):" in out
    assert "* alpha = 0.3" in out
    assert "  gamma = 0.99" in out
    assert f"600 episodes, {run.steps:,} steps, {run.falls} falls; used its budget" in out
    assert f"score {run.score:.2f} of 500, not solved" in out


def test_json_is_the_run_and_its_config_can_be_run_again(shell):
    fields = shell.get_json("train classic-q --check-every 200 --diagnose")
    run = fc.train(fc.Config(**fields["config"]), seed=fields["seed"])
    assert run.config == fc.PRESETS["classic-q"].replace(check_every=200)
    assert (fields["lengths"], fields["score"], fields["steps"]) == (run.lengths.tolist(), run.score, run.steps)
    assert fields["checks"] == {str(episodes): score for episodes, score in run.checks.items()}
    assert fields["diagnosis"] == dataclasses.asdict(run.diagnose())


def test_diagnose_names_the_tutorials_mistake(shell):
    out = shell.get_output("train classic-q --seed 0 --on-fall bootstrap --diagnose")
    assert out.endswith(f"{fc.train('classic-q', seed=0, on_fall='bootstrap').diagnose()}\n")
    assert 'Use on_fall="zero"' in out


def test_output_that_cannot_hold_the_bars_gets_replacement_characters(shell, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    shell.get_output("train classic-q --seed 0 --diagnose")
    assert b"??  2 of 2 bins used" in sys.stdout.buffer.getvalue()


def test_a_saved_agent_scores_as_its_run_did(shell):
    trained = shell.get_json("train classic-q --seed 2 --max-episode-steps 120 --eval-episodes 30 --out new/agent.npz")
    scored = shell.get_json("evaluate new/agent.npz")
    assert all(scored[name] == trained[name] for name in ("score", "reached_limit", "solved"))
    assert (scored["episodes"], np.mean(scored["lengths"])) == (30, trained["score"])

    lengths = fc.Agent.load("new/agent.npz").evaluate(7, seed=1)
    out = shell.get_output("evaluate new/agent.npz --episodes 7 --seed 1")
    assert f"7, lasting {lengths.min()} to {lengths.max()} steps; {np.mean(lengths == 120):.0%} reach the limit" in out
    assert f"score {lengths.mean():.2f} of 120" in out


def test_a_closed_pipe_does_not_lose_the_agent(shell, monkeypatch):
    class Closed(io.StringIO):
        def write(self, _):
            raise BrokenPipeError

    monkeypatch.setattr(sys, "stdout", Closed())
    assert shell.run("train classic-q --seed 0 --out agent.npz")[0] == 1
    np.testing.assert_array_equal(fc.Agent.load("agent.npz").q, fc.train("classic-q", seed=0).agent.q)


@pytest.mark.parametrize("out", [".", "file/agent.npz"])
def test_an_unwritable_out_is_refused_before_training(shell, out):
    Path("file").touch()
    assert "cannot write" in shell.get_error("train --out", out)


def test_only_an_npz_file_is_replaced_by_an_agent(shell):
    Path("config.toml").write_text("alpha = 0.1")
    assert "must end in .npz, but is config.toml" in shell.get_error(
        "train --config config.toml --out config.toml --force"
    )
    with pytest.raises(ValueError, match=r"must end in \.npz"):
        fc.Agent([[0, 1]], [[]] * 4).save("config.toml", overwrite=True)
    assert Path("config.toml").read_text() == "alpha = 0.1"
    assert shell.get_output("train --out agent.npz").endswith("Wrote agent.npz\n")


def test_a_diverged_run_is_reported_and_not_saved(shell):
    assert shell.get_json("train classic-q --seed 0 --step-reward 1e308 --diagnose")["score"] is None
    status, out, errors = shell.run("train classic-q --seed 0 --step-reward 1e308 --out agent.npz")
    assert (status, list(Path().iterdir())) == (2, [])
    assert "diverged to NaN or infinity, so it has no score" in out
    assert "agent.npz was not written" in errors


@pytest.mark.parametrize("name", fc.PRESETS)
def test_a_printed_preset_is_that_preset(shell, name):
    Path("config.toml").write_text(
        shell.get_output("preset", name).replace(f'preset = "{name}"', 'preset = "classic-q"')
    )
    assert fc.load_config("config.toml") == fc.PRESETS[name]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", 'Did you mean "train"'),
        ("train stabel", "unknown preset 'stabel'; did you mean 'stable'"),
        ("preset stabel", "did you mean 'stable'"),
        ("train --seed -1", "seed must be an integer from 0"),
        ("train --seed 1.5", "seed must be an integer from 0"),
        ("evaluate missing.npz", "missing.npz: No such file or directory"),
        ("evaluate notes.txt", "notes.txt is not a valid fastcart agent file"),
        ("evaluate agent.npz --episodes 2.5", "episodes must be an integer from 1"),
    ],
)
def test_invalid_input_is_named(shell, command, message):
    Path("notes.txt").write_text("hello")
    fc.Agent([[0, 1]], [[]] * 4).save("agent.npz")
    assert message in shell.get_error(command)


def test_help_lists_every_option(shell):
    out = shell.get_output("train --help")
    assert all(f"--{name.replace('_', '-')} " in out for name in FLAG_OPTIONS)


def test_ctrl_c_leaves_no_traceback(shell, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(fc, "train", interrupt)
    assert shell.run("train") == (130, "", "interrupted\n")
    assert not logging.getLogger("fastcart").handlers


@pytest.mark.slow
def test_a_first_call_says_once_that_it_compiles(shell, tmp_path):
    fc.Agent([[0, 1]], [[]] * 4).save("agent.npz")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(fc.__file__).parents[1])}
    command = [sys.executable, "-m", "fastcart", "evaluate", "agent.npz", "--episodes", "1", "--seed", "0"]
    first, second = (subprocess.run(command, env=environment, capture_output=True, text=True) for _ in range(2))
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")
    assert "score 8.00 of 500" in first.stdout
    assert first.stdout == second.stdout


def test_evaluate_takes_task_options(shell):
    shell.get_output("train classic-q --seed 0 --out agent.npz")
    scored = shell.get_json("evaluate agent.npz --length 1 --max-episode-steps 15")
    lengths = fc.Agent.load("agent.npz").evaluate(length=1, max_episode_steps=15)
    assert (scored["lengths"], scored["reached_limit"]) == (lengths.tolist(), np.mean(lengths == 15))
    assert shell.get_error("evaluate agent.npz --alpha 1").startswith("error: unknown option '--alpha'")


def test_train_says_which_checkpoint_it_kept(shell):
    run = fc.train("classic-q", seed=1, check_every=50)
    assert f"the best, from episode {run.kept_checkpoint}," in shell.get_output(
        "train classic-q --seed 1 --check-every 50"
    )


def test_train_takes_a_function_and_its_keywords(shell, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("cli_learner.py").write_text("def learn(seed, count=1):\n    return [seed] * count, None\n")
    fields = shell.get_json("train cli_learner:learn --seed 9 --set count=2")
    assert (fields["lengths"], fields["config"]["keywords"]) == ([9, 9], {"count": 2})
    assert "cannot import cli_learner:lern: AttributeError" in shell.get_error("train cli_learner:lern")


@pytest.mark.slow
def test_train_plots_its_curves_and_protects_other_images(shell):
    Path("photo.png").write_bytes(b"photo")
    assert "--force" in shell.get_error("train --plot photo.png")
    assert shell.get_output("train --seed 0 --plot photo.png --force").endswith("Wrote photo.png\n")
    assert Path("photo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_file_that_a_function_leaves_open_is_flushed_at_exit(shell):
    Path("logger.py").write_text(
        'log = open("log.txt", "w")\ndef learn(seed):\n    log.write("kept")\n    return [9], None'
    )
    environment = os.environ | {"PYTHONPATH": str(Path(fc.__file__).parents[1])}
    subprocess.run([sys.executable, "-m", "fastcart", "train", "logger:learn"], env=environment, check=True)
    assert Path("log.txt").read_text() == "kept"
