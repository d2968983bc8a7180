"""What must match between the machines and releases that train the runs of one sweep."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from fastcart.config.core import Config
from fastcart.learners.base import get_learner
from fastcart.utils import platform


class Fingerprint(NamedTuple):
    """All that the results of some configs depend on, besides config and seed.

    Attributes:
        results_versions: The `results_version` of each family's learner.
        libm_fingerprint: A hash of the C library's sine and cosine. None if no config is exact.
        is_uniform_fused: Whether NumPy's `uniform` uses a fused multiply-add. False if no config is exact.
    """

    results_versions: Mapping[str, int]
    libm_fingerprint: str | None
    is_uniform_fused: bool


def compute_fingerprint(configs: Collection[Config]) -> Fingerprint:
    """Return this process's fingerprint for the configs."""
    families = sorted({config.family for config in configs})
    is_exact = any("exact" in (config.arithmetic, config.eval_config.arithmetic) for config in configs)
    return Fingerprint(
        results_versions={family: get_learner(family).results_version for family in families},
        libm_fingerprint=platform.compute_libm_fingerprint() if is_exact else None,
        is_uniform_fused=is_exact and platform.is_numpy_uniform_fused(),
    )


def describe_mismatch(expected: Fingerprint, configs: Collection[Config]) -> str | None:
    """Return why this process would not reproduce the results that `expected` stands for, or None if it would."""
    actual = compute_fingerprint(configs)
    for family, version in actual.results_versions.items():
        if (expected_version := expected.results_versions[family]) != version:
            return f"the {family} learner has results_version {version}, but the sweep has {expected_version}"
    if actual.libm_fingerprint != expected.libm_fingerprint:
        return "the C library's sine and cosine differ from the sweep's, which changes runs with arithmetic=exact"
    if actual.is_uniform_fused != expected.is_uniform_fused:
        return "NumPy's uniform rounds differently from the sweep's, which changes runs with arithmetic=exact"
    return None
