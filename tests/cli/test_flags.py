"""Flags, --config and --grid ask for the configs that Python would."""

from pathlib import Path

import pytest

import fastcart as fc

CLASSIC = fc.PRESETS["classic-q"]
FILE = 'preset = "classic-q"\nmax_episodes = 5\ngamma = 0.9\nmirror = true\n'
FILE_CONFIG = CLASSIC.replace(max_episodes=5, gamma=0.9, mirror=True)


def train_config(shell, *arguments):
    return fc.Config(**shell.get_json("train", *arguments)["config"])


def run_sweep(shell, command):
    shell.get_output(f"sweep --workers 1 --out runs {command}")
    return fc.load_sweep("runs")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--bins", "1,1,[-0.1, 0, 0.1],6"], {"bins": (1, 1, [-0.1, 0, 0.1], 6)}),
        (["--fall-reward", "-5", "--start-range", "-0.1,0.2"], {"fall_reward": -5, "start_range": (-0.1, 0.2)}),
        (["--epsilon=linear(1, 0, over=50)", "--stop", "none"], {"epsilon": fc.Linear(1, 0, 50), "stop": None}),
        (["--mirror", "--max_episodes", "1e2"], {"mirror": True, "max_episodes": 100}),
        (["--check-every", "300", "--no-keep-best"], {"check_every": 300, "keep_best": False}),
        (["--algorithm", "monte-carlo", "--alpha", "1/visits"], {"algorithm": "monte-carlo", "alpha": "1/visits"}),
    ],
)
def test_flags_are_keywords(shell, flags, options):
    assert train_config(shell, "classic-q", *flags) == CLASSIC.replace(**options)


def test_the_largest_seed_is_not_rounded(shell):
    assert shell.get_json(f"train classic-q --seed {2**63 - 1}")["seed"] == 2**63 - 1


def test_flags_override_a_file_saved_on_windows(shell):
    Path("config.toml").write_text(FILE, encoding="utf-8-sig", newline="\r\n")
    assert train_config(shell, "--config", "config.toml") == FILE_CONFIG
    assert train_config(shell, "--config", "config.toml", "--gamma", "1", "--no-mirror") == CLASSIC.replace(
        max_episodes=5, gamma=1
    )


@pytest.mark.parametrize(("text", "seeds"), [("3", [0, 1, 2]), ("500:502", [500, 501]), ("3,7", [3, 7])])
def test_a_sweep_runs_the_seeds_named(shell, text, seeds):
    runs = run_sweep(shell, f"classic-q --seeds {text} --alpha 0.3").runs
    assert runs["seed"].to_pylist() == seeds
    assert runs["score"].to_pylist() == [fc.train("classic-q", seed=seed, alpha=0.3).score for seed in seeds]


def test_a_sweep_says_how_it_did(shell):
    result = fc.sweep("classic-q", 20, grid={"alpha": [0.1, 0.5]})
    assert shell.get_output("sweep classic-q --seeds 20 --grid alpha=0.1,0.5") == f"{result.summary()}\n"
    fields = shell.get_json("sweep classic-q --seeds 20 --grid alpha=0.1,0.5")
    assert (fields["runs"], {row["config"] for row in fields["configs"]}) == (40, set(result.configs))


@pytest.mark.parametrize(
    ("extra_text", "flags", "changes"),
    [
        ("", "--grid gamma=0.5,1", [{"gamma": 0.5}, {"gamma": 1}]),
        ("", "--grid bins=[1,1,2,2],3", [{"bins": (1, 1, 2, 2)}, {"bins": 3}]),
        ("", "--grid max-episodes=[2,3]", [{"max_episodes": 2}, {"max_episodes": 3}]),
        ("", "--grid stop=none,streak(3,0.5)", [{"stop": None}, {"stop": fc.Streak(3, 0.5)}]),
        ("[grid]\nalpha = [0.1, 0.2]", "", [{"alpha": 0.1}, {"alpha": 0.2}]),
        ("[grid]\nalpha = [0.1, 0.2]", "--alpha 0.3", [{"alpha": 0.3}]),
        ("[grid]\nalpha = [0.1, 0.2]", "--grid alpha=0.4,1", [{"alpha": 0.4}, {"alpha": 1}]),
        ("[[configs]]\ngamma = 1\n[[configs]]\nalpha = 1", "", [{"gamma": 1}, {"alpha": 1}]),
        ("[[configs]]\ngamma = 1\n[[configs]]\nalpha = 1", "--gamma 0", [{"gamma": 0}, {"gamma": 0, "alpha": 1}]),
    ],
)
def test_a_sweeps_configs_come_from_the_file_and_the_flags(shell, extra_text, flags, changes):
    Path("config.toml").write_text(FILE + extra_text)
    configs = run_sweep(shell, f"--seeds 2 --config config.toml {flags}").configs
    assert list(configs.values()) == [FILE_CONFIG.replace(**change) for change in changes]


@pytest.mark.parametrize("command", ["train", "sweep"])
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--alhpa 0.3", "did you mean '--alpha'?"),
        ("--learning-rate 0.3", "did you mean 'alpha' (--alpha)?"),
        ("--preset classic-q", "name the preset as the first argument"),
        ("--epsilon-decay 0.99", "give --epsilon as 'exponential("),
        ("--epsilon exp(1,0.99)", "did you mean 'exponential'?"),
        ("--bins 1 1 6 12", " belongs to no flag; join a list with commas"),
        ("--theta-threshold-radians 12", "must be in radians"),
        ("--stop rolling_mean(100,195)", "a fraction of the time limit"),
        ("--config empty.toml", "empty.toml: the file sets no option"),
        ("--epsilon 1.5", "epsilon must lie between 0 and 1, but is 1.5"),
        ("--gamma nan", "gamma must be a finite number"),
        ("--gamma 0.9,0.99", "gamma must be one value with no commas (a sweep's grid takes several)"),
        ("--bins 200", "25.6 GB table"),
        ("--initial-q 0,5", "--initial-q 0,5 is ambiguous"),
        ("--fall-reward -1,000", "leading zero"),
        ("ppo --lr 0.1", "did you mean '--learning-rate'?"),
        ("--epsilon.decay 0.9", "--set epsilon.decay=VALUE"),
        ("--max-steps 9", "did you mean '--total-timesteps'?"),
        ("classic-q --visits last", "visits would have no effect"),
        ("--alpha --gamma 0.5", "--alpha needs a value before --gamma"),
        ("--mirror false", "--mirror takes no value; write --mirror or --no-mirror"),
        ("config.toml", "give a file as --config config.toml"),
        ("--config missing.toml", "missing.toml: No such file or directory"),
        ("--config typo.toml", "typo.toml: unknown key 'gama'; did you mean 'gamma'?"),
        ("classic-mc --config config.toml", "config.toml: the file starts from the preset classic-q, not classic-mc"),
    ],
)
def test_mistakes_in_either_command(shell, command, flags, message):
    Path("config.toml").write_text(FILE)
    Path("empty.toml").touch()
    Path("typo.toml").write_text("gama = 0.9")
    assert message in shell.get_error(f"{command} {flags}")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --config grid.toml", "describes several configs; run it with `fastcart sweep`"),
        ("sweep --seeds 0", "seeds must be an integer from 1"),
        ("sweep --seeds 5:5", "at least one seed"),
        ("sweep --grid fall_reward=-1,000", "the list item 000 with a leading zero"),
        ("sweep --seeds 3,3", "3 is repeated"),
        ("sweep --seeds 10,000", "a count without commas"),
        ("sweep --seeds 2,500", "a count without commas"),
        ("sweep --seeds 0-9", "a range such as 0:10"),
        ("sweep --grid alpha=0.1,0.5 gamma=0.9,1", "repeat --grid for each axis"),
        ("sweep --grid bins=1,1,6,12", "in brackets, as in [1,1,6,12]"),
        ("sweep --workers 1.5", "workers must be an integer"),
        ("sweep --grid alpha", "--grid must be a name and its value"),
        ("sweep --grid alpha=0.1,0.1", "repeats the value 0.1"),
        ("sweep --grid alpha=0.1 --grid alpha=0.2", "--grid names alpha twice"),
        ("sweep --grid alpha=0.1,0.2 --alpha 0.3", "alpha is both set and a grid axis"),
    ],
)
def test_mistakes_about_several_runs(shell, command, message):
    Path("grid.toml").write_text("[grid]\ngamma = [0.9]")
    assert message in shell.get_error(command)
