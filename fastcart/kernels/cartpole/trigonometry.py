"""The C library's sine and cosine, bit for bit, mostly without calling it.

glibc's error is below 0.55 ulp. Only one float meets that bound, unless the true value is near the midpoint of two
floats. A series that is accurate to a small fraction of an ulp therefore either determines glibc's result, or shows
that the lane must call glibc. With other C libraries, every lane makes the call.
"""

from math import factorial

from fastcart.kernels.compiler import HAS_GLIBC, inline_function
from fastcart.kernels.simd import Mask, Reals
from fastcart.kernels.simd.libm import complete_cos, complete_sin

ULP_MARGIN = 0.05  # glibc's error bound beyond the 0.5 ulp of correct rounding
MAX_SERIES_ANGLE = 0.3  # Up to this many radians, the truncation error of each series is below its rounding error.

# The Taylor coefficients after the first, from the highest power down.
SIN_COEFFICIENTS = tuple((-1) ** n / factorial(2 * n + 1) for n in range(6, 0, -1))
COS_COEFFICIENTS = tuple((-1) ** n / factorial(2 * n) for n in range(6, 0, -1))


@inline_function
def evaluate_series(square: Reals, coefficients: tuple[float, ...]) -> Reals:
    """Return a polynomial in `square` that has no constant term, by Horner's rule."""
    total = coefficients[0] * square
    for coefficient in coefficients[1:]:
        total = (total + coefficient) * square
    return total


@inline_function
def _round_sum(head: Reals, tail: Reals, ulp: Reals) -> tuple[Reals, Mask]:
    """Return `head + tail`, and whether both ends of its error interval round to that float."""
    error_bound = ULP_MARGIN * ulp + 2.0**-50 * abs(tail)  # eight roundings of `tail`, whose error is under seven
    low, high = head + (tail - error_bound), head + (tail + error_bound)
    return low, low == high


@inline_function
def compute_sin_cos(angle: Reals) -> tuple[Reals, Reals]:
    """Return the C library's `sin(angle)` and `cos(angle)`."""
    square = angle * angle
    is_in_range = (square > 0.0) & (square < MAX_SERIES_ANGLE**2) & HAS_GLIBC  # The series loses the sign of -0.0.
    sin, is_sin_exact = _round_sum(angle, angle * evaluate_series(square, SIN_COEFFICIENTS), 2.0**-52 * abs(angle))
    cos, is_cos_exact = _round_sum(1.0, evaluate_series(square, COS_COEFFICIENTS), 2.0**-53)
    return complete_sin(is_in_range & is_sin_exact, sin, angle), complete_cos(is_in_range & is_cos_exact, cos, angle)
