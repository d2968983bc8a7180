import json

import numpy as np
import pytest

import fastcart as fc
from fastcart.config import notation

CONFIGS = [
    *fc.PRESETS.values(),
    fc.Config(bins=(1, [0.1], [-1e-7, 1 / 3], 4), bounds=(1, 2, 3, (-1e20, 0.1)), start_range=(0, 0.1), mirror=False),
    fc.Config(alpha=fc.Logarithmic(0.5, 0.1), epsilon=fc.Step(1, 0.2, 500), initial_q=(-1, 1), limit_reward=-1e-5),
    fc.Config(algorithm="monte-carlo", alpha="1/visits", epsilon=fc.Harmonic(0.5), check_every=3, keep_best=False),
    fc.Config(algorithm="expected-sarsa", kinematics_integrator="semi-implicit", stop=fc.RollingMean(5, 0.975)),
]


@pytest.mark.parametrize(
    ("source", "value"),
    [
        (" 0.3 ", 0.3),
        ("-1e-3", -0.001),
        ("10_000", 10_000),
        ("None", None),
        ("TRUE", True),
        ("double-q", "double-q"),
        ("1/visits", "1/visits"),
        ("4,2,8,4", [4, 2, 8, 4]),
        ("(1, 1, [-0.1, +0.1], 6)", [1, 1, [-0.1, 0.1], 6]),
        ("[sarsa, double-q]", ["sarsa", "double-q"]),
        ("exponential(1, 0.995, floor=0.01)", fc.Exponential(1, 0.995, 0.01)),
        ("RollingMean(50, 0.9)", fc.RollingMean(50, 0.9)),
        ("[1, 2", "[1, 2"),
    ],
)
def test_parse(source, value):
    assert notation.parse_value(source) == value


def test_text_is_never_run_as_code(tmp_path):
    source = f"open({str(tmp_path / 'made')!r}, 'w')"
    with pytest.raises(ValueError, match="unknown schedule or rule 'open'"):
        notation.parse_value(source)
    assert notation.parse_value(f"{source}.close()") == f"{source}.close()"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.id)
def test_a_config_survives_as_text(config):
    assert fc.Config(**{name: notation.format_value(value) for name, value in config.options.items()}) == config


@pytest.mark.parametrize(
    "config",
    [*CONFIGS, fc.Config(bins=1, initial_q=[[0.1, 0.2]], alpha=np.linspace(0, 1, 600))],
    ids=lambda config: config.id,
)
def test_a_config_survives_as_json(config):
    stored = json.dumps({name: notation.serialize_value(value) for name, value in config.options.items()})
    assert fc.Config(**json.loads(stored)) == config
