"""Pig: roll a die as often as you dare, and hold to bank the total. A 1 loses the turn's total."""

from typing import Annotated, Any, NamedTuple

import numpy as np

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
from bellmark.core.parameter_limits import Limits
from bellmark.core.seeds import Stream, below, uniform
from bellmark.games.built_in import BuiltInGame, State

# A position is from the side of the player whose turn it is.
_MINE, _THEIRS, _TURN_TOTAL, _PLAYER, _ROLLING = range(5)
# The moves. Those of the die follow, so that a face's move is one more than the face.
_ROLL, _HOLD, _ONE = range(3)
_LABELS = ("roll", "hold", 1, 2, 3, 4, 5, 6)


@with_defaults(Rules)
class PigRules(NamedTuple):
    target: int

    def header_size(self) -> int:
        return 5

    def to_move(self, position: Position) -> int:
        return CHANCE if position[_ROLLING] else int(position[_PLAYER])

    def list_moves(self, position: Position, moves: Moves) -> int:
        if self.winner_of(position) != DRAW:
            return 0
        first, count = (_ONE, 6) if position[_ROLLING] else (_ROLL, 2)
        for index in range(count):
            moves[index] = first + index
        return count

    def chance_move(self, position: Position, draw: float) -> int:
        return _ONE + int(6 * draw) if position[_ROLLING] else NO_MOVE

    def random_move(self, position: Position, moves: Moves, rng: Stream) -> int:
        if self.winner_of(position) != DRAW:
            return NO_MOVE
        if position[_ROLLING]:
            return self.chance_move(position, uniform(rng))
        return max(_ONE - 6 + below(rng, 12), _HOLD)  # Hold, or roll and get a face in one move.

    def make_move(self, position: Position, move: int) -> None:
        # Arithmetic in place of branches, which random moves would mispredict half of the time.
        ends_turn = (move == _HOLD) | (move == _ONE)
        mine = position[_MINE] + (move == _HOLD) * position[_TURN_TOTAL]
        swap = ends_turn * (position[_THEIRS] - mine)
        position[_MINE] = mine + swap
        position[_THEIRS] -= swap
        position[_TURN_TOTAL] = (1 - ends_turn) * (position[_TURN_TOTAL] + max(move - 1, 0))
        position[_PLAYER] ^= ends_turn
        position[_ROLLING] = move == _ROLL

    def winner_of(self, position: Position) -> int:
        has_won = position[_MINE] + position[_TURN_TOTAL] >= self.target
        return int(position[_PLAYER]) if has_won else DRAW

    def position_key(self, position: Position) -> int:
        points = position[_MINE] << 32 | position[_THEIRS] << 16 | position[_TURN_TOTAL]
        return int(points << 2 | position[_PLAYER] << 1 | position[_ROLLING])

    def write_planes(self, position: Position, planes: Planes) -> None:
        for word in range(_PLAYER):
            planes[0, word] = position[word] / self.target
        planes[0, 3] = position[_TURN_TOTAL] / 20  # The risk of a roll is the same for any target.
        planes[0, 4] = 1


class Pig(BuiltInGame):
    """A player wins as soon as the banked points and the turn's total reach the target."""

    name = "pig"
    has_chance = True
    max_moves = 6
    encoding = Encoding(1, 1, 5, 2)

    def __init__(self, target: Annotated[int, Limits(at_least=1, at_most=1000)] = 100) -> None:
        self.target, self.rules = target, PigRules(target)

    def parameters(self) -> dict[str, Any]:
        return {"target": self.target}

    def move_label(self, move: int) -> str | int:
        return _LABELS[move]

    def chances(self, state: State | str) -> list[tuple[float, int]]:
        return [(1 / 6, face) for face in range(1, 7)] if self.player(state) == CHANCE else []

    def points(self, state: State | str) -> tuple[int, int, int]:
        """Return the banked points of players 0 and 1, and the turn's total."""
        mine, theirs, turn_total, player, _ = self.pack(state).tolist()
        return (theirs, mine, turn_total) if player else (mine, theirs, turn_total)

    def read(self, text: str) -> State:
        """Read the moves played, such as "roll 4 hold", or `points` and perhaps who is to move."""
        words = text.replace(",", " ").split()
        if not (words and all(word.isdecimal() for word in words)):
            state: State = self.after(words)
            return state
        numbers = [int(word) for word in words] + [0] * (len(words) == 3)
        if len(numbers) == 4 and (player := numbers[3]) < 2:
            mine, theirs, turn_total = numbers[player], numbers[1 - player], numbers[2]
            if max(mine + turn_total, theirs) < self.target:
                return self.unpack(np.array([mine, theirs, turn_total, player], np.int64))
        raise BellmarkError(
            f"{text!r} is no position of Pig to {self.target}. Give the points of players 0 and 1, "
            "the turn's total, and perhaps the player to move, as in '10 15 4 1', with neither "
            "player at the target yet. Or give the moves played, as in 'roll 4 hold'."
        )

    def show(self, state: State | str) -> str:
        first, second, turn_total = self.points(state)
        return (
            f"Player 0 has {first} and player 1 has {second}, of {self.target}.\n"
            f"Player {self.pack(state)[_PLAYER]} has rolled {turn_total} in this turn."
        )
