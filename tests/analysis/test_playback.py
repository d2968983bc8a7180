import logging
import math
import sys
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageSequence

import fastcart as fc
from fastcart.analysis import playback

pygame = pytest.importorskip("pygame")


@pytest.fixture(autouse=True)
def use_headless_drivers_and_mock_clock(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    monkeypatch.setattr(pygame.time, "Clock", mock.Mock())


@pytest.fixture
def gif_path(tmp_path):
    return tmp_path / "play.gif"


def make_angle_agent(**task):
    """Return an agent that pushes in the direction of the pole's angle. Its episodes last about 40 steps."""
    return fc.Agent([[1, 0], [0, 1]], [[], [], [0], []], seed=5, **task)


def render_gymnasium_frames(agent, seed):
    env, frames, done = gym.make("CartPole-v1", render_mode="rgb_array"), [], False
    observation, _ = env.reset(seed=seed)
    while not done:
        observation, _, done, _, _ = env.step(agent.act(observation))
        frames.append(env.render())
    env.close()
    return np.array(frames)


def read_frames(gif_path):
    """Return one frame per 20 ms, since a GIF merges identical frames."""
    with Image.open(gif_path) as image:
        frames = ImageSequence.Iterator(image)
        return np.array([np.asarray(f.convert("RGB")) for f in frames for _ in range(f.info["duration"] // 20)])


@pytest.mark.slow
def test_a_gif_shows_gymnasiums_frames_in_real_time(gif_path):
    agent = make_angle_agent(arithmetic="exact")
    expected = render_gymnasium_frames(agent, 3)
    assert fc.play(agent, gif_path, seed=3) == [len(expected)]
    frames = read_frames(gif_path)
    assert frames.shape == expected.shape
    for frame, expected_frame in zip(frames, expected, strict=True):
        assert (
            np.abs(frame.astype(np.int16) - expected_frame).max() < 64
        )  # Anti-aliased edges are quantised to 16 colours.


@pytest.mark.parametrize("seed", [None, 7])
@pytest.mark.parametrize(
    "task",
    [
        {},
        {"max_episode_steps": 12},
        {"gravity": 20, "length": 0.3, "masspole": 0.5, "start_range": (0, 0.1), "force_mag": 6},
        {"kinematics_integrator": "semi-implicit", "x_threshold": 0.1, "max_episode_steps": 40},
    ],
)
@pytest.mark.slow
def test_the_episodes_are_those_of_the_evaluation(task, seed):
    agent = make_angle_agent(**task)
    assert fc.play(agent, episodes=2, seed=seed) == agent.evaluate(2, seed).tolist()


def push_toward_angle(observations):
    return observations[:, 2] >= 0


@pytest.mark.slow
@pytest.mark.parametrize("policy", [push_toward_angle, ([[1, 0], [0, 1]], [[], [], [0], []])], ids=["function", "pair"])
def test_any_policy_plays_with_task_options(policy):
    assert fc.play(policy, episodes=2, seed=1, length=0.3) == fc.evaluate(policy, 2, seed=1, length=0.3).tolist()


@pytest.mark.parametrize(("tau", "step_count"), [(0.005, 40), (0.013, 20), (0.029, 10), (0.055, 4), (0.02, 1)])
def test_any_time_step_plays_in_real_time(gif_path, tau, step_count):
    assert fc.play(make_angle_agent(tau=tau, theta_threshold_radians=math.pi), gif_path, steps=step_count) == [
        step_count
    ]
    with Image.open(gif_path) as image:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(image)]
    assert sum(durations) == pytest.approx(1000 * tau * step_count, abs=10)
    assert min(durations) >= 20


def test_a_gif_replaces_only_one_that_fastcart_wrote(gif_path):
    Image.new("P", (2, 2)).save(gif_path, comment="a user's image")
    content = gif_path.read_bytes()
    with pytest.raises(ValueError, match="overwrite=True"):
        fc.play(make_angle_agent(), gif_path, steps=1)
    assert gif_path.read_bytes() == content
    fc.play(make_angle_agent(), gif_path, steps=1, overwrite=True)
    for step_count in (3, 2):
        fc.play(make_angle_agent(), gif_path, steps=step_count)
        assert len(read_frames(gif_path)) == step_count


@pytest.mark.parametrize(("episodes", "is_truncated"), [(2, False), (3, True)])
def test_a_truncated_gif_is_reported(gif_path, monkeypatch, caplog, episodes, is_truncated):
    monkeypatch.setattr(playback, "DEFAULT_GIF_STEPS", 10)
    with caplog.at_level(logging.INFO, "fastcart"):
        assert fc.play(make_angle_agent(max_episode_steps=5), gif_path, episodes=episodes) == [5, 5]
    assert ("The GIF ends at 10 steps" in caplog.text) == is_truncated


def test_the_window_shows_gymnasiums_frames_at_50_a_second(monkeypatch):
    agent, shown_frames = make_angle_agent(arithmetic="exact"), []
    expected = render_gymnasium_frames(agent, 3)[:6]
    monkeypatch.setattr(
        pygame.display, "flip", lambda: shown_frames.append(pygame.surfarray.array3d(pygame.display.get_surface()))
    )
    assert fc.play(agent, seed=3, steps=6) == [6]
    assert np.array_equal(np.swapaxes(shown_frames, 1, 2), expected)
    assert pygame.time.Clock().tick.call_args_list == [mock.call(50)] * 6
    assert not pygame.display.get_init()


@pytest.mark.parametrize("event", [(pygame.QUIT, {}), (pygame.KEYDOWN, {"key": pygame.K_ESCAPE})])
def test_the_window_can_be_closed(monkeypatch, event):
    monkeypatch.setattr(pygame.event, "get", mock.Mock(side_effect=[[], [], [pygame.event.Event(*event)]]))
    assert fc.play(make_angle_agent(), episodes=5) == [3]


def test_with_no_display_the_error_points_to_a_gif(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "missing")
    with pytest.raises(ValueError, match="no display for a window; write a GIF"):
        fc.play(make_angle_agent())


def test_a_gif_needs_no_display_and_prints_nothing(monkeypatch, gif_path, capfd):
    monkeypatch.setenv("SDL_VIDEODRIVER", "missing")
    assert fc.play(make_angle_agent(), gif_path, steps=3) == [3]
    assert not pygame.get_init()
    assert capfd.readouterr() == ("", "")


def test_without_pygame_the_error_names_the_extra(monkeypatch, gif_path):
    monkeypatch.setitem(sys.modules, "pygame", None)
    with pytest.raises(ValueError, match='the extra "render"'):
        fc.play(make_angle_agent(), gif_path)


def test_a_path_with_another_suffix_is_quoted_as_text():
    with pytest.raises(ValueError, match=r"\.gif file, but is 'p\.png'$"):
        fc.play(make_angle_agent(), Path("p.png"))


def test_invalid_input_is_named_and_writes_nothing(gif_path):
    for agent, out, options, message in [
        ("agent.npz", gif_path, {}, "policy must be an Agent"),
        (make_angle_agent(), gif_path.with_suffix(".npz"), {}, r"out must be the name of a \.gif file"),
        (make_angle_agent(), gif_path, {"episodes": 0}, "episodes must be an integer"),
        (make_angle_agent(), gif_path, {"steps": 5001}, "steps must be an integer from 1 to 5,000"),
        (make_angle_agent(start_range=1000), gif_path, {}, "too far off the screen"),
        (make_angle_agent(), gif_path, {"seed": -1}, "seed must be an integer"),
    ]:
        with pytest.raises(ValueError, match=message):
            fc.play(agent, out, **options)
    assert not list(gif_path.parent.iterdir())
