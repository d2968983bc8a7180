"""Random streams: NumPy's `SeedSequence` and PCG64 bit for bit, and xoshiro128++ for exploration.

Seeding here takes nanoseconds, where NumPy takes microseconds and holds the GIL.
"""

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function, kernel
from fastcart.kernels.simd import Ints, Reals, convert, fma, multiply_high

# A PCG64 stream is four words: the high and low halves of its state, then those of its increment.
type Stream = NDArray[np.uint64]

MULTIPLIER_HIGH, MULTIPLIER_LOW = uint64(0x2360ED051FC65DA4), uint64(0x4385DF649FCCF645)
NO_KEY = -1


@inline_function
def advance_pcg64(stream: Stream) -> None:
    """Advance a stream in place: `state = state * multiplier + increment`, modulo 2**128."""
    high, low = stream[0], stream[1]
    stream[1] = low * MULTIPLIER_LOW + stream[3]
    product = multiply_high(low, MULTIPLIER_LOW) + low * MULTIPLIER_HIGH + high * MULTIPLIER_LOW
    stream[0] = product + stream[2] + uint64(stream[1] < stream[3])


@inline_function
def draw_unit(stream: Stream) -> float:
    """Return the next value of `numpy.random.Generator.random()`."""
    advance_pcg64(stream)
    folded, rotation = stream[0] ^ stream[1], stream[0] >> uint64(58)
    bits = (folded >> rotation) | (folded << ((uint64(64) - rotation) & uint64(63)))
    return np.float64(np.int64(bits >> uint64(11))) * 2.0**-53


@inline_function
def scale_unit(unit: Reals, low: Reals, high: Reals, fused: bool) -> Reals:
    """Map `unit` from [0, 1) to [low, high), with one rounding if `fused` and otherwise with two."""
    return fma(high - low, unit, low) if fused else (high - low) * unit + low


@inline_function
def draw_uniform(stream: Stream, low: float, high: float, fused: bool = False) -> float:
    """Return the next value of `Generator.uniform(low, high)`, given `fused=is_numpy_uniform_fused()`."""
    return scale_unit(draw_unit(stream), low, high, fused)  # type: ignore[no-any-return]


@inline_function
def draw_start_state(stream: Stream, low: float, high: float, fused: bool) -> tuple[float, float, float, float]:
    """Return the next four values of `draw_uniform`, as Gymnasium's `reset` does."""
    x = draw_uniform(stream, low, high, fused)
    x_dot = draw_uniform(stream, low, high, fused)
    theta = draw_uniform(stream, low, high, fused)
    return x, x_dot, theta, draw_uniform(stream, low, high, fused)


@inline_function
def advance_xoshiro(s0: Ints, s1: Ints, s2: Ints, s3: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Return 32 random bits and the next four uint32 state words (xoshiro128++; Blackman and Vigna, 2021)."""
    # Numba widens scalar uint32 arithmetic to 64 bits, so each result is truncated. NumPy warns when a scalar sum
    # overflows, so each sum is widened first. LLVM removes both conversions.
    total = convert(convert(s0, uint64) + convert(s3, uint64), uint32)
    bits = convert(convert((total << 7) | (total >> 25), uint64) + convert(s0, uint64), uint32)
    mixed2, mixed3 = s2 ^ s0, s3 ^ s1
    return (
        bits,
        convert(s0 ^ mixed3, uint32),
        convert(s1 ^ mixed2, uint32),
        convert(mixed2 ^ (s1 << 9), uint32),
        convert((mixed3 << 11) | (mixed3 >> 21), uint32),
    )


@inline_function
def _hash_word(word: Ints, key: Ints, multiplier: int) -> tuple[Ints, Ints]:
    next_key = uint32(key * uint32(multiplier))
    word = uint32(uint32(word ^ key) * next_key)
    return uint32(word ^ (word >> uint32(16))), next_key


@inline_function
def fill_seed_words(seed: int, spawn_key: int, words: NDArray[np.uint32]) -> None:
    """Write `SeedSequence(seed, spawn_key=(spawn_key,)).generate_state(8)` to `words`."""
    key = uint32(0x43B0D7E5)
    for index in range(4):  # The first four words serve as the entropy pool.
        words[index], key = _hash_word(uint32(seed >> (32 * index) if index < 2 else 0), key, 0x931E8875)
    for source in range(4 if spawn_key == NO_KEY else 5):
        for index in range(4):
            if index != source:
                word, key = _hash_word(words[source] if source < 4 else uint32(spawn_key), key, 0x931E8875)
                word = uint32(uint32(0xCA01F9DD) * words[index] - uint32(0x4973F715) * word)
                words[index] = word ^ (word >> uint32(16))
    key = uint32(0x8B51F9DD)
    for index in range(4):
        words[4 + index] = words[index]
    for index in range(8):
        words[index], key = _hash_word(words[index], key, 0x58F38DED)


@inline_function
def initialize_stream(stream: Stream) -> None:
    """Turn four uint64 seed words into the initial state of PCG64, in place."""
    one = uint64(1)
    stream[2], stream[3] = (stream[2] << one) | (stream[3] >> uint64(63)), (stream[3] << one) | one
    stream[1] += stream[3]
    stream[0] += stream[2] + uint64(stream[1] < stream[3])
    advance_pcg64(stream)


@kernel
def _fill_all_seed_words(seeds: NDArray[np.int64], spawn_key: int, words: NDArray[np.uint32]) -> None:
    for index in range(len(seeds)):
        fill_seed_words(seeds[index], spawn_key, words[index])


@kernel
def _initialize_all_streams(streams: Stream) -> None:
    for index in range(len(streams)):
        initialize_stream(streams[index])


def generate_seed_words(seeds: NDArray[np.int64], spawn_key: int = NO_KEY) -> NDArray[np.uint32]:
    """Return `SeedSequence(seed, spawn_key=(spawn_key,)).generate_state(8)` for each seed."""
    words = np.empty((len(seeds), 8), np.uint32)
    _fill_all_seed_words(np.array(seeds, np.int64), int(spawn_key), words)
    return words


def create_streams(seeds: NDArray[np.int64], spawn_key: int = NO_KEY) -> Stream:
    """Return the stream of `default_rng(SeedSequence(seed, spawn_key=(spawn_key,)))` for each seed."""
    streams = generate_seed_words(seeds, spawn_key).view(np.uint64)
    _initialize_all_streams(streams)
    return streams
