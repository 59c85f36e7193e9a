"""The rules of Go, for the compiled searches. A move is a point, or PASS."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.game.rules import DRAW, NO_MOVE, Moves, Planes, Position, Rules, with_defaults
from bellmark.core.game.search_hints import MAX_EVAL, SearchHints
from bellmark.core.seeds import Stream, below
from bellmark.games.go.board import (
    BLACK,
    COLOUR,
    EMPTIES,
    EMPTY,
    HASH,
    HISTORY_KEY,
    LAST_MOVE,
    PASS,
    PASSES,
    TURN,
    VACANT,
    WHITE,
    area_lead,
    at,
    cell_of,
    header_size,
    is_eye,
    is_legal,
    log_board,
    place,
)
from bellmark.games.go.planes import write_planes
from bellmark.jit.decorators import lean

_MARGIN_WEIGHT = 0.15  # of the score in self-play, so that a decided game is still played well


@with_defaults(Rules, SearchHints)
class GoRules(NamedTuple):
    stride: int  # the size of the board, plus 1
    komi: float

    def header_size(self) -> int:
        return header_size(self.stride)

    def to_move(self, position: Position) -> int:
        return int(position[TURN])

    def list_moves(self, position: Position, moves: Moves) -> int:
        return _list_moves(position, self.stride, moves) if position[PASSES] < 2 else 0

    def make_move(self, position: Position, move: int) -> None:
        if move == PASS:
            position[PASSES] += 1
        else:
            position[PASSES] = 0
            place(position, self.stride, int(np.int64(move)), position[TURN])
            log_board(position, self.stride)
        position[TURN] ^= 1
        position[LAST_MOVE] = move

    def winner_of(self, position: Position) -> int:
        margin = area_lead(position, self.stride) - self.komi
        return BLACK if margin > 0 else WHITE if margin < 0 else DRAW

    def training_value(self, position: Position) -> float:
        margin = area_lead(position, self.stride) - self.komi
        result = (margin > 0) - (margin < 0)
        return result + _MARGIN_WEIGHT * (2 / math.pi * math.atan(margin / self.stride) - result)

    def position_key(self, position: Position) -> int:
        return int(position[HASH] ^ position[PASSES])

    def random_move(self, position: Position, moves: Moves, rng: Stream) -> int:
        return _random_move(position, self.stride, rng) if position[PASSES] < 2 else NO_MOVE

    def policy_index(self, position: Position, move: int) -> int:
        size = self.stride - 1
        return size * size if move == PASS else cell_of(move, self.stride)

    def write_planes(self, position: Position, planes: Planes) -> None:
        write_planes(position, self.stride, self.komi, planes)

    def static_eval(self, position: Position) -> int:
        margin = (area_lead(position, self.stride) - self.komi) * (1 - 2 * position[TURN])
        return int(MAX_EVAL * margin / ((self.stride - 1) ** 2 + abs(self.komi)))

    def history_key(self, position: Position) -> int:
        return int(position[HISTORY_KEY])

    def reversible_moves(self, position: Position) -> int:
        return 0


@lean
def _list_moves(position: Position, stride: int, moves: Moves) -> int:
    count, colour = 0, position[TURN]
    for point in range(stride + 1, stride * stride):
        if position[at(point, COLOUR)] == EMPTY and is_legal(position, stride, point, colour):
            moves[count] = point
            count += 1
    moves[count] = PASS
    return count + 1


@lean
def _random_move(position: Position, stride: int, rng: Stream) -> int:
    """Play anywhere but in one's own eyes, so that living groups stay alive and the game ends."""
    colour, empties = position[TURN], position[EMPTIES]
    entry = below(rng, empties)
    for _ in range(empties):
        point = position[at(entry, VACANT)]
        if not is_eye(position, stride, point, colour) and is_legal(
            position, stride, point, colour
        ):
            return int(point)
        entry = entry + 1 if entry + 1 < empties else 0
    return PASS
