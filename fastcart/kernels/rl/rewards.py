"""Rewards: the selection by how a step ended, and the interpreter of reward programs.

A program is data (see `fastcart.config.expressions`), so no expression needs a compile. On a slice of lanes, the
dispatch of an instruction is shared by all of them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels import opcodes
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.simd import Ints, Mask, Reals, convert, where

ALL_INPUTS = 2**opcodes.STEP_REWARD - 1  # a bit for each input register


@inline_function
def select_by_outcome(terminated: Mask, truncated: Mask, on_fall: Reals, on_limit: Reals, otherwise: Reals) -> Reals:
    """Select a step's reward, discount or step size. A fall on the last step counts as a fall."""
    return where(terminated, on_fall, where(truncated, on_limit, otherwise))


@inline_function
def apply_operation(opcode: int, a: Reals, b: Reals, c: Reals) -> Reals:
    """Return the result of one instruction. A comparison gives 1 or 0, and any value but 0 counts as true."""
    if opcode == opcodes.MULTIPLY:
        return a * b
    if opcode == opcodes.ADD:
        return a + b
    if opcode == opcodes.SUBTRACT:
        return a - b
    if opcode == opcodes.DIVIDE:
        return a / b
    if opcode == opcodes.ABSOLUTE:
        return abs(a)
    if opcode == opcodes.NEGATE:
        return -a
    if opcode == opcodes.LESS:
        return where(a < b, 1.0, 0.0)
    if opcode == opcodes.LESS_EQUAL:
        return where(a <= b, 1.0, 0.0)
    if opcode == opcodes.EQUAL:
        return where(a == b, 1.0, 0.0)
    if opcode == opcodes.NOT_EQUAL:
        return where(a == b, 0.0, 1.0)
    return where(a == 0.0, c, b)


@inline_function
def store_reward_inputs(
    registers: NDArray[np.float64], i: Any, state: Any, action: Mask, step: Ints, input_mask: int
) -> None:
    """Set each input register whose bit is in `input_mask`."""
    for axis in range(4):
        if input_mask & (1 << axis):
            registers[axis][i] = convert(convert(state[axis], np.float32), np.float64)
    if input_mask & (1 << opcodes.ACTION):
        registers[opcodes.ACTION][i] = where(action, 1.0, 0.0)
    if input_mask & (1 << opcodes.STEP):
        registers[opcodes.STEP][i] = convert(step, np.float64)


@inline_function
def execute_instructions(instructions: NDArray[np.int32], registers: NDArray[np.float64], i: Any) -> None:
    result = registers[0][i]
    for k in range(len(instructions)):
        target, a, b, c = instructions[k, 1], instructions[k, 2], instructions[k, 3], instructions[k, 4]
        if a != opcodes.ACCUMULATOR:
            result = registers[np.uint32(a)][i]
        result = apply_operation(instructions[k, 0], result, registers[np.uint32(b)][i], registers[np.uint32(c)][i])
        if target != opcodes.ACCUMULATOR:
            registers[np.uint32(target)][i] = result


@inline_function
def run_reward_program(
    instructions: NDArray[np.int32], registers: NDArray[np.float64], i: Any, state: Any, action: Mask, step: Ints
) -> None:
    """Compute the three reward registers of lane or lane slice `i`. `registers` is indexed by register, then lane.

    `state` is the state after the step, and `step` is 1 on an episode's first step.
    """
    store_reward_inputs(registers, i, state, action, step, ALL_INPUTS)
    execute_instructions(instructions, registers, i)


@inline_function
def read_reward(registers: NDArray[np.float64], i: Any, terminated: Mask, truncated: Mask) -> Reals:
    """Return the step's reward from the registers. Numeric rewards are there without `run_reward_program`."""
    fall_reward, limit_reward = registers[opcodes.FALL_REWARD][i], registers[opcodes.LIMIT_REWARD][i]
    return select_by_outcome(terminated, truncated, fall_reward, limit_reward, registers[opcodes.STEP_REWARD][i])
