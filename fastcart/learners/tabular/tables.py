"""Compiled passes over tables: initial values, pages and greedy policies.

A short run visits little of a large table, so such passes could take longer than its episodes. A *paged* table gets
memory and initial values one page at a time, when a lane first observes a state in it. A *segment* is a page, or the
whole of a table that is not paged.
"""

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from fastcart.kernels.compiler import inline_function, kernel
from fastcart.kernels.rl.exploration import select_greedy_action
from fastcart.kernels.rng import draw_uniform
from fastcart.kernels.simd import Ints, LaneSlice, find_lowest_bit, get_lane_bits, prefetch
from fastcart.learners.runs import Record
from fastcart.learners.tabular.layout import NO_INDEX, ONE, Lanes, Tables
from fastcart.learners.tabular.skip_ahead import seek_state
from fastcart.learners.tabular.slots import unfold_position

PAGE_BITS = 3
PAGE_SLOTS = 2**PAGE_BITS
MAX_PREFETCHED_STATES = 512
# The bits of a behavior code. Bit 0 is unused, because LLVM would test it lane by lane.
PREFERS_RIGHT, TIED, STALE, VISITED_LEFT, VISITED_RIGHT = 2, 4, 8, 16, 32


@inline_function
def set_behavior(
    codes: NDArray[np.uint8], preferences: NDArray[np.float64], slot: uint64, q: NDArray[np.float64]
) -> None:
    """Make Monte Carlo act on the slot's current values, and clear the slot's other flags."""
    q_left, q_right = q[slot + slot], q[slot + slot + ONE]
    codes[slot] = PREFERS_RIGHT * select_greedy_action(q_left, q_right) + TIED * (q_left == q_right)
    if len(preferences):
        preferences[slot] = q_left - q_right


@inline_function
def _count_slots(table: Record, mirror: bool) -> int:
    return int(table.state_count + (table.state_count & mirror))


@inline_function
def _initialize_slots(tables: Tables, table: Record, first_slot: Ints, first_position: Ints, count: int) -> None:
    """Give initial values to `count` slots, which hold the table's states from `first_position`."""
    q, stream, low, high = tables.q, table.init_rng, table.initial_low, table.initial_high
    rng_high, rng_low = stream[0], stream[1]
    last_position = _count_slots(table, tables.mirror) - 1
    for offset in range(count):
        position = min(first_position + offset, last_position)  # The end of the last page repeats the last state.
        state_index = unfold_position(position, table.state_count - 1) if tables.mirror else position
        q_left = q_right = low
        if len(tables.initial_q):
            q_left, q_right = tables.initial_q[2 * state_index], tables.initial_q[2 * state_index + 1]
        elif low < high:
            seek_state(stream, rng_high, rng_low, state_index, tables.jumps)
            q_left = draw_uniform(stream, low, high, tables.fused_uniform)
            q_right = draw_uniform(stream, low, high, tables.fused_uniform)
        slot = uint64(first_slot + offset)
        for left_index in (slot + slot, slot + slot + uint64(tables.second_table_offset)):
            q[left_index], q[left_index + ONE] = q_left, q_right
            if len(tables.update_counts):
                tables.update_counts[left_index] = tables.update_counts[left_index + ONE] = 0.0
        tables.policies[slot] = select_greedy_action(q_left, q_right)
        if len(tables.checkpoints):
            tables.checkpoints[slot], tables.visited[slot] = tables.policies[slot], False
        if len(tables.behavior_codes):
            set_behavior(tables.behavior_codes, tables.preferences, slot, q)
    stream[0], stream[1] = rng_high, rng_low


@inline_function
def _allocate_page(tables: Tables, table_index: Ints, virtual_slot: Ints) -> int:
    """Allocate and initialize the page that holds a virtual slot, and return its first slot."""
    table, page = tables.records[table_index], tables.page_owners[0]
    tables.page_owners[0], tables.page_owners[page] = page + 1, table_index
    first_slot = tables.page_table[virtual_slot >> PAGE_BITS] = page << PAGE_BITS
    _initialize_slots(tables, table, first_slot, (virtual_slot & -PAGE_SLOTS) - table.offset, PAGE_SLOTS)
    return int(first_slot)


@kernel
def initialize_tables(tables: Tables) -> None:
    """Give each table its initial values or, if tables are paged, its first page, which has the middle state."""
    for table_index in range(len(tables.records)):
        table = tables.records[table_index]
        if len(tables.page_table):
            first_slot = _allocate_page(tables, table_index, np.int64(table.offset))
            table.middle_slot = NO_INDEX if table.middle_slot == NO_INDEX else first_slot
        else:
            _initialize_slots(tables, table, np.int64(table.offset), np.int64(0), _count_slots(table, tables.mirror))


@inline_function
def prefetch_table(q: NDArray[np.float64], table: Record) -> None:
    """Start loading a small table into the cache. Otherwise each first visit to a cache line stalls all lanes."""
    if table.state_count <= MAX_PREFETCHED_STATES:
        for slot in range(table.offset, table.offset + table.state_count, 4):
            prefetch(q, 2 * slot)


@inline_function
def translate_slots(lanes: Lanes, i: LaneSlice, page_table: NDArray[np.int32]) -> Ints:
    """Replace virtual slots with physical ones. Return a bit for each lane whose page is not allocated yet."""
    virtual_slot = lanes.slot[i]
    first_slot = page_table[virtual_slot >> PAGE_BITS]
    slot = first_slot + (virtual_slot & (PAGE_SLOTS - 1))
    lanes.virtual_slot[i], lanes.slot[i], lanes.left_index[i] = virtual_slot, slot, slot << 1
    return get_lane_bits(first_slot == 0, i)


@inline_function
def allocate_missing_pages(lanes: Lanes, lane_mask: uint64, tables: Tables) -> None:
    """Complete `translate_slots` for the lanes in `lane_mask`."""
    while lane_mask:
        lane = find_lowest_bit(lane_mask)
        lane_mask &= lane_mask - ONE
        virtual_slot = np.int64(lanes.virtual_slot[lane])
        first_slot = tables.page_table[virtual_slot >> PAGE_BITS]  # In an evaluation, lanes share a table.
        if not first_slot:
            first_slot = _allocate_page(tables, np.int64(lanes.table_index[lane]), virtual_slot)
        lanes.slot[lane] += first_slot
        lanes.left_index[lane] = 2 * lanes.slot[lane]


@inline_function
def _count_segments(tables: Tables) -> int:
    return int(tables.page_owners[0] - 1 if len(tables.page_owners) else len(tables.records))


@inline_function
def _get_segment(tables: Tables, segment: int) -> tuple[Ints, uint64, uint64]:
    """Return the index of a segment's table, and its range of slots. Segments are numbered in memory order."""
    if len(tables.page_owners):
        first_slot = (segment + 1) << PAGE_BITS
        return np.int64(tables.page_owners[segment + 1]), uint64(first_slot), uint64(first_slot + PAGE_SLOTS)
    table = tables.records[segment]
    return segment, uint64(table.offset), uint64(table.offset + _count_slots(table, tables.mirror))


@kernel
def update_policies(tables: Tables, is_selected: NDArray[np.bool_]) -> None:
    """Compute the greedy actions in the selected tables, and the `is_finite` and `visited_count` of their records."""
    q, policies, offset = tables.q, tables.policies, uint64(tables.second_table_offset)
    for table_index in range(len(is_selected)):
        if is_selected[table_index]:
            tables.records[table_index].is_finite, tables.records[table_index].visited_count = True, 0
    for segment in range(_count_segments(tables)):
        table_index, start, stop = _get_segment(tables, segment)
        if not is_selected[table_index]:
            continue
        is_finite, visited_count = True, 0
        for slot in range(start, stop):
            q_left, q_right = q[slot + slot], q[slot + slot + ONE]
            if offset:
                q_left = 0.5 * (q_left + q[offset + slot + slot])
                q_right = 0.5 * (q_right + q[offset + slot + slot + ONE])
            policies[slot] = select_greedy_action(q_left, q_right)
            is_finite &= (abs(q_left) < np.inf) & (abs(q_right) < np.inf)
        if len(tables.visited):
            for slot in range(start, stop):
                visited_count += tables.visited[slot]
        tables.records[table_index].is_finite &= is_finite
        tables.records[table_index].visited_count += visited_count


@kernel
def copy_policies(
    tables: Tables, is_selected: NDArray[np.bool_], source: NDArray[np.uint8], target: NDArray[np.uint8]
) -> None:
    """Copy the slots of the selected tables between `policies` and `checkpoints`."""
    for segment in range(_count_segments(tables)):
        table_index, start, stop = _get_segment(tables, segment)
        if is_selected[table_index]:
            for slot in range(start, stop):
                target[slot] = source[slot]
