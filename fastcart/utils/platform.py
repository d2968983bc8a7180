"""Probes of the C library and of NumPy, on which the results of `arithmetic="exact"` depend."""

import functools
import hashlib
import math
import struct

import numpy as np


@functools.cache
def compute_libm_fingerprint() -> str:
    """Return a hash of the C library's sine and cosine over a fixed set of angles."""
    angles = [index / 9973 for index in range(1, 16384)]
    values = [*map(math.sin, angles), *map(math.cos, angles)]
    return hashlib.sha256(struct.pack(f"<{len(values)}d", *values)).hexdigest()[:16]


@functools.cache
def is_numpy_uniform_fused() -> bool:
    """Return whether `Generator.uniform` computes `low + (high - low) * unit` with one rounding instead of two.

    NumPy's C compiler decides it. The wheels for Apple Silicon fuse the expression, and those for x86-64 do not.
    """
    low, high, sample_size = -0.05, 0.05, 64
    units = np.random.default_rng(0).random(sample_size).tolist()
    samples: list[float] = np.random.default_rng(0).uniform(low, high, sample_size).tolist()
    return samples == [math.fma(high - low, unit, low) for unit in units]
