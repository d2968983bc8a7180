"""The compiled loop that plays greedy episodes of function approximators, side by side in SIMD lanes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.config.option import BUILT_IN_ALGORITHMS
from fastcart.kernels.cartpole.physics import (
    FastConstants,
    Physics,
    compute_fast_constants,
    exact_step,
    fast_step_precomputed,
    is_terminal,
    make_physics,
)
from fastcart.kernels.compiler import has_avx512, inline_function, kernel
from fastcart.kernels.rng import Stream, create_streams, draw_uniform
from fastcart.kernels.simd import convert, find_highest_bit, get_mask_bits, make_lane_slice
from fastcart.learners.base import EvaluationResult, Ints, summarize_episodes
from fastcart.learners.runs import Record, encode_options, make_options_dtype
from fastcart.utils import platform

# An inline function `(policies, policy_index, observations, lane_count, actions)`. For each lane below `lane_count`,
# which is a multiple of `SLICE_WIDTH`, it reads the float32 `observations[axis, lane]` and sets the int32
# `actions[lane]` to 0 or 1. The actions of lanes without an episode in progress are ignored.
type ActionSelector = Callable[[Any, int, NDArray[np.float32], int, NDArray[np.int32]], None]

SLICE_WIDTH = 16
PHYSICS_WIDTH = SLICE_WIDTH if has_avx512() else 8  # More float64 lanes would spill AVX2's registers.
MAX_LANES = 128  # episodes of one policy that are played together
# A task's record has the attributes of both `Physics` and `FastConstants`, so it serves as either.
PHYSICS_FIELDS = tuple(
    name for name in dict.fromkeys(Physics._fields + FastConstants._fields) if name != "semi_implicit"
)
TASK = np.dtype(
    [
        *((name, "f8") for name in (*PHYSICS_FIELDS, "start_low", "start_high")),
        ("max_episode_steps", "i8"),
        *((name, "?") for name in ("semi_implicit", "is_exact", "is_uniform_fused")),
    ],
    align=True,
)
PHYSICS_OPTIONS = (
    "gravity",
    "masscart",
    "masspole",
    "length",
    "force_mag",
    "tau",
    "x_threshold",
    "theta_threshold_radians",
)
# Where the next call of the kernel resumes. The episodes in progress are in the lanes below `active_count`.
CURSOR = np.dtype([("policy", "i8"), ("next_episode", "i8"), ("step", "i8"), ("active_count", "i8")])


class Episodes(NamedTuple):
    """The arrays of an evaluation."""

    cursor: Any
    # By policy.
    policy_indices: Ints
    tasks: Any
    streams: Stream
    survived: NDArray[np.int32]  # for each episode, the number of steps that did not terminate it
    # By lane.
    states: NDArray[np.float64]
    observations: NDArray[np.float32]
    actions: NDArray[np.int32]
    episode_indices: NDArray[np.int64]


class GreedyEpisodes(NamedTuple):
    """The episodes that several policies played."""

    lengths: NDArray[np.int32]  # by policy and episode
    totals: EvaluationResult


def encode_tasks(configs: Sequence[Config]) -> NDArray[Any]:
    """Return a `TASK` record for each config."""
    options = encode_options(configs, make_options_dtype(BUILT_IN_ALGORITHMS))
    columns: dict[str, Any] = {name: options[name] for name in PHYSICS_OPTIONS}
    physics = make_physics(**columns)
    constants = physics._asdict() | compute_fast_constants(physics)._asdict()
    tasks = np.zeros(len(configs), TASK)
    for name in PHYSICS_FIELDS:
        tasks[name] = constants[name]
    for name in ("start_low", "start_high", "max_episode_steps"):
        tasks[name] = options[name]
    tasks["semi_implicit"] = [config.kinematics_integrator != "euler" for config in configs]
    tasks["is_exact"] = [config.arithmetic == "exact" for config in configs]
    tasks["is_uniform_fused"] = tasks["is_exact"].any() and tasks["is_exact"] & platform.is_numpy_uniform_fused()
    return tasks


@inline_function
def _round_up_to_slices(lane_count: int) -> int:
    return (lane_count + SLICE_WIDTH - 1) & -SLICE_WIDTH


@inline_function
def _start_episodes(episodes: Episodes, cursor: Record, task: Record) -> None:
    """Load the current policy's next episodes into the lanes."""
    cursor.step, cursor.active_count = 0, min(MAX_LANES, episodes.survived.shape[1] - cursor.next_episode)
    stream = episodes.streams[cursor.policy]
    for lane in range(_round_up_to_slices(cursor.active_count)):
        episodes.episode_indices[lane] = cursor.next_episode + lane
        for axis in range(4):
            value = 0.0
            if lane < cursor.active_count:
                value = draw_uniform(stream, task.start_low, task.start_high, task.is_uniform_fused)
            episodes.states[axis, lane] = episodes.observations[axis, lane] = value
    cursor.next_episode += cursor.active_count


@inline_function
def _end_episode(episodes: Episodes, cursor: Record, lane: int) -> None:
    """Record the episode in `lane`, if any, and move the last active lane there, so that active lanes stay compact."""
    source = lane
    if lane < cursor.active_count:
        episodes.survived[cursor.policy, episodes.episode_indices[lane]] = cursor.step
        cursor.active_count = source = cursor.active_count - 1
        episodes.episode_indices[lane] = episodes.episode_indices[source]
    for axis in range(4):
        episodes.states[axis, lane] = episodes.observations[axis, lane] = episodes.states[axis, source]
        # An inactive lane in an active slice keeps stepping, so it must not stay terminal.
        episodes.states[axis, source] = episodes.observations[axis, source] = 0.0


@functools.cache
def _make_kernel(select_actions: ActionSelector, is_exact: bool) -> Callable[[Episodes, Any, int], None]:
    step = exact_step if is_exact else fast_step_precomputed

    def advance_episodes(episodes: Episodes, policies: Any, work_budget: int) -> None:
        cursor, states, observations = episodes.cursor[0], episodes.states, episodes.observations
        while cursor.policy < len(episodes.tasks) and work_budget > 0:
            task = episodes.tasks[cursor.policy]
            if cursor.active_count == 0:
                _start_episodes(episodes, cursor, task)
            lane_count = _round_up_to_slices(cursor.active_count)
            select_actions(policies, episodes.policy_indices[cursor.policy], observations, lane_count, episodes.actions)
            # In descending order, `_end_episode` only moves lanes that have taken this step.
            for first_lane in range((cursor.active_count - 1) & -PHYSICS_WIDTH, -1, -PHYSICS_WIDTH):
                i = make_lane_slice(first_lane, PHYSICS_WIDTH)
                state = step((states[0][i], states[1][i], states[2][i], states[3][i]), episodes.actions[i] > 0, task)
                for axis in range(4):
                    states[axis][i], observations[axis][i] = state[axis], convert(state[axis], np.float32)
                terminal_lanes = get_mask_bits(is_terminal(state, task))
                while terminal_lanes:
                    offset = find_highest_bit(terminal_lanes)
                    terminal_lanes ^= np.uint64(1) << offset
                    _end_episode(episodes, cursor, first_lane + int(offset))
            cursor.step += 1
            work_budget -= lane_count // SLICE_WIDTH

            if cursor.step == task.max_episode_steps:
                for lane in range(cursor.active_count):
                    episodes.survived[cursor.policy, episodes.episode_indices[lane]] = cursor.step
                cursor.active_count = 0
            if cursor.active_count == 0 and cursor.next_episode == episodes.survived.shape[1]:
                cursor.policy, cursor.next_episode = cursor.policy + 1, 0

    return kernel(advance_episodes, select_actions.__module__, select_actions.__name__, is_exact)


def play_greedy_episodes(
    select_actions: ActionSelector,
    policies: Any,
    *,
    policy_indices: Ints,
    tasks: NDArray[Any],
    seeds: Ints,
    spawn_key: int,
    episode_count: int,
    work_budget: int,
    on_progress: Callable[[int], None],
) -> GreedyEpisodes:
    """Play episodes of several policies.

    Args:
        select_actions: See `ActionSelector`. Its module and name identify the kernel in the disk cache.
        policies: Its first argument, which must always have the same Numba type.
        policy_indices: Its second argument, for each policy.
        tasks: The `TASK` record of each policy. All have the same arithmetic.
        seeds: The seed of each policy's start states.
        spawn_key: The stream of start states.
        episode_count: The number of episodes of each policy.
        work_budget: The number of steps of `SLICE_WIDTH` lanes between calls of `on_progress`.
        on_progress: Takes the number of finished episodes. It may raise, which cancels the work.

    Returns:
        The episode lengths and their totals.
    """
    episodes = Episodes(
        cursor=np.zeros(1, CURSOR),
        policy_indices=np.array(policy_indices, np.int64),
        tasks=tasks,
        streams=create_streams(seeds, spawn_key),
        survived=np.empty((len(tasks), episode_count), np.int32),
        states=np.empty((4, MAX_LANES)),
        observations=np.empty((4, MAX_LANES), np.float32),
        actions=np.empty(MAX_LANES, np.int32),
        episode_indices=np.empty(MAX_LANES, np.int64),
    )
    advance_episodes, cursor = _make_kernel(select_actions, bool(tasks["is_exact"].any())), episodes.cursor[0]
    while cursor["policy"] < len(tasks):
        advance_episodes(episodes, policies, work_budget)
        on_progress(int(cursor["policy"] * episode_count + cursor["next_episode"] - cursor["active_count"]))
    terminated = episodes.survived < tasks["max_episode_steps"][:, None]
    lengths, falls = episodes.survived + terminated, np.count_nonzero(terminated, axis=1)
    return GreedyEpisodes(lengths, summarize_episodes(lengths, falls, tasks["max_episode_steps"]))
