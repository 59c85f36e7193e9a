"""Validates a user's game by random play, to catch mistakes that would make a search wrong."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from random import Random
from typing import Any
from weakref import WeakValueDictionary

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game, defines, is_scored, needs_mcts
from bellmark.core.game.chance import chance_move, checked_chances, has_chance, is_chance
from bellmark.core.game.rules import DRAW, CompiledGame
from bellmark.search.adapters import checks

_MOVES = 100
_MAX_MOVES = 1_000  # if the first game lasts longer
_START_TRIES = 20
_ROLL_DICE = (
    "To roll dice, have `player` return CHANCE, yield (probability, move) from `chances(state)`, "
    "and take that move in `play`."
)
_passed: WeakValueDictionary[int, Game] = WeakValueDictionary()  # by id: a game may be unhashable


def validate_game(game: Game) -> None:
    if isinstance(game, CompiledGame) or id(game) in _passed:
        return
    try:
        _check_methods(game)
        if needs_mcts(game):
            _check_start(game)
        _play_at_random(game)
    except BellmarkError:
        raise
    except Exception as error:
        raise checks.locate_error(error, game) from error
    _passed[id(game)] = game


def _check_methods(game: Game) -> None:
    name = type(game).__name__
    if not (defines(game, "winner") or defines(game, "score")):
        raise BellmarkError(
            f"{name} needs `winner(state)`, or `score(state)` if it has one player or points."
        )
    if isinstance(game.side_names, str) and is_scored(game):
        raise BellmarkError(f"{name}.side_names must be a tuple, as in ({game.side_names!r},).")
    if len(game.side_names) == 1 and not is_scored(game):
        raise BellmarkError(
            f"{name} has one player, so it needs `score(state)` in place of `winner`, such as 1 "
            "for a win and 0 for a loss."
        )
    if not defines(game, "player") and (has_chance(game) or not is_scored(game)):
        raise BellmarkError(
            f"{name} needs `player(state)`, which returns 0, 1 or CHANCE. Only a game with a "
            "`score`, one player and no `chances` can do without."
        )


def _check_start(game: Game) -> None:
    """Refuse a random start, since all the games of a match would share one draw of it."""
    start = game.start()
    for _ in range(_START_TRIES if _equals_its_copy(start) else 0):
        if checks.identity(again := game.start()) != checks.identity(start):
            raise BellmarkError(
                f"{type(game).__name__}.start gave {start!r} and then {again!r}. It must be "
                f"deterministic, but the first move may be by chance. {_ROLL_DICE}"
            )


def _play_at_random(game: Game) -> None:
    rng, start = Random(0), game.start()
    if checks.checked_winner(game, start) != DRAW:
        raise checks.bad_result(
            game, "winner", start, game.winner(start), "None until someone has won"
        )
    state, has_ended = start, False
    for played in range(_MAX_MOVES):
        if has_ended and played >= _MOVES:
            return
        if is_chance(game, state):
            _check_repeatable(game, "chances", state, checked_chances)
            move = chance_move(game, state, rng.random())
            state = _after(game, state, _hashable(game, "chances", state, move))
        elif checks.checked_winner(game, state) == DRAW and (moves := _moves(game, state)):
            checks.checked_player(game, state)
            state = _after(game, state, rng.choice(moves))
        else:
            if is_scored(game):
                _check_repeatable(game, "score", state, checks.checked_score)
            state, has_ended = start, True


def _check_repeatable(game: Game, method: str, state: Any, ask: Callable[[Game, Any], Any]) -> None:
    if checks.identity(first := ask(game, state)) != checks.identity(again := ask(game, state)):
        raise BellmarkError(
            f"{type(game).__name__}.{method} gave {first!r} and then {again!r} for the state "
            f"{state!r}. It must be deterministic. {_ROLL_DICE}"
        )


def _moves(game: Game, state: Any) -> list[Any]:
    given = game.moves(state)
    if given is None:
        raise checks.bad_result(game, "moves", state, given, "the legal moves, or an empty list")
    moves = list(islice(given, checks.MAX_MOVES + 1))
    if len(moves) > checks.MAX_MOVES:
        raise checks.too_many_moves(state, checks.MAX_MOVES)
    return [_hashable(game, "moves", state, move) for move in moves]


def _hashable(game: Game, method: str, state: Any, move: Any) -> Any:
    if not isinstance(move, Hashable):
        raise checks.bad_result(game, method, state, move, "hashable moves, such as tuples")
    return move


def _after(game: Game, state: Any, move: Any) -> Any:
    name, before = type(game).__name__, _snapshot(state)
    after = game.play(state, move)
    if after is None or _snapshot(state) != before:
        raise BellmarkError(
            f"{name}.play must return a new state, and leave the one that it is given as it was."
        )
    again = game.play(state, move)
    if checks.identity(again) != checks.identity(after) and _equals_its_copy(after):
        raise BellmarkError(
            f"{name}.play gave {after!r} and then {again!r} for the same state and move. It "
            f"must be deterministic, and keep all that changes in the state. {_ROLL_DICE}"
        )
    return after


def _snapshot(state: Any) -> Hashable:
    return checks.identity(state), repr(getattr(state, "__dict__", None))


def _equals_its_copy(state: Any) -> bool:
    with suppress(TypeError):  # It cannot be copied.
        return checks.identity(deepcopy(state)) == checks.identity(state)
    return False
