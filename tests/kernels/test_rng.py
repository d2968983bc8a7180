import itertools
import math

import numba
import numpy as np
import pytest

from fastcart.kernels.rng import advance_xoshiro, create_streams, draw_start_state, draw_uniform
from fastcart.kernels.simd import iter_lane_slices
from fastcart.utils.platform import is_numpy_uniform_fused
from tests import reference

SEEDS = np.array([0, 1, 2**32 - 1, 2**32, 2**63 - 1, *np.random.default_rng(0).integers(2**63, size=200)])


@numba.njit
def draw_samples(stream, low, high, count, fused=False):
    return np.array([draw_uniform(stream, low, high, fused) for _ in range(count)])


@pytest.mark.parametrize("key", [(), (0,), (1,), (2,), (3,)])
@pytest.mark.parametrize(("low", "high"), [(-0.05, 0.05), (0.3, 1e9), (2.0, 2.0)])
def test_streams_equal_numpys(key, low, high):
    for seed, stream in zip(SEEDS.tolist(), create_streams(SEEDS, *key), strict=True):
        expected = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key)).uniform(low, high, 50)
        assert draw_samples(stream, low, high, 50, is_numpy_uniform_fused()).tolist() == expected.tolist()


def test_a_stream_resumes_where_it_stopped():
    (stream,) = create_streams(np.array([9]))
    samples = np.concatenate([draw_samples(stream, 0.0, 1.0, count) for count in (1, 7, 100_000)])
    assert samples.tolist() == np.random.default_rng(9).random(100_008).tolist()


def test_no_two_seeds_or_purposes_share_a_stream():
    streams = np.concatenate([create_streams(SEEDS, *key) for key in [(), (0,), (1,), (2,), (3,)]])
    assert len(np.unique(streams, axis=0)) == 5 * len(SEEDS)


def test_the_reference_gives_the_known_xoshiro128_plus_plus_sequence():
    assert list(itertools.islice(reference.iter_xoshiro([1, 2, 3, 4]), 4)) == [641, 1573767, 3222811527, 3517856514]


@pytest.mark.parametrize("fused", [False, True])
def test_start_states_round_once_only_if_fused(fused):
    (stream,), units = create_streams(np.array([3])), np.random.default_rng(3).random(40).tolist()
    rounded_once, rounded_twice = [math.fma(0.1, u, -0.05) for u in units], [-0.05 + 0.1 * u for u in units]
    assert rounded_once != rounded_twice
    with np.errstate(over="ignore"):
        first_state = draw_start_state(stream, -0.05, 0.05, fused)
    actual = [*first_state, *draw_samples(stream, -0.05, 0.05, 36, fused)]
    assert actual == (rounded_once if fused else rounded_twice)


def fill_scalar_bits(words, bits):
    for lane in range(words.shape[1]):
        s0, s1, s2, s3 = words[0, lane], words[1, lane], words[2, lane], words[3, lane]
        for index in range(len(bits)):
            bits[index, lane], s0, s1, s2, s3 = advance_xoshiro(s0, s1, s2, s3)


@numba.njit
def fill_vector_bits(words, bits):
    for lanes in iter_lane_slices(words.shape[1], 8):
        s0, s1, s2, s3 = words[0][lanes], words[1][lanes], words[2][lanes], words[3][lanes]
        for index in range(len(bits)):
            bits[index][lanes], s0, s1, s2, s3 = advance_xoshiro(s0, s1, s2, s3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fill_bits", [fill_scalar_bits, numba.njit(fill_scalar_bits), fill_vector_bits])
def test_xoshiro_equals_the_reference_in_python_on_scalars_and_on_vectors(fill_bits):
    words, bits = np.random.default_rng(0).integers(2**32, size=(4, 8), dtype=np.uint32), np.empty((50, 8), np.int64)
    fill_bits(words, bits)
    assert bits.T.tolist() == [list(itertools.islice(reference.iter_xoshiro(state), 50)) for state in words.T.tolist()]
