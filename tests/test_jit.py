import os
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from fastcart import jit

ROOT = Path(__file__).parents[1]
ACTIONS = np.random.default_rng(0).integers(2, size=500)

LOOP = """
import numpy as np
from numba import njit
from fastcart import jit

@njit(cache=True, fastmath=True)
def run_loop(rng, actions, bins):
    state, log = jit.reset(rng), np.empty((len(actions), 5))
    for t, action in enumerate(actions):
        state, terminated = jit.step(state, action)
        for row in range(4):
            log[t, row] = state[row]
        log[t, 4] = jit.cell(state, bins)
        if terminated:
            state = jit.reset(rng)
    return log

log = run_loop(np.random.default_rng(3), np.load("actions.npy"), jit.bins([[], [], [0], []]))
np.savez("out.npz", log=log, cache_hits=sum(run_loop.stats.cache_hits.values()))
"""


def record_gymnasium_states(options=None, **attributes):
    env, states = gym.make("CartPole-v1").unwrapped, []
    vars(env).update(attributes)
    env.reset(seed=3, options=options)
    for action in ACTIONS:
        terminated = env.step(action)[2]
        states.append(env.state)
        if terminated:
            env.reset(options=options)
    return np.array(states)


@pytest.mark.slow
def test_a_cached_fastmath_loop_equals_gymnasium(tmp_path):
    (tmp_path / "loop.py").write_text(LOOP)
    np.save(tmp_path / "actions.npy", ACTIONS)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "NUMBA_CACHE_DIR": str(tmp_path)}
    states = record_gymnasium_states()
    for cache_hits in (0, 1):
        subprocess.run([sys.executable, "loop.py"], cwd=tmp_path, env=environment, check=True)
        with np.load(tmp_path / "out.npz") as out:
            assert np.array_equal(out["log"], np.column_stack([states, states[:, 2] >= 0]))
            assert out["cache_hits"] == cache_hits


def test_other_physics_and_start_range_from_python():
    constants = {"gravity": 5, "masscart": 2.0, "masspole": 0.5, "length": 0.25, "theta_threshold_radians": 2}
    physics, rng = jit.physics(semi_implicit=True, **constants), np.random.default_rng(3)
    state, states = jit.reset(rng, -0.3, 0.2), []
    for action in ACTIONS:
        state, terminated = jit.step(state, action, physics)
        states.append(state)
        state = jit.reset(rng, -0.3, 0.2) if terminated else state
    derived = {"total_mass": 2.5, "polemass_length": 0.125, "kinematics_integrator": "semi-implicit"}
    assert np.array_equal(states, record_gymnasium_states({"low": -0.3, "high": 0.2}, **constants, **derived))


def test_the_default_physics_is_gymnasiums():
    assert jit.step.py_func.__defaults__ == (jit.physics(),)


def test_a_threshold_may_be_infinite():
    assert not jit.step((1e9, 0.0, 0.0, 0.0), 1, jit.physics(x_threshold=np.inf))[1]


def test_a_state_may_be_an_array():
    assert jit.step(np.float32([0, 0, 0.125, 1]), True) == jit.step((0.0, 0.0, 0.125, 1.0), 1)
    with pytest.raises(ValueError):
        jit.step(np.float32([0, 0, 0]), True)


edge_lists = st.lists(st.floats(-3, 3), max_size=40, unique=True).map(sorted)


@pytest.mark.slow
@settings(deadline=None, derandomize=True, database=None)
@given(st.tuples(*[edge_lists] * 4), st.data())
def test_cell_is_digitize_of_the_observation(edges, data):
    state = tuple(data.draw(st.sampled_from([*row, -np.inf, np.inf]) | st.floats(-4, 4)) for row in edges)
    bin_indices = [np.digitize(np.float32(value), row) for value, row in zip(state, edges, strict=True)]
    shape, bins = [len(row) + 1 for row in edges], jit.bins(edges)
    assert jit.cell(state, bins) == np.ravel_multi_index(bin_indices, shape)
    assert bins.cells == np.prod(shape)


@pytest.mark.parametrize("count", [0, 3, 100])
def test_outliers_stay_inside_the_table(count):
    bins = jit.bins([np.linspace(-1, 1, count)] * 4)
    for value in (1.0, 1e300, np.inf):
        assert jit.cell((value,) * 4, bins) == bins.cells - 1
        assert jit.cell((-1.5 * value,) * 4, bins) == 0
    assert 0 <= jit.cell((np.nan,) * 4, bins) < bins.cells


@pytest.mark.parametrize(
    ("invalid_call", "error", "message"),
    [
        (njit(lambda: jit.step((0.0, 0.0, 0.0, 0.0), 2)), ValueError, "action must be 0 or 1"),
        (lambda: jit.reset(np.random.default_rng(), 0.1, -0.1), ValueError, "low no more than high"),
        (lambda: jit.bins([[0]] * 3), ValueError, "4 dimensions, but has 3"),
        (lambda: jit.bins([[], [1, 0], [], []]), ValueError, r"edges\[1\] must be"),
        (lambda: jit.bins([[np.nan], [], [], []]), ValueError, r"edges\[0\] must be"),
        (lambda: jit.bins([3, 3, 6, 3]), ValueError, "must be a list"),
        (lambda: jit.bins([np.arange(300)] * 4), ValueError, "use fewer edges"),
        (lambda: jit.bins([[1e39], [], [], []]), ValueError, r"between -3.4e\+38 and 3.4e\+38"),
        (lambda: jit.physics(length=0), ValueError, "length must be positive, but is 0"),
        (lambda: jit.physics(masspole=-1), ValueError, "masspole must"),
        (lambda: jit.physics(gravity=np.inf), ValueError, "gravity must be a finite number"),
        (lambda: jit.physics(x_threshold=np.nan), ValueError, "x_threshold must"),
        (lambda: jit.physics(semi_implicit="false"), ValueError, "semi_implicit must"),
        (lambda: jit.physics(mass=1), TypeError, "no constant 'mass'; choose from .*masscart"),
        (lambda: jit.physics(tau="1"), ValueError, "tau must be a finite number, but is '1'"),
    ],
)
def test_invalid_arguments(invalid_call, error, message):
    with pytest.raises(error, match=message):
        invalid_call()


@pytest.mark.slow
def test_the_actor_critic_learns_to_balance(capsys):
    script = runpy.run_path(str(ROOT / "scripts" / "actor_critic.py"))
    assert script["BOXES"].cells == 162
    script["main"](["10", "--goal", "10000"])
    assert capsys.readouterr().out.count("balanced for 10,000 steps") >= 8
    script["main"](["1", "--trials", "2"])
    assert capsys.readouterr().out.startswith("seed 0: 2 failures")
