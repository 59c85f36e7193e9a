"""A Go position as a network's input, from the side of the player to move."""

from bellmark.core.game.rules import Planes, Position
from bellmark.games.go.board import (
    COLOUR,
    EMPTY,
    LAST_MOVE,
    NEXT,
    PASS,
    PASSES,
    ROOT,
    TURN,
    area_lead,
    at,
    cell_of,
    in_atari,
    is_eye,
    is_legal,
    is_self_atari,
    liberty_besides,
)
from bellmark.jit.decorators import inlined, lean

# Stones, ataris and two liberties each have a plane for the player and then one for the opponent.
# New planes go at the end, so that a saved network still reads its own.
_STONE, _ATARI, _LEGAL, _EYE, _COLOUR, _PASSES, _AHEAD, _ONES = 0, 2, 4, 5, 6, 7, 8, 9
_TWO_LIBERTIES, _THREE_LIBERTIES, _LAST_MOVE, _AREA, _SELF_ATARI = 10, 12, 13, 14, 15
CHANNELS = 16


@lean
def write_planes(position: Position, stride: int, komi: float, planes: Planes) -> None:
    colour, sign = position[TURN], 1 - 2 * position[TURN]
    is_ahead = (area_lead(position, stride, planes[:, _AREA]) - komi) * sign > 0
    for row in range(1, stride):
        for column in range(1, stride):
            point, cell = row * stride + column, planes[(row - 1) * (stride - 1) + column - 1]
            found = position[at(point, COLOUR)]
            if found == EMPTY:
                cell[_LEGAL] = is_legal(position, stride, point, colour)
                cell[_EYE] = is_eye(position, stride, point, colour)
                cell[_SELF_ATARI] = is_self_atari(position, stride, point, colour)
            else:
                cell[_STONE + (found ^ colour)] = 1
                if position[at(point, ROOT)] == point:
                    _mark_liberties(position, stride, point, found ^ colour, planes)
            cell[_COLOUR], cell[_PASSES], cell[_AHEAD] = colour, position[PASSES], is_ahead
            cell[_ONES], cell[_LAST_MOVE] = 1, point == position[LAST_MOVE]
            cell[_AREA] *= sign


@inlined
def _mark_liberties(position: Position, stride: int, root: int, side: int, planes: Planes) -> None:
    if in_atari(position, root):
        plane = _ATARI + side
    else:
        first = liberty_besides(position, stride, root)
        second = liberty_besides(position, stride, root, first)
        third = liberty_besides(position, stride, root, first, second)
        if third != PASS and liberty_besides(position, stride, root, first, second, third) != PASS:
            return
        plane = _TWO_LIBERTIES + side if third == PASS else _THREE_LIBERTIES
    stone = root
    while True:
        planes[cell_of(stone, stride), plane] = 1
        stone = position[at(stone, NEXT)]
        if stone == root:
            return
