"""The option values that tile coding refuses."""

import numpy as np
import pytest

import fastcart as fc


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tilings": 0}, "tilings must be an integer from 1 to 256"),
        ({"tilings": 257}, "tilings must be an integer from 1 to 256"),
        ({"algorithm": "double-q"}, "tilings would have no effect"),
        ({"algorithm": "dqn"}, "tilings would have no effect"),
        ({"mirror": True}, "mirror would have no effect: it needs tilings=none"),
        ({"alpha": "1/visits"}, "with tilings=8, alpha must be a number or a schedule"),
        ({"initial_q": np.zeros((4, 2, 8, 4, 2))}, "with tilings=8, initial_q must be a number"),
        ({"bins": (1, 1, [0, 0.1], 2)}, "bins for pole angle must be a count"),
        ({"bins": (1, 1, 10_001, 2)}, "bins for pole angle must be at most 10,000, not 10,001"),
        ({"bins": 99}, "need 12.8 GB of weights and the limit is 2 GB"),
    ],
)
def test_invalid_option_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        fc.Config(**{"tilings": 8} | options)


def test_tilings_without_a_preset_start_from_the_tile_coding_preset():
    assert fc.train(seed=0, tilings=8, max_episodes=1).preset == "tile-coding"
