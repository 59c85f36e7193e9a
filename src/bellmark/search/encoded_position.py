"""Encoding positions as network inputs, and recorded games as training examples."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.chance import is_chance
from bellmark.core.game.record import GameRecord
from bellmark.core.game.rules import (
    DRAW,
    NO_MOVE,
    CompiledGame,
    Moves,
    Planes,
    Position,
    Rules,
    value_for_player_0,
)
from bellmark.core.game.training_examples import Examples
from bellmark.jit.records import compiled_for


class EncodedPosition(NamedTuple):
    moves: Moves  # the legal ones, and none if the game is over
    policy_indices: Moves  # of those moves
    planes: Planes
    sign: int  # 1 if player 0 is to move, and else -1
    winner: int


def encode_position(game: CompiledGame, position: Position, move: int = NO_MOVE) -> EncodedPosition:
    """Make a move, if one is given, and encode the position."""
    rows, columns, channels = game.encoding[:3]
    moves, policy_indices = np.empty((2, game.max_moves), np.int32)
    planes = np.zeros((rows * columns, channels), np.float32)
    count, player, winner = _encode(game.rules, position, move, moves, policy_indices, planes)
    game.raise_failure()
    return EncodedPosition(moves[:count], policy_indices[:count], planes, 1 - 2 * player, winner)


def recorded_examples(game: Game, compiled: CompiledGame, record: GameRecord) -> Examples:
    """Return examples whose targets are the moves played and, if it is known, the result."""
    state, examples = record.start, Examples.allocate(compiled, len(record.moves))
    signs: list[int] = []
    paid: list[float] = []
    for number, move in enumerate(record.moves, 1):
        try:
            if move not in game.legal_moves(state):
                move = game.read_move(state, str(move))
        except BellmarkError as error:
            raise BellmarkError(f"Move {number} of a recorded game: {error}") from None
        if not is_chance(game, state):
            encoded, row = encode_position(compiled, compiled.pack(state)), len(signs)
            labels = [compiled.move_label(legal) for legal in encoded.moves.tolist()]
            examples.planes[row] = encoded.planes
            examples.policy_indices[row, : len(labels)] = encoded.policy_indices
            examples.policy_targets[row, labels.index(move)] = 1
            signs.append(encoded.sign)
            paid.append(compiled.rewards_so_far(state))
        state = game.play(state, move)
    examples = examples.take(slice(len(signs)))
    if not record.finished:
        result = math.nan
    elif compiled.is_scored:
        result = cast(Any, game).score(state)
    else:
        result = value_for_player_0(DRAW if record.winner is None else record.winner)
    examples.values[:] = np.multiply(signs, np.subtract(result, paid))
    return examples


@compiled_for(Rules)
def _encode(
    rules: Rules, position: Position, move: int, moves: Moves, policy_indices: Moves, planes: Planes
) -> tuple[int, int, int]:
    if move != NO_MOVE:
        rules.make_move(position, np.int32(move))  # type: ignore[arg-type]
    count = rules.list_moves(position, moves)
    if count == 0:
        return 0, 0, rules.winner_of(position)
    for index in range(count):
        policy_indices[index] = rules.policy_index(position, moves[index])
    rules.write_planes(position, planes)
    return count, rules.to_move(position), DRAW
