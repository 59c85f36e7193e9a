"""Connect Four on the usual board. A move is a column, numbered 1 to 7."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game_rules import (
    DRAW,
    NO_MOVE,
    Encoding,
    Moves,
    Planes,
    Position,
    Rules,
    with_defaults,
)
from bellmark.core.jit import inlined
from bellmark.core.seeds import Stream, below
from bellmark.core.tactics import Tactics
from bellmark.games.built_in import BuiltInGame, State

COLUMNS, ROWS = 7, 6
CELLS = COLUMNS * ROWS
# Bit `column * STRIDE + row` is a cell. The spare bit above each column keeps lines from wrapping.
STRIDE = ROWS + 1
BOTTOM = sum(1 << column * STRIDE for column in range(COLUMNS))
FIRST_COLUMN = (1 << ROWS) - 1
BOARD = BOTTOM * FIRST_COLUMN
# A position: the stones of the player to move, all the stones, and how many there are.
MINE, STONES, PLAYED = range(3)


@with_defaults(Rules, Tactics)
class ConnectFourRules(NamedTuple):
    unused: int = 0  # Numba cannot call the methods of an empty tuple.

    def head_width(self) -> int:
        return 3

    def to_move(self, position: Position) -> int:
        return int(position[PLAYED] & 1)

    def list_moves(self, position: Position, moves: Moves) -> int:
        count = 0
        if not has_four(position[MINE] ^ position[STONES]):
            for column in range(COLUMNS):
                moves[count] = column
                count += _has_room(position[STONES], column)
        return count

    def make_move(self, position: Position, move: int) -> None:
        position[MINE] ^= position[STONES]
        position[STONES] |= position[STONES] + (1 << move * STRIDE)
        position[PLAYED] += 1

    def winner_of(self, position: Position) -> int:
        return 1 - self.to_move(position) if has_four(position[MINE] ^ position[STONES]) else DRAW

    def position_key(self, position: Position) -> int:
        return int(position[MINE] + position[STONES])

    def random_move(self, position: Position, moves: Moves, stream: Stream) -> int:
        if position[PLAYED] == CELLS or has_four(position[MINE] ^ position[STONES]):
            return NO_MOVE
        while True:
            column = below(stream, COLUMNS)
            if _has_room(position[STONES], column):
                return column

    def write_planes(self, position: Position, planes: Planes) -> None:
        mine, stones = position[MINE], position[STONES]
        theirs = mine ^ stones
        first_to_move = BOARD if position[PLAYED] & 1 == 0 else 0
        odd_rows = BOTTOM * 0b010101
        threats = winning_cells(mine, stones), winning_cells(theirs, stones)
        layers = mine, theirs, playable(stones), threats[0], threats[1], first_to_move, odd_rows
        for channel, cells in enumerate(layers):
            for row in range(ROWS):
                for column in range(COLUMNS):
                    planes[row * COLUMNS + column, channel] = cells >> column * STRIDE + row & 1
        for cell in range(CELLS):
            planes[cell, len(layers)] = 1


@inlined
def has_four(cells: int) -> bool:
    found = 0
    for step in (1, STRIDE - 1, STRIDE, STRIDE + 1):
        pairs = cells & cells >> step
        found |= pairs & pairs >> 2 * step
    return found != 0


@inlined
def playable(stones: int) -> int:
    """Return the lowest empty cell of each column."""
    return (stones + BOTTOM) & BOARD


@inlined
def winning_cells(cells: int, stones: int) -> int:
    """Return the empty cells that would complete a four with these."""
    found = cells << 1 & cells << 2 & cells << 3
    for step in (STRIDE - 1, STRIDE, STRIDE + 1):
        before, after = cells << step & cells << 2 * step, cells >> step & cells >> 2 * step
        found |= before & (cells << 3 * step | cells >> step)
        found |= after & (cells >> 3 * step | cells << step)
    return found & (BOARD ^ stones)


@inlined
def _has_room(stones: int, column: int) -> int:
    return ~stones >> column * STRIDE + ROWS - 1 & 1


def _mirrored(rows: int) -> Any:
    cells = np.arange(rows * COLUMNS).reshape(rows, COLUMNS)
    return np.array([cells.ravel(), cells[:, ::-1].ravel()])


class ConnectFour(BuiltInGame):
    name = "connect-four"
    sides = ("X", "O")
    rules = ConnectFourRules()
    most_moves = COLUMNS
    encoding = Encoding(ROWS, COLUMNS, 8, COLUMNS, 0, _mirrored(ROWS), _mirrored(1))

    def move_label(self, move: int) -> int:
        return move + 1

    def read(self, text: str) -> State:
        """Read the columns played, such as "4453"."""
        state: State = self.after("".join(text.replace(",", " ").split()))
        return state

    def refusal(self, state: State | str, move: object) -> BellmarkError:
        if self.moves(state) and str(move) in list("1234567"):
            return BellmarkError(f"Column {move} is full.")
        return super().refusal(state, move)

    def show(self, state: State | str) -> str:
        mine, stones, played = self.pack(state)
        crosses = mine ^ stones if played & 1 else mine
        marks = [
            ".OX"[(stones >> bit & 1) + (crosses >> bit & 1)] for bit in range(STRIDE * COLUMNS)
        ]
        rows = [marks[row::STRIDE] for row in reversed(range(ROWS))]
        return "\n".join(" ".join(row) for row in [*rows, list("1234567")])
