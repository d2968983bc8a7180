"""Network agents: acting, evaluation in Gymnasium, and the agent file."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastcart as fc
from tests.reference import Environment, make_seed_sequence

FIXTURE = Path(__file__).parents[2] / "fixtures" / "agent-neural-format-2.npz"
OBSERVATIONS = np.random.default_rng(0).normal(size=(300, 4))
UNSOLVED = {"total_timesteps": 800, "stop": None, "check_every_steps": None}


@pytest.fixture(scope="module")
def agent():
    return fc.train("ppo", seed=0, net_arch=(9, 5), activation_fn="relu", max_episode_steps=200, **UNSOLVED).agent


def test_outputs_equal_those_of_the_state_dict(agent):
    state, values = agent.state_dict(), OBSERVATIONS
    assert list(state) == [f"{index}.{name}" for index in (0, 2, 4) for name in ("weight", "bias")]
    for index in (0, 2):
        values = np.maximum(0, values @ state[f"{index}.weight"].T + state[f"{index}.bias"])
    values = values @ state["4.weight"].T + state["4.bias"]
    np.testing.assert_allclose(agent.compute_action_values(OBSERVATIONS), values, atol=1e-5)
    assert agent.act(OBSERVATIONS).tolist() == values.argmax(axis=1).tolist() == list(map(agent.act, OBSERVATIONS))
    assert agent.act(np.empty((0, 4))).shape == (0,)


def test_the_state_dict_is_a_copy(agent):
    agent.state_dict()["0.bias"][:] = 7
    assert 7 not in agent.state_dict()["0.bias"]


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["dqn", "reinforce", "ppo"])
def test_scores_equal_those_in_gymnasium(preset):
    """There are more episodes than lanes, and lanes are compacted as episodes end."""
    run = fc.train(preset, seed=1, arithmetic="exact", eval_episodes=140, **UNSOLVED)
    lengths, _ = Environment(make_seed_sequence(1, 3)).run_episodes(run.agent.act, 140)
    assert len(set(lengths)) > 1
    assert (run.agent.evaluate().tolist(), run.score) == (lengths, np.mean(lengths))


@pytest.mark.parametrize("task", [{}, {"length": 1.0, "start_range": 0.25, "kinematics_integrator": "semi-implicit"}])
def test_compiled_episodes_equal_those_of_act(agent, task):
    expected = fc.evaluate(agent.act, 150, seed=8, **agent.world | task)
    assert agent.evaluate(150, seed=8, **task).tolist() == expected.tolist()


def test_saved_agents_load_unchanged(agent, tmp_path):
    agent.save(tmp_path / "agent.npz")
    loaded = fc.Agent.load(tmp_path / "agent.npz")
    np.testing.assert_equal(loaded.state_dict(), agent.state_dict())
    assert repr(loaded) == repr(agent) == "<Agent with a 4-9-5-2 relu network, time limit 200, fast>"
    assert loaded.evaluate().tolist() == agent.evaluate().tolist()


def test_the_stored_agent_file_still_plays_the_same():
    agent = fc.Agent.load(FIXTURE)
    assert (agent.net_arch, agent.activation_fn, agent.seed) == ((6, 3), "tanh", 11)
    assert agent.evaluate().tolist() == [134, 145, 140, 141, 144, 144]


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({"2.weight": np.zeros((6, 3), np.float32)}, {}, r"2.weight must be float32 of shape \(3, 6\)"),
        ({"0.bias": np.zeros(6)}, {}, "0.bias must be float32"),
        ({"0.bias": np.full(6, np.inf, np.float32)}, {}, "NaN or infinite"),
        ({"6.bias": np.zeros(2, np.float32)}, {}, "needs the arrays"),
        ({}, {"net_arch": [6]}, "needs the arrays"),
        ({}, {"net_arch": [10**9, 3]}, "each size in net_arch must"),
        ({}, {"activation_fn": "gelu"}, "unknown activation_fn"),
        ({}, {"n_envs": 2}, "n_envs would have no effect"),
    ],
)
def test_invalid_agent_files_are_refused(arrays, settings, message, tmp_path):
    with np.load(FIXTURE) as archive:
        settings = json.dumps(json.loads(archive["settings"].item()) | settings)
        np.savez(tmp_path / "agent.npz", **{**archive, **arrays, "settings": settings})
    with pytest.raises(ValueError, match=message):
        fc.Agent.load(tmp_path / "agent.npz")


def test_a_rejected_observation_does_not_affect_later_calls():
    agent = fc.train("ppo", seed=0, total_timesteps=1000, eval_episodes=0).agent
    observations = np.random.default_rng(0).normal(0, 0.1, (40, 4))
    expected = agent.compute_action_values(observations)
    with pytest.raises(ValueError, match="observation must"):
        agent.act(np.full((200, 4), np.nan))
    np.testing.assert_array_equal([agent.compute_action_values(row) for row in observations], expected)
