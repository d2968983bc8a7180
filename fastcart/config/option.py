"""How an option is declared. Keywords, flags, TOML keys, grid axes, batch keys and kernel records derive from that."""

import dataclasses
from collections.abc import Callable, Collection, Hashable
from typing import Any, Literal, NamedTuple

from fastcart.config import notation
from fastcart.utils.validation import Validator, make_value_error

# `batch`: the runs of a batch agree on it. This is the default, so an omission costs speed and never a wrong row.
# `run`: it may differ within a batch. `task`: likewise, and it defines the environment, so an agent stores it.
type Scope = Literal["batch", "run", "task"]

ONE_TABLE_ALGORITHMS = ("q-learning", "sarsa", "expected-sarsa")
TABULAR_ALGORITHMS = (*ONE_TABLE_ALGORITHMS, "double-q", "monte-carlo")
NEURAL_ALGORITHMS = ("dqn", "reinforce", "ppo")
FUNCTION_ALGORITHM = "function"
# The packages in `fastcart.learners`, and their algorithms. `tilings` selects tile coding.
FAMILIES = {
    "tabular": TABULAR_ALGORITHMS,
    "tile_coding": ONE_TABLE_ALGORITHMS,
    "neural": NEURAL_ALGORITHMS,
    "custom": (FUNCTION_ALGORITHM,),
}
ALL_ALGORITHMS = tuple(dict.fromkeys(algorithm for algorithms in FAMILIES.values() for algorithm in algorithms))
BUILT_IN_ALGORITHMS = tuple(algorithm for algorithm in ALL_ALGORITHMS if algorithm != FUNCTION_ALGORITHM)


class Precondition(NamedTuple):
    """A condition on the other options of a config, without which an option has no effect."""

    description: str
    predicate: Callable[[Any], bool]


class Option(NamedTuple):
    """The declaration of one field of `Config`."""

    default: Any
    validator: Validator
    help: str
    algorithms: Collection[str] = BUILT_IN_ALGORITHMS
    scope: Scope = "batch"
    precondition: Precondition | None = None
    # Of an option that is not in the scope `batch`: the part of its value on which a batch must still agree.
    batch_part: Callable[[Any], Hashable] | None = None
    # False if no batch key or batch limit depends on it. A search over it then computes those once, not per config.
    affects_batching: bool = True
    takes_list: bool = False
    parses_text: bool = False  # The validator reads text itself, instead of `notation.parse_value`.

    def validate(self, name: str, value: Any) -> Any:
        """Return the value in canonical form. Text is parsed first."""
        if type(value) is str and not self.parses_text:
            source = value
            try:
                value = notation.parse_value(source)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            if isinstance(value, list) and not self.takes_list:
                raise make_value_error(name, "be one value with no commas (a sweep's grid takes several)", source)
        return self.validator(name, value)

    def describe_requirement(self, algorithm: str) -> str:
        """Return what a config with this algorithm, which does not use the option, would need."""
        if algorithm in self.algorithms and self.precondition:
            return self.precondition.description
        *others, last = self.algorithms
        return f"algorithm {', '.join(others)} or {last}" if others else f"algorithm {last}"


def declare_option(default: Any, validator: Validator, help: str, **declarations: Any) -> Any:
    """Return the dataclass field of an option. `declarations` are the other fields of `Option`."""
    return dataclasses.field(default=default, metadata={"option": Option(default, validator, help, **declarations)})


def get_group_options(group: type) -> dict[str, Option]:
    return {field.name: field.metadata["option"] for field in dataclasses.fields(group)}
