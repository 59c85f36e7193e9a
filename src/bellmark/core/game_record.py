"""A game that was played."""

from typing import Any, NamedTuple

from bellmark.core.labels import Label


class GameRecord(NamedTuple):
    """A game that was played: where it began, its moves and its result."""

    start: Any  # the state before the first move
    moves: tuple[Label, ...]
    winner: int | None  # None in a draw, and where the result is not known
    finished: bool = True  # Whether the result is known. A resignation is one.
