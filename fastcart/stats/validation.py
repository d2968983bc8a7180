"""Validation of samples and confidence levels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcart.stats.moments import Floats
from fastcart.utils import validation


def validate_level(name: str, value: Any, minimum: float = 0.5) -> float:
    """Return a confidence or coverage level as a float. It must be in (0, 1) and at least `minimum`."""
    if not validation.is_number(value) or not 0 < value < 1 or value < minimum:
        raise validation.make_value_error(name, f"be a fraction between {minimum:g} and 1, such as 0.95", value)
    return float(value)


def validate_sample(name: str, values: ArrayLike) -> Floats:
    """Return `values` as a float64 array whose last axis is not empty, and which contains no NaN."""
    try:
        sample = np.asarray(values).astype(np.float64, copy=False)
    except TypeError, ValueError:
        raise validation.make_value_error(name, "contain only numbers", values) from None
    if not sample.ndim or not sample.shape[-1]:
        raise validation.make_value_error(name, "be a list of at least one number", values)
    if nan_count := np.count_nonzero(np.isnan(sample)):
        raise ValueError(f"{nan_count:,} of {name} are null or NaN, as for a diverged run; replace or drop them")
    return sample


def validate_bounded_sample(name: str, values: ArrayLike, limit: Any) -> Floats:
    """Return `values` as `validate_sample` does. They must also be in [0, `limit`]."""
    sample, limits = validate_sample(name, values), np.asarray(limit)
    if limits.dtype.kind not in "iuf" or not (np.isfinite(limits) & (limits > 0)).all():
        raise validation.make_value_error("limit", "be a positive number", limit)
    if (sample.min(axis=-1) < 0).any() or (sample.max(axis=-1) > limits).any():
        raise ValueError(f"{name} must be between 0 and {limit}, but range from {sample.min():g} to {sample.max():g}")
    return sample
