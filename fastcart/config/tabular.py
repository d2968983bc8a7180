"""The options of the tabular and tile-coding learners."""

import dataclasses
from typing import Any

from fastcart.config import bins as binning
from fastcart.config.bins import Bins, Bounds, Edges, Uniform
from fastcart.config.notation import FrozenArray
from fastcart.config.option import ONE_TABLE_ALGORITHMS, TABULAR_ALGORITHMS, Precondition, declare_option
from fastcart.config.schedules import INVERSE_VISITS, Exponential, Linear, Rate, validate_schedule
from fastcart.config.stopping import MAX_EPISODES
from fastcart.config.tile_coding import MAX_TILINGS, validate_tile_coding
from fastcart.utils import validation
from fastcart.utils.validation import make_choice_validator, make_int_validator, make_optional_validator

MAX_TEMPERATURE = 1e9
HAS_BIN_COUNT = Precondition("a bin count above 1", lambda c: any(isinstance(n, int) and n > 1 for n in c.bins))
IS_EPSILON_GREEDY = Precondition("temperature=none", lambda config: config.temperature is None)
HAS_EPSILON_SCHEDULE = Precondition(
    "a schedule for epsilon", lambda config: config.temperature is None and not isinstance(config.epsilon, float)
)
HAS_NO_TILINGS = Precondition("tilings=none", lambda config: config.tilings is None)
_PER_RUN: dict[str, Any] = {"algorithms": TABULAR_ALGORITHMS, "scope": "run", "takes_list": True}


def _is_inverse_visits(alpha: Any) -> bool:
    return isinstance(alpha, str) and alpha.replace(" ", "").lower() == INVERSE_VISITS


def _validate_alpha(name: str, value: Any) -> Any:
    return INVERSE_VISITS if _is_inverse_visits(value) else validate_schedule(name, value)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TabularOptions:
    bins: Bins = declare_option(
        (4, 2, 8, 4),
        binning.validate_bins,
        "Per dimension, a count or a list of interior edges, as in 1,1,[-0.1,0,0.1],6; 1 drops the dimension.",
        **_PER_RUN,
    )
    bounds: Bounds = declare_option(
        (2.4, 2.0, 0.5, 2.0),
        binning.validate_bounds,
        "Per dimension, the range that a count divides: a half-width or a low-high pair.",
        precondition=HAS_BIN_COUNT,
        affects_batching=False,
        **_PER_RUN,
    )
    tilings: int | None = declare_option(
        None,
        make_optional_validator(make_int_validator(1, MAX_TILINGS)),
        "Use tile coding with this many tilings, each described by bins and bounds.",
        algorithms=ONE_TABLE_ALGORITHMS,
    )
    alpha: Rate = declare_option(
        0.5, _validate_alpha, "Step size: a number, a schedule or 1/visits.", batch_part=_is_inverse_visits, **_PER_RUN
    )
    epsilon: Rate = declare_option(
        Exponential(1, 0.995, 0.01),
        validate_schedule,
        "Probability of a random action: a number or a schedule.",
        precondition=IS_EPSILON_GREEDY,
        affects_batching=False,
        **_PER_RUN,
    )
    epsilon_per: str = declare_option(
        "episode",
        make_choice_validator("episode", "step"),
        "Whether epsilon decays per episode or per step.",
        algorithms=TABULAR_ALGORITHMS,
        precondition=HAS_EPSILON_SCHEDULE,
    )
    temperature: Rate | None = declare_option(
        None,
        make_optional_validator(lambda name, value: validate_schedule(name, value, MAX_TEMPERATURE)),
        "Explore by softmax at this temperature, instead of by epsilon: a number or a schedule.",
        batch_part=lambda temperature: temperature is None,
        **_PER_RUN,
    )
    ties: str = declare_option(
        "left",
        make_choice_validator("left", "random"),
        "The action for equal values in training: left or random.",
        algorithms=TABULAR_ALGORITHMS,
        precondition=IS_EPSILON_GREEDY,
    )
    initial_q: float | Uniform | FrozenArray = declare_option(
        0.0,
        binning.validate_initial_q,
        "Initial values: a number, uniform(low, high), a table, an agent or its .npz file.",
        batch_part=lambda value: value if isinstance(value, FrozenArray) else None,
        **_PER_RUN,
    )
    trace_decay: float | None = declare_option(
        None,
        make_optional_validator(validation.validate_fraction),
        "Lambda: learn from lambda-returns at the end of each episode.",
        algorithms=ONE_TABLE_ALGORITHMS,
        scope="run",
        batch_part=lambda trace_decay: trace_decay is None,
    )
    mirror: bool = declare_option(
        False,
        validation.validate_bool,
        "Apply each update to the left-right mirror image too.",
        algorithms=TABULAR_ALGORITHMS,
        precondition=HAS_NO_TILINGS,
    )
    visits: str = declare_option(
        "first",
        make_choice_validator("first", "every", "last"),
        "The visits that are updated: first, every or last.",
        algorithms=("monte-carlo",),
    )
    improve_every: int = declare_option(
        1,
        make_int_validator(1, MAX_EPISODES),
        "Episodes between policy improvements.",
        algorithms=("monte-carlo",),
        scope="run",
    )

    @property
    def edges(self) -> Edges:
        """The interior bin edges of each dimension."""
        return binning.compute_edges(self.bins, self.bounds)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the Q-table: the bin counts, then 2 actions."""
        return (*binning.count_bins(self.bins), 2)

    @staticmethod
    def _normalize_group(config: Any) -> None:
        epsilon = config.epsilon
        if config.epsilon_per == "step" and not (
            isinstance(epsilon, Exponential | Linear) and epsilon.final <= epsilon.start
        ):
            raise ValueError(f"epsilon_per=step needs an exponential or a falling linear epsilon, not {epsilon}")
        if config.tilings is not None:
            validate_tile_coding(config)
        if isinstance(config.initial_q, FrozenArray):
            binning.validate_initial_table(config.initial_q, config.bins, config.bounds)
        if config.mirror:
            binning.validate_symmetry(config.bins, config.bounds)
