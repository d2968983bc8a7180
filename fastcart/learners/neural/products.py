"""The three matrix products of a layer, as loops over register tiles.

Tile shapes fill the registers and do not affect results. A row takes 1 of 32 registers with AVX-512, else 2 of 16.
"""

from collections.abc import Callable
from typing import Any

from fastcart.kernels.compiler import has_avx512, inline_function
from fastcart.learners.neural.layout import BIAS_ENTRY, LANE_COUNT, UNIT_ENTRY, Floats, Network
from fastcart.learners.neural.tiles import define_gradient_tile, define_product_tile

HAS_AVX512 = has_avx512()
TWO_BLOCK_UNITS = 4 if HAS_AVX512 else 2  # Without AVX-512, this tile is for the output layer.
# Without AVX-512, passes over half a row leave registers for a tile that needs fewer loads than it has FMAs.
GRADIENT_INPUTS, GRADIENT_UNITS, GRADIENT_WIDTH = (4, 4, LANE_COUNT) if HAS_AVX512 else (2, 4, LANE_COUNT // 2)
_accumulate_full_tile = define_gradient_tile(GRADIENT_INPUTS, GRADIENT_UNITS, GRADIENT_WIDTH)
_accumulate_flat_tile = define_gradient_tile(1, GRADIENT_UNITS, LANE_COUNT)


def _define_product(is_transposed: bool) -> Callable[..., None]:
    multiply_4_blocks, multiply_2_blocks, multiply_6_units, multiply_4_units = (
        define_product_tile(*shape, is_transposed) for shape in [(4, 4), (TWO_BLOCK_UNITS, 2), (6, 1), (4, 1)]
    )

    @inline_function
    def multiply(network: Network, weights: Floats, layer: Any, source: int, target: int, block_count: int) -> None:
        """Set the rows from `target` on to the rows from `source` on times the layer's matrix, in each block."""
        blocks, indices, stride, block = network.blocks, network.unit_lists, network.block_row_count, 0
        if is_transposed:
            start, unit_count, terms = (
                layer.active_inputs + UNIT_ENTRY,
                indices[layer.active_inputs],
                layer.active_outputs,
            )
        else:
            start, unit_count, terms = 0, layer.output_count, layer.active_inputs
        matrix, end = (layer.weight_offset, layer.weight_stride), start + unit_count
        term_start, term_count = terms + UNIT_ENTRY, indices[terms]
        while block < block_count:
            rows, position = (source + block * stride, target + block * stride, stride), start
            if HAS_AVX512 and block + 4 <= block_count:
                for position in range(start, end, 4):
                    multiply_4_blocks(weights, matrix, blocks, rows, indices, (position, term_start, term_count))
                block += 4
            elif (HAS_AVX512 or (not is_transposed and unit_count <= TWO_BLOCK_UNITS)) and block + 2 <= block_count:
                for position in range(start, end, TWO_BLOCK_UNITS):
                    multiply_2_blocks(weights, matrix, blocks, rows, indices, (position, term_start, term_count))
                block += 2
            else:
                while position < end:
                    # Tiles of 6 and of 4 units cover any even number from 4 up without padding.
                    if not HAS_AVX512 and (end - position > 8 or 4 < end - position <= 6):
                        multiply_6_units(weights, matrix, blocks, rows, indices, (position, term_start, term_count))
                        position += 6
                    else:
                        multiply_4_units(weights, matrix, blocks, rows, indices, (position, term_start, term_count))
                        position += 4
                block += 1

    return multiply


multiply_by_weights = _define_product(is_transposed=False)  # from the active inputs to all outputs, with the bias
multiply_by_transpose = _define_product(is_transposed=True)  # from the active outputs to the active inputs


@inline_function
def accumulate_weight_gradients(network: Network, gradients: Floats, layer: Any, block_count: int) -> None:
    """Add the products of the layer's input rows and delta rows to `gradients`. Those of inactive units are 0.0."""
    blocks, indices = network.blocks, network.unit_lists
    matrix = layer.weight_offset, layer.weight_stride
    rows = layer.input_row, layer.delta_row, network.block_row_count, block_count
    start, unit_count = layer.active_inputs + BIAS_ENTRY, indices[layer.active_outputs]
    end = start + 1 + indices[layer.active_inputs]
    for unit in range(0, unit_count, GRADIENT_UNITS):
        position = start
        while position < end:
            lists = position, layer.active_outputs + UNIT_ENTRY + unit, unit_count - unit
            if position + GRADIENT_INPUTS <= end:
                _accumulate_full_tile(gradients, matrix, blocks, rows, indices, lists)
                position += GRADIENT_INPUTS
            else:
                _accumulate_flat_tile(gradients, matrix, blocks, rows, indices, lists)
                position += 1
