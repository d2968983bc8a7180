"""The physics constants of a record that has an array of lanes for each of them.

`tau` is read from the lanes `i`. The others are read from `source`, which is `i` or any lanes with equal values.
"""

from typing import Any

from fastcart.kernels.cartpole.physics import FastConstants, Physics
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import LaneSlice


@inline_function
def load_physics(lanes: Any, i: LaneSlice, source: LaneSlice, semi_implicit: bool) -> Physics:
    return Physics(
        gravity=lanes.gravity[source],
        masspole=lanes.masspole[source],
        total_mass=lanes.total_mass[source],
        length=lanes.length[source],
        polemass_length=lanes.polemass_length[source],
        force_mag=lanes.force_mag[source],
        tau=lanes.tau[i],
        x_threshold=lanes.x_threshold[source],
        theta_threshold_radians=lanes.theta_threshold_radians[source],
        semi_implicit=semi_implicit,
    )


@inline_function
def load_fast_constants(lanes: Any, i: LaneSlice, source: LaneSlice, semi_implicit: bool) -> FastConstants:
    return FastConstants(
        gravity=lanes.gravity[source],
        mass_length_ratio=lanes.mass_length_ratio[source],
        specific_force=lanes.specific_force[source],
        inertia_slope=lanes.inertia_slope[source],
        inertia_offset=lanes.inertia_offset[source],
        tau=lanes.tau[i],
        x_threshold=lanes.x_threshold[source],
        theta_threshold_radians=lanes.theta_threshold_radians[source],
        semi_implicit=semi_implicit,
    )
