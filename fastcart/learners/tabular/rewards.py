"""Reward expressions in SIMD lanes. Numeric rewards stay in their registers, and need no stage."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastcart.kernels import opcodes
from fastcart.kernels.compiler import inline_function
from fastcart.kernels.rl.rewards import execute_instructions, read_reward, store_reward_inputs
from fastcart.kernels.simd import find_lowest_bit, get_lane_bits, iter_lane_slices
from fastcart.learners.tabular.dynamics import get_action, get_state, is_terminated, is_truncated
from fastcart.learners.tabular.layout import ONE, Lanes, TrainingBuffers


def get_input_mask(instructions: NDArray[np.int32]) -> int:
    """Return a bit for each input register that the program reads."""
    return sum(1 << register for register in range(opcodes.STEP_REWARD) if register in instructions[:, 2:])


def make_reward_stage(program_width: int, width: int) -> Callable[[Lanes, int, TrainingBuffers], None]:
    """Return the stage that computes the rewards of the last step. A wide `program_width` amortizes the dispatch."""

    @inline_function
    def compute_rewards(lanes: Lanes, lane_count: int, buffers: TrainingBuffers) -> None:
        registers, trajectory_rewards = buffers.registers, buffers.trajectory_rewards
        for i in iter_lane_slices(lane_count, width):
            state, action = get_state(lanes, i), get_action(lanes, i)
            store_reward_inputs(registers, i, state, action, lanes.steps[i], lanes.reward_input_mask)
        for j in iter_lane_slices(lane_count, program_width):
            execute_instructions(buffers.instructions, registers, j)
        if not len(trajectory_rewards) and not lanes.skips_updates:
            return  # Every reward enters an update at once, so one that is not finite shows in the table.

        diverged_mask = np.uint64(0)
        for i in iter_lane_slices(lane_count, width):
            terminated, truncated = is_terminated(lanes, i), is_truncated(lanes, i) & lanes.has_limit_rule
            reward, steps = read_reward(registers, i, terminated, truncated), lanes.steps[i]
            diverged_mask |= get_lane_bits(steps > 0, i) & ~get_lane_bits(abs(reward) < np.inf, i)
            if len(trajectory_rewards):
                trajectory_rewards[lanes.trajectory_start[i] + steps] = reward
        while diverged_mask:
            buffers.runs[lanes.run_index[find_lowest_bit(diverged_mask)]].diverged = True
            diverged_mask &= diverged_mask - ONE

    return compute_rewards
