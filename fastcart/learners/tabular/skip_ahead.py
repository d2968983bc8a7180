"""Random access to a PCG64 stream, so that one state's random initial values cost no draws for the others.

After `n` draws the generator's state is `multiplier(n) * state + offset(n) * increment`, modulo 2**128 (Brown, 1994).
A table holds both factors for each digit of a state's index.
"""

import functools

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rng import MULTIPLIER_HIGH, MULTIPLIER_LOW, Stream
from fastcart.kernels.simd import multiply_high

DIGIT_BITS, DIGIT_COUNT = 9, 3  # enough for the largest table
MODULUS = 2**128


@functools.cache
def make_jump_table() -> NDArray[np.uint64]:
    """Return the high and low halves of both factors, by digit position and digit. One unit is two draws."""
    multiplier = int(MULTIPLIER_HIGH) << 64 | int(MULTIPLIER_LOW)
    unit_multiplier, unit_offset = multiplier**2 % MODULUS, multiplier + 1
    rows = []
    for _ in range(DIGIT_COUNT):
        multiplier, offset = 1, 0
        for _ in range(2**DIGIT_BITS):
            rows.append((*divmod(multiplier, 2**64), *divmod(offset, 2**64)))
            multiplier, offset = (
                multiplier * unit_multiplier % MODULUS,
                (offset * unit_multiplier + unit_offset) % MODULUS,
            )
        unit_multiplier, unit_offset = multiplier, offset
    return np.array(rows, np.uint64).reshape(DIGIT_COUNT, -1, 4)


@inline_function
def _multiply_wide(a_high: uint64, a_low: uint64, b_high: uint64, b_low: uint64) -> tuple[uint64, uint64]:
    return multiply_high(a_low, b_low) + a_low * b_high + a_high * b_low, a_low * b_low


@inline_function
def seek_state(stream: Stream, high: uint64, low: uint64, state_index: int, jumps: NDArray[np.uint64]) -> None:
    """Set the stream to `2 * state_index` draws after the generator state with the halves `high` and `low`."""
    position = 0
    while state_index:
        jump = jumps[position, uint64(state_index & (2**DIGIT_BITS - 1))]
        scaled_high, scaled_low = _multiply_wide(jump[0], jump[1], high, low)
        added_high, added_low = _multiply_wide(jump[2], jump[3], stream[2], stream[3])
        low = scaled_low + added_low
        high = scaled_high + added_high + uint64(low < added_low)
        position, state_index = position + 1, state_index >> DIGIT_BITS
    stream[0], stream[1] = high, low
