import numpy as np
import pytest

import fastcart as fc
from tests import reference


def push_toward_lean(observations):
    return observations[..., 2] > 0


@pytest.mark.parametrize(
    "task", [{}, {"max_episode_steps": 40}, {"gravity": 20, "start_range": 0.5, "theta_threshold_radians": 1.0}]
)
def test_lengths_are_gymnasiums(task):
    expected, _ = reference.Environment(4, **task).run_episodes(
        lambda observations: int(push_toward_lean(observations)), 50
    )
    assert fc.evaluate(push_toward_lean, 50, seed=4, arithmetic="exact", **task).tolist() == expected


def test_known_episodes():
    assert fc.evaluate(lambda observations: [1] * len(observations), 1, seed=0).tolist() == [8]
    assert fc.evaluate(lambda observations: 3 * observations[:, 2] + observations[:, 3] > 0, 1, seed=0).tolist() == [
        500
    ]


def test_an_agents_act_scores_as_the_agent_does():
    agent = fc.train("classic-q", seed=0, length=0.6).agent
    assert fc.evaluate(agent.act, 100, seed=1, **agent.world).tolist() == agent.evaluate(100, seed=1).tolist()


def test_a_policy_sees_float32_copies_of_live_episodes_and_may_answer_in_a_column():
    counts = []

    def overwrite_observations(observations):
        assert observations.dtype == np.float32
        counts.append(len(observations))
        actions = push_toward_lean(observations)[:, None].astype(float)
        observations[:] = 0
        return actions

    lengths = fc.evaluate(overwrite_observations, 20, seed=1)
    assert lengths.tolist() == fc.evaluate(push_toward_lean, 20, seed=1).tolist()
    assert counts == [np.count_nonzero(lengths > step) for step in range(lengths.max())]


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("stable", {}, "policy must be an Agent"),
        (lambda observations: 1, {}, r"the shape of the policy's actions must be \(100,\), but is \(\)"),
        (
            lambda observations: np.full(len(observations), -1),
            {},
            "each of the policy's actions must be 0 or 1, but is -1",
        ),
        (lambda observations: np.full(len(observations), np.nan), {}, "must be 0 or 1, but is nan"),
        (push_toward_lean, {"episodes": 0}, "episodes must be an integer"),
        (push_toward_lean, {"gamma": 0.9}, "gamma would have no effect"),
        (push_toward_lean, {"gravty": 1}, "did you mean 'gravity'"),
    ],
)
def test_invalid_input_is_named(policy, options, message):
    with pytest.raises(ValueError, match=message):
        fc.evaluate(policy, **options)
