"""CartPole for your own `@njit` loops, equal to Gymnasium's bit for bit.

`reset`, `step` and `cell` work in compiled code and in Python. A state is a tuple of position, velocity, angle and
angular velocity. `bins` and `physics` run in Python, and prepare the arguments of the loop.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastcart.kernels.cartpole.binning import make_bin_grid
from fastcart.kernels.cartpole.jit_api import Bins, cell, reset, step
from fastcart.kernels.cartpole.physics import Physics, make_physics
from fastcart.utils.validation import is_number, make_value_error, validate_bool, validate_float

__all__ = ["bins", "cell", "physics", "reset", "step"]

MAX_CELLS = 2**31 - 1
MAX_EDGE = float(np.finfo(np.float32).max)

POSITIVE_CONSTANTS = ("masscart", "length", "tau")
THRESHOLDS = ("x_threshold", "theta_threshold_radians")
PHYSICS_CONSTANTS = ("gravity", "force_mag", "masspole", *POSITIVE_CONSTANTS, *THRESHOLDS)


def bins(edges: Sequence[ArrayLike]) -> Bins:
    """Prepare a discretisation for `cell`.

    Args:
        edges: Four lists of increasing interior edges. An empty list ignores its dimension.

    Returns:
        The `bins` argument of `cell`. Its `cells` is the number of cells.

    Raises:
        ValueError: If the edges are invalid, or define more than 2**31 - 1 cells.
    """
    rows = [np.asarray(row, np.float64) for row in edges]
    if len(rows) != 4:
        raise ValueError(f"edges must hold a list for each of the 4 dimensions, but has {len(rows)}")
    for axis, row in enumerate(rows):
        if row.ndim != 1 or not np.all(abs(row) <= MAX_EDGE) or np.any(np.diff(row) <= 0):
            raise ValueError(
                f"edges[{axis}] must be a list of increasing numbers between {-MAX_EDGE:.2g} and {MAX_EDGE:.2g}, "
                f"but is {row}"
            )
    cell_count = math.prod(len(row) + 1 for row in rows)
    if cell_count > MAX_CELLS:
        raise ValueError(f"edges define {cell_count:,} cells and the limit is {MAX_CELLS:,}; use fewer edges")
    return Bins(cell_count, make_bin_grid(rows))


def physics(*, semi_implicit: bool = False, **constants: float) -> Physics:
    """Prepare other constants for `step`. The total mass and the pole's mass-length are derived from them.

    Args:
        semi_implicit: Whether to integrate by the semi-implicit Euler method.
        constants: Any of Gymnasium's `gravity`, `masscart`, `masspole`, `length`, `force_mag`, `tau`, `x_threshold`
            and `theta_threshold_radians`. A threshold may be `math.inf`.

    Returns:
        The `physics` argument of `step`.

    Raises:
        TypeError: If a name is unknown.
        ValueError: If a value is not finite, `masspole` is negative, or another mass, size or threshold is not
            positive.
    """
    values = {name: _validate_constant(name, value) for name, value in constants.items()}
    return make_physics(**values, semi_implicit=validate_bool("semi_implicit", semi_implicit))


def _validate_constant(name: str, value: float) -> float:
    if name not in PHYSICS_CONSTANTS:
        raise TypeError(f"physics has no constant {name!r}; choose from {', '.join(PHYSICS_CONSTANTS)}, semi_implicit")
    if name in THRESHOLDS and is_number(value) and value == math.inf:
        return math.inf
    number = validate_float(name, value, 0 if name == "masspole" else -math.inf)
    if number <= 0 and name in (*POSITIVE_CONSTANTS, *THRESHOLDS):
        raise make_value_error(name, "be positive", value)
    return number
