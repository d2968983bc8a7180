"""`fastcart tune`."""

import pytest

import fastcart as fc

COMMAND = "tune classic-q --trials 5 --seeds 2 --test-seeds 3 --workers 1 --max-episodes 20 --eval-episodes 2"


def test_json_equals_the_library_call(shell):
    output = shell.get_json(
        f"{COMMAND} --seed 4 --space alpha=0.01..1:log --space bins.2=2..12 --space initial-q=-1..-0.5",
        *("--space", "epsilon=0.1,linear(1,0,10)"),
    )
    space = {
        "alpha": (0.01, 1, "log"),
        "bins.2": (2, 12),
        "initial_q": (-1, -0.5),
        "epsilon": [0.1, fc.Linear(1, 0, 10)],
    }
    tuned = fc.tune("classic-q", space, trials=5, seeds=2, test_seeds=3, seed=4, max_episodes=20, eval_episodes=2)
    assert output["trials"] == tuned.trials.to_pylist()
    assert (output["config"], output["test_value"]) == (tuned.config.id, tuned.test_value)
    assert fc.PRESETS["classic-q"].replace(**output["options"], max_episodes=20, eval_episodes=2) == tuned.config


def test_text_leads_with_the_result_and_names_failures_and_the_directory(shell, tmp_path):
    command = f"{COMMAND} --space gamma=0.5..1.5 --out search"
    output = shell.get_output(command)
    assert output.startswith("score ")
    assert "on 3 new seeds" in output.splitlines()[0]
    assert "of the trials failed. The first error was: gamma must lie between 0 and 1" in output
    assert len(fc.load_sweep(output.split()[-1]).runs) == 3
    assert shell.get_output(command) == output


def test_tuned_option_replaces_that_of_a_config_file(shell, tmp_path):
    (tmp_path / "base.toml").write_text('preset = "classic-q"\nalpha = 0.9\ngamma = 0.5\n')
    output = shell.get_json(COMMAND.replace("classic-q", "--config base.toml"), "--space", "alpha=0.1,0.2")
    expected = fc.PRESETS["classic-q"].replace(**output["options"], gamma=0.5, max_episodes=20, eval_episodes=2)
    assert (output["config"], output["options"]["alpha"] < 0.9) == (expected.id, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "tune needs --space for each option"),
        ("--space alpha", "--space must be a name and its value"),
        ("--space alpha=0..1 --space alpha=0..1", "--space names alpha twice"),
        ("--space alpha=0.1..1:exp", "--space alpha must be low..high"),
        ("--space alpha=0.1..x", "--space alpha must be low..high"),
        ("--space alpha=0.1:1", "--space alpha must be low..high"),
        ("--space alpha=0..1 --alpha 0.5", "alpha is both set and tuned"),
    ],
)
def test_invalid_space_is_refused(shell, flags, message):
    assert message in shell.get_error(f"{COMMAND} {flags}")
