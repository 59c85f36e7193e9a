"""The interface between a game and the compiled searches.

A position is one array, which moves change in place. Its first `header_size()` words, the header,
describe the current state. The rest is an append-only log for rules that depend on history, such as
repetition. The header holds the log's length, so restoring a copy of the header undoes any number
of moves.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Integers
from bellmark.core.labels import Label
from bellmark.core.seeds import Stream, below
from bellmark.jit.decorators import inlined

Position = Integers  # [header + log]
Moves = NDArray[np.int32]  # [max_moves]. A move is any number from 0 up.
Planes = NDArray[np.float32]  # [cells, channels]

DRAW = NO_MOVE = -1
MAX_PLIES = 1024  # A packed position has room in its log for this many more moves.

_Record = TypeVar("_Record", bound=type)


class Rules(Protocol):
    """A named tuple with these methods, in Numba's subset. Those with a body are optional."""

    def header_size(self) -> int:
        """Return the number of words in a position's header."""

    def to_move(self, position: Position) -> int:
        """Return 0 or 1, in a game that is not over. Searches play chance moves before asking."""

    def list_moves(self, position: Position, moves: Moves) -> int:
        """Write the legal moves and count them. There are none exactly when the game is over."""

    def make_move(self, position: Position, move: int) -> None:
        """Play a legal move."""

    def winner_of(self, position: Position) -> int:
        """Return 0, 1 or DRAW, in a game that is over."""

    def position_key(self, position: Position) -> int:
        """Return a 64-bit hash key for the position. Its bits need not be well mixed."""

    def random_move(self, position: Position, moves: Moves, rng: Stream) -> int:
        """Return the next move of a rollout, or NO_MOVE at the end. `moves` is scratch space.

        A game with chance moves must define it, and draw those by their probabilities. It may
        return a player's move and the chance move after it as one.
        """
        count = self.list_moves(position, moves)
        return int(moves[below(rng, count)]) if count else NO_MOVE

    def chance_move(self, position: Position, draw: float) -> int:
        """Return the chance move that a draw from [0, 1) selects, or NO_MOVE if none is due."""
        return NO_MOVE

    def last_reward(self, position: Position) -> float:
        """Return the reward that the last move paid to player 0."""
        return 0.0

    def final_value(self, position: Position) -> float:
        """Return what the end of the game pays to player 0: 1, 0 or -1, or the unpaid score."""
        return value_for_player_0(self.winner_of(position))

    def training_value(self, position: Position) -> float:
        """Return the final value that self-play learns, which may also count the winning margin."""
        return self.final_value(position)

    def policy_index(self, position: Position, move: int) -> int:
        """Return the index of a move in the network's policy output."""
        return move

    def write_planes(self, position: Position, planes: Planes) -> None:
        """Write the network's input into zeroed planes, from the side of the player to move."""
        return


class Encoding(NamedTuple):
    """The shapes of a network's input and output."""

    rows: int
    columns: int
    channels: int
    policy_size: int
    # The first outputs belong to cells: index = cell * outputs_per_cell + move type.
    outputs_per_cell: int = 0
    # The symmetries, the identity first. The image's cell c is the original's cell_orders[s, c].
    cell_orders: Integers | None = None  # [symmetries, cells]
    policy_orders: Integers | None = None  # [symmetries, policy_size]


class CompiledGame(ABC):
    """A game's `Rules`, with the conversions between them and the user's states and moves."""

    rules: Any
    max_moves: int  # in any one position
    has_chance = False
    is_scored = False  # Values are then in points, with no bounds.

    @property
    @abstractmethod
    def encoding(self) -> Encoding: ...

    @abstractmethod
    def pack(self, state: Any) -> Position:
        """Return a new position, with room in its log for `MAX_PLIES` moves."""

    @abstractmethod
    def unpack(self, position: Position) -> Any: ...

    @abstractmethod
    def identity(self, state: Any) -> Hashable:
        """Return a hashable key that is equal exactly for equal states."""

    @abstractmethod
    def move_label(self, move: int) -> Label: ...

    def rewards_so_far(self, state: Any) -> float:
        """Return the part of the score that `last_reward` has paid, which search values omit."""
        return 0.0

    def raise_failure(self) -> None:
        """Raise the error that the user's code raised, if any. Call this after every kernel."""
        return


# A network, from planes [n, cells, channels] to logits [n, policy_size] and values [n] for the
# player to move.
BatchEvaluator = Callable[[Planes], tuple[NDArray[np.float32], Floats]]


@runtime_checkable
class HasNetwork(Protocol):
    """A policy whose network can guide a search."""

    @property
    def network(self) -> BatchEvaluator: ...

    def check_game(self, game: Any) -> None:
        """Raise an error if the network was not trained on this game."""


@runtime_checkable
class HasBatch(Protocol):
    """A user's evaluator that values many states in one call."""

    def batch(self, states: list[Any]) -> Iterable[Any]: ...


def with_defaults(*protocols: type) -> Callable[[_Record], _Record]:
    """Copy the protocols' default methods into a named tuple, which cannot inherit them."""

    def decorate(record: _Record) -> _Record:
        for protocol in protocols:
            for name, method in vars(protocol).items():
                if not name.startswith("_") and name not in vars(record):
                    setattr(record, name, method)
        return record

    return decorate


@inlined
def value_for_player_0(winner: int) -> float:
    return 0.0 if winner == DRAW else 1.0 - 2 * winner


@inlined
def copy_header(source: Position, target: Position, width: int) -> None:
    for word in range(width):
        target[word] = source[word]
