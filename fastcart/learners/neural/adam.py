"""Adam (Kingma and Ba, 2015) with PyTorch's defaults, and clipping by the global gradient norm."""

import math

import numpy as np

from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Mask, fma, get_mask_bits, where
from fastcart.learners.neural.layout import LANE_COUNT, Floats
from fastcart.learners.neural.tiles import get_row, sqrt, sum_lanes
from fastcart.learners.runs import Record

ALL_LANES = np.uint64(2**LANE_COUNT - 1)
BETA_1, BETA_2 = 0.9, 0.999
MIN_MOMENT = 1e-30  # Smaller moments become 0.0. Those of an inactive ReLU would decay into slow subnormal numbers.

ADAM_FIELDS = [("beta_1_power", "f8"), ("beta_2_power", "f8")]  # of a run's record: BETA ** t after t steps


@inline_function
def compute_norm(vector: Floats) -> float:
    """Return the Euclidean norm of `vector`, whose length is a multiple of `LANE_COUNT`."""
    total = vector[get_row(0)] * vector[get_row(0)]
    for row in range(1, len(vector) // LANE_COUNT):
        total = fma(vector[get_row(row)], vector[get_row(row)], total)
    return math.sqrt(np.float64(sum_lanes(total)))


@inline_function
def apply_adam(
    run: Record, options: Record, learning_rate: float, parameters: Floats, moments: Floats, gradients: Floats
) -> Mask:
    """Update `parameters[:len(gradients)]`, reset `gradients` to 0.0, and return whether all results are finite.

    `moments` has a row of first moments, then one of second moments, per row of parameters.
    """
    scale = 1.0
    if not math.isnan(options.max_grad_norm):
        norm = compute_norm(gradients)
        if not norm + 1e-6 < options.max_grad_norm:
            scale = options.max_grad_norm / (norm + 1e-6) if norm < math.inf else math.nan
    run.beta_1_power = run.beta_1_power * BETA_1 if run.beta_1_power > MIN_MOMENT else 0.0
    run.beta_2_power = run.beta_2_power * BETA_2 if run.beta_2_power > MIN_MOMENT else 0.0
    correction = math.sqrt(1.0 - run.beta_2_power)
    step_size, epsilon = learning_rate * correction / (1.0 - run.beta_1_power), options.adam_epsilon * correction
    residue = parameters[get_row(0)] * 0.0  # A sum of products with 0.0, which is NaN once a factor is not finite.
    for row in range(len(gradients) // LANE_COUNT):
        gradient = gradients[get_row(row)] * scale
        first = fma(BETA_1, moments[get_row(2 * row)], (1.0 - BETA_1) * gradient)
        second = fma(BETA_2, moments[get_row(2 * row + 1)], (1.0 - BETA_2) * gradient * gradient)
        updated = fma(-step_size, first / (sqrt(second) + epsilon), parameters[get_row(row)])
        parameters[get_row(row)], gradients[get_row(row)] = updated, 0.0
        moments[get_row(2 * row)] = where(abs(first) < MIN_MOMENT, 0.0, first)
        moments[get_row(2 * row + 1)] = where(second < MIN_MOMENT, 0.0, second)
        residue = fma(abs(updated) + second, 0.0, residue)
    return get_mask_bits(residue == 0.0) == ALL_LANES
