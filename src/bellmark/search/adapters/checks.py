"""What a user's game must give, and how its shapes for a network are found."""

import traceback
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game import Game
from bellmark.core.game_rules import DRAW, Encoding, Planes
from bellmark.core.labels import Label
from bellmark.core.tactics import LARGEST_ESTIMATE

MOST_MOVES = 4096  # in one state


def identity(state: Any) -> Hashable:
    """Return a hashable stand-in for a state that may hold arrays, lists, sets or dicts."""
    try:
        hash(state)
    except TypeError:
        if isinstance(state, np.ndarray):
            return state.shape, state.tobytes()
        if isinstance(state, tuple | list):
            return tuple(map(identity, state))
        if isinstance(state, set | dict):
            return frozenset(map(identity, state.items() if isinstance(state, dict) else state))
        raise BellmarkError(
            f"A state of type {type(state).__name__} cannot be hashed. Use tuples, or a frozen "
            "dataclass of them."
        ) from None
    return state  # type: ignore[no-any-return]


def check_first_moves(game: Game, state: Any) -> None:
    """Refuse a game whose `play` edits the state that it is given, or forgets to return one."""
    before = identity(state), repr(state)
    for move in game.legal_moves(state)[:1]:
        after = game.play(state, move)
        if after is None or (identity(state), repr(state)) != before:
            raise BellmarkError(
                f"{type(game).__name__}.play must return a new state, and leave the one that it "
                "is given as it was."
            )


def checked_player(game: Game, state: Any) -> int:
    player = game.player(state)
    if player not in (0, 1):
        raise _wrong(game, "player", state, player, "0 or 1")
    return int(player)


def checked_winner(game: Game, state: Any) -> int:
    winner = game.winner(state)
    if winner not in (0, 1, None):
        raise _wrong(game, "winner", state, winner, "0, 1, or None if nobody has won")
    return DRAW if winner is None else int(winner)


def checked_score(game: Any, state: Any) -> int:
    estimate = game.estimate(state) if hasattr(game, "estimate") else 0
    if not (isinstance(estimate, Real) and abs(float(estimate)) <= 1):
        raise _wrong(game, "estimate", state, estimate, "a number from -1 to 1")
    return round(float(estimate) * LARGEST_ESTIMATE)


def checked_planes(game: Any, state: Any, encoding: Encoding) -> Planes:
    planes = np.ascontiguousarray(game.planes(state), np.float32)
    if _full_shape(planes.shape) != encoding[:3] or not np.abs(planes).max() < 2**15:
        wanted = "small, finite numbers, in the same shape as at the start"
        raise _wrong(game, "planes", state, planes, wanted)
    return planes


def encoding_of(game: Any) -> Encoding:
    missing = [name for name in ("all_moves", "planes") if not hasattr(game, name)]
    if missing:
        raise BellmarkError(
            f"To use a network, {type(game).__name__} needs {' and '.join(missing)}: `all_moves()` "
            "lists every move that can ever be played, and `planes(state)` returns an array of "
            "what the player to move sees."
        )
    shape = np.shape(game.planes(game.start()))
    if not (1 <= len(shape) <= 3 and all(shape)):
        raise _wrong(game, "planes", game.start(), shape, "a vector, or [rows, columns, channels]")
    rows, columns, channels = _full_shape(shape)
    slots = {move: slot for slot, move in enumerate(dict.fromkeys(game.all_moves()))}
    cells = np.arange(rows * columns).reshape(rows, columns)
    orders = [(cells.ravel(), np.arange(len(slots)))]
    for turn_board, turn_move in game.symmetries() if hasattr(game, "symmetries") else []:
        orders.append(_orders(game, np.asarray(turn_board(cells)), slots, turn_move))
    cell_orders, slot_orders = map(np.array, zip(*orders, strict=True))
    return Encoding(rows, columns, channels, len(slots), 0, cell_orders, slot_orders)


def explained(error: BaseException, game: object) -> BaseException:
    """Return a refusal that says where the user's code failed. Ctrl-C stays as it is."""
    if isinstance(error, BellmarkError | MemoryError) or not isinstance(error, Exception):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    refusal = BellmarkError(
        f"{type(game).__name__} failed during the search, at {frame.filename}:{frame.lineno} in "
        f"{frame.name}: {type(error).__name__}: {error}"
    )
    refusal.__cause__ = error
    return refusal


def _orders(
    game: Game, cells: Any, slots: dict[Label, int], turn_move: Callable[[Label], Label]
) -> tuple[Any, Any]:
    images = [slots.get(turn_move(move), -1) for move in slots]
    if sorted(images) != list(range(len(slots))) or len(np.unique(cells)) != cells.size:
        raise BellmarkError(
            f"A symmetry of {type(game).__name__} must rearrange the cells, and turn each of "
            "`all_moves()` into a different one of them."
        )
    return cells.ravel(), np.argsort(images)


def _full_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1, 1, *shape) if len(shape) == 1 else (*shape, 1)[: max(3, len(shape))]


def _wrong(game: Game, method: str, state: Any, found: Any, wanted: str) -> BellmarkError:
    return BellmarkError(
        f"{type(game).__name__}.{method} gave {found!r} for the state {state!r}. "
        f"It must give {wanted}."
    )
