"""The base class of games of perfect information."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any, ClassVar

from bellmark.core.errors import BellmarkError
from bellmark.core.game.chance import CHANCE, after_chance, checked_chances, has_chance
from bellmark.core.game.record import GameRecord
from bellmark.core.game.rules import CompiledGame
from bellmark.core.labels import Label

_MAX_LISTED = 40


class Game(ABC):
    """The base class of games. Implement `start`, `player`, `moves`, `play` and `winner`.

    States and moves are any hashable values, and the players are 0 and 1. A game is over once it
    has a winner. It is a draw if it has none and there is no move.

    A game with dice returns `CHANCE` from `player` where they are to be rolled, and defines
    `chances(state)`, which yields `(probability, move)`. A game with points defines `score(state)`
    in place of `winner`: player 0's points, less player 1's. If it has one player and no dice, it
    needs no `player`.

    A game may also define these methods, which are declared in `core.game.optional`:

    - `estimate(state)`: a static evaluation for alpha-beta search, from -1 to 1.
    - `all_moves()`, `planes(state)`, `symmetries()`: the inputs and outputs of a network.

    Attributes:
        compiled: Set it if the methods keep to Numba's subset, and searches are compiled.
        side_names: What the players are called.
    """

    compiled: ClassVar[bool] = False
    side_names: ClassVar[tuple[str, ...]] = ("Player 0", "Player 1")

    @abstractmethod
    def start(self) -> Any:
        """Return the state in which the game begins."""

    def player(self, state: Any) -> int:
        """Return whose turn it is: 0, 1 or `CHANCE`. Each may have several in a row."""
        return 0

    @abstractmethod
    def moves(self, state: Any) -> Iterable[Any]:
        """Return the legal moves of the player to move."""

    @abstractmethod
    def play(self, state: Any, move: Any) -> Any:
        """Return the state after a move."""

    def winner(self, state: Any) -> int | None:
        """Return the player who has won, or None in a draw and while the game goes on."""
        return None

    def show(self, state: Any) -> str:
        """Draw a state for a terminal."""
        return str(state)

    def read(self, text: str) -> Any:
        """Return the state that text stands for. By default it lists moves from the start."""
        return self.after(re.findall(r"\([^()]*\)(?!\S)|\S+", text))  # A tuple may hold spaces.

    def as_state(self, given: Any) -> Any:
        """Return the state that an argument stands for. Built-in games also accept text."""
        return given

    def read_move(self, state: Any, text: str) -> Label:
        """Return the legal move that text stands for."""
        legal = self.legal_moves(state)
        for tidy in (str.strip, lambda written: "".join(written.casefold().split()).strip("(,)")):
            matches = [move for move in legal if tidy(str(move)) == tidy(text)]
            if len(matches) == 1:
                return matches[0]
        raise self.illegal_move_error(state, text.strip())

    def read_games(self, path: str | PathLike[str]) -> Iterator[GameRecord]:
        """Yield the games that a file records."""
        raise BellmarkError(
            f"Cannot read {path}: only chess (PGN) and Go (SGF) have files of recorded games. "
            "Give GameRecords instead."
        )

    def illegal_move_error(self, state: Any, move: object) -> BellmarkError:
        """Return the error that explains why a move is illegal."""
        legal = self.legal_moves(state)
        if not legal:
            return BellmarkError(f"The game is over, so {move!r} cannot be played.")
        listed = ", ".join(map(str, legal[:_MAX_LISTED])) + ", ..." * (len(legal) > _MAX_LISTED)
        return BellmarkError(f"{move!r} is not a legal move. The choices are {listed}.")

    def legal_moves(self, state: Any) -> list[Label]:
        """Return the legal moves, of a player or of chance, or none if the game is over."""
        if self.winner(state) is not None:
            return []
        if has_chance(self) and self.player(state) == CHANCE:
            return list(dict.fromkeys(move for _, move in checked_chances(self, state)))
        return list(self.moves(state))

    def after_chance(self, state: Any, rng: Any = None) -> Any:
        """Play random chance moves until a player is to move or the game is over.

        `rng` is a seed or a NumPy generator.
        """
        return after_chance(self, self.as_state(state), rng)

    def after(self, moves: Iterable[Label], state: Any = None) -> Any:
        """Return the state after these moves or their text, by default from the start."""
        state = self.start() if state is None else state
        for number, move in enumerate(moves, 1):
            try:
                if move not in self.legal_moves(state):
                    move = self.read_move(state, str(move))
            except BellmarkError as error:
                raise BellmarkError(f"Move {number}: {error}") from None
            state = self.play(state, move)
        return state

    def describe_result(self, state: Any) -> str:
        """Say how a finished game ended, as in "White has won"."""
        if is_scored(self):
            return f"The score is {float(self.score(state)):,.10g}"  # type: ignore[attr-defined]
        winner = self.winner(state)
        return "It is a draw" if winner is None else f"{self.side_names[winner]} has won"

    def catalogue_entry(self) -> tuple[str, dict[str, Any]] | None:
        """Return the name and parameters with which `problem` builds a built-in game."""
        return None

    def __repr__(self) -> str:
        return f"<Game: {type(self).__name__}>"


def defines(game: Game, method: str) -> bool:
    """Return whether a game has this method, other than by inheriting it from `Game`."""
    found = getattr(game, method, None)
    return callable(found) and getattr(found, "__func__", found) is not vars(Game).get(method)


def is_scored(game: Game) -> bool:
    """Return whether a game is played for points. With a `winner`, any `score` is ignored."""
    if isinstance(game, CompiledGame):
        return game.is_scored
    return defines(game, "score") and not defines(game, "winner")


def needs_mcts(game: Game) -> bool:
    """Return whether a game has chance moves or points, which alpha-beta cannot search."""
    return has_chance(game) or is_scored(game)
