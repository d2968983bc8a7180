"""Elementary functions on float32 rows, from operations that IEEE 754 defines exactly. None calls the C library."""

import numpy as np

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Reals, convert, fma, where
from fastcart.learners.neural.tiles import reinterpret_as_float

LOG2_E = 1.4426950408889634
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469057e-4  # ln 2 in two parts; the first has 9 significant bits
MIN_EXPONENT = -40.0  # `compute_exp` saturates here, which keeps products of probabilities from becoming subnormal


@inline_function
def clip(value: Reals, low: Reals, high: Reals) -> Reals:
    """Return `value` limited to [low, high]. NaN stays NaN."""
    value = where(value < low, low, value)
    return where(value > high, high, value)


@inline_function
def compute_tanh(x: Reals) -> Reals:
    """Return tanh(x) within 5e-7, from a rational minimax fit on [-8, 8]."""
    x = clip(x, -8.0, 8.0)
    z = x * x
    numerator = fma(z, fma(z, fma(z, 1.14749887e-05, 0.00295579532), 0.12930343), 1.0)
    denominator = fma(z, fma(z, fma(z, 2.47319447e-07, 0.000239313227), 0.0238357338), 0.462635972)
    return x * numerator / fma(z, denominator, 1.0)


@inline_function
def compute_exp(x: Reals) -> Reals:
    """Return exp(x) within a relative error of 3e-7, with `x` limited to [-40, 40]."""
    x = clip(x, MIN_EXPONENT, -MIN_EXPONENT)
    biased_exponent = convert(where(x == x, fma(x, LOG2_E, 127.5), 127.0), np.int32)
    exponent = convert(biased_exponent - 127, np.float32)
    r = fma(exponent, -LN2_LOW, fma(exponent, -LN2_HIGH, x))
    series = fma(r, fma(r, fma(r, fma(r, 1 / 720, 1 / 120), 1 / 24), 1 / 6), 0.5)
    return fma(r, fma(r, series, 1.0), 1.0) * reinterpret_as_float(biased_exponent << 23)
