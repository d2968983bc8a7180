"""SIMD vectors give NumPy's results in every lane, and Python bodies give those of compiled code."""

from fractions import Fraction

import numba
import numpy as np
import pytest

from fastcart.kernels.simd import (
    add_to_pairs,
    convert,
    deinterleave,
    find_highest_bit,
    find_lowest_bit,
    fma,
    get_lane_bits,
    iter_lane_slices,
    load_interleaved,
    load_pair,
    multiply_high,
    narrow_mask,
    where,
    widen_integers,
)

RNG = np.random.default_rng(0)
A, B, C = RNG.normal(size=(3, 64)) * 100
INDEX = RNG.permutation(64).astype(np.int32)
WIDTHS = pytest.mark.parametrize("width", [1, 8, 16])


def apply_to_vectors(function, count, *arrays, dtype, width=16):
    """Return the `count` results of `function`, applied to one SIMD vector at a time."""
    compiled = numba.extending.register_jitable(function)

    @numba.njit
    def run_loop(a, b, results):
        for lanes in iter_lane_slices(len(a), width):
            row = 0
            for result in numba.literal_unroll(compiled(a[lanes], b[lanes])):
                results[row][lanes] = result
                row += 1  # noqa: SIM113 (Numba cannot unroll an enumerate.)

    results = np.empty((count, len(arrays[0])), dtype)
    run_loop(*arrays, results)
    return results


def assert_equals_numpy(function, *arrays, dtype):
    with np.errstate(all="ignore"):
        expected = np.array(function(*arrays))
    np.testing.assert_array_equal(
        apply_to_vectors(function, len(expected), *arrays, dtype=dtype), expected, strict=True
    )


def test_float_operators():
    a = np.r_[np.nan, np.inf, 0.0, A[3:]]
    assert_equals_numpy(
        lambda a, b: (a + b, a - b, a * b, b / a, -a, abs(a), 2 * a - 0.1, a * b + a), a, B, dtype=float
    )


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_integer_operators_wrap_and_never_widen(dtype):
    def apply_operators(a, b):
        return a + b, a - b, a * b, a & b, a | b, a ^ b, a << 7, a >> 25, 1 - a

    assert_equals_numpy(apply_operators, *RNG.integers(2**32, size=(2, 64)).astype(dtype), dtype=dtype)


@pytest.mark.parametrize(
    "values", [np.array([np.nan, -np.inf, 0, 1]), np.int32([-5, 0, 1, 9]), np.uint32([0, 1, 9, 2**31])]
)
def test_comparisons_follow_the_type(values):
    def apply_comparisons(a, b):
        return a < b, a <= b, a == b, a >= b, a > b, (a > 0) & (b > 0), (a > 0) | (b > 0)

    a, b = np.repeat(values, 4), np.tile(values, 4)
    np.testing.assert_array_equal(apply_to_vectors(apply_comparisons, 7, a, b, dtype=np.int32), apply_comparisons(a, b))


def test_where_and_convert():
    def apply_operators(a, b):
        rounded, truncated = convert(convert(a, np.float32), np.float64), convert(convert(a, np.int32), np.float64)
        return where(a > b, a, b), where(a > 0, 1.5, b), rounded, truncated

    expected = [np.maximum(A, B), np.where(A > 0, 1.5, B), A.astype(np.float32), np.trunc(A)]
    np.testing.assert_array_equal(apply_to_vectors(apply_operators, 4, A, B, dtype=float), expected)


def test_fma_rounds_once():
    (residues,) = apply_to_vectors(lambda a, b: (fma(a, b, -(a * b)),), 1, A, B, dtype=float)
    assert residues.tolist() == [Fraction(a) * Fraction(b) - Fraction(a * b) for a, b in zip(A, B, strict=True)]
    assert residues.any()


@WIDTHS
def test_loads_and_stores_by_index_and_lane_bits(width):
    @numba.njit
    def gather_and_scatter(table, index, gathered, scattered, firsts, seconds):
        bits = np.uint64(0)
        for lanes in iter_lane_slices(len(index), width):
            gathered[lanes] = table[index[lanes]]
            scattered[index[lanes]] = table[lanes]
            firsts[lanes], seconds[lanes] = load_pair(table, index[lanes])
            bits |= get_lane_bits(table[lanes] > 0, lanes)
        return bits

    table, results = np.r_[A, 7.0], np.empty((4, 64))
    assert gather_and_scatter(table, INDEX, *results) == sum(1 << lane for lane in range(64) if A[lane] > 0)
    np.testing.assert_array_equal(results, [A[INDEX], A[np.argsort(INDEX)], table[INDEX], table[INDEX + 1]])


@WIDTHS
def test_pairs_accumulate_at_repeated_indices(width):
    @numba.njit
    def add_and_load_pairs(table, index, firsts, seconds):
        for lanes in iter_lane_slices(len(index), width):
            add_to_pairs(table, index[lanes], firsts[lanes], seconds[lanes])
        for lanes in iter_lane_slices(len(index), width):
            firsts[lanes], seconds[lanes] = deinterleave(load_interleaved(table, index[lanes]))

    table, expected, index, values = C.copy(), C.copy(), 2 * (INDEX % 5), np.array([A, B])
    np.add.at(expected, [index, index + 1], values)
    add_and_load_pairs(table, index, *values)
    np.testing.assert_array_equal(table, expected)
    np.testing.assert_array_equal(values, [expected[index], expected[index + 1]])


def test_lane_slices_round_up_and_bounds_checks_cover_every_lane():
    @numba.njit(boundscheck=True)
    def increment_lanes(array, count, index):
        for lanes in iter_lane_slices(count, 8):
            array[lanes] = array[index[lanes]] + 1

    counters, indices = np.zeros(20), np.full(24, 19, np.int32)
    increment_lanes(counters, 9, indices)
    assert counters.tolist() == [1] * 16 + [0] * 4
    with pytest.raises(IndexError):
        increment_lanes(counters, 17, indices)
    with pytest.raises(IndexError):
        increment_lanes(counters, 8, np.int32([0, 0, 0, 0, 0, 20, 0, 0]))


def apply_bit_instructions(a, b):
    return find_highest_bit(a), find_lowest_bit(a), multiply_high(a, b)


@pytest.mark.parametrize("function", [apply_bit_instructions, numba.njit(apply_bit_instructions)])
def test_scalar_bit_instructions(function):
    for a, b in [(1, 1), (2**63, 2), (2**64 - 1, 2**64 - 1), (0x123456780, 0xFEDCBA9876543210)]:
        expected = a.bit_length() - 1, len(bin(a)) - len(bin(a).rstrip("0")), a * b >> 64
        assert function(np.uint64(a), np.uint64(b)) == expected


def apply_scalar_primitives(a, b, c):
    return fma(a, b, c), where(a > b, a, c)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_python_bodies_equal_compiled_scalars(dtype):
    compiled, largest = numba.njit(apply_scalar_primitives), np.finfo(dtype).max
    double_rounding_case = 1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80  # In float64 it rounds to a float32 midpoint.
    special_cases = [double_rounding_case, (largest, 2, 0), (largest, 2, -largest), (np.inf, 0, 1), (np.nan, 1, 1)]
    for operands in np.array([*special_cases, *zip(A, B, -A * B, strict=True)], dtype):
        results = apply_scalar_primitives(*operands)
        assert {type(result) for result in results} == {dtype}
        np.testing.assert_array_equal(results, compiled(*operands))
    assert compiled.nopython_signatures[0].return_type == numba.types.UniTuple(numba.from_dtype(dtype), 2)


def test_fma_on_float32_vectors_stays_float32():
    a, b = A.astype(np.float32), B.astype(np.float32)
    (actual,) = apply_to_vectors(lambda a, b: (fma(a, b, 0.1),), 1, a, b, dtype=float)
    assert actual.tolist() == [fma(x, y, np.float32(0.1)) for x, y in zip(a, b, strict=True)]


def test_convert_wraps_and_truncates_in_python():
    assert (convert(2**32 + 5, np.uint32), convert(-1, np.uint32), convert(-2.7, np.int32)) == (5, 2**32 - 1, -2)


def test_vector_primitives_reject_a_call_from_python():
    with pytest.raises(TypeError, match="iter_lane_slices can only be called from compiled code"):
        iter_lane_slices(8, 8)


@WIDTHS
def test_widening_and_narrowing_preserve_values(width):
    def apply_conversions(a, b):
        integers, is_greater = convert(a, np.int32), narrow_mask(a > b)
        widened = widen_integers(integers)
        wide_reals, narrow_reals = convert(widened, np.float64), convert(is_greater, np.float64)
        return wide_reals, where(widened < 0, a, b), narrow_reals, where(is_greater > 0, a, b)

    expected = [np.trunc(A), np.where(np.trunc(A) < 0, A, B), A > B, np.maximum(A, B)]
    np.testing.assert_array_equal(apply_to_vectors(apply_conversions, 4, A, B, dtype=float, width=width), expected)
