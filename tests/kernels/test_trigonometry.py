"""The series gives the C library's bits, and its assumptions hold."""

import math
import re
from fractions import Fraction

import numba
import numpy as np
import pytest

from fastcart.kernels.cartpole import trigonometry
from fastcart.kernels.cartpole.trigonometry import MAX_SERIES_ANGLE, ULP_MARGIN, compute_sin_cos
from fastcart.kernels.compiler import HAS_GLIBC
from fastcart.kernels.simd import iter_lane_slices


@numba.njit
def compute_on_vectors(angles):
    sines, cosines = np.empty_like(angles), np.empty_like(angles)
    for lanes in iter_lane_slices(len(angles), 32):
        sines[lanes], cosines[lanes] = compute_sin_cos(angles[lanes])
    return sines, cosines


def list_nearest_floats(values, count):
    """Return `count` floats on each side of each value."""
    return (np.array(values).view(np.int64)[:, None] + np.arange(-count, count)).view(float).ravel()


ANGLES = {
    "of an upright pole": lambda rng: rng.uniform(-0.35, 0.35, 2**24),
    "of every magnitude": lambda rng: rng.choice([-1, 1], 2**20) * 2 ** rng.uniform(-40, 4, 2**20),
    "of any bits": lambda rng: rng.integers(2**64, size=2**16, dtype=np.uint64).view(float),
    "at ulp boundaries": lambda _: list_nearest_floats(
        [f(2.0**-n) for n in range(30) for f in (float, math.asin)], 512
    ),
    "that are special": lambda _: np.resize([0.0, -0.0, 5e-324, -1e-162, 1e-154, MAX_SERIES_ANGLE, np.inf, np.nan], 32),
}


@pytest.mark.parametrize("draw_angles", ANGLES.values(), ids=ANGLES)
@np.errstate(invalid="ignore")
@pytest.mark.slow
def test_vectors_equal_numpy_bit_for_bit(draw_angles):
    angles = draw_angles(np.random.default_rng(0))
    for actual, expected in zip(compute_on_vectors(angles), (np.sin(angles), np.cos(angles)), strict=True):
        assert ((actual.view(np.int64) == expected.view(np.int64)) | (np.isnan(actual) & np.isnan(expected))).all()


def sum_taylor_series(angle, first_power):
    """Sum the series in exact fractions, far beyond float64 precision."""
    return sum((-1) ** (n // 2) * Fraction(angle) ** n / math.factorial(n) for n in range(first_power, 26, 2))


SAMPLE_ANGLES = [MAX_SERIES_ANGLE, *np.random.default_rng(1).uniform(0, MAX_SERIES_ANGLE, 1000).tolist()]


@pytest.mark.skipif(not HAS_GLIBC, reason="only glibc is trusted")
@pytest.mark.slow
def test_glibc_meets_its_error_bound():
    for angle in SAMPLE_ANGLES:
        for value, power in (math.sin(angle), 1), (math.cos(angle), 0):
            assert abs(Fraction(value) - sum_taylor_series(angle, power)) < (0.5 + ULP_MARGIN) * math.ulp(value)


@pytest.mark.slow
def test_the_error_of_a_tail_is_under_seven_roundings():
    for angle in SAMPLE_ANGLES:
        for head, coefficients, power in (
            (angle, trigonometry.SIN_COEFFICIENTS, 1),
            (1.0, trigonometry.COS_COEFFICIENTS, 0),
        ):
            tail = head * trigonometry.evaluate_series(angle * angle, coefficients)
            assert abs(Fraction(head) + Fraction(tail) - sum_taylor_series(angle, power)) < 7 * 2.0**-53 * abs(tail)


@pytest.mark.slow
def test_sin_and_cos_are_not_merged_into_sincos():
    """In glibc 2.34, `sincos` differs from the `sin` and `cos` that NumPy calls."""
    compute_on_scalar = numba.njit(lambda angle: compute_sin_cos(angle))
    compute_on_scalar(0.1)
    (assembly,) = compute_on_scalar.inspect_asm().values()
    assert set(re.findall(r"\b_*(sincos|sin|cos)(?:_stret)?\b", assembly)) == {"sin", "cos"}
