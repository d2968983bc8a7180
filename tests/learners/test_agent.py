import gymnasium as gym
import numpy as np
import pytest

import fastcart as fc
from tests import reference

EDGES = [[], [-0.5, 0.5], [-0.05, 0, 0.05], [0]]
TABLE = np.random.default_rng(3).integers(3, size=(1, 3, 4, 2, 2)).astype(float)  # with ties
OBSERVATIONS = np.random.default_rng(0).normal(size=(500, 4)) * (1, 1, 0.1, 1)
GREEDY = reference.make_greedy_policy(TABLE, EDGES)


def test_acts_on_one_observation_or_any_batch():
    agent, expected = fc.Agent(TABLE, EDGES), [GREEDY(observations) for observations in OBSERVATIONS.astype(np.float32)]
    assert [agent.act(observations) for observations in OBSERVATIONS.tolist()] == expected
    assert type(agent.act(OBSERVATIONS[0])) is int
    frozen = OBSERVATIONS.astype(np.float32)
    frozen.flags.writeable = False
    for batch in (OBSERVATIONS, frozen, np.asfortranarray(OBSERVATIONS), np.repeat(OBSERVATIONS, 2, axis=1)[:, ::2]):
        assert agent.act(batch).tolist() == expected
    assert agent.act(OBSERVATIONS.reshape(5, 100, 4)).tolist() == np.reshape(expected, (5, 100)).tolist()
    assert agent.act(OBSERVATIONS[:0]).shape == (0,)


@pytest.mark.parametrize(
    "table", [TABLE[0], TABLE.reshape(-1, 2), TABLE.tolist(), np.asfortranarray(TABLE), TABLE.astype(np.int8)]
)
def test_a_table_in_any_usual_form(table):
    np.testing.assert_array_equal(fc.Agent(table, EDGES).q, TABLE, strict=True)


def test_an_agent_copies_its_table_and_obeys_edits_to_the_copy():
    table = np.zeros_like(TABLE)
    agent = fc.Agent(table, EDGES, arithmetic="exact")
    table[..., 1] = 1
    assert not agent.act(OBSERVATIONS).any()
    agent.q[..., 1] = 1
    assert agent.act(OBSERVATIONS).all()
    assert agent.evaluate(1, seed=0).tolist() == [8]
    agent.q[:] = np.nan
    with pytest.raises(ValueError, match="q must be finite, but 48 of its 48 values are not"):
        agent.act(OBSERVATIONS[0])


@pytest.mark.parametrize("episodes", [1, 17, 200])
def test_evaluate_plays_gymnasiums_episodes_on_the_agents_task(episodes):
    task = {"max_episode_steps": 12, "length": 0.7, "start_range": (-0.1, 0.02)}
    agent = fc.Agent(TABLE, EDGES, seed=8, eval_episodes=episodes, arithmetic="exact", **task)
    assert (
        agent.evaluate(episodes, seed=0).tolist() == reference.Environment(0, **task).run_episodes(GREEDY, episodes)[0]
    )
    assert (
        agent.evaluate().tolist()
        == reference.Environment(reference.make_seed_sequence(8, 3), **task).run_episodes(GREEDY, episodes)[0]
    )


def test_evaluate_replays_the_episodes_behind_the_score():
    run = fc.train("classic-q", seed=2, eval_episodes=37, max_episode_steps=120, check_every=50)
    lengths = run.agent.evaluate()
    assert (len(lengths), lengths.mean(), np.mean(lengths == 120)) == (37, run.score, run.reached_limit)
    assert len(set(lengths)) > 1


def test_repr():
    assert repr(fc.Agent(TABLE, EDGES)) == "<Agent with 1 x 3 x 4 x 2 bins, time limit 500, fast>"


@pytest.mark.parametrize(
    ("make_invalid_call", "message"),
    [
        (lambda: fc.Agent(TABLE[:, :2], EDGES), r"the shape of q must be \(1, 3, 4, 2, 2\) to fit the bins"),
        (lambda: fc.Agent(TABLE.T, EDGES), "the shape of q must be"),
        (lambda: fc.Agent(TABLE + np.inf, EDGES), "q must be finite"),
        (lambda: fc.Agent({(0, 0): 1}, EDGES), "q must contain only numbers"),
        (lambda: fc.Agent(TABLE, (1, 3, 4, 2)), "edges must be four lists of interior edges"),
        (lambda: fc.Agent(TABLE, EDGES[1:]), "edges must have four entries"),
        (lambda: fc.Agent(TABLE, [[], [0.5, -0.5], *EDGES[2:]]), "edges for cart velocity must .* increasing order"),
        (lambda: fc.Agent(TABLE, EDGES, alpha=0.1), "alpha would have no effect"),
        (lambda: fc.Agent(TABLE, EDGES).act([0, 0, 0]), r"the shape of observation must .* but is \(3,\)"),
        (lambda: fc.Agent(TABLE, EDGES).act([np.nan, 0, 0, 0]), "observation must not contain NaN"),
        (lambda: fc.Agent(TABLE, EDGES).act(gym.make("CartPole-v1").reset()), "observation must .* without the info"),
        (lambda: fc.Agent(TABLE, EDGES).evaluate(0), "episodes must be an integer from 1"),
        (lambda: fc.Agent(TABLE, EDGES).evaluate(seed=-1), "seed must be an integer"),
    ],
)
def test_invalid_input_is_named(make_invalid_call, message):
    with pytest.raises(ValueError, match=message):
        make_invalid_call()
