"""`play`: show a policy's episodes in a window, or write them to a GIF. Gymnasium renders the frames."""

import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleEnv
from numpy.typing import NDArray
lazy from PIL import Image

from fastcart.config.core import Config, make_env_config
from fastcart.config.task import MAX_EPISODE_STEPS
from fastcart.config.training import MAX_EVAL_EPISODES
from fastcart.kernels.cartpole import physics
from fastcart.learners.agent import Agent
from fastcart.learners.base import SpawnKey
from fastcart.learners.episodes import draw_start_states, get_physics
from fastcart.learners.evaluation import Policy, make_agent
from fastcart.utils import validation
from fastcart.utils.files import PathLike, check_output_path, write_atomically

DEFAULT_GIF_STEPS = 1000
MAX_GIF_STEPS = 5000  # Pillow keeps every frame in memory, at 240 kB each.
MIN_FRAME_CENTISECONDS = 2  # Browsers slow down a GIF with shorter frames.
MAX_FRAME_CENTISECONDS = 1000
GIF_COMMENT = b"Written by fastcart"

logger = logging.getLogger("fastcart")


class _Step(NamedTuple):
    episode_index: int
    state: physics.State  # after the step


def play(
    agent: Policy,
    out: PathLike | None = None,
    *,
    episodes: int = 1,
    seed: int | None = None,
    steps: int | None = None,
    overwrite: bool = False,
    **task: Any,
) -> list[int]:
    """Show greedy episodes in real time.

    Args:
        agent: An `Agent`, a `(q, edges)` pair, or a function from a batch of observations to actions.
        out: A `.gif` file to write instead of opening a window. A GIF that fastcart wrote there is replaced.
        episodes: The number of episodes. They are the first episodes of `agent.evaluate(seed=seed)`.
        seed: If omitted, an `Agent` plays the episodes that scored its run, and other policies draw a seed.
        steps: The limit on the total number of steps. For a GIF it defaults to 1,000 and may be 5,000.
        overwrite: Whether to replace any other file at `out`.
        **task: Task options that override the agent's own, such as `length=1.0`.

    Returns:
        The number of steps shown of each episode.

    Raises:
        ValueError: If an argument is invalid, `out` holds an unrelated file, pygame is missing, or a window is
            requested without a display.
    """
    agent = make_agent(agent)
    config = make_env_config(task, agent._config)
    episode_count = validation.validate_int("episodes", episodes, 1, MAX_EVAL_EPISODES)
    if steps is not None:
        steps = validation.validate_int("steps", steps, 1, MAX_EPISODE_STEPS if out is None else MAX_GIF_STEPS)
    if out is not None:
        _check_gif_path(out, overwrite)
    spawn_key = SpawnKey.EVALUATION if seed is None else SpawnKey.RESETS
    seed = agent.seed if seed is None else validation.resolve_seed(seed)
    renderer = _Renderer(config)
    all_steps = _iter_steps(agent, config, draw_start_states(config, seed, spawn_key, episode_count))

    if out is None:
        shown_steps: Iterable[_Step] = renderer.show_in_window(itertools.islice(all_steps, steps))
    else:
        shown_steps = list(itertools.islice(all_steps, steps or DEFAULT_GIF_STEPS))
        _write_gif(out, renderer, shown_steps)
        if steps is None and next(all_steps, None):
            logger.info(f"The GIF ends at {DEFAULT_GIF_STEPS:,} steps; steps= (--steps) allows more.")
    return list(Counter(step.episode_index for step in shown_steps).values())


def _iter_steps(agent: Agent, config: Config, start_states: NDArray[np.float64]) -> Iterator[_Step]:
    constants, exact = get_physics(config), config.arithmetic == "exact"
    for episode_index, start_state in enumerate(start_states):
        state = tuple(start_state)
        for _ in range(config.max_episode_steps):
            state = physics.step(state, agent.act(state) == 1, constants, exact)
            yield _Step(episode_index, state)
            if physics.is_terminal(state, constants):
                break


class _Renderer:
    """Renders states with Gymnasium's code."""

    def __init__(self, config: Config) -> None:
        try:
            import pygame
        except ImportError:
            raise ValueError('playing needs pygame; install fastcart with the extra "render"') from None
        self.tau, self._pygame, self._env = config.tau, pygame, CartPoleEnv(render_mode="rgb_array")
        self._env.length, self._env.x_threshold = config.length, config.x_threshold
        self._size = self._env.screen_width, self._env.screen_height
        # Without a surface, Gymnasium initialises SDL's drivers, which print errors on a server.
        self._env.screen = pygame.Surface(self._size)  # type: ignore[assignment]

    def render_frame(self, step: _Step) -> Any:
        self._env.state = np.array(step.state)
        try:
            return self._env.render()  # type: ignore[no-untyped-call]
        except OverflowError:
            raise ValueError("these task options put the cart or the pole too far off the screen to draw") from None

    def show_in_window(self, steps: Iterable[_Step]) -> Iterator[_Step]:
        """Yield each step after showing it, until the user closes the window."""
        pygame = self._pygame
        try:
            window, clock = self._open_window(), pygame.time.Clock()
            for step in steps:
                pygame.surfarray.blit_array(window, self.render_frame(step).swapaxes(0, 1))
                pygame.display.flip()
                clock.tick(1 / self.tau)
                yield step
                for event in pygame.event.get():
                    if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                        return
        finally:
            pygame.display.quit()

    def _open_window(self) -> Any:
        display = self._pygame.display
        try:
            display.init()
            # Without a display, SDL falls back to a driver that shows nothing.
            has_display = display.get_driver() not in ("offscreen", "dummy") or "SDL_VIDEODRIVER" in os.environ
        except self._pygame.error:
            has_display = False
        if not has_display:
            raise ValueError("there is no display for a window; write a GIF with out= (--out play.gif)")
        display.set_caption("fastcart")
        return display.set_mode(self._size)


def _check_gif_path(out: PathLike, overwrite: bool) -> None:
    if not isinstance(out, str | os.PathLike) or Path(out).suffix.lower() != ".gif":
        value = os.fspath(out) if isinstance(out, os.PathLike) else out
        raise validation.make_value_error("out", "be the name of a .gif file", value)
    check_output_path(out, _is_fastcart_gif, overwrite)


def _is_fastcart_gif(path: Path) -> bool:
    with Image.open(path, formats=["GIF"]) as image:
        return image.info.get("comment") == GIF_COMMENT


def _schedule_frames(step_count: int, tau: float) -> tuple[list[int], list[int]]:
    """Return the indices of the steps that get a frame, and each frame's duration in milliseconds.

    A GIF stores centiseconds. Rounding the timestamps instead of the durations keeps the error from accumulating.
    """
    timestamps = [round(index * min(100 * tau, MAX_FRAME_CENTISECONDS)) for index in range(step_count + 1)]
    indices = [0]
    for index in range(1, step_count):
        since_last_frame, until_end = timestamps[index] - timestamps[indices[-1]], timestamps[-1] - timestamps[index]
        if min(since_last_frame, until_end) >= MIN_FRAME_CENTISECONDS:
            indices.append(index)
    durations = np.diff([timestamps[index] for index in (*indices, step_count)])
    return indices, (10 * np.maximum(durations, MIN_FRAME_CENTISECONDS)).tolist()


def _write_gif(out: PathLike, renderer: _Renderer, steps: Sequence[_Step]) -> None:
    indices, durations = _schedule_frames(len(steps), renderer.tau)
    frames = (Image.fromarray(renderer.render_frame(steps[index])) for index in indices)
    first_frame = next(frames).quantize(16, Image.Quantize.MAXCOVERAGE)
    later_frames = (frame.quantize(palette=first_frame, dither=Image.Dither.NONE) for frame in frames)
    options = {"duration": durations, "comment": GIF_COMMENT, "loop": 0, "optimize": False}
    with write_atomically(out) as file:
        first_frame.save(file, "GIF", save_all=True, append_images=later_frames, **options)
