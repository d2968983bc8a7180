"""The memory layout of a network: its parameter vector, and the blocks that hold a minibatch.

A *row* is `LANE_COUNT` float32 values, one per sample, and is the unit of all vector arithmetic. A *block* holds every
row of `LANE_COUNT` samples: inputs, outputs, hidden activations and their deltas (derivatives of the loss with respect
to the pre-activations). A layer's inputs are preceded by a row of 1.0, and its weight matrix by its bias.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcart.utils.memory import allocate_aligned

type Floats = NDArray[np.float32]

LANE_COUNT = 16  # Part of the definition of a gradient's summation order, so it does not depend on the CPU.
CHUNK_SIZE = 128  # samples per pass; a larger minibatch accumulates the gradients of several chunks
UNIT_SLICE_WIDTH = 64  # units that the forward pass of a single sample computes at once
COLUMN_ALIGNMENT = 4  # Weight matrices are padded to a multiple of this many columns, which stay 0.0.
OBSERVATION_SIZE, ACTION_COUNT = 4, 2

# The columns of a sample, which fill one cache line. A loss reads those before REWARD.
OBSERVATION, ACTION, TARGET, PROBABILITY, ADVANTAGE, VALUE, REWARD, DISCOUNT, DONE, NEXT_OBSERVATION = 0, *range(4, 13)
SAMPLE_SIZE = NEXT_OBSERVATION + OBSERVATION_SIZE

# The rows at the start of each block. Row 0 is the constant 1.0.
INPUT_ROW = 1  # Column `c` of a sample is loaded into row `INPUT_ROW + c`.
LOSS_WEIGHT_ROW = INPUT_ROW + REWARD  # 1 / batch size, or 0.0 in the lanes past the last sample
OUTPUT_ROW = LOSS_WEIGHT_ROW + 1  # one row per action; a critic uses the first
OUTPUT_DELTA_ROW = OUTPUT_ROW + ACTION_COUNT
HEADER_ROW_COUNT = OUTPUT_DELTA_ROW + ACTION_COUNT

# A list in `Network.unit_lists` is its number of units, then -1, which indexes the bias, then the units' indices.
BIAS_ENTRY, UNIT_ENTRY = 1, 2
LIST_PADDING = 8  # A tile at the end of a list reads further entries. They are valid indices, so that is harmless.

LAYER = np.dtype(
    [
        ("input_row", np.int64),  # The row before it is the constant 1.0.
        ("input_count", np.int64),
        ("output_row", np.int64),
        ("output_count", np.int64),
        ("delta_row", np.int64),  # follows the output rows, so a forward pass may write padded units here
        ("weight_offset", np.int64),  # of an `input_count` x `weight_stride` matrix. The row before it is the bias.
        ("weight_stride", np.int64),
        # The offsets of two lists of units, which omit the ReLUs that are 0.0 for every sample of the chunk.
        ("active_outputs", np.int64),
        ("active_inputs", np.int64),
    ]
)


class Network(NamedTuple):
    """An architecture and its scratch memory. The parameters are passed separately, so that runs can share this."""

    layers: Any  # a `LAYER` record per linear layer
    blocks: Floats
    unit_lists: NDArray[np.int64]
    block_row_count: int
    parameter_count: int  # includes padding, and is a multiple of `LANE_COUNT`
    uses_tanh: bool  # ReLU if false


def round_up(value: int, multiple: int) -> int:
    """Return the least multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


def allocate_floats(*shape: int) -> Floats:
    """Return zeros that start on a cache line, so that no row spans two lines."""
    return allocate_aligned(shape, np.float32)


@functools.lru_cache(maxsize=256)
def plan_network(net_arch: tuple[int, ...], activation_fn: str) -> Network:
    """Return the layout of a network with hidden layers of sizes `net_arch`, without scratch memory."""
    layers, unit_lists = np.zeros(len(net_arch) + 1, LAYER), list[int]()

    def append_unit_list(unit_count: int) -> int:
        start = len(unit_lists)
        unit_lists.extend([unit_count, -1, *range(unit_count), *[0] * LIST_PADDING])
        return start

    input_row, active_units, free_row, offset = INPUT_ROW, append_unit_list(OBSERVATION_SIZE), HEADER_ROW_COUNT, 0
    for index, (fan_in, fan_out) in enumerate(itertools.pairwise((OBSERVATION_SIZE, *net_arch, ACTION_COUNT))):
        layer, stride = layers[index], round_up(fan_out, COLUMN_ALIGNMENT)
        layer["input_row"], layer["input_count"], layer["output_count"] = input_row, fan_in, fan_out
        layer["weight_offset"], layer["weight_stride"] = offset + stride, stride
        offset += (1 + fan_in) * stride
        layer["active_inputs"] = active_units
        layer["active_outputs"] = active_units = append_unit_list(fan_out)
        if index == len(net_arch):
            layer["output_row"], layer["delta_row"] = OUTPUT_ROW, OUTPUT_DELTA_ROW
        else:
            layer["output_row"] = input_row = free_row + 1
            layer["delta_row"], free_row = input_row + fan_out, input_row + fan_out + stride
    return Network(
        layers=layers,
        blocks=np.empty(0, np.float32),
        unit_lists=np.array(unit_lists, np.int64),
        block_row_count=free_row | 1,  # An odd number of cache lines avoids set conflicts between blocks.
        parameter_count=max(round_up(offset, LANE_COUNT), UNIT_SLICE_WIDTH),
        uses_tanh=activation_fn == "tanh",
    )


def create_network(net_arch: tuple[int, ...], activation_fn: str) -> Network:
    """Return a network with scratch memory for one chunk. It must be used by one thread at a time."""
    network = plan_network(net_arch, activation_fn)
    blocks = allocate_floats(CHUNK_SIZE // LANE_COUNT, network.block_row_count, LANE_COUNT)
    blocks[:, network.layers["input_row"] - 1] = 1.0
    return network._replace(blocks=blocks.ravel(), unit_lists=network.unit_lists.copy())


def iter_named_parameters(network: Network, parameters: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield views of a parameter vector, with the names and shapes that `torch.nn.Sequential` gives them."""
    for index, layer in enumerate(network.layers):
        row_count, stride = 1 + layer["input_count"], layer["weight_stride"]
        matrix = parameters[layer["weight_offset"] - stride :][: row_count * stride].reshape(row_count, stride)
        matrix = matrix[:, : layer["output_count"]]
        yield f"{2 * index}.weight", matrix[1:].T
        yield f"{2 * index}.bias", matrix[0]


def compute_work_budget(network: Network) -> int:
    """Return how many passes of one block through the network take some tens of milliseconds."""
    return 1 + 150_000_000 // (network.parameter_count + 500)
