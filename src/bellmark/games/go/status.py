"""Finds dead stones and seki by Monte Carlo playouts.

The search's own rollouts are too weak for this: they fill the liberties of a seki, ignore ataris
and miss the vital point of an eye.
"""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.game.rules import MAX_PLIES, Position
from bellmark.core.seeds import Stream, below, new_stream
from bellmark.games.built_in import State
from bellmark.games.go.board import (
    COLOUR,
    EMPTIES,
    EMPTY,
    NEXT,
    PASS,
    ROOT,
    VACANT,
    at,
    in_atari,
    is_eye,
    is_legal,
    is_self_atari,
    liberty_besides,
    log_board,
    neighbours,
    place,
)
from bellmark.games.go.game import Go
from bellmark.jit.decorators import inlined, lean

_PLAYOUTS = 1_000
_LARGEST_NAKADE = 6  # No larger eye space can be reduced to one eye.
_MAX_POINTS = 32  # for a list of points


class Status(NamedTuple):
    alive: list[str]
    dead: list[str]
    seki: list[str]


def final_status(game: Go, state: State) -> Status:
    """Sort the stones by what becomes of them in most playouts."""
    start, stones = game.pack(state), game.stones(state)
    is_contested = len(set(stones.values())) == 2
    lost, shared = np.zeros((2, (game.size + 1) ** 2), np.int64)
    rng, points = new_stream(0), np.empty(_MAX_POINTS, np.int64)
    for playout in range(_PLAYOUTS if is_contested else 0):
        end = start.copy()
        _play_out(end, game.size + 1, playout % 2, rng, points)
        _count_outcomes(start, end, game.size + 1, lost, shared)
    status = Status([], [], [])
    for vertex in stones:
        root = start[at(game.point(vertex), ROOT)]  # One verdict for a whole chain.
        is_dead, is_seki = 2 * lost[root] > _PLAYOUTS, 2 * shared[root] > _PLAYOUTS
        (status.dead if is_dead else status.seki if is_seki else status.alive).append(vertex)
    return status


def final_score(game: Go, state: State) -> float:
    """Return Black's lead by area, less komi, with the dead stones taken off."""
    stones, dead = game.stones(state), final_status(game, state).dead
    black, white = ({it for it in stones if stones[it] == side} - {*dead} for side in (0, 1))
    return game.score(game.set_up(black, white))


@lean
def _play_out(position: Position, stride: int, colour: int, rng: Stream, points: Integers) -> None:
    last = passes = int(np.int64(0))
    for _ in range(min(3 * stride * stride, MAX_PLIES)):
        move = _reply(position, stride, colour, last, points) if last != PASS else PASS
        last = move or _any_sound_move(position, stride, colour, rng, points)
        passes = passes + 1 if last == PASS else 0
        if passes == 3:  # The third pass gives a chance to retake a ko.
            return
        if last != PASS:
            place(position, stride, last, colour)
            log_board(position, stride)
        colour = 1 - colour


@lean
def _reply(position: Position, stride: int, colour: int, last: int, points: Integers) -> int:
    """Capture the last stone, save a chain that it threatens, or take a vital point beside it."""
    if in_atari(position, last):
        liberty = liberty_besides(position, stride, last)
        if _is_sound(position, stride, liberty, colour, points):
            return liberty
    for near in neighbours(last, stride):
        if position[at(near, COLOUR)] == colour and in_atari(position, near):
            escape = _escape(position, stride, near, points)
            if escape != PASS:
                return escape
    for near in neighbours(last, stride):
        if position[at(near, COLOUR)] == EMPTY:
            size = _flood(position, stride, near, int(np.int64(EMPTY)), points)
            vital = _vital_point(stride, points, size)
            if vital != PASS and _is_sound(position, stride, vital, colour, points):
                return vital
    return PASS


@lean
def _escape(position: Position, stride: int, chain: int, points: Integers) -> int:
    """Return a move that gets a chain out of atari, by a capture or by running."""
    colour, stone = position[at(chain, COLOUR)], chain
    while True:
        for near in neighbours(stone, stride):
            if position[at(near, COLOUR)] == 1 - colour and in_atari(position, near):
                liberty = liberty_besides(position, stride, near)
                if _is_sound(position, stride, liberty, colour, points):
                    return liberty
        stone = position[at(stone, NEXT)]
        if stone == chain:
            break
    liberty = liberty_besides(position, stride, chain)
    is_possible = is_legal(position, stride, liberty, colour)
    return liberty if is_possible and not is_self_atari(position, stride, liberty, colour) else PASS


@lean
def _any_sound_move(
    position: Position, stride: int, colour: int, rng: Stream, points: Integers
) -> int:
    empties = position[EMPTIES]
    first = below(rng, empties)
    for step in range(empties):
        point = position[at((first + step) % empties, VACANT)]
        if not is_eye(position, stride, point, colour) and _is_sound(
            position, stride, point, colour, points
        ):
            return int(point)
    return PASS


@lean
def _is_sound(position: Position, stride: int, point: int, colour: int, points: Integers) -> bool:
    """Allow a self-atari only by stones whose capture would not make two eyes."""
    if not is_legal(position, stride, point, colour):
        return False
    if not is_self_atari(position, stride, point, colour):
        return True
    size = _flood(position, stride, point, colour, points)
    return (
        size <= 2 or _vital_point(stride, points, size) != PASS or _is_square(stride, points, size)
    )


@lean
def _flood(position: Position, stride: int, point: int, colour: int, points: Integers) -> int:
    """List a point and the connected points of a colour, until they are too many for a nakade."""
    points[0], size, done = point, 1, 0
    while done < size <= _LARGEST_NAKADE:
        for near in neighbours(points[done], stride):
            if position[at(near, COLOUR)] == colour and not _is_listed(near, points, size):
                points[size] = near
                size += 1
        done += 1
    return size


@lean
def _vital_point(stride: int, points: Integers, size: int) -> int:
    """Return the vital point of an eye shape, which decides whether it makes one eye or two."""
    if not 3 <= size <= _LARGEST_NAKADE:
        return PASS
    vital, most, links = PASS, 0, 0
    for index in range(size):
        count = _listed_neighbours(stride, points[index], points, size)
        links += count
        if count > most:
            vital, most = points[index], count
    # It touches every other point, or all but the far corner of a square.
    has_square = links == 2 * size
    return vital if most == size - 1 or (size > 4 and has_square and most == size - 2) else PASS


@inlined
def _is_square(stride: int, points: Integers, size: int) -> bool:
    links = 0
    for index in range(size):
        links += _listed_neighbours(stride, points[index], points, size)
    return size == 4 and links == 8


@inlined
def _listed_neighbours(stride: int, point: int, points: Integers, size: int) -> int:
    count = 0
    for near in neighbours(point, stride):
        count += _is_listed(near, points, size)
    return count


@inlined
def _is_listed(point: int, points: Integers, size: int) -> bool:
    found = False
    for index in range(size):
        found |= points[index] == point
    return found


@lean
def _count_outcomes(
    start: Position, end: Position, stride: int, lost: Integers, shared: Integers
) -> None:
    """Count the stones whose points change hands, and those that end up sharing a liberty."""
    for point in range(stride + 1, stride * stride):
        colour, found = start[at(point, COLOUR)], end[at(point, COLOUR)]
        if colour < EMPTY and found == colour:
            shared[point] += _shares_liberty(end, stride, point)
        elif colour < EMPTY:
            lost[point] += found != EMPTY or not _touches(end, stride, point, colour)


@lean
def _shares_liberty(position: Position, stride: int, chain: int) -> bool:
    opponent, stone = 1 - position[at(chain, COLOUR)], chain
    while True:
        for near in neighbours(stone, stride):
            if position[at(near, COLOUR)] == EMPTY and _touches(position, stride, near, opponent):
                return True
        stone = position[at(stone, NEXT)]
        if stone == chain:
            return False


@inlined
def _touches(position: Position, stride: int, point: int, colour: int) -> bool:
    found = False
    for near in neighbours(point, stride):
        found |= position[at(near, COLOUR)] == colour
    return found
