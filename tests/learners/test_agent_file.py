import pickle
from pathlib import Path

import numpy as np
import pytest

import fastcart as fc
from tests import reference

STORED = Path(__file__).parents[1] / "fixtures" / "agent-format-1.npz"


def describe_agent(agent):
    return agent.q.tolist(), [row.tolist() for row in agent.edges], agent.world, agent.seed, agent.evaluate().tolist()


def rewrite_archive(path, **changes):
    with np.load(STORED) as archive:
        np.savez(path, **{name: value for name, value in (dict(archive) | changes).items() if value is not None})
    return path


class UnpicklingDetector:
    """Makes a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("task", [{}, {"arithmetic": "exact", "tau": 0.01, "start_range": (0, 0.1)}])
def test_an_agent_round_trips(tmp_path, task):
    run = fc.train("classic-q", seed=2**63 - 1, max_episode_steps=300, eval_episodes=9, **task)
    run.agent.save(tmp_path / "new" / "agent.npz")
    loaded = fc.Agent.load(str(tmp_path / "new" / "agent.npz"))
    assert describe_agent(loaded) == describe_agent(run.agent)
    assert loaded.evaluate().mean() == run.score
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["agent.npz"]


def test_a_stored_file_of_format_1_still_loads():
    agent, edges = fc.Agent.load(STORED), [[], [], [-0.02, 0.02], [0.0]]
    q = np.array([[1.0, 0], [0.5, 0], [1, 0], [0, 1], [0, 0.5], [0, 1]]).reshape(1, 1, 3, 2, 2)
    lengths, _ = reference.Environment(
        reference.make_seed_sequence(7, 3), max_episode_steps=200, length=0.6
    ).run_episodes(reference.make_greedy_policy(q, edges), 5)
    task = fc.Agent(q, edges, max_episode_steps=200, length=0.6, arithmetic="exact").world
    assert describe_agent(agent) == (q.tolist(), edges, task, 7, lengths)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="has agent format 3, and this fastcart reads up to 2; upgrade fastcart"):
        fc.Agent.load(rewrite_archive(tmp_path / "agent.npz", format=3, q=None))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": None}, "format"),
        ({"edges_2": None}, "edges_2"),
        ({"edges_2": np.array([0.1, -0.1])}, "increasing order"),
        ({"q": np.zeros((1, 1, 2, 2, 2))}, "the shape of q"),
        ({"q": np.full((1, 1, 3, 2, 2), np.nan)}, "q must be finite"),
        ({"settings": '{"max_episode_steps": -1}'}, "max_episode_steps must be"),
        ({"settings": "{"}, ""),
    ],
)
def test_a_file_with_an_invalid_array(tmp_path, changes, cause):
    with pytest.raises(ValueError, match=rf"agent\.npz is not a valid fastcart agent file: .*{cause}"):
        fc.Agent.load(rewrite_archive(tmp_path / "agent.npz", **changes))


def test_a_damaged_file_is_refused_or_reads_the_same(tmp_path):
    content, path, expected = STORED.read_bytes(), tmp_path / "agent.npz", describe_agent(fc.Agent.load(STORED))
    for end in range(0, len(content), 97):
        path.write_bytes(content[:end])
        with pytest.raises(ValueError, match="not a valid fastcart agent file"):
            fc.Agent.load(path)
    for at in range(0, len(content), 5):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        try:
            agent = fc.Agent.load(path)
        except ValueError:
            continue
        assert describe_agent(agent) == expected


def test_nothing_is_unpickled(tmp_path):
    detector = UnpicklingDetector(tmp_path / "unpickled")
    (tmp_path / "agent.pkl").write_bytes(pickle.dumps(detector))
    for path in (tmp_path / "agent.pkl", rewrite_archive(tmp_path / "agent.npz", q=np.array([detector]))):
        with pytest.raises(ValueError, match="not a valid fastcart agent file"):
            fc.Agent.load(path)
    assert not detector.path.exists()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def raise_disk_full(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    path = tmp_path / "agent.npz"
    path.write_bytes(STORED.read_bytes())
    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left.*agent\.npz"):
        fc.Agent.load(STORED).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [STORED.read_bytes()]


def test_only_an_agent_file_is_replaced_without_overwrite(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    agent, path = fc.Agent.load(STORED), tmp_path / "data.npz"
    np.savez(path, q=np.ones(3), format=1, settings="other")
    path.chmod(0o600)
    with pytest.raises(ValueError, match=r"overwrite=True"):
        agent.save("~/data.npz")
    assert np.load(path)["q"].tolist() == [1, 1, 1]
    agent.save("~/data.npz", overwrite=True)
    agent.save("~/data.npz")
    assert (describe_agent(fc.Agent.load("~/data.npz")), path.stat().st_mode & 0o777) == (describe_agent(agent), 0o600)
