"""Checks on what a user's game returns, and the encoding of such a game for a network."""

import math
import traceback
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game, is_scored
from bellmark.core.game.chance import CHANCE, after_chance, has_chance
from bellmark.core.game.optional import HasAllMoves, HasPlanes, HasSymmetries
from bellmark.core.game.rules import DRAW, Encoding, Planes
from bellmark.core.game.search_hints import MAX_EVAL
from bellmark.core.labels import Label

MAX_MOVES = 4096  # in one state


def identity(state: Any) -> Hashable:
    """Return a hashable key for a state that may hold arrays, lists, sets, dicts or dataclasses."""
    try:
        hash(state)
    except TypeError:
        if isinstance(state, np.ndarray):
            return state.shape, state.tobytes()
        if isinstance(state, tuple | list):
            return tuple(map(identity, state))
        if isinstance(state, set | dict):
            return frozenset(map(identity, state.items() if isinstance(state, dict) else state))
        if is_dataclass(state):
            return identity([type(state), *(getattr(state, it.name) for it in fields(state))])
        raise BellmarkError(
            f"A state holds a {type(state).__name__}, which cannot be hashed. Use tuples, lists, "
            "arrays or dataclasses, or give it a __hash__."
        ) from None
    return state  # type: ignore[no-any-return]


def checked_player(game: Game, state: Any) -> int:
    player = game.player(state)
    if player not in (0, 1):
        wanted = "0, 1 or CHANCE" if has_chance(game) else "0 or 1"
        if isinstance(player, int) and player == CHANCE:
            wanted += ". If it means CHANCE, add `chances(state)`, which yields (probability, move)"
        raise bad_result(game, "player", state, player, wanted)
    return int(player)


def checked_winner(game: Game, state: Any) -> int:
    winner = game.winner(state)
    if winner not in (0, 1, None):
        raise bad_result(game, "winner", state, winner, "0, 1, or None if nobody has won")
    return DRAW if winner is None else int(winner)


def checked_score(game: Any, state: Any) -> float:
    score = game.score(state)
    if not (isinstance(score, Real | np.bool_) and math.isfinite(score)):
        wanted = "one finite number: player 0's points, less player 1's if there are two players"
        raise bad_result(game, "score", state, score, wanted)
    return float(score)


def checked_result(game: Game, state: Any) -> float:
    """Return what a finished game is worth to player 0: its score, or 1, 0 or -1."""
    if is_scored(game):
        return checked_score(game, state)
    return {0: 1.0, 1: -1.0, DRAW: 0.0}[checked_winner(game, state)]


def checked_estimate(game: Any, state: Any) -> int:
    estimate = game.estimate(state)
    if not (isinstance(estimate, Real) and abs(float(estimate)) <= 1):
        raise bad_result(game, "estimate", state, estimate, "a number from -1 to 1")
    return round(float(estimate) * MAX_EVAL)


def checked_planes(game: Any, state: Any, encoding: Encoding) -> Planes:
    planes = np.ascontiguousarray(game.planes(state), np.float32)
    if _full_shape(planes.shape) != encoding[:3] or not np.abs(planes).max() < 2**15:
        wanted = "small, finite numbers, in the same shape as at the start"
        raise bad_result(game, "planes", state, planes, wanted)
    return planes


def all_moves(game: Game) -> list[Label]:
    """Return the game's `all_moves()` without duplicates, or nothing if it lacks the method."""
    return list(dict.fromkeys(game.all_moves())) if isinstance(game, HasAllMoves) else []


def first_decision(game: Game) -> Any:
    """Return the start, or if chance moves first, a state in which a player first moves."""
    return after_chance(game, game.start(), 0)


def encoding_of(game: Any) -> Encoding:
    required = {"all_moves": HasAllMoves, "planes": HasPlanes}
    missing = [name for name, protocol in required.items() if not isinstance(game, protocol)]
    if missing:
        raise BellmarkError(
            f"To use a network, {type(game).__name__} needs {' and '.join(missing)}: `all_moves()` "
            "lists every move that can ever be played, and `planes(state)` returns an array of "
            "what the player to move sees."
        )
    planes, shape = game.planes(start := first_decision(game)), tuple[int, ...]()
    with suppress(ValueError):  # Its parts have different shapes.
        shape = np.shape(planes)
    if not (1 <= len(shape) <= 3 and all(shape)):
        wanted = "one array: a vector, or [rows, columns, channels]"
        raise bad_result(game, "planes", start, shape or planes, wanted)
    rows, columns, channels = _full_shape(shape)
    policy_indices = {move: policy_index for policy_index, move in enumerate(all_moves(game))}
    cells = np.arange(rows * columns).reshape(rows, columns)
    orders = [(cells.ravel(), np.arange(len(policy_indices)))]
    for pair in game.symmetries() if isinstance(game, HasSymmetries) else []:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise BellmarkError(
                f"{type(game).__name__}.symmetries gave {pair!r}. It must give pairs of functions: "
                "one for a board, and one for a move."
            )
        transformed = np.asarray(pair[0](cells.copy()))
        orders.append(_permutations(game, cells, transformed, policy_indices, pair[1]))
    cell_orders, policy_orders = map(np.array, zip(*orders, strict=True))
    return Encoding(rows, columns, channels, len(policy_indices), 0, cell_orders, policy_orders)


def bad_result(game: Game, method: str, state: Any, found: Any, wanted: str) -> BellmarkError:
    return BellmarkError(
        f"{type(game).__name__}.{method} gave {found!r} for the state {state!r}. "
        f"It must give {wanted}."
    )


def too_many_moves(state: Any, most: int) -> BellmarkError:
    return BellmarkError(
        f"The state {state!r} has more than {most:,} moves. List each move once, or split a move "
        "into several choices."
    )


def locate_error(error: BaseException, game: object) -> BaseException:
    """Return an error that says where the user's code failed. Ctrl-C is returned unchanged."""
    if isinstance(error, BellmarkError | MemoryError) or not isinstance(error, Exception):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    wrapped = BellmarkError(
        f"{type(game).__name__} failed at {frame.filename}:{frame.lineno} in "
        f"{frame.name}: {type(error).__name__}: {error}"
    )
    wrapped.__cause__ = error
    return wrapped


def _permutations(
    game: Game,
    cells: Any,
    transformed: Any,
    policy_indices: dict[Label, int],
    transform_move: Callable[[Label], Label],
) -> tuple[Any, Any]:
    images = [policy_indices.get(transform_move(move), -1) for move in policy_indices]
    is_rearranged = transformed.shape in (cells.shape, (cells.size,)) and set(
        transformed.flat
    ) == set(cells.flat)
    if sorted(images) != list(range(len(policy_indices))) or not is_rearranged:
        raise BellmarkError(
            f"A symmetry of {type(game).__name__} must rearrange the cells within the board's "
            "shape, which is that of `planes` as [rows, columns, channels], and permute the moves "
            "of `all_moves()`."
        )
    return transformed.ravel().astype(int), np.argsort(images)


def _full_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1, 1, *shape) if len(shape) == 1 else (*shape, 1)[: max(3, len(shape))]
