"""Initial weights, from NumPy's uniform stream and exactly rounded arithmetic alone."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.config.core import Config
from fastcart.kernels.compiler import inline_function, kernel
from fastcart.kernels.rng import Stream, create_streams, draw_uniform, draw_unit
from fastcart.learners.base import Ints, SpawnKey
from fastcart.learners.neural.layout import OBSERVATION_SIZE, Floats, Network, allocate_floats
from fastcart.learners.neural.tiles import limit_code_size

HIDDEN_GAIN, POLICY_GAIN, VALUE_GAIN = math.sqrt(2), 0.01, 1.0  # of orthogonal layers


@inline_function
def _fill_uniform(weights: Floats, layer: Any, stream: Stream) -> None:
    """Draw biases, then weights, within 1 / sqrt(fan-in), as `torch.nn.Linear` does."""
    bound = 1.0 / math.sqrt(layer.input_count)
    for k in range(-1, layer.input_count):
        for unit in range(layer.output_count):
            weights[layer.weight_offset + k * layer.weight_stride + unit] = draw_uniform(stream, -bound, bound)


@inline_function
def _fill_orthogonal(weights: Floats, layer: Any, gain: float, stream: Stream, basis: NDArray[np.float64]) -> None:
    """Orthonormalize random vectors along the longer side of the matrix, by Gram-Schmidt (Saxe et al., 2014)."""
    fan_in, unit_count = layer.input_count, layer.output_count
    length = max(fan_in, unit_count)
    for vector in range(min(fan_in, unit_count)):
        for i in range(length):
            total = -6.0
            for _ in range(12):  # The sum approximates a standard normal variate, and needs no logarithm.
                total += draw_unit(stream)
            basis[vector, i] = total
        for other in range(vector + 1):
            product = 0.0
            for i in range(length):
                product += basis[vector, i] * basis[other, i]
            # Against itself, the projection step scales the vector to norm 1.
            factor = product if other < vector else 1.0 - 1.0 / math.sqrt(product)
            for i in range(length):
                basis[vector, i] -= factor * basis[other, i]
        for i in range(length):
            k, unit = (i, vector) if fan_in >= unit_count else (vector, i)
            weights[layer.weight_offset + k * layer.weight_stride + unit] = gain * basis[vector, i]


@kernel
def _initialize_layers(
    parameters: Floats, streams: Stream, layers: Any, gains: Any, basis: NDArray[np.float64]
) -> None:
    """Fill the zeroed `parameters[run]` from `streams[run]`. A layer with a gain of 0 is uniform, else orthogonal."""
    limit_code_size()
    for run in range(len(streams)):
        for index in range(len(layers)):
            if gains[index] == 0.0:
                _fill_uniform(parameters[run], layers[index], streams[run])
            else:
                _fill_orthogonal(parameters[run], layers[index], gains[index], streams[run], basis)


def create_parameters(config: Config, network: Network, seeds: Ints) -> Floats:
    """Return each seed's initial parameters: the acting network's, then the target network's or the critic's."""
    count, hidden_gains = network.parameter_count, [HIDDEN_GAIN] * len(config.net_arch)
    if config.algorithm == "dqn":
        layers, gains = network.layers, [*hidden_gains, VALUE_GAIN]
    else:
        critic_layers = network.layers.copy()
        critic_layers["weight_offset"] += count
        critic_layers["output_count"][-1] = 1
        layers = np.concatenate([network.layers, critic_layers])
        gains = [*hidden_gains, POLICY_GAIN, *hidden_gains, VALUE_GAIN]
    parameters, streams = allocate_floats(len(seeds), 2 * count), create_streams(seeds, SpawnKey.INITIALIZATION)
    basis = np.empty((max(OBSERVATION_SIZE, *config.net_arch, 0),) * 2)
    _initialize_layers(
        parameters, streams, layers, np.array(gains) if config.ortho_init else np.zeros(len(gains)), basis
    )
    if config.algorithm == "dqn":
        parameters[:, count:] = parameters[:, :count]
    return parameters
