"""The CartPole dynamics. States and numeric constants may be scalars or SIMD vectors."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastcart.kernels.cartpole.trigonometry import compute_sin_cos
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Mask, Reals, fma, where

type State = tuple[Reals, Reals, Reals, Reals]  # x, x_dot, theta, theta_dot
type Step = Callable[[State, Mask, Any], State]  # takes the state, whether to push right, and the constants


class Physics(NamedTuple):
    """The attributes that Gymnasium's `CartPoleEnv.step` reads."""

    gravity: Reals
    masspole: Reals
    total_mass: Reals
    length: Reals
    polemass_length: Reals
    force_mag: Reals
    tau: Reals
    x_threshold: Reals
    theta_threshold_radians: Reals
    semi_implicit: bool


class FastConstants(NamedTuple):
    """The loop invariants of the fast step."""

    gravity: Reals
    mass_length_ratio: Reals
    specific_force: Reals
    inertia_slope: Reals  # The pole's effective inertia is `inertia_slope * cos(theta)**2 + inertia_offset`.
    inertia_offset: Reals
    tau: Reals
    x_threshold: Reals
    theta_threshold_radians: Reals
    semi_implicit: bool


def make_physics(
    gravity: Reals = 9.8,
    masscart: Reals = 1.0,
    masspole: Reals = 0.1,
    length: Reals = 0.5,
    force_mag: Reals = 10.0,
    tau: Reals = 0.02,
    x_threshold: Reals = 2.4,
    theta_threshold_radians: Reals = 12 * 2 * math.pi / 360,
    semi_implicit: bool = False,
) -> Physics:
    """Derive the constants as Gymnasium's constructor does, from floats or arrays. The defaults are its values."""
    return Physics(
        gravity=gravity,
        masspole=masspole,
        total_mass=masspole + masscart,
        length=length,
        polemass_length=masspole * length,
        force_mag=force_mag,
        tau=tau,
        x_threshold=x_threshold,
        theta_threshold_radians=theta_threshold_radians,
        semi_implicit=semi_implicit,
    )


@inline_function
def compute_fast_constants(physics: Physics) -> FastConstants:
    """Return the constants for `fast_step_precomputed`. Python, NumPy and compiled code give the same bits."""
    return FastConstants(
        gravity=physics.gravity,
        mass_length_ratio=physics.polemass_length / physics.total_mass,
        specific_force=physics.force_mag / physics.total_mass,
        inertia_slope=-physics.length * physics.masspole / physics.total_mass,
        inertia_offset=4.0 / 3.0 * physics.length,
        tau=physics.tau,
        x_threshold=physics.x_threshold,
        theta_threshold_radians=physics.theta_threshold_radians,
        semi_implicit=physics.semi_implicit,
    )


@inline_function
def compute_exact_accelerations(theta: Reals, theta_dot: Reals, push_right: Mask, physics: Physics) -> Reals:
    """Return the accelerations of the cart and the pole, with Gymnasium's rounding at every operation."""
    sin, cos = compute_sin_cos(theta)
    force = where(push_right, physics.force_mag, -physics.force_mag)
    specific_force = (force + physics.polemass_length * (theta_dot * theta_dot) * sin) / physics.total_mass
    inertia = physics.length * (4.0 / 3.0 - physics.masspole * (cos * cos) / physics.total_mass)
    theta_acc = (physics.gravity * sin - cos * specific_force) / inertia
    return specific_force - physics.polemass_length * theta_acc * cos / physics.total_mass, theta_acc


@inline_function
def compute_fast_accelerations(theta: Reals, theta_dot: Reals, push_right: Mask, constants: FastConstants) -> Reals:
    """Return the accelerations with one division, and Chebyshev fits of sine and cosine (2e-16 within 0.42 rad)."""
    square = theta * theta
    sin_tail = fma(square, fma(square, -2.4981384587602678e-08, 2.7557210109293225e-06), -0.00019841269772540994)
    cos_tail = fma(square, fma(square, -2.746539758703359e-07, 2.4801445491762405e-05), -0.0013888888799568808)
    sin = fma(theta * square, fma(square, fma(square, sin_tail, 0.00833333333331818), -0.1666666666666666), theta)
    cos = fma(square, fma(square, fma(square, cos_tail, 0.04166666666646974), -0.4999999999999993), 1.0)

    applied_force = where(push_right, constants.specific_force, -constants.specific_force)
    specific_force = fma(constants.mass_length_ratio * theta_dot * theta_dot, sin, applied_force)
    # A reciprocal does not depend on the action, so the division overlaps with action selection.
    inverse_inertia = 1.0 / fma(constants.inertia_slope * cos, cos, constants.inertia_offset)
    theta_acc = fma(-cos, specific_force, constants.gravity * sin) * inverse_inertia
    return fma(-constants.mass_length_ratio * cos, theta_acc, specific_force), theta_acc


@inline_function
def _multiply_add_unfused(a: Reals, b: Reals, c: Reals) -> Reals:
    return c + a * b


def _make_step(compute_accelerations: Callable[..., Reals], multiply_add: Callable[..., Reals]) -> Step:
    @inline_function
    def integrate_state(state: State, push_right: Mask, constants: Any) -> State:
        """Return the state `tau` seconds later, by the explicit or the semi-implicit Euler method."""
        (x, x_dot, theta, theta_dot), tau = state, constants.tau
        x_acc, theta_acc = compute_accelerations(theta, theta_dot, push_right, constants)
        next_x_dot, next_theta_dot = multiply_add(tau, x_acc, x_dot), multiply_add(tau, theta_acc, theta_dot)
        if constants.semi_implicit:
            x_dot, theta_dot = next_x_dot, next_theta_dot
        return multiply_add(tau, x_dot, x), next_x_dot, multiply_add(tau, theta_dot, theta), next_theta_dot

    return integrate_state


exact_step = _make_step(compute_exact_accelerations, _multiply_add_unfused)  # takes `Physics`
fast_step_precomputed = _make_step(compute_fast_accelerations, fma)  # takes `FastConstants`


@inline_function
def fast_step(state: State, push_right: Mask, physics: Physics) -> State:
    """Return the next state in fast arithmetic. LLVM hoists the derived constants if `physics` is loop-invariant."""
    return fast_step_precomputed(state, push_right, compute_fast_constants(physics))


@inline_function
def step(state: State, push_right: Mask, physics: Physics, exact: bool) -> State:
    """Return the next state in either arithmetic. A kernel that needs only one compiles faster by calling that."""
    return exact_step(state, push_right, physics) if exact else fast_step(state, push_right, physics)


@inline_function
def is_terminal(state: State, constants: Physics | FastConstants) -> Mask:
    """Return whether the cart's position or the pole's angle exceeds its threshold."""
    return (abs(state[0]) > constants.x_threshold) | (abs(state[2]) > constants.theta_threshold_radians)
