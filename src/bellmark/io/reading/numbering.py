"""Factorizing a long column with a compiled hash table, several times faster than a join."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Indices, Integers, frozen
from bellmark.jit.decorators import lean
from bellmark.jit.prefetch import prefetch

Keys = NDArray[np.uint64]
_AHEAD = 12  # rows to prefetch
_FEW_ROWS = 100_000


def unique_inverse(numbers: Floats) -> tuple[Floats, Indices]:
    """Return the sorted distinct numbers and each row's code, without sorting a long column."""
    if len(numbers) <= _FEW_ROWS:
        distinct, ranks = np.unique(numbers, return_inverse=True)
        return distinct, ranks.astype(np.uint32)
    # Keys must differ in their low bits. The hash is invertible, so it has no collisions.
    keys = (numbers + 0.0).view(np.uint64)
    keys ^= keys >> np.uint64(32)
    keys *= np.uint64(0x9E3779B97F4A7C15)
    keys ^= keys >> np.uint64(32)
    (codes,), (first_rows,) = number_keys([keys])
    distinct, ranks = np.unique(numbers[first_rows], return_inverse=True)
    return distinct, ranks.astype(np.uint32).take(codes)


def number_combinations(columns: Sequence[Indices]) -> tuple[Indices, Indices]:
    """Return the distinct rows of these codes, by first appearance, and each row's number."""
    keys = np.zeros(len(columns[0]))
    for column in columns:
        size = float(column.max()) + 1
        if (keys.max() + 1) * size > 2**53:
            keys = unique_inverse(keys)[1].astype(float)
        keys = keys * size + column
    distinct, ranks = unique_inverse(keys)
    first = np.full(len(distinct), len(keys))
    np.minimum.at(first, ranks, np.arange(len(keys)))
    order = np.argsort(first)
    rows = np.column_stack([column[first[order]] for column in columns])
    return rows, np.argsort(order).astype(np.uint32).take(ranks)


def number_keys(columns: Sequence[Keys]) -> tuple[list[Indices], list[Indices]]:
    """Number keys by first appearance. Return each column's codes, and its rows with new keys."""
    total = sum(map(len, columns))
    # Only the pages that are written to take memory, so few distinct keys cost little.
    known, first_row = np.empty(total, np.uint64), np.empty(total, np.uint32)
    slots = np.zeros(1 << 16, np.uint32)
    numbers, first_rows, count = [], [], 0
    for column in columns:
        keys = frozen(column)
        numbers.append(np.empty(len(keys), np.uint32))
        earlier, row = count, 0
        while row < len(keys):
            if 2 * count >= len(slots):
                slots = np.zeros(8 * len(slots), np.uint32)
                unused = np.empty(count, np.uint32)
                _number(frozen(known[:count]), 0, 0, slots, known, unused, unused)
            row, count = _number(keys, row, count, slots, known, first_row, numbers[-1])
        first_rows.append(first_row[earlier:count])
    return numbers, first_rows


def number_integers(
    columns: Sequence[Integers], least: int, most: int
) -> tuple[list[Indices], list[Indices]]:
    """Like `number_keys`, for integers so close together that each can have a slot of its own."""
    slots = np.zeros(most - least + 1, np.uint32)
    first_row = np.empty(len(slots), np.uint32)
    numbers, first_rows, count = [], [], 0
    for column in columns:
        numbers.append(np.empty(len(column), np.uint32))
        earlier = count
        count = _number_directly(frozen(column), least, count, slots, first_row, numbers[-1])
        first_rows.append(first_row[earlier:count])
    return numbers, first_rows


@lean
def _number_directly(
    keys: Integers, least: int, count: int, slots: Indices, first_row: Indices, out: Indices
) -> int:
    for row in range(len(keys)):
        slot = np.uint64(keys[row] - least)
        if not slots[slot]:
            first_row[count] = row
            count += 1
            slots[slot] = count
        out[row] = slots[slot] - 1
    return count


@lean
def _number(
    keys: Keys, row: int, count: int, slots: Indices, known: Keys, first_row: Indices, out: Indices
) -> tuple[int, int]:
    """Continue from `row` until the keys end or the slots are half full. Slots hold code + 1."""
    mask, last = np.uint64(len(slots) - 1), len(keys) - 1
    while row < len(keys) and 2 * count < len(slots):
        # A lookup waits for memory twice, so both addresses are prefetched.
        prefetch(slots, np.int64(keys[min(row + 2 * _AHEAD, last)] & mask))
        prefetch(known, np.int64(slots[keys[min(row + _AHEAD, last)] & mask]) - 1)
        key = keys[row]
        slot = key & mask
        while slots[slot] and known[slots[slot] - 1] != key:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            known[count], first_row[count] = key, row
            count += 1
            slots[slot] = count
        out[row] = slots[slot] - 1
        row += 1
    return row, count
