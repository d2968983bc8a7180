"""What every compiled learner keeps for its runs: options, totals, schedules and episode lengths."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.config.core import OPTIONS, Config
from fastcart.config.expressions import Instruction
from fastcart.config.schedules import Exponential, Linear, Rate, tabulate_schedule
from fastcart.config.stopping import RollingMean, Streak, compute_min_steps
from fastcart.kernels import opcodes
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.stopping import compute_window_term, meets_stop_rule
from fastcart.kernels.rng import create_streams, generate_seed_words
from fastcart.learners.base import NEVER, Ints, PausePoints, RunSet, SpawnKey, TrainingStats
from fastcart.utils.validation import ChoiceValidator

type Record = Any  # an element of a structured array

INITIAL_EPISODE_CAPACITY = 2048
REWARD_OPTIONS = ("step_reward", "fall_reward", "limit_reward")
ZERO, BOOTSTRAP, SKIP = range(3)  # the codes of `on_fall` and `on_limit`
# A schedule's first and last index in `RunTable.schedules`. Its last value applies to all later episodes.
SCHEDULE = np.dtype([("first", "i8"), ("last", "i8")])
# A run stops once the last `window_size` episodes sum to `required_sum`. See `kernels.rl.stopping`.
STOP_RULE = np.dtype([("window_size", "i8"), ("required_sum", "i8"), ("streak_length", "i8")])
# By the annotation of an option: its field type, and the value that stands for None.
FIELD_TYPES: dict[Any, tuple[Any, Any]] = {
    float: ("f8", None),
    float | None: ("f8", np.nan),
    int: ("i8", None),
    int | None: ("i8", NEVER),
    bool: ("i8", None),
    str: ("i8", None),  # the index of a choice
    Rate: (SCHEDULE, None),
    Rate | None: (SCHEDULE, 0.0),
}
ANNOTATIONS = {field.name: field.type for field in dataclasses.fields(Config)}
RUN_FIELDS: list[Any] = [
    ("reset_rng", "u8", 4),  # the PCG64 stream of start states
    ("exploration_rng", "u4", 4),  # the state of xoshiro128++
    ("config_index", "i8"),
    ("episodes", "i8"),
    ("steps", "i8"),
    ("falls", "i8"),
    ("window_sum", "i8"),
    ("pause_episodes", "i8"),  # the pause points, which never exceed the budget
    ("pause_steps", "i8"),
    ("stopped", "i4"),
    ("diverged", "i4"),
]


@functools.cache
def make_options_dtype(algorithms: tuple[str, ...]) -> np.dtype[Any]:
    """Return a record with each scalar or schedule option of these algorithms that may differ within a batch."""
    fields = [
        (name, FIELD_TYPES[ANNOTATIONS[name]][0])
        for name, option in OPTIONS.items()
        if option.scope != "batch" and ANNOTATIONS[name] in FIELD_TYPES and set(algorithms) & set(option.algorithms)
        if ANNOTATIONS[name] is not str or isinstance(option.validator, ChoiceValidator)
    ]
    return np.dtype([*fields, ("start_low", "f8"), ("start_high", "f8"), ("stop", STOP_RULE)])


def _encode_stop_rule(config: Config) -> tuple[int, int, int]:
    match config.stop:
        case RollingMean(episodes, share):
            return episodes, compute_min_steps(share, episodes * config.max_episode_steps), 0
        case Streak(episodes, share):
            return episodes, episodes, compute_min_steps(share, config.max_episode_steps)
    return NEVER, 0, 0


def _encode_scalar(name: str, value: Any) -> Any:
    validator = OPTIONS[name].validator
    if isinstance(validator, ChoiceValidator):
        return validator.choices.index(value)
    return FIELD_TYPES[ANNOTATIONS[name]][1] if value is None else value


def drop_duplicates(configs: Sequence[Config], *names: str) -> Sequence[Config]:
    """Return the first config alone if all share the objects of these options, as those of a grid mostly do.

    What is encoded from the result therefore broadcasts to all configs, with no Python call for each.
    """
    if len(configs) == 1 or any(len(set(map(id, map(operator.attrgetter(name), configs)))) > 1 for name in names):
        return configs
    return configs[:1]


@functools.cache
def _encode_defaults(dtype: np.dtype[Any]) -> tuple[NDArray[Any], frozenset[str]]:
    """Return a record of the default options, and the names of its scalar options."""
    defaults = np.zeros(1, dtype)
    names = frozenset(name for name in dtype.names or () if name in OPTIONS and dtype[name].names is None)
    for name in names:
        defaults[name] = _encode_scalar(name, OPTIONS[name].default)
    return defaults, names


def encode_options(configs: Sequence[Config], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return a record of `make_options_dtype` for each config. `RunTable` fills in the schedules."""
    defaults, scalar_names = _encode_defaults(dtype)
    options = defaults.repeat(len(configs))
    for name in scalar_names & set().union(*map(vars, configs)):
        options[name] = [_encode_scalar(name, getattr(config, name)) for config in drop_duplicates(configs, name)]
    start_bounds = [config.start_bounds for config in drop_duplicates(configs, "start_range")]
    options["start_low"], options["start_high"] = zip(*start_bounds, strict=True)
    options["stop"] = list(map(_encode_stop_rule, drop_duplicates(configs, "stop", "max_episode_steps")))
    return options


@functools.cache
def _list_schedule_options(dtype: np.dtype[Any]) -> list[str]:
    return [name for name in dtype.names or () if dtype[name] == SCHEDULE]


@functools.cache
def _make_record_dtype(extra_fields: tuple[Any, ...]) -> np.dtype[Any]:
    return np.dtype([*RUN_FIELDS, *extra_fields])


def get_step_decay(config: Config) -> tuple[float, float, float]:
    """Return the `decay`, `slope` and `floor` arguments of `decay_epsilon`."""
    match config.epsilon_per, config.epsilon:
        case "step", Exponential(_, decay, floor):
            return decay, 0.0, floor
        case "step", Linear(start, end, over):
            return 1.0, (start - end) / over, end
    return 1.0, 0.0, 0.0


def _use_accumulator(instructions: Sequence[Instruction]) -> list[list[int]]:
    """Return equivalent instructions that load and store less, which is most of the cost of a program in SIMD lanes."""
    rows, previous_target = [], opcodes.ACCUMULATOR
    for opcode, target, *operands in instructions:
        a, *others = operands[: opcodes.OPERAND_COUNTS.get(opcode, 2)]
        if opcode in opcodes.COMMUTATIVE_OPERATIONS and others[0] == previous_target:
            a, others = previous_target, [a]
        # An operand that the operation ignores is still loaded, so it must be a register.
        others += [opcodes.STEP_REWARD] * (2 - len(others))
        rows.append([opcode, target, opcodes.ACCUMULATOR if a == previous_target else a, *others])
        previous_target = target
    for index, row in enumerate(rows):
        if row[1] >= opcodes.FIXED_REGISTER_COUNT and not any(row[1] in later[2:] for later in rows[index + 1 :]):
            row[1] = opcodes.ACCUMULATOR
    return rows


def encode_rewards(configs: Sequence[Config]) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return the instructions that the configs of a batch share, and the initial registers of each."""
    programs = [config.reward_program for config in drop_duplicates(configs, *REWARD_OPTIONS)]
    instructions = np.array(_use_accumulator(programs[0].instructions), np.int32).reshape(-1, 5)
    registers = np.empty((len(configs), len(programs[0].registers)))
    registers[:] = [program.registers for program in programs]
    return instructions, registers


class RunTable:
    """The records of a batch's runs.

    `lengths` and `schedules` grow with the episodes played, so a large budget costs no memory until it is used. A
    kernel must return to Python before a run starts an episode that `lengths` has no column for. The caller then calls
    `reserve_episodes`, and passes the new arrays.

    Attributes:
        options: A record per config.
        records: A record per run, with `RUN_FIELDS` and the learner's `extra_fields`.
        lengths: The episode lengths, by run and episode.
        schedules: The values of all schedules, concatenated.
    """

    def __init__(self, runs: RunSet, algorithms: tuple[str, ...], extra_fields: Sequence[Any] = ()) -> None:
        self._configs = runs.configs
        self.options = encode_options(runs.configs, make_options_dtype(algorithms))
        self.records = np.zeros(len(runs.seeds), _make_record_dtype(tuple(extra_fields)))
        self.records["config_index"] = runs.config_indices
        self.records["reset_rng"] = create_streams(runs.seeds)
        self.records["exploration_rng"] = generate_seed_words(runs.seeds, SpawnKey.EXPLORATION)[:, :4]
        self._max_episodes = self.options["max_episodes"][runs.config_indices]
        self._max_steps = self.options["total_timesteps"][runs.config_indices]
        self._max_capacity = int(np.minimum(self._max_episodes, self._max_steps).max())
        self.lengths = np.empty((len(runs.seeds), 0), np.int32)
        self._resize(min(self._max_capacity, INITIAL_EPISODE_CAPACITY))

    @property
    def has_full_capacity(self) -> bool:
        """Whether `lengths` has a column for every episode that a budget allows."""
        return self.lengths.shape[1] == self._max_capacity

    def reserve_episodes(self, episode_count: int = 1) -> None:
        """Make sure that each run can record `episode_count` more episodes, or the rest of its budget."""
        required = min(int(self.records["episodes"].max()) + episode_count, self._max_capacity)
        if required > self.lengths.shape[1]:
            self._resize(min(self._max_capacity, max(required, 4 * self.lengths.shape[1])))

    def _resize(self, capacity: int) -> None:
        previous, self.lengths = self.lengths, np.empty((len(self.records), capacity), np.int32)
        self.lengths[:, : previous.shape[1]] = previous
        spans: dict[Any, tuple[int, int]] = {}
        values, size = [np.empty(0)], 0
        for name in _list_schedule_options(self.options.dtype):
            schedules = [getattr(config, name) for config in drop_duplicates(self._configs, name)]
            for schedule in schedules:
                if schedule not in spans:
                    values.append(tabulate_schedule(0.0 if isinstance(schedule, str | None) else schedule, capacity))
                    spans[schedule] = size, size + len(values[-1]) - 1
                    size += len(values[-1])
            self.options[name] = [spans[schedule] for schedule in schedules]
        self.schedules = np.concatenate(values)

    def set_pause_points(self, run_indices: Ints, pause_at: PausePoints) -> None:
        self.records["pause_episodes"][run_indices] = np.minimum(pause_at.episodes, self._max_episodes[run_indices])
        self.records["pause_steps"][run_indices] = np.minimum(pause_at.steps, self._max_steps[run_indices])

    def get_training_stats(self) -> TrainingStats:
        records = self.records
        episodes, steps, stopped = records["episodes"].copy(), records["steps"].copy(), records["stopped"] > 0
        return TrainingStats(
            episodes=episodes,
            steps=steps,
            falls=records["falls"].copy(),
            stopped=stopped,
            diverged=records["diverged"] > 0,
            finished=stopped | (episodes >= self._max_episodes) | (steps >= self._max_steps),
        )

    def get_episode_lengths(self) -> NDArray[np.int32]:
        counts = self.records["episodes"].tolist()
        if sum(counts) == self.lengths.size:  # A full log is never written again, so it needs no copy.
            return self.lengths.ravel()
        return np.concatenate([row[:count] for row, count in zip(self.lengths, counts, strict=True)])


@inline_function
def read_schedule(schedules: NDArray[np.float64], span: Record, episode: int) -> float:
    return float(schedules[uint64(min(span["first"] + episode, span["last"]))])


@inline_function
def record_episode(run: Record, stop: Record, lengths: NDArray[np.int32], length: int, terminated: bool) -> None:
    """Add a finished episode to a run's row of `lengths`, and apply its stop rule. The caller counts the steps."""
    lengths[uint64(run["episodes"])] = length
    run["episodes"] += 1
    run["falls"] += terminated
    run["window_sum"] += compute_window_term(length, stop["streak_length"])
    if run["episodes"] > stop["window_size"]:
        oldest_length = lengths[uint64(run["episodes"] - 1 - stop["window_size"])]
        run["window_sum"] -= compute_window_term(oldest_length, stop["streak_length"])
    run["stopped"] = meets_stop_rule(run["episodes"], run["window_sum"], stop["window_size"], stop["required_sum"])
