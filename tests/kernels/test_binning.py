import numba
import numpy as np
import pytest

import fastcart as fc
from fastcart.config.bins import compute_flat_edges
from fastcart.kernels.cartpole.binning import find_state_index, make_bin_grid, make_bin_grids
from fastcart.kernels.simd import iter_lane_slices
from fastcart.learners.tabular.discretization import find_slots, load_grid, select_search_methods
from fastcart.learners.tabular.lanes import create_lanes
from tests import reference

RNG = np.random.default_rng(0)
EDGES = {
    "none": [],
    "zero": [0.0],
    "few even": np.linspace(-0.42, 0.42, 13)[1:-1],
    "few uneven": [-0.2, -0.05, -0.01, 0.0, 0.01, 0.3],
    **{f"{count} even": np.linspace(-2.4, 2.4, count + 2)[1:-1] for count in (16, 24, 25, 29, 1000, 100_000)},
    "even, far from zero": np.linspace(1e4, 1e4 + 1, 200),
    "nearly even": np.linspace(-1, 1, 100) + RNG.uniform(0, 0.02, 100),
    "many random": np.sort(RNG.normal(size=500)),
    "many uneven": np.sinh(np.linspace(-20, 20, 301)),
    "geometric": np.geomspace(1e-30, 1e30, 64),
    "a cluster and an outlier": [*np.linspace(0, 1e-3, 50), 1e30],
    "finer than float32": 1 + np.arange(100) * 1e-8,
    "all within one float32": 0.1 + np.arange(40) * 1e-12,
    "near the float32 maximum": np.linspace(-3e38, 3e38, 30),
    "subnormal": np.arange(-20, 20) * 1e-46,
}


@numba.njit
def find_indices_one_by_one(states, grid):
    return np.array([find_state_index((state[0], state[1], state[2], state[3]), grid, 0) for state in states])


@numba.njit
def find_indices_in_lanes(states, records, grid, grid_indices):
    lanes, indices = records[0], np.empty(len(states), np.int64)
    for start in range(0, len(states), 16):
        for lane in range(16):
            load_grid(lanes, lane, grid, grid_indices[start + lane])
            for axis in range(4):
                lanes.episode_reals[axis, lane] = states[start + lane, axis]
        for i in iter_lane_slices(16, 16):
            find_slots(lanes, i, i, grid.edges)
        for lane in range(16):
            indices[start + lane] = lanes.slot[lane]
    return indices


def make_probes(edges):
    """Return values on and beside every edge, as float32 and as float64, and values far outside."""
    nearest = edges.astype(np.float32)
    below, above = (np.nextafter(nearest, np.float32(side)) for side in (-np.inf, np.inf))
    midpoints = [(nearest.astype(float) + side) / 2 for side in (below, above)]
    neighbors = [np.nextafter(row, side) for row in (edges, *midpoints) for side in (-np.inf, np.inf)]
    extremes = [-np.inf, -3e38, -1e9, -0.0, 0.0, 1e9, 3e38, np.inf]
    return np.concatenate([edges, nearest, below, above, *midpoints, *neighbors, extremes])


def digitize_states(edges, states):
    bins = tuple(map(np.digitize, states.astype(np.float32).T, edges, strict=True))
    return np.ravel_multi_index(bins, [len(row) + 1 for row in edges])


def assert_lanes_digitize(discretizations, states):
    """Check SIMD lanes in which state `n` has discretization `n % len(discretizations)`."""
    flat_edges = np.concatenate([row for edges in discretizations for row in edges])
    grid = make_bin_grids(flat_edges, np.array([list(map(len, edges)) for edges in discretizations]))
    lanes, grid_indices = create_lanes(fc.Config()), np.arange(len(states)) % len(discretizations)
    select_search_methods(lanes, grid)
    expected = np.choose(grid_indices, [digitize_states(edges, states) for edges in discretizations])
    np.testing.assert_array_equal(find_indices_in_lanes(states, lanes, grid, grid_indices), expected)


def assert_digitizes(edges, states):
    np.testing.assert_array_equal(find_indices_one_by_one(states, make_bin_grid(edges)), digitize_states(edges, states))
    # A whole slice per state, so that no other lane's value near an edge triggers the search.
    assert_lanes_digitize([edges], states[:: 1 + len(states) // 50_000].repeat(16, axis=0))


def draw_edges(rng):
    return [
        np.unique(np.cumsum(rng.random(rng.choice([0, 2, 24, 25, 33, 90])) ** rng.choice([0, 0.1, 1, 12])) - shift)
        * 10 ** rng.uniform(-6, 3)
        for shift in rng.uniform(-50, 50, 4)
    ]


def draw_states(rng, discretizations):
    probes = [make_probes(np.concatenate(rows)) for rows in zip(*discretizations, strict=True)]
    return np.stack([rng.choice(values, 1600) for values in probes], axis=1)


@pytest.mark.parametrize("name", EDGES)
@pytest.mark.parametrize("axis", [0, 3])
def test_values_on_and_beside_every_edge(name, axis):
    edges = [np.array(EDGES[name] if each == axis else [], float) for each in range(4)]
    assert_digitizes(edges, np.repeat(make_probes(edges[axis])[:, None], 4, axis=1))


@pytest.mark.parametrize("seed", range(50))
def test_random_edges_in_all_four_dimensions(seed):
    rng = np.random.default_rng(seed)
    edges = draw_edges(rng)
    assert_digitizes(edges, draw_states(rng, [edges]))


@pytest.mark.parametrize("seed", range(25))
def test_lanes_with_different_edges(seed):
    rng = np.random.default_rng(seed)
    uneven = [draw_edges(rng) for _ in range(3)]
    even = [reference.compute_edges(rng.integers(1, 30, 4), rng.uniform(0.01, 5, 4)) for _ in range(3)]
    for discretizations in (uneven, even):
        assert_lanes_digitize(discretizations, draw_states(rng, discretizations))


def test_flat_edges_equal_linspace():
    rng = np.random.default_rng(0)
    bounds = [(rng.random(), tuple(sorted(rng.normal(size=2))), 10 ** rng.uniform(-9, 9), 1.0) for _ in range(200)]
    discretizations = [((*rng.integers(1, 40, 3).tolist(), (-0.5, 0.1)), each) for each in bounds]
    expected = [row for each in discretizations for row in reference.compute_edges(*each)]
    edges, edge_counts = compute_flat_edges(discretizations)
    assert (edges.tolist(), edge_counts.ravel().tolist()) == (
        np.concatenate(expected).tolist(),
        list(map(len, expected)),
    )


@pytest.mark.parametrize("name", [name for name in EDGES if name not in ("none", "near the float32 maximum")])
def test_agent_acts_by_the_same_rule(name):
    edges = np.array(EDGES[name])
    agent = fc.Agent(np.eye(2)[np.arange(len(edges) + 1) % 2], [[], [], edges, []])
    values = make_probes(edges)
    actions = agent.act(np.repeat(values[:, None], 4, axis=1))
    np.testing.assert_array_equal(actions, np.digitize(values.astype(np.float32), edges) % 2)
