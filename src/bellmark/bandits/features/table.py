"""A hash table from whole numbers to rows of floats, which holds only what has been learnt."""

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.jit.decorators import inlined, lean
from bellmark.jit.prefetch import prefetch

WIDTH = 4
_MULTIPLIER = 0x2545F4914F6CDD1D


class SparseTable:
    """No key is 0. The row of a missing key reads as zeros."""

    def __init__(self) -> None:
        self.keys, self.rows, self.size = np.zeros(64, np.int64), np.zeros((64, WIDTH)), 0

    def reserve(self, count: int) -> None:
        """Make room for this many more keys."""
        if 2 * (self.size + count) > len(self.keys):
            keys, rows = self.items()
            capacity = 1 << (2 * (self.size + count)).bit_length()
            self.keys, self.rows = np.zeros(capacity, np.int64), np.zeros((capacity, WIDTH))
            _put(self.keys, self.rows, keys, rows)

    def items(self) -> tuple[Integers, Floats]:
        used = np.flatnonzero(self.keys)
        return self.keys[used], self.rows[used]

    def get(self, keys: Integers) -> Floats:
        slots = keys.copy()
        _find_all(self.keys, slots)
        return self.rows[slots]

    def put(self, keys: Integers, rows: Floats) -> None:
        self.reserve(len(keys))
        self.size += _put(self.keys, self.rows, keys, rows)


@inlined
def find(keys: Integers, key: int) -> int:
    """Return a key's slot, or the empty slot where it belongs."""
    slot, mask = _home(keys, key), len(keys) - 1
    while keys[slot] and keys[slot] != key:
        slot = (slot + 1) & mask
    return slot


@inlined
def prefetch_row(keys: Integers, rows: Floats, key: int) -> None:
    slot = _home(keys, key)
    prefetch(keys, slot)
    prefetch(rows[slot], 0)


@inlined
def _home(keys: Integers, key: int) -> int:
    return ((key ^ (key >> 29)) * _MULTIPLIER >> 32) & (len(keys) - 1)


@lean
def _find_all(keys: Integers, wanted: Integers) -> None:
    for key in wanted:
        prefetch(keys, _home(keys, key))
    for at in range(len(wanted)):
        wanted[at] = find(keys, wanted[at])


@lean
def _put(keys: Integers, rows: Floats, new_keys: Integers, new_rows: Floats) -> int:
    added = 0
    for at in range(len(new_keys)):
        slot = find(keys, new_keys[at])
        added += not keys[slot]
        keys[slot] = new_keys[at]
        for column in range(WIDTH):
            rows[slot, column] = new_rows[at, column]
    return added
