"""The forward and backward passes of a multilayer perceptron, on the blocks that `layout` describes."""

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function, shared_function
from fastcart.kernels.simd import Reals, convert, fma, get_mask_bits, iter_lane_slices, where
from fastcart.learners.neural.functions import compute_tanh
from fastcart.learners.neural.layout import (
    CHUNK_SIZE,
    INPUT_ROW,
    LANE_COUNT,
    LOSS_WEIGHT_ROW,
    OBSERVATION_SIZE,
    OUTPUT_ROW,
    UNIT_ENTRY,
    UNIT_SLICE_WIDTH,
    Floats,
    Network,
)
from fastcart.learners.neural.products import accumulate_weight_gradients, multiply_by_transpose, multiply_by_weights
from fastcart.learners.neural.tiles import get_row, limit_code_size, multiply_single_sample


@inline_function
def _compute_relu(value: Reals) -> Reals:
    return value * (value > 0.0)  # A `where` in place compiles to `vmaskmovps`, which is slow on AMD Zen 3.


@shared_function
def run_forward(network: Network, parameters: Floats, block_count: int) -> None:
    """Compute the hidden rows and the output rows of the first `block_count` blocks from their input rows."""
    limit_code_size()
    blocks, unit_lists, stride = network.blocks, network.unit_lists, network.block_row_count
    for index in range(len(network.layers)):
        layer = network.layers[index]
        multiply_by_weights(network, parameters, layer, layer.input_row, layer.output_row, block_count)
        if index + 1 == len(network.layers):
            break
        if network.uses_tanh:
            for block in range(block_count):
                for unit in range(layer.output_count):
                    row = get_row(block * stride + layer.output_row + unit)
                    blocks[row] = compute_tanh(blocks[row])
        else:
            active_count = 0
            for unit in range(layer.output_count):
                active_lanes = np.uint64(0)
                for block in range(block_count):
                    row = get_row(block * stride + layer.output_row + unit)
                    active_lanes |= get_mask_bits(blocks[row] > 0.0)
                    blocks[row] = _compute_relu(blocks[row])
                unit_lists[layer.active_outputs + UNIT_ENTRY + active_count] = unit
                active_count += active_lanes != 0
            unit_lists[layer.active_outputs] = active_count


@inline_function
def run_single_forward(
    network: Network, parameters: Floats, state: NDArray[np.float64], values: Floats
) -> tuple[float, float]:
    """Return the network's two outputs for one state. `values` is scratch memory, by layer and unit.

    The lanes hold units instead of samples, and the bits are those of `run_forward`. The last slice of a layer reads
    past its weights, so at least `UNIT_SLICE_WIDTH` elements must follow the network in `parameters`.
    """
    unit_lists = network.unit_lists
    for axis in range(OBSERVATION_SIZE):
        values[0, axis] = state[axis]
    for index in range(len(network.layers)):
        layer, inputs, outputs = network.layers[index], values[index], values[index + 1]
        term_start, term_count = layer.active_inputs + UNIT_ENTRY, layer.input_count
        if index > 0 and network.uses_tanh:
            for lanes in iter_lane_slices(layer.input_count, LANE_COUNT):
                inputs[lanes] = compute_tanh(inputs[lanes])
        elif index > 0:  # The list of active inputs applies the ReLU.
            term_count = 0
            for k in range(layer.input_count):
                unit_lists[np.uint64(term_start + term_count)] = k
                term_count += inputs[k] > 0.0
        matrix, terms = (layer.weight_offset, layer.weight_stride), (term_start, term_count)
        if layer.output_count <= LANE_COUNT:
            outputs[get_row(0)] = multiply_single_sample(parameters, matrix, inputs, unit_lists, terms, get_row(0))
        else:
            for units in iter_lane_slices(layer.output_count, UNIT_SLICE_WIDTH):
                outputs[units] = multiply_single_sample(parameters, matrix, inputs, unit_lists, terms, units)
    return values[len(network.layers), 0], values[len(network.layers), 1]


@shared_function
def run_backward(network: Network, parameters: Floats, gradients: Floats, block_count: int) -> None:
    """Add to `gradients` those of the loss whose derivatives are in the output delta rows, after `run_forward`."""
    limit_code_size()
    blocks, unit_lists, stride = network.blocks, network.unit_lists, network.block_row_count
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        accumulate_weight_gradients(network, gradients, layer, block_count)
        if index == 0:
            break

        delta_row = network.layers[index - 1].delta_row
        multiply_by_transpose(network, parameters, layer, layer.delta_row, delta_row, block_count)
        for block in range(block_count):
            for position in range(unit_lists[layer.active_inputs]):
                unit = unit_lists[np.uint64(layer.active_inputs + UNIT_ENTRY + position)]
                value = blocks[get_row(block * stride + layer.input_row + unit)]
                row = get_row(block * stride + delta_row + unit)
                slope = fma(-value, value, 1.0) if network.uses_tanh else convert(value > 0.0, np.float32)
                blocks[row] = where(slope == 0.0, 0.0, blocks[row] * slope)  # An infinite delta would give NaN.


@inline_function
def get_lane_index(network: Network, row: int, sample: int) -> np.uint64:
    """Return the index in `network.blocks` of one sample's value in a row."""
    # Numba checks a signed index for wraparound on every access.
    block, lane = sample // LANE_COUNT, sample & (LANE_COUNT - 1)
    return np.uint64((block * network.block_row_count + row) * LANE_COUNT + lane)


@shared_function
def load_chunk(
    network: Network, samples: Floats, first_column: int, column_count: int, indices: NDArray[np.int32], start: int
) -> int:
    """Load the chunk of a minibatch that begins at `indices[start]`, and return its number of blocks.

    `column_count` columns of `samples`, from `first_column` on, are copied to the rows from `INPUT_ROW` on.
    """
    limit_code_size()
    count = min(CHUNK_SIZE, len(indices) - start)
    block_count = (count + LANE_COUNT - 1) // LANE_COUNT
    blocks, loss_weight = network.blocks, 1.0 / len(indices)
    for lane in range(block_count * LANE_COUNT):
        # Unused lanes repeat the last sample: stale values could be infinite, which a weight of 0.0 does not cancel.
        sample = samples[np.uint64(indices[np.uint64(start + (lane if lane < count else count - 1))])]
        for column in range(column_count):
            blocks[get_lane_index(network, INPUT_ROW + column, lane)] = sample[np.uint64(first_column + column)]
        blocks[get_lane_index(network, LOSS_WEIGHT_ROW, lane)] = loss_weight if lane < count else 0.0
    return block_count


@inline_function
def compute_outputs(
    network: Network, parameters: Floats, samples: Floats, column: int, indices: NDArray[np.int32], outputs: Floats
) -> None:
    """Set `outputs[i]` to the network's outputs for the observation that starts at `samples[indices[i], column]`."""
    for start in range(0, len(indices), CHUNK_SIZE):
        run_forward(network, parameters, load_chunk(network, samples, column, OBSERVATION_SIZE, indices, start))
        for lane in range(min(CHUNK_SIZE, len(indices) - start)):
            outputs[start + lane, 0] = network.blocks[get_lane_index(network, OUTPUT_ROW, lane)]
            outputs[start + lane, 1] = network.blocks[get_lane_index(network, OUTPUT_ROW + 1, lane)]
