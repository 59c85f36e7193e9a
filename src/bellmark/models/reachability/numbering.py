"""A hash table for compiled code that numbers rows of integers in order of appearance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Indices, Integers
from bellmark.jit.decorators import inlined, lean
from bellmark.jit.prefetch import prefetch

ABSENT = 2**32 - 1

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_INEXACT = np.uint64(1 << 63)
_BATCH = 64


class Numbering(NamedTuple):
    slots: NDArray[np.uint64]  # [a power of two, 2]: a key, and its row's number plus 1
    rows: Integers  # [capacity, width], by number
    size: Integers  # [1]: how many rows have a number
    keys: NDArray[np.uint64]  # [_BATCH]: scratch
    follower: Indices  # [capacity]: the number that came next, last time. It is only a guess.

    @classmethod
    def of(cls, rows: Integers, room: int = 0) -> "Numbering":
        """Number these distinct rows in order, leaving room for at least `room` more."""
        capacity = 1 << (len(rows) + room).bit_length()
        numbering = cls(
            np.zeros((2 * capacity, 2), np.uint64),
            np.empty((capacity, rows.shape[1]), np.int64),
            np.zeros(1, np.int64),
            np.empty(_BATCH, np.uint64),
            np.zeros(capacity, np.uint32),
        )
        number_rows(numbering, rows, np.empty(len(rows), np.uint32), True)
        return numbering

    @property
    def numbered(self) -> Integers:
        return self.rows[: self.size[0]]

    def with_room(self, room: int) -> "Numbering":
        return self if self.size[0] + room <= len(self.rows) else self.of(self.numbered, room)

    def extended(self, rows: Integers, numbers: Indices) -> "Numbering":
        """Fill `numbers` for as many rows, and return the numbering with the new ones added."""
        numbering = self.with_room(len(numbers))
        number_rows(numbering, rows, numbers, True)
        return numbering

    def merged(self, other: "Numbering") -> tuple["Numbering", Indices]:
        """Return the numbering with another's rows added, and their numbers in it."""
        numbers = np.empty(other.size[0], np.uint32)
        return self.extended(other.rows, numbers), numbers


@lean
def number_rows(numbering: Numbering, rows: Integers, numbers: Indices, add: bool) -> None:
    """Fill `numbers` for as many rows. A new row gets the next number if `add`, or else ABSENT."""
    slots, known, keys = numbering.slots, numbering.rows, numbering.keys
    mask = np.uint64(len(slots) - 1)
    bits = 63 // rows.shape[1]
    for first in range(0, len(numbers), _BATCH):
        size = min(_BATCH, len(numbers) - first)
        for item in range(size):
            keys[item] = _key(rows, np.uint64(first + item), bits)
            prefetch(slots, 2 * np.int64(_hash(keys[item]) & mask))
        for item in range(size):
            row = np.uint64(first + item)
            number = _number(slots, known, numbering.size, rows, row, keys[item], add)
            numbers[row] = ABSENT if number < 0 else number


@lean
def number_spare_row(numbering: Numbering, previous: np.uint32) -> np.uint32:
    """Return the number of what has been written just after the numbered rows, adding it if new."""
    rows, row = numbering.rows, np.uint64(numbering.size[0])
    key = _key(rows, row, 63 // rows.shape[1])
    number = np.uint32(_number(numbering.slots, rows, numbering.size, rows, row, key, True))
    numbering.follower[previous] = number
    return number


@lean
def renumber(numbers: Indices, new_numbers: Indices) -> None:
    """Replace each number by its entry in `new_numbers`."""
    is_same = True
    for number in range(len(new_numbers)):
        is_same &= new_numbers[number] == number
    if not is_same:
        for index in range(len(numbers)):
            numbers[index] = new_numbers[numbers[index]]


@inlined
def _number(
    slots: NDArray[np.uint64],
    known: Integers,
    size: Integers,
    rows: Integers,
    row: np.uint64,
    key: np.uint64,
    add: bool,
) -> np.int64:
    """Return a row's number. If it is new, that is the next one if `add`, or else -1."""
    mask = np.uint64(len(slots) - 1)
    slot = _hash(key) & mask
    number = np.int64(slots[slot, 1]) - 1
    while number >= 0 and not (
        slots[slot, 0] == key and (key < _INEXACT or _rows_equal(known, number, rows, row))
    ):
        slot = (slot + np.uint64(1)) & mask
        number = np.int64(slots[slot, 1]) - 1
    if number < 0 and add:
        number = size[0]
        size[0] = number + 1
        slots[slot, 0], slots[slot, 1] = key, number + 1
        for part in range(rows.shape[1]):
            known[number, part] = rows[row, part]
    return number


@inlined
def _key(rows: Integers, row: np.uint64, bits: int) -> np.uint64:
    """Return the row itself, packed, if every part fits in `bits`. Otherwise return a hash."""
    room_below = 1 << (bits - 2) if bits > 5 else 0
    packed = spread = np.uint64(0)
    for part in range(rows.shape[1]):
        raised = np.uint64(rows[row, part] + room_below)
        packed = (packed << np.uint64(bits)) | raised
        spread |= raised
    if spread >> np.uint64(bits) == 0:
        return packed
    hashed = np.uint64(0)
    for part in range(rows.shape[1]):
        hashed = (hashed ^ (hashed >> np.uint64(29)) ^ np.uint64(rows[row, part])) * _MIXER
    return hashed | _INEXACT


@inlined
def _hash(key: np.uint64) -> np.uint64:
    mixed = (key ^ (key >> np.uint64(32))) * _MIXER
    return ((mixed ^ (mixed >> np.uint64(32))) * _MIXER) >> np.uint64(30)


@inlined
def _rows_equal(known: Integers, number: np.int64, rows: Integers, row: np.uint64) -> bool:
    same = True
    for part in range(rows.shape[1]):
        same &= known[number, part] == rows[row, part]
    return same
