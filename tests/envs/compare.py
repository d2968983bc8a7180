"""Bitwise comparison of results, and inputs that the environment tests share."""

import copy
import pickle

import numpy as np

ENV_IDS = "fastcart:FastCartPole-v1", "CartPole-v1"
COPIERS = {"deepcopy": copy.deepcopy, "pickle": lambda env: pickle.loads(pickle.dumps(env))}

ATTRIBUTE_CHANGES = [
    {"gravity": 3.7},
    {"gravity": 20},
    {"length": 1.3},
    {"masspole": 0.5},
    {"masscart": 3.0},
    {"masspole": 0.5, "total_mass": 1.5, "polemass_length": 0.25},
    {"force_mag": np.float64(4.5)},
    {"tau": 0.005},
    {"tau": np.float32(0.03)},
    {"kinematics_integrator": "semi-implicit euler"},
    {"x_threshold": 0.1},
    {"theta_threshold_radians": 7.0, "x_threshold": np.inf},
]


def assert_same(actual, expected):
    """Assert recursively that the types, dtypes, shapes and bits are equal."""
    assert type(actual) is type(expected)
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys()
        for key in actual.keys() - {"t"}:  # An episode's duration in seconds.
            assert_same(actual[key], expected[key])
    elif isinstance(actual, tuple | list) or (isinstance(actual, np.ndarray) and actual.dtype == object):
        for elements in zip(actual, expected, strict=True):
            assert_same(*elements)
    elif isinstance(actual, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes(), (actual, expected)
    else:
        assert actual == expected


def set_attributes(envs, **attributes):
    for env in envs:
        for name, value in attributes.items():
            setattr(env.unwrapped, name, copy.deepcopy(value))


def select_balancing_action(observation):
    return (3 * observation[..., 2] + observation[..., 3] > 0).astype(np.int64)
