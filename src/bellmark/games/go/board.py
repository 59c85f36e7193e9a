"""Stones, chains and captures.

A point is `row * stride + column`, counted from 1, with a border of EDGE all round. A chain is a
circular linked list of points, one of which is its root. The root counts pseudo-liberties: each
liberty once for every stone that touches it. The count, the sum and the sum of squares of those
points show when they are all the same point, which is atari.
"""

from typing import Any

import numpy as np

from bellmark.core.game.rules import Position
from bellmark.jit.bits import scrambled
from bellmark.jit.decorators import inlined, lean

BLACK, WHITE, EMPTY, EDGE = range(4)  # The first two are the players.
PASS = 0

# The header. The log holds the HASH of each earlier board, and a Bloom filter saves most searches
# of it.
TURN, PASSES, HASH, HISTORY_KEY, LOGGED, EMPTIES, LAST_MOVE, FILTER = range(8)
_FILTER_WORDS = 64
# Then come these words for each point. The four after NEXT are kept at a chain's root. VACANT is
# the list of empty points, one entry to a point, and PLACE is where an empty point is in it.
COLOUR, ROOT, NEXT, SIZE, LIBERTIES, CHAIN_HASH, PLACE, VACANT = range(
    FILTER + _FILTER_WORDS, FILTER + _FILTER_WORDS + 8
)
WORDS_PER_POINT = 8

_SUM_SHIFT, _SQUARES_SHIFT = 12, 32


@inlined
def at(point: int, field: int) -> int:
    # The mask changes nothing, but shows the compiler that the index is not negative.
    return (point * WORDS_PER_POINT + field) & 0xFFFF


@inlined
def neighbours(point: int, stride: int) -> tuple[int, int, int, int]:
    return point - stride, point - 1, point + 1, point + stride


@inlined
def header_size(stride: int) -> int:
    return COLOUR + (stride * (stride + 1) + 1) * WORDS_PER_POINT


@lean
def clear_board(position: Position, stride: int) -> None:
    for point in range(stride * (stride + 1) + 1):
        position[at(point, COLOUR)] = EDGE
        if point % stride and 0 < point // stride < stride:
            _vacate(position, point)
    log_board(position, stride)


@inlined
def in_atari(position: Position, point: int) -> bool:
    packed = position[at(position[at(point, ROOT)], LIBERTIES)]
    count, squares = packed & (1 << _SUM_SHIFT) - 1, packed >> _SQUARES_SHIFT
    total = (packed & (1 << _SQUARES_SHIFT) - 1) >> _SUM_SHIFT
    return bool(count * squares == total * total)


@inlined
def has_liberty(position: Position, stride: int, point: int, colour: int) -> bool:
    """Return whether a stone on an empty point would have a liberty, after any captures."""
    for near in neighbours(point, stride):
        found = position[at(near, COLOUR)]
        if found == EMPTY or (found != EDGE and (found == colour) != in_atari(position, near)):
            return True
    return False


@lean
def repeats(position: Position, stride: int, point: int, colour: int) -> bool:
    """Return whether a stone would repeat an earlier board (positional superko)."""
    board = position[HASH] ^ _stone_hash(point, colour)
    last = second = third = 0  # the roots of the chains that it has been found to capture
    for near in neighbours(point, stride):
        if position[at(near, COLOUR)] == 1 - colour and in_atari(position, near):
            root = position[at(near, ROOT)]
            if root != last and root != second and root != third:
                board ^= position[at(root, CHAIN_HASH)]
                last, second, third = root, last, second
    if position[FILTER + (board >> 6 & _FILTER_WORDS - 1)] >> (board & 63) & 1:
        for entry in range(position[LOGGED] - 1, -1, -1):
            if position[header_size(stride) + entry] == board:
                return True
    return False


@inlined
def is_legal(position: Position, stride: int, point: int, colour: int) -> bool:
    is_not_suicide = has_liberty(position, stride, point, colour)
    return is_not_suicide and not repeats(position, stride, point, colour)


@inlined
def is_eye(position: Position, stride: int, point: int, colour: int) -> bool:
    """Return whether an empty point is surrounded by one colour, and is not a false eye."""
    for near in neighbours(point, stride):
        if position[at(near, COLOUR)] != colour and position[at(near, COLOUR)] != EDGE:
            return False
    faults = on_edge = 0
    for corner in (point - stride - 1, point - stride + 1, point + stride - 1, point + stride + 1):
        faults += position[at(corner, COLOUR)] == 1 - colour
        on_edge |= position[at(corner, COLOUR)] == EDGE
    return faults + on_edge < 2


@lean
def is_self_atari(position: Position, stride: int, point: int, colour: int) -> bool:
    """Return whether a stone would capture nothing and leave its chain one liberty."""
    found = int(np.int64(PASS))
    for near in neighbours(point, stride):
        there, liberty = position[at(near, COLOUR)], int(np.int64(PASS))
        if there == 1 - colour and in_atari(position, near):
            return False
        if there == EMPTY:
            liberty = near
        elif there == colour:
            liberty = liberty_besides(position, stride, near, point)
            if liberty_besides(position, stride, near, point, liberty) != PASS:
                return False
        if liberty != PASS and found not in (PASS, liberty):
            return False
        found = found or liberty
    return True


@lean
def liberty_besides(
    position: Position,
    stride: int,
    chain: int,
    first: int = PASS,
    second: int = PASS,
    third: int = PASS,
) -> int:
    """Return a liberty of a chain other than those given, or PASS if it has none."""
    stone = chain
    while True:
        for near in neighbours(stone, stride):
            if (
                position[at(near, COLOUR)] == EMPTY
                and near != first
                and near != second
                and near != third
            ):
                return near
        stone = position[at(stone, NEXT)]
        if stone == chain:
            return PASS


@lean
def place(position: Position, stride: int, point: int, colour: int) -> None:
    """Place a stone that is not suicide, and remove what it captures."""
    position[EMPTIES] -= 1
    moved, gap = position[at(position[EMPTIES], VACANT)], position[at(point, PLACE)]
    position[at(gap, VACANT)], position[at(moved, PLACE)] = moved, gap
    stone = _stone_hash(point, colour)
    position[HASH] ^= stone
    position[at(point, COLOUR)], position[at(point, CHAIN_HASH)] = colour, stone
    position[at(point, ROOT)] = position[at(point, NEXT)] = point
    position[at(point, SIZE)], position[at(point, LIBERTIES)] = 1, 0
    for near in neighbours(point, stride):
        if position[at(near, COLOUR)] == EMPTY:
            position[at(point, LIBERTIES)] += _liberty(near)
        elif position[at(near, COLOUR)] != EDGE:
            position[at(position[at(near, ROOT)], LIBERTIES)] -= _liberty(point)
    for near in neighbours(point, stride):
        found, root = position[at(near, COLOUR)], position[at(near, ROOT)]
        if found == colour and root != position[at(point, ROOT)]:
            _join(position, root, position[at(point, ROOT)])
        elif found == 1 - colour and position[at(root, LIBERTIES)] == 0:
            _capture(position, stride, root)


@inlined
def log_board(position: Position, stride: int) -> None:
    board = position[HASH]
    position[header_size(stride) + position[LOGGED]] = board
    position[LOGGED] += 1
    position[HISTORY_KEY] ^= scrambled(board)
    position[FILTER + (board >> 6 & _FILTER_WORDS - 1)] |= 1 << (board & 63)


@lean
def area_lead(position: Position, stride: int, owners: Any = None) -> int:
    """Return Black's stones and the empty points that reach only them, less White's.

    Each cell of `owners`, if given, gets 1 for Black, -1 for White or 0.
    """
    lead = 0
    # An empty point's NEXT is unused, so the flood fill uses it for its queue.
    for point in range(stride + 1, stride * stride):
        colour = position[at(point, COLOUR)]
        lead += (colour == BLACK) - (colour == WHITE)
        if owners is not None and colour < EMPTY:
            owners[cell_of(point, stride)] = 1 - 2 * colour
        if colour == EMPTY and not position[at(point, NEXT)]:
            here, tail, size, borders = point, point, 0, 0
            position[at(point, NEXT)] = -1
            while here > 0:
                size += 1
                for near in neighbours(here, stride):
                    borders |= 1 << position[at(near, COLOUR)]
                    if position[at(near, COLOUR)] == EMPTY and not position[at(near, NEXT)]:
                        position[at(tail, NEXT)], position[at(near, NEXT)] = near, -1
                        tail = near
                here = position[at(here, NEXT)]
            here, owner = point, (borders >> BLACK & 1) - (borders >> WHITE & 1)
            lead += size * owner
            if owners is not None:
                while here > 0:
                    owners[cell_of(here, stride)] = owner
                    here = position[at(here, NEXT)]
    for entry in range(position[EMPTIES]):
        position[at(position[at(entry, VACANT)], NEXT)] = 0
    return lead


@inlined
def cell_of(point: int, stride: int) -> int:
    """Return a point's number on a board with no border."""
    return point - point // stride - stride


@inlined
def _stone_hash(point: int, colour: int) -> int:
    return scrambled(2 * point + colour)


@inlined
def _liberty(point: int) -> int:
    return 1 + (point << _SUM_SHIFT) + (point * point << _SQUARES_SHIFT)


@inlined
def _vacate(position: Position, point: int) -> None:
    position[at(point, COLOUR)], position[at(point, NEXT)] = EMPTY, 0
    position[at(point, PLACE)] = position[EMPTIES]
    position[at(position[EMPTIES], VACANT)] = point
    position[EMPTIES] += 1


@inlined
def _join(position: Position, root: int, other: int) -> None:
    if position[at(root, SIZE)] < position[at(other, SIZE)]:
        root, other = other, root
    position[at(root, SIZE)] += position[at(other, SIZE)]
    position[at(root, LIBERTIES)] += position[at(other, LIBERTIES)]
    position[at(root, CHAIN_HASH)] ^= position[at(other, CHAIN_HASH)]
    point = other
    for _ in range(position[at(other, SIZE)]):
        position[at(point, ROOT)] = root
        point = position[at(point, NEXT)]
    after_root = position[at(root, NEXT)]
    position[at(root, NEXT)], position[at(other, NEXT)] = position[at(other, NEXT)], after_root


@inlined
def _capture(position: Position, stride: int, root: int) -> None:
    capturer = 1 - position[at(root, COLOUR)]
    position[HASH] ^= position[at(root, CHAIN_HASH)]
    point = root
    for _ in range(position[at(root, SIZE)]):
        following = position[at(point, NEXT)]
        _vacate(position, point)
        for near in neighbours(point, stride):
            if position[at(near, COLOUR)] == capturer:
                position[at(position[at(near, ROOT)], LIBERTIES)] += _liberty(point)
        point = following
