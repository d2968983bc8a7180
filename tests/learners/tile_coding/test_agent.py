"""Tile-coding agents: their values, their episodes and their files."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastcart as fc
from tests.learners.tile_coding.reference import Tilings, sum_weights
from tests.reference import EVALUATION_KEY, Environment, make_seed_sequence

FIXTURE = Path(__file__).parents[2] / "fixtures" / "agent-tile-coding.npz"


@pytest.fixture(scope="module")
def run():
    return fc.train("tile-coding", seed=0, eval_episodes=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tilings", "bins", "bounds"),
    [
        (8, (2, 3, 6, 8), (2.4, 3, 0.21, 1.5)),
        (15, (1, 2, 3, 1), (1, (-1, 3), 1e-3, 1e30)),
        (256, (1, 1, 3, 2), (1, 1, 1, 1)),
        (255, (10_000, 1, 1, 1), (1, 1, 1, 1)),
    ],
)
def test_action_values_equal_reference(tilings, bins, bounds):
    config = fc.Config(tilings=tilings, bins=bins, bounds=bounds, initial_q=(0, 1), arithmetic="exact", max_episodes=1)
    agent, geometry = fc.train(config, seed=0, eval_episodes=0).agent, Tilings(tilings, bins, bounds)
    observations = np.float32([*np.random.default_rng(0).normal(size=(40, 4)), *np.outer([0, 1e9, -np.inf], [1] * 4)])
    expected = [sum_weights(agent.weights, geometry.find_tiles(observation)) for observation in observations]
    np.testing.assert_array_equal(agent.compute_action_values(observations), expected)
    assert agent.act(observations).tolist() == np.argmax(expected, axis=1).tolist()


@pytest.mark.slow
def test_agent_scores_the_same_in_gymnasium(run):
    lengths, _ = Environment(make_seed_sequence(0, EVALUATION_KEY)).run_episodes(run.agent.act, 4)
    assert run.agent.evaluate(arithmetic="exact").tolist() == lengths
    assert run.agent.evaluate().mean() == run.score == pytest.approx(np.mean(lengths), abs=10)


def test_act_refuses_nan(run):
    with pytest.raises(ValueError, match="observation must contain only finite numbers"):
        run.agent.act([0, np.nan, 0, 0])


def test_in_place_change_of_weights_takes_effect():
    agent = fc.Agent.load(FIXTURE)
    agent.weights[...] = 0
    agent.weights[2, ..., 1] = 3
    assert agent.compute_action_values([0, 0, 0, 0]).tolist() == [0, 3]


def test_file_round_trip(run, tmp_path):
    run.agent.save(tmp_path / "agent.npz")
    agent = fc.Agent.load(tmp_path / "agent.npz")
    np.testing.assert_array_equal(agent.weights, run.agent.weights, strict=True)
    assert (agent.tilings, agent.bins, agent.bounds) == (run.config.tilings, run.config.bins, run.config.bounds)
    assert (repr(agent), agent.evaluate().tolist()) == (repr(run.agent), run.agent.evaluate().tolist())


def test_stored_file_plays_the_same_episodes():
    agent = fc.Agent.load(FIXTURE)
    assert repr(agent) == "<Agent with 4 tilings of 1 x 2 x 3 x 3 bins, time limit 500, fast>"
    assert agent.evaluate().tolist() == [367, 340, 178, 257, 245]


@pytest.mark.parametrize(
    ("change_weights", "settings", "message"),
    [
        (lambda weights: weights[:-1], {}, "weights must be float64 with the shape"),
        (np.float32, {}, "weights must be float64 with the shape"),
        (lambda weights: weights * np.nan, {}, "weights must be finite"),
        (np.array, {"tilings": None}, "must include tilings"),
        (np.array, {"bins": [1, 2, 3, 10**6]}, "at most 10,000"),
    ],
)
def test_invalid_file_is_refused(tmp_path, change_weights, settings, message):
    with np.load(FIXTURE) as archive:
        arrays = dict(archive)
    arrays["weights"] = change_weights(arrays["weights"])
    arrays["settings"] = json.dumps(json.loads(arrays["settings"].item()) | settings)
    np.savez(tmp_path / "agent.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        fc.Agent.load(tmp_path / "agent.npz")


def test_diverged_agent_is_neither_scored_nor_saved(tmp_path):
    run = fc.train("tile-coding", seed=0, fall_reward="1 / 0", max_episodes=3)
    assert (run.diverged, run.score) == (True, None)
    for call in (run.agent.evaluate, lambda: run.agent.save(tmp_path / "agent.npz")):
        with pytest.raises(ValueError, match="weights must be finite"):
            call()
