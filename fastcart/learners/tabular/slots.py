"""The order of states in a table, and the single values that every method reads and writes.

With `mirror`, a table is folded about its middle, so that a state and its mirror image are neighbors. They then share
a cache line and a page, and the Q index of the image needs no lookup.
"""

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.targets import apply_update
from fastcart.kernels.simd import Ints, Reals, where, widen_integers

type Pair = tuple[Reals, Reals]  # a state's `q_left` and `q_right`
type Values = NDArray[np.float64]


@inline_function
def fold_state_index(state_index: Ints, last_state: Ints) -> Ints:
    """Return a state's position in a folded table."""
    distance = (state_index << 1) - last_state
    return where(distance > 0, distance | 1, (0 - distance) & -2)


@inline_function
def unfold_position(position: int, last_state: int) -> int:
    """Invert `fold_state_index`. If the state count is odd, the unused position 1 also gives the middle state."""
    distance = (position & -2) + (last_state & 1)
    return (last_state + (distance if position & 1 else -distance)) >> 1


@inline_function
def get_mirror_index(q_index: Ints, middle_slot: Ints) -> Ints:
    """Return the Q index of the opposite action in the mirror image of the state."""
    return where((q_index >> 1) == middle_slot, q_index ^ 1, q_index ^ 3)


@inline_function
def count_update(update_counts: Values, q_index: Ints, mirror_index: Ints, mirror: bool) -> Reals:
    """Count an update of an entry, and return its step size 1 / visits. Its mirror image always has the same count."""
    count = update_counts[q_index] + 1.0
    update_counts[q_index] = count
    if mirror:
        update_counts[mirror_index] = count
    return 1.0 / count


@inline_function
def refresh_pair(pair: Pair, q_index: Ints, left_index: Ints, value: Reals) -> Pair:
    """Return the pair at `left_index`, which was loaded before `value` was stored at `q_index`, without a new load."""
    offset = widen_integers(q_index) - widen_integers(left_index)
    return where(offset == 0, value, pair[0]), where(offset == 1, value, pair[1])


@inline_function
def update_mirror_image(
    q: Values, mirror_index: Ints, target: Reals, alpha: Reals, left_index: Ints, pair: Pair
) -> Pair:
    """Update the mirror entry, and return `pair`, which was loaded from `left_index`, as it is afterwards."""
    q[mirror_index] = value = apply_update(q[mirror_index], target, alpha)
    return refresh_pair(pair, mirror_index, left_index, value)
