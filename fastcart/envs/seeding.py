"""One stream of start states per sub-environment, as in Gymnasium's `SyncVectorEnv`."""

from collections.abc import Sequence

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import ArrayLike, NDArray

from fastcart.kernels.cartpole.vector_env import draw_start_states
from fastcart.kernels.rng import Stream, create_streams
from fastcart.utils import platform
from fastcart.utils.validation import MAX_SEED

WORD_RANGE = 2**64


def create_env_streams(seeds: Sequence[int]) -> Stream:
    """Return the stream that `env.reset(seed=seed)` starts, for each seed. An invalid seed raises Gymnasium's error."""
    is_int64 = np.array([type(seed) is int and 0 <= seed <= MAX_SEED for seed in seeds], np.bool_)
    streams = create_streams(
        np.array([seed if is_valid else 0 for seed, is_valid in zip(seeds, is_int64, strict=True)])
    )
    for index in np.flatnonzero(~is_int64).tolist():
        state = seeding.np_random(seeds[index])[0].bit_generator.state["state"]
        streams[index] = (*divmod(state["state"], WORD_RANGE), *divmod(state["inc"], WORD_RANGE))
    return streams


def create_generator(stream: Stream) -> np.random.Generator:
    """Return a NumPy generator that continues `stream`."""
    state_high, state_low, increment_high, increment_low = stream.tolist()
    bit_generator = np.random.PCG64()
    state = {"state": state_high * WORD_RANGE + state_low, "inc": increment_high * WORD_RANGE + increment_low}
    bit_generator.state = bit_generator.state | {"state": state}  # type: ignore[assignment]
    return np.random.Generator(bit_generator)


def draw_from_streams(
    streams: Stream, env_indices: NDArray[np.intp], low: ArrayLike, high: ArrayLike
) -> NDArray[np.float64]:
    """Advance the streams at `env_indices`, and return their start states as columns. The bounds are broadcast."""
    selected_streams, shape = streams[env_indices], (4, len(env_indices))
    bounds, states = np.empty((2, *shape)), np.empty(shape)
    bounds[0], bounds[1] = low, high
    draw_start_states(selected_streams, bounds, platform.is_numpy_uniform_fused(), states)
    streams[env_indices] = selected_streams
    return states
