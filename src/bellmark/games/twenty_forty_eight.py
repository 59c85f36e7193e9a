"""2048: slide the tiles so that equal ones merge. After each move a 2 or a 4 appears.

The board is one word, with four bits for each cell from the top left: 0 if the cell is empty, and
otherwise the tile's power of two. So the largest tile is 32,768, and two of those do not merge.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.core.errors import BellmarkError
from bellmark.core.game.chance import CHANCE
from bellmark.core.game.rules import (
    DRAW,
    NO_MOVE,
    Encoding,
    Moves,
    Planes,
    Position,
    Rules,
    with_defaults,
)
from bellmark.core.seeds import Stream, below, uniform
from bellmark.games.built_in import BuiltInGame, State
from bellmark.games.symmetries import square_orders
from bellmark.jit.bits import bit_count, lowest_bit, signed, without_lowest
from bellmark.jit.decorators import inlined

# A position's words. _DUE counts the tiles that chance has yet to place.
_BOARD, _DUE, _POINTS, _LAST_POINTS = range(4)
# Four slides, then the placing of a 2 in each cell, then of a 4.
_LEFT, _RIGHT, _UP, _DOWN, _PLACE = range(5)
_LABELS = (
    *("left", "right", "up", "down"),
    *(f"{tile}@{cell}" for tile in (2, 4) for cell in range(1, 17)),
)
_EDGE_CELLS = ({4, 8}, {7, 11}, {1, 2}, {13, 14})  # the middle of the side that each slide goes to
_CHANCE_OF_TWO = 0.9
_MAX_POWER = 15
_POWERS = {".": 0, "0": 0} | {str(2**power): power for power in range(1, _MAX_POWER + 1)}
_DIAGONAL, _DIAGONAL_BLOCKS = signed(0xF0F00F0FF0F00F0F), signed(0xFF00FF0000FF00FF)


@with_defaults(Rules)
class TwentyFortyEightRules(NamedTuple):
    slid: NDArray[np.uint32]  # [2, 65536]: a row after a slide left or right, then its points / 4

    def header_size(self) -> int:
        return 4

    def to_move(self, position: Position) -> int:
        return CHANCE if position[_DUE] else 0

    def list_moves(self, position: Position, moves: Moves) -> int:
        board, count = position[_BOARD], 0
        if position[_DUE]:
            for placing in range(32):
                if not board >> 4 * (placing & 15) & 15:
                    moves[count] = _PLACE + placing
                    count += 1
            return count
        for move in range(_PLACE):
            moves[count] = move
            count += _slide(self.slid, board, move)[0] != board
        return count

    def chance_move(self, position: Position, draw: float) -> int:
        if not position[_DUE]:
            return NO_MOVE
        board = position[_BOARD]
        empty = ~(board | board >> 1 | board >> 2 | board >> 3) & 0x1111111111111111
        scaled = draw * bit_count(empty)
        for _ in range(int(scaled)):
            empty = without_lowest(empty)
        return _PLACE + lowest_bit(empty) // 4 + 16 * (scaled - int(scaled) >= _CHANCE_OF_TWO)

    def random_move(self, position: Position, moves: Moves, rng: Stream) -> int:
        if position[_DUE]:
            return self.chance_move(position, uniform(rng))
        count = self.list_moves(position, moves)
        return int(moves[below(rng, count)]) if count else NO_MOVE

    def make_move(self, position: Position, move: int) -> None:
        if move < _PLACE:
            position[_BOARD], position[_LAST_POINTS] = _slide(self.slid, position[_BOARD], move)
            position[_POINTS] += position[_LAST_POINTS]
            position[_DUE] = 1
        else:
            position[_BOARD] |= 1 + (move - _PLACE >> 4) << 4 * (move - _PLACE & 15)
            position[_DUE] -= 1
            position[_LAST_POINTS] = 0

    def last_reward(self, position: Position) -> float:
        return float(position[_LAST_POINTS])

    def winner_of(self, position: Position) -> int:
        return DRAW

    def position_key(self, position: Position) -> int:
        return int(position[_BOARD])  # The points so far do not affect those to come.

    def write_planes(self, position: Position, planes: Planes) -> None:
        for cell in range(16):
            planes[cell, position[_BOARD] >> 4 * cell & 15] = 1


@inlined
def _slide(slid: NDArray[np.uint32], board: int, move: int) -> tuple[int, int]:
    """Return the board after a slide, and the points of its merges."""
    rows = _transposed(board) if move >= _UP else board
    after = points = 0
    for shift in range(0, 64, 16):
        entry = int(np.int64(slid[move & 1, rows >> shift & 0xFFFF]))
        after |= (entry & 0xFFFF) << shift
        points += 4 * (entry >> 16)
    return _transposed(after) if move >= _UP else after, points


@inlined
def _transposed(board: int) -> int:
    """Transpose each block of 2 × 2 cells, and then the blocks."""
    cells, blocks = 0x0000F0F00000F0F0, 0x00000000FF00FF00
    board = board & _DIAGONAL | (board & cells) << 12 | board >> 12 & cells
    return board & _DIAGONAL_BLOCKS | (board & blocks) << 24 | board >> 24 & blocks


@cache
def _slid_rows() -> NDArray[np.uint32]:
    def packed_left(rows: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.take_along_axis(rows, np.argsort(rows == 0, axis=1, kind="stable"), axis=1)

    tables = []
    for shifts in (np.arange(0, 16, 4), np.arange(12, -4, -4)):
        rows = packed_left(np.arange(2**16)[:, None] >> shifts & 15)
        points = np.zeros(len(rows), np.int64)
        for cell, following in zip(rows.T[:-1], rows.T[1:], strict=True):
            merges = (cell == following) & (cell > 0) & (cell < _MAX_POWER)
            cell += merges
            following[merges] = 0
            points += merges * 2**cell
        tables.append((packed_left(rows) << shifts).sum(axis=1) | points // 4 << 16)
    return np.array(tables, np.uint32)


def _encoding() -> Encoding:
    cells = square_orders(4)
    moves = [[_EDGE_CELLS.index(set(order[list(edge)])) for edge in _EDGE_CELLS] for order in cells]
    return Encoding(4, 4, _MAX_POWER + 1, _PLACE, 0, cells, np.array(moves))


class TwentyFortyEight(BuiltInGame):
    """A merge scores the new tile's number. Play goes on past 2048, until no slide is possible."""

    name = "2048"
    side_names = ("Player 0",)
    has_chance = is_scored = True
    max_moves = 32
    encoding = _encoding()

    def __init__(self) -> None:
        self.rules = TwentyFortyEightRules(_slid_rows())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # The table need not be sent to a worker.

    def start(self) -> State:
        return self.unpack(np.array([0, 2], np.int64))

    def move_label(self, move: int) -> str:
        return _LABELS[move]

    def chances(self, state: State | str) -> list[tuple[float, str]]:
        moves = list(map(str, self.moves(state))) if self.player(state) == CHANCE else []
        by_tile = {"2": _CHANCE_OF_TWO, "4": 1 - _CHANCE_OF_TWO}
        return [(by_tile[move[0]] * 2 / len(moves), move) for move in moves]

    def score(self, state: State | str) -> int:
        """Return the points so far."""
        return int(self.pack(state)[_POINTS])

    def rewards_so_far(self, state: State | str) -> float:
        return self.score(state)

    def tiles(self, state: State | str) -> NDArray[np.int64]:
        """Return the board as a 4 × 4 array, with 0 for an empty cell."""
        powers = self.pack(state)[_BOARD] >> np.arange(0, 64, 4).reshape(4, 4) & 15
        return np.where(powers, 2**powers, 0)

    def largest_tile(self, state: State | str) -> int:
        return int(self.tiles(state).max())

    def read(self, text: str) -> State:
        """Read the moves played, such as "2@1 4@6 left", or 16 cells and perhaps the points."""
        words = text.replace(",", " ").replace("/", " ").split()
        if not words or "@" in text:
            state: State = self.after(words)
            return state
        powers, points = [_POWERS.get(word, -1) for word in words[:16]], " ".join(words[16:]) or "0"
        are_cells = len(powers) == 16 and min(powers) >= 0 and any(powers)
        if not (are_cells and points.isdecimal() and len(points) < 10):
            raise BellmarkError(
                f"{text!r} is no position of 2048. Give the 16 cells row by row, each a tile from "
                "2 to 32768 or 0 if empty, and perhaps the points so far. Or give the moves "
                "played, as in '2@1 4@6 left 2@16'."
            )
        board = signed(sum(power << 4 * cell for cell, power in enumerate(powers)))
        return self.unpack(np.array([board, 0, int(points)], np.int64))

    def show(self, state: State | str) -> str:
        rows = ["".join(f"{tile or '.':>6}" for tile in row) for row in self.tiles(state).tolist()]
        return "\n".join([*rows, f"Score: {self.score(state):,}"])
