"""Rules that forward every call to a function pointer.

Each search is therefore compiled only once for all users' games, plain or compiled, and its cached
machine code holds no user code that could go stale.
"""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.game.rules import (
    NO_MOVE,
    CompiledGame,
    Moves,
    Planes,
    Position,
    Rules,
    value_for_player_0,
    with_defaults,
)
from bellmark.core.game.search_hints import SearchHints
from bellmark.core.seeds import Stream, below
from bellmark.jit.decorators import inlined
from bellmark.jit.intrinsics import call_address

# The request codes, and the words of the message buffer that carries a request.
PLAYER, LIST, RANDOM_MOVE, PLAY, WINNER, KEY, ESTIMATE, POLICY_INDEX, PLANES = range(9)
CHANCE_MOVE, SCORE = range(PLANES + 1, PLANES + 3)
REQUEST, ARGUMENT, FIRST_WORD, POSITION, OUTPUT, FAILED, MESSAGE_WORDS = range(7)
RANDOM_RANGE = 2**40


@with_defaults(Rules, SearchHints)
class CallbackRules(NamedTuple):
    """After a failure every call returns 0, so all positions are terminal and the search ends."""

    address: int  # of a C function that takes the message's address and returns an int64
    width: int
    message: Integers  # [MESSAGE_WORDS + width]: after a failure, ends with the position
    reward: Floats  # [1]: of the last move
    score: Floats  # [1]: the answer to SCORE
    has_chance: bool
    is_scored: bool

    @classmethod
    def at_address(cls, address: int, width: int, game: CompiledGame) -> "CallbackRules":
        message = np.zeros(MESSAGE_WORDS + width, np.int64)
        return cls(
            address, width, message, np.zeros(1), np.zeros(1), game.has_chance, game.is_scored
        )

    def header_size(self) -> int:
        return self.width

    def to_move(self, position: Position) -> int:
        return _call(self, PLAYER, position, 0, position)

    def list_moves(self, position: Position, moves: Moves) -> int:
        return _call(self, LIST, position, 0, moves)

    def random_move(self, position: Position, moves: Moves, rng: Stream) -> int:
        return NO_MOVE + _call(self, RANDOM_MOVE, position, below(rng, RANDOM_RANGE), moves)

    def chance_move(self, position: Position, draw: float) -> int:
        if not self.has_chance:
            return NO_MOVE
        return NO_MOVE + _call(self, CHANCE_MOVE, position, int(draw * RANDOM_RANGE), position)

    def make_move(self, position: Position, move: int) -> None:
        position[0] = _call(self, PLAY, position, move, position)

    def winner_of(self, position: Position) -> int:
        return _call(self, WINNER, position, 0, position)

    def final_value(self, position: Position) -> float:
        if not self.is_scored:
            return value_for_player_0(self.winner_of(position))
        _call(self, SCORE, position, 0, self.score)
        return float(self.score[0])

    def position_key(self, position: Position) -> int:
        return _call(self, KEY, position, 0, position)

    def last_reward(self, position: Position) -> float:
        return float(self.reward[0])

    def static_eval(self, position: Position) -> int:
        return _call(self, ESTIMATE, position, 0, position)

    def policy_index(self, position: Position, move: int) -> int:
        return _call(self, POLICY_INDEX, position, move, position)

    def write_planes(self, position: Position, planes: Planes) -> None:
        _call(self, PLANES, position, 0, planes)


@inlined
def _call(rules: CallbackRules, request: int, position: Position, number: int, output: Any) -> int:
    message = rules.message
    if message[FAILED]:
        return 0
    message[REQUEST], message[ARGUMENT], message[FIRST_WORD] = request, number, position[0]
    message[POSITION], message[OUTPUT] = position.ctypes.data, output.ctypes.data
    return call_address(rules.address, message.ctypes.data)
