import math

import numba
import numpy as np
import pytest

import fastcart as fc
from fastcart.kernels.cartpole.physics import (
    Physics,
    compute_fast_constants,
    exact_step,
    fast_step_precomputed,
    is_terminal,
    make_physics,
    step,
)
from fastcart.kernels.simd import iter_lane_slices
from tests import reference

OTHER_CONSTANTS = {"gravity": 3.7, "masscart": 1.3, "masspole": 0.4, "length": 0.3, "force_mag": 7.0, "tau": 0.03}
ENV_PARAMS = {
    "default": {},
    "semi-implicit": {"kinematics_integrator": "semi-implicit"},
    "other constants": OTHER_CONSTANTS,
}


@numba.njit
def step_states(states, actions, physics, exact):
    next_states, terminal_flags = np.empty_like(states), np.empty(len(states), np.bool_)
    for index in range(len(states)):
        state = step(
            (states[index, 0], states[index, 1], states[index, 2], states[index, 3]),
            actions[index] == 1,
            physics,
            exact,
        )
        next_states[index, 0], next_states[index, 1], next_states[index, 2], next_states[index, 3] = state
        terminal_flags[index] = is_terminal(state, physics)
    return next_states, terminal_flags


def read_physics(env):
    cartpole = env.env.unwrapped
    constants = {name: getattr(cartpole, name) for name in Physics._fields if name != "semi_implicit"}
    return Physics(**constants, semi_implicit=cartpole.kinematics_integrator != "euler")


def select_balancing_action(observation):
    return 3 * observation[..., 2] + observation[..., 3] > 0


def record_transitions(env, policy, steps):
    """Return Gymnasium's float64 states, actions, next states and termination flags."""
    cartpole, rows, done = env.env.unwrapped, [], True
    for _ in range(steps):
        if done:
            observation = env.reset()
        state, action = cartpole.state.copy(), int(policy(observation))
        observation, terminated, truncated = env.step(action)
        rows.append((state, action, cartpole.state.copy(), terminated))
        done = terminated or truncated
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize(
    ("name", "steps"), [("default", 100_000), ("semi-implicit", 20_000), ("other constants", 20_000)]
)
@pytest.mark.parametrize("policy_name", ["random", "balancing"])
@pytest.mark.slow
def test_exact_steps_equal_gymnasiums_bit_for_bit(name, steps, policy_name):
    env, rng = reference.Environment(0, **ENV_PARAMS[name]), np.random.default_rng(0)
    states, actions, next_states, terminated = record_transitions(
        env, select_balancing_action if policy_name == "balancing" else lambda _: rng.random() < 0.5, steps
    )
    actual, terminal_flags = step_states(states, actions, read_physics(env), True)
    assert actual.tobytes() == next_states.tobytes()
    assert terminal_flags.tolist() == terminated.tolist()
    assert terminated.any() or policy_name == "balancing"


@pytest.mark.slow
def test_start_states_terminations_and_time_limits_over_100_000_steps():
    def select_noisy_action(observation):  # It depends on the lowest bits, so any rounding difference shows.
        return select_balancing_action(observation) ^ (observation.view(np.uint32)[..., 1] % 5 == 0)

    lengths, fall_count = reference.Environment(5).run_episodes(
        lambda observation: int(select_noisy_action(observation)), 400
    )
    assert sum(lengths) > 100_000
    assert 0 < fall_count < 400
    assert fc.evaluate(select_noisy_action, 400, seed=5, arithmetic="exact").tolist() == lengths


@pytest.mark.parametrize("name", ENV_PARAMS)
@pytest.mark.slow
def test_fast_steps_meet_their_error_bound_up_to_0_42_rad(name):
    env, rng = reference.Environment(0, **ENV_PARAMS[name]), np.random.default_rng(1)
    states, actions = rng.uniform(-1, 1, (10_000, 4)) * (2.4, 10, 0.42, 10), rng.integers(2, size=10_000)
    states[:300, 2] = [-0.42, 0, 0.42] * 100
    cartpole, expected = env.env.unwrapped, []
    for state, action in zip(states, actions, strict=True):
        cartpole.state, cartpole.steps_beyond_terminated = state, None
        cartpole.step(action)
        expected.append(cartpole.state)
    fast, _ = step_states(states, actions, read_physics(env), False)
    assert (np.abs(fast - expected) <= 1e-13 * np.maximum(1, np.abs(expected))).all()


def test_exact_steps_equal_gymnasiums_at_any_angle():
    env, rng = reference.Environment(0, theta_threshold_radians=7.0, x_threshold=1e3), np.random.default_rng(0)
    states, actions, next_states, _ = record_transitions(env, lambda _: rng.random() < 0.5, 5000)
    assert np.abs(states[:, 2]).max() > math.pi
    assert step_states(states, actions, read_physics(env), True)[0].tobytes() == next_states.tobytes()


@pytest.mark.slow
def test_a_90_degree_limit_defaults_to_exact_arithmetic():
    options = {"theta_threshold_radians": math.pi / 2, "epsilon": 0.3, "max_episodes": 30, "eval_episodes": 3}
    run, expected = fc.train(fc.Config(**options), seed=0), reference.train(0, **options)
    assert (run.lengths.tolist(), run.score) == (expected.lengths, expected.score)
    np.testing.assert_array_equal(run.agent.q, expected.q)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("name", "state", "expected"),
    [
        ("default", (0, 0, 0, 0), (0, 0.195122, 0, -0.292683)),
        ("semi-implicit", (0, 0, 0, 0), (0.003902, 0.195122, -0.005854, -0.292683)),
        ("default", (0, 0, 0.1, 1), (0, 0.1936535192, 0.12, 0.7403219372)),
    ],
)
def test_known_pushes_to_the_right(name, state, expected, exact):
    next_states, _ = step_states(
        np.array([state], float), np.array([1]), read_physics(reference.Environment(0, **ENV_PARAMS[name])), exact
    )
    assert next_states[0] == pytest.approx(expected, abs=5e-7)


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(("axis", "limit"), [(0, 2.4), (2, 12 * 2 * math.pi / 360)])
def test_a_state_at_a_threshold_is_not_terminal_but_the_next_float_is(axis, limit, sign):
    states = np.zeros((2, 4))
    states[:, axis] = sign * limit, sign * math.nextafter(limit, 9)
    assert step_states(states, np.array([0, 0]), read_physics(reference.Environment(0)), True)[1].tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("constants", [{}, OTHER_CONSTANTS])
def test_make_physics_derives_gymnasiums_constants(constants):
    assert make_physics(**constants) == read_physics(reference.Environment(0, **constants))


@pytest.mark.parametrize("exact", [True, False])
def test_python_gives_the_bits_of_compiled_code(exact):
    physics, states = make_physics(**OTHER_CONSTANTS), np.random.default_rng(0).uniform(-0.4, 0.4, (200, 4))
    step_function, constants = (
        (exact_step, physics) if exact else (fast_step_precomputed, compute_fast_constants(physics))
    )
    expected, _ = step_states(states, np.ones(len(states), np.int64), physics, exact)
    assert np.array([step_function(tuple(state), True, constants) for state in states]).tobytes() == expected.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("exact", [True, False])
def test_constants_may_differ_by_lane(exact):
    @numba.njit
    def step_lanes(states, fields, next_states):
        for lanes in iter_lane_slices(8, 8):
            masses = fields[1][lanes], fields[2][lanes]
            physics = Physics(
                fields[0][lanes], *masses, fields[3][lanes], fields[4][lanes], 10.0, 0.02, 2.4, 0.2, False
            )
            state = states[0][lanes], states[1][lanes], states[2][lanes], states[3][lanes]
            next_state = step(state, state[0] > 0, physics, exact)
            for axis in range(4):
                next_states[axis][lanes] = next_state[axis]

    rng = np.random.default_rng(0)
    constants, states, actual = rng.uniform(0.5, 2, (4, 8)), rng.uniform(-0.2, 0.2, (4, 8)), np.empty((4, 8))
    step_lanes(states, np.array(make_physics(*constants)[:5]), actual)
    expected = [
        step(state, state[0] > 0, make_physics(*row), exact) for state, row in zip(states.T, constants.T, strict=True)
    ]
    assert actual.T.tolist() == np.array(expected).tolist()
