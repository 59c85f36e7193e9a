"""The targets that are known only once a game of self-play is over."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Integers
from bellmark.core.game.rules import Encoding
from bellmark.jit.decorators import compiled
from bellmark.search.adapters import checks

_LARGEST_TARGET = 100


@compiled
def lambda_returns(
    moves: NDArray[np.void], ends: Floats, trace_decay: float, bound: float
) -> Floats:
    """Return the value target of each `MOVE`, for the player who made it.

    Only the TD error of the move played is carried back, so an exploratory move does not bias the
    targets of earlier positions.
    """
    later, targets = ends.copy(), np.empty(len(moves))
    for row in range(len(moves) - 1, -1, -1):
        move = moves[row]
        td_error = move["reward"] + later[move["game"]] - move["played_value"]
        value = move["value"] + (0.0 if move["proved"] else trace_decay * td_error)
        later[move["game"]] = min(max(value, -bound), bound)
        targets[row] = move["sign"] * later[move["game"]]
    return targets


class ExtraTargets:
    """What a game offers as extra targets, from the last state of each of a number of games."""

    def __init__(self, game: Any, encoding: Encoding, games: int) -> None:
        self._game, self._board = game, encoding[:2]
        self._names: list[list[Any]] | None = None  # of the boards and of the numbers
        self._boards = np.empty((games, 2, encoding.rows * encoding.columns, 0), np.float16)
        self._numbers = np.empty((games, 2, 0), np.float16)

    def add(self, number: int, player: int, state: Any) -> None:
        try:
            given = self._game.extra_targets(state, player)
        except Exception as error:
            raise checks.locate_error(error, self._game) from error
        boards, numbers = self._split(state, given)
        if self._names is None:
            self._names = [list(boards), list(numbers)]
            self._boards = np.full((*self._boards.shape[:-1], len(boards)), np.nan, np.float16)
            self._numbers = np.full((*self._numbers.shape[:-1], len(numbers)), np.nan, np.float16)
        if [list(boards), list(numbers)] != self._names:
            raise self._refusal(state, given, "the same names and shapes at every call")
        self._boards[number, player] = np.transpose(list(boards.values()))
        self._numbers[number, player] = list(numbers.values())

    def of(self, games: Integers, players: Integers) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return [n, cells, boards] and [n, numbers], with NaN for a game that was not added."""
        return self._boards[games, players], self._numbers[games, players]

    def _split(self, state: Any, given: Any) -> tuple[dict[Any, Any], dict[Any, Any]]:
        rows, columns = self._board
        wanted = f"a dict of numbers and {rows} × {columns} arrays, scaled to about -1 to 1"
        if not isinstance(given, Mapping):
            raise self._refusal(state, given, wanted)
        boards, numbers = {}, {}
        for name in sorted(given, key=str):
            target = np.asarray(given[name])
            is_small = target.dtype.kind in "biuf" and (np.abs(target) <= _LARGEST_TARGET).all()
            if not is_small or target.shape not in ((), (rows, columns), (rows * columns,)):
                raise self._refusal(state, {name: given[name]}, wanted)
            if target.ndim:
                boards[name] = target.ravel()
            else:
                numbers[name] = target
        return boards, numbers

    def _refusal(self, state: Any, found: Any, wanted: str) -> Exception:
        return checks.bad_result(self._game, "extra_targets", state, found, wanted)
