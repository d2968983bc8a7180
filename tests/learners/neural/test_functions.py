"""The elementary functions are as accurate as their docstrings state."""

import numba
import numpy as np
import pytest

from fastcart.kernels.simd import iter_lane_slices
from fastcart.learners.neural.functions import compute_exp, compute_tanh

pytestmark = pytest.mark.slow


@numba.njit
def apply_functions(inputs, tanh, exp):
    for i in iter_lane_slices(len(inputs), 16):
        tanh[i], exp[i] = compute_tanh(inputs[i]), compute_exp(inputs[i])


def test_tanh_and_exp_match_float64():
    inputs = np.float32([*np.linspace(-45, 45, 2**18 - 3), np.inf, -np.inf, np.nan])
    tanh, exp = np.empty((2, len(inputs)), np.float32)
    apply_functions(inputs, tanh, exp)
    np.testing.assert_allclose(tanh, np.tanh(np.float64(inputs)), rtol=0, atol=5e-7)
    np.testing.assert_allclose(exp, np.exp(np.float64(inputs).clip(-40, 40)), rtol=3e-7)
