import pytest

import fastcart as fc
from fastcart.config.request import expand_request, make_request
from fastcart.config.toml import format_preset_as_toml

TEXT = """\
preset = "classic-q"  # ±0.1 rad matters most
bins = [
    1, 1, [-0.1, 0, 0.1], 6,
]
max-episodes = 1_000
epsilon = "linear(1, 0.1, over=500)"
stop = "none"
mirror = true
"""
EXPECTED_CONFIG = fc.Config(
    bins=(1, 1, [-0.1, 0, 0.1], 6), max_episodes=1000, epsilon=fc.Linear(1, 0.1, 500), mirror=True
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return fc.load_config(tmp_path / "config.toml")

    return load


@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "byte-order mark"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \t\n\n"], ids=repr)
def test_a_file_as_people_save_it(load, mark, newline):
    assert load(mark + TEXT.replace("\n", newline).rstrip()) == EXPECTED_CONFIG


def test_a_file_without_a_preset_starts_from_the_default(load):
    assert load("gamma = 0.5") == fc.PRESETS["stable"].replace(gamma=0.5)


@pytest.mark.parametrize("name", fc.PRESETS)
def test_a_printed_preset_reads_back_and_can_be_edited(load, name):
    printed = format_preset_as_toml(name)
    assert load(printed) == fc.PRESETS[name]
    assert (
        load(printed.replace("\ntheta_threshold_radians = ", "\ntheta_threshold_radians = 1 # ")).arithmetic == "exact"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epsilom = 0.1", "unknown key 'epsilom'; did you mean 'epsilon'"),
        ("Alpha = 0.1", "unknown key 'Alpha'; did you mean 'alpha'"),
        ('presets = "stable"', "did you mean 'preset'"),
        ('preset = "stabel"', "unknown preset 'stabel'; did you mean 'stable'"),
        ("[grid]\ngama = [0.9]", "unknown key 'gama'; did you mean 'gamma'"),
        ("gamma = nan", "gamma must be a finite number"),
        ('preset = "os:getcwd"', "runs no code"),
        ('preset = "ppo"\n[configs.Q]\npreset = "stable"', "ppo would have no effect"),
        ("seed = 3", "give it as --seed"),
        ("max_episodes = 5\nmax-episodes = 6", "max_episodes is set twice"),
        ("gamma = 0.9\nalgorithm = sarsa", "not valid TOML.*line 2.*straight quotes"),
        ("algorithm = “sarsa”", "not valid TOML.*straight quotes"),
        ("gamma = 0.9".encode("utf-16"), "not UTF-8 text; save it as UTF-8"),
        ("[configs]\ngamma = 0.9", r"each headed \[\[configs\]\]"),
        ('preset = "classic-q"\nvisits = "last"', "visits would have no effect"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(load, content, message):
    with pytest.raises(ValueError, match=rf"config\.toml.*{message}"):
        load(content)


def test_a_file_of_several_configs_loads_as_a_request(load):
    request = load(
        'max_episodes = 3\n[grid]\neval_task.length = [1, 2]\n[configs."Q, tuned"]\npreset = "classic-q"\n'
        "epsilon.decay = 0.9\n[configs.Default]"
    )
    origins = expand_request(make_request(request, None, {}))
    tuned = fc.PRESETS["classic-q"].replace(epsilon=fc.Exponential(1, 0.9, 0.01))
    assert [(origin.base.name, config) for config, origin in origins.items()] == [
        (name, base.replace(max_episodes=3, eval_task={"length": length}))
        for name, base in (("Q, tuned", tuned), ("Default", fc.PRESETS["stable"]))
        for length in (1, 2)
    ]


def test_an_algorithm_without_a_preset_starts_from_its_familys(load):
    assert load('algorithm = "DQN"') == fc.PRESETS["dqn"]


def test_a_home_relative_path(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load("gamma = 0.5") == fc.load_config("~/config.toml")
