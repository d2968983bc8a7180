"""SIMD vectors: one value for each of several lanes, held in registers and written like a NumPy array.

    for lanes in iter_lane_slices(count, 16):        # `lanes` indexes 16 consecutive elements
        y[lanes] = where(x[lanes] > 0, 2.0 * x[lanes], table[index[lanes]])

Operators are element-wise and never widen: a scalar operand takes the element type of the vector operand. `where`,
`fma` and `convert` also take scalars, in compiled code and in Python, so one function serves vectors and scalars.
LLVM splits a vector into the registers that the CPU has, and the results are the same on every CPU.
"""

from fastcart.kernels.simd import operators  # noqa: F401 (The import registers them.)
from fastcart.kernels.simd.arithmetic import (
    convert,
    find_highest_bit,
    find_lowest_bit,
    fma,
    multiply_high,
    where,
)
from fastcart.kernels.simd.masks import narrow_mask, widen_integers
from fastcart.kernels.simd.memory import (
    get_lane_bits,
    get_mask_bits,
    iter_lane_slices,
    load_pair,
    make_lane_slice,
    prefetch,
)
from fastcart.kernels.simd.pairs import add_to_pairs, deinterleave, load_interleaved
from fastcart.kernels.simd.vector import Ints, LaneSlice, Mask, Reals

__all__ = [
    "Ints",
    "LaneSlice",
    "Mask",
    "Reals",
    "add_to_pairs",
    "convert",
    "deinterleave",
    "find_highest_bit",
    "find_lowest_bit",
    "fma",
    "get_lane_bits",
    "get_mask_bits",
    "iter_lane_slices",
    "load_interleaved",
    "load_pair",
    "make_lane_slice",
    "multiply_high",
    "narrow_mask",
    "prefetch",
    "where",
    "widen_integers",
]
