"""Schedules: a value for each episode.

Named schedules use only + - x /, whose results are the same on every CPU. Those of `**` and `log10` are not.
"""

import abc
import dataclasses
import functools
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastcart.config.notation import CallSpec, FrozenArray
from fastcart.utils import validation
from fastcart.utils.validation import validate_float

type Floats = NDArray[np.float64]

INVERSE_VISITS = "1/visits"
_validate_duration = validation.make_int_validator(1, 10**15)


@dataclasses.dataclass(frozen=True)
class Schedule(CallSpec, abc.ABC):
    """A value that moves monotonically from `start` toward `final`."""

    start: float

    @abc.abstractmethod
    def compute_values(self, episodes: Floats) -> Floats:
        """Return the values in `episodes`, which must be 0, 1, 2 and so on."""

    @property
    def final(self) -> float:
        """The value that the schedule approaches."""
        return float(vars(self)["floor" if "floor" in self.VALIDATORS else "end"])

    def __post_init__(self) -> None:
        super().__post_init__()
        if "floor" in self.VALIDATORS and self.final > self.start:
            requirement = f"not exceed its start of {self.start}"
            raise validation.make_value_error(f"{self.NAME}'s floor", requirement, self.final)


type Rate = float | Schedule | FrozenArray | str


@dataclasses.dataclass(frozen=True)
class Exponential(Schedule):
    """A schedule that is multiplied by `decay` after every episode.

    Args:
        start: The value in episode 0.
        decay: The factor, from 0 to 1.
        floor: The lowest value.

    Raises:
        ValueError: If an argument is out of range.
    """

    decay: float
    floor: float = 0.0
    VALIDATORS: ClassVar = {"start": validate_float, "decay": validation.validate_fraction, "floor": validate_float}

    def compute_values(self, episodes: Floats) -> Floats:
        factors: Floats = np.where(episodes == 0, self.start, self.decay)
        return np.maximum(self.floor, np.cumprod(factors))


@dataclasses.dataclass(frozen=True)
class Linear(Schedule):
    """A schedule that follows a straight line, and then stays constant.

    Args:
        start: The value in episode 0.
        end: The final value.
        over: The episode in which it reaches `end`.

    Raises:
        ValueError: If an argument is out of range.
    """

    end: float
    over: int
    VALIDATORS: ClassVar = {"start": validate_float, "end": validate_float, "over": _validate_duration}

    def compute_values(self, episodes: Floats) -> Floats:
        line = self.start + (self.end - self.start) * episodes / self.over
        return np.where(episodes < self.over, line, self.end)


@dataclasses.dataclass(frozen=True)
class Step(Schedule):
    """A schedule that changes once.

    Args:
        start: The value in the first `after` episodes.
        end: The value from then on.
        after: The episode of the change.

    Raises:
        ValueError: If an argument is out of range.
    """

    end: float
    after: int
    VALIDATORS: ClassVar = {"start": validate_float, "end": validate_float, "after": _validate_duration}

    def compute_values(self, episodes: Floats) -> Floats:
        return np.where(episodes < self.after, self.start, self.end)


@dataclasses.dataclass(frozen=True)
class Harmonic(Schedule):
    """The schedule `start / (episode + 1)`.

    Args:
        start: The value in episode 0.
        floor: The lowest value.

    Raises:
        ValueError: If an argument is out of range.
    """

    floor: float = 0.0
    VALIDATORS: ClassVar = {"start": validate_float, "floor": validate_float}

    def compute_values(self, episodes: Floats) -> Floats:
        return np.maximum(self.floor, self.start / (episodes + 1))


@dataclasses.dataclass(frozen=True)
class Logarithmic(Schedule):
    """The schedule `1 - log10((episode + 1) / scale)`.

    Args:
        start: The highest value.
        floor: The lowest value.
        scale: The episode count at which the formula gives 1.

    Raises:
        ValueError: If an argument is out of range.
    """

    floor: float
    scale: float = 25.0
    VALIDATORS: ClassVar = {
        "start": validate_float,
        "floor": validate_float,
        "scale": validation.make_float_validator(1e-6, 1e15),
    }

    def compute_values(self, episodes: Floats) -> Floats:
        mantissa, exponent = np.frexp((episodes + 1) / self.scale)
        s = (mantissa - 1) / (mantissa + 1)  # ln(mantissa) = 2 (s + s^3 / 3 + s^5 / 5 + ...)
        series = np.polyval(1 / np.arange(37.0, 0, -2), s * s)
        log10 = exponent * 0.3010299956639812 + 0.8685889638065036 * s * series
        return np.clip(1 - log10, self.floor, self.start)  # type: ignore[no-any-return]


def validate_schedule(name: str, value: Any, high: float = 1) -> Any:
    """Return a number, a `Schedule` or a `FrozenArray`, from 0 to `high`. A function is tabulated later."""
    if validation.is_number(value):
        return validate_float(name, value, 0, high)
    if isinstance(value, Schedule):
        extremes = {"in episode 0": value.start, "at its end": value.final}
    elif validation.is_sequence(value) or isinstance(value, FrozenArray):
        value = value if isinstance(value, FrozenArray) else FrozenArray.from_value(name, value)
        if len(value.shape) != 1:
            raise validation.make_value_error(name, "have one value per episode", value)
        array = np.asarray(value)
        extremes = {f"in episode {e}": array[e] for e in np.flatnonzero(~((array >= 0) & (array <= high)))[:1]}
    elif callable(value):
        return value
    else:
        raise validation.make_value_error(name, "be a number, a named schedule, an array or a function", value)
    for position, extreme in extremes.items():
        if not 0 <= extreme <= high:
            raise ValueError(f"{name} must lie between 0 and {high:g}, but is {extreme} {position}")
    return value


@functools.lru_cache(maxsize=16)
def _tabulate_named_schedule(schedule: Schedule, episode_count: int) -> Floats:
    values = schedule.compute_values(np.arange(min(episode_count, 1024.0)))
    while len(values) < episode_count and values[-1] != schedule.final:
        values = schedule.compute_values(np.arange(min(episode_count, 4.0 * len(values))))
    return values


def tabulate_schedule(schedule: Any, episode_count: int) -> Floats:
    """Return the values for up to `episode_count` episodes. If there are fewer, the last one applies to the rest."""
    if isinstance(schedule, Schedule):
        return _tabulate_named_schedule(schedule, episode_count)
    return np.atleast_1d(np.asarray(schedule, np.float64))[:episode_count]
