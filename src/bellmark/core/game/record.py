"""The record of a played game."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label


class GameRecord(NamedTuple):
    """A played game: its start state, its moves and its result.

    Attributes:
        start: The state before the first move.
        moves: The moves, in order.
        winner: The player who won. None in a draw, and where the result is not known.
        finished: Whether the result is known, as it is after a resignation.
    """

    start: Any
    moves: tuple[Label, ...]
    winner: int | None
    finished: bool = True


def skip_bad_records(games: Iterable[GameRecord | BellmarkError]) -> Iterator[GameRecord]:
    """Yield the records and log each error. If there are only errors, raise the first."""
    errors: list[BellmarkError] = []
    has_record = False
    for game in games:
        if isinstance(game, BellmarkError):
            errors.append(game)
        else:
            has_record = True
        while has_record and errors:
            logging.getLogger("bellmark").warning("Skipped a recorded game. %s", errors.pop(0))
        if isinstance(game, GameRecord):
            yield game
    if len(errors) > 1:
        raise BellmarkError(f"None of the {len(errors):,} games can be read. {errors[0]}")
    if errors:
        raise errors[0]
