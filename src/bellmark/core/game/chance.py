"""Chance moves: whether a game has them, their probabilities, and drawing them."""

import math
from collections.abc import Iterator
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from bellmark.core.arrays import SUM_TOLERANCE
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label

CHANCE = -1  # What `Game.player` returns where dice, not a player, choose the move.
MAX_CHANCES_IN_A_ROW = 10_000
MAX_OUTCOMES = 100_000  # of one chance move


def has_chance(game: Any) -> bool:
    return callable(getattr(game, "chances", None))


def is_chance(game: Any, state: Any) -> bool:
    """Return whether the next move is by chance."""
    return has_chance(game) and game.winner(state) is None and game.player(state) == CHANCE


def checked_chances(game: Any, state: Any) -> list[tuple[float, Label]]:
    """Return the `(probability, move)` pairs of a chance state, without those of probability 0."""
    given, pairs, total = game.chances(state), [], 0.0
    for pair in islice(() if given is None else given, MAX_OUTCOMES + 1):
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not (is_pair and isinstance(pair[0], float | Real)):
            raise _error(game, state, f"gave {pair!r}", "Yield pairs (probability, move).")
        if not 0 <= (probability := float(pair[0])) < math.inf:
            fault = f"gave the move {pair[1]!r} a probability of {probability}"
            raise _error(game, state, fault, "Give each move a probability from 0 to 1.")
        if probability:
            pairs.append((probability, pair[1]))
            total += probability
    if len(pairs) > MAX_OUTCOMES:
        fault = f"gave more than {MAX_OUTCOMES:,} moves"
        raise _error(game, state, fault, "Split it into several chance moves in a row.")
    if abs(total - 1) > SUM_TOLERANCE:
        remedy = (
            "Yield (probability, move) for every outcome, or divide the weights by their total."
            if pairs
            else "Yield the outcomes, or if the game is over, have `player` return 0."
        )
        raise _error(game, state, f"gave probabilities that sum to {total:.12g}, not 1,", remedy)
    return pairs


def require_players_turn(game: Any, state: Any) -> None:
    if is_chance(game, state):
        raise BellmarkError(
            "The next move is by chance, so there is none to choose. Play one of "
            "`game.chances(state)` first, or draw it with `game.after_chance(state)`."
        )


def chance_move(game: Any, state: Any, draw: float) -> Label:
    """Return the chance move that a uniform draw from [0, 1) selects."""
    pairs = checked_chances(game, state)
    for probability, move in pairs:
        draw -= probability
        if draw < 0:
            return move
    return pairs[-1][1]


def chance_steps(game: Any, state: Any, rng: np.random.Generator) -> Iterator[tuple[Label, Any]]:
    """Yield random chance moves, each with the state after it, until it is not chance's turn."""
    for _ in range(MAX_CHANCES_IN_A_ROW):
        if not is_chance(game, state):
            return
        move = chance_move(game, state, rng.random())
        state = game.play(state, move)
        yield move, state
    raise endless_chance(game, state)


def after_chance(game: Any, state: Any, rng: Any) -> Any:
    """Return the state once chance has moved. `rng` is a seed or a generator."""
    for _, after in chance_steps(game, state, np.random.default_rng(rng)):
        state = after
    return state


def chance_outcomes(game: Any, state: Any, most: int) -> list[tuple[float, Any]] | None:
    """Return each state that `after_chance` can give, with its probability.

    Return None if listing them takes more than `most` moves.
    """
    outcomes, waiting = [], [(1.0, state)]
    while waiting:
        so_far, state = waiting.pop()
        if not is_chance(game, state):
            outcomes.append((so_far, state))
            continue
        pairs = checked_chances(game, state)
        if (most := most - len(pairs)) < 0:
            return None
        waiting += [(so_far * probability, game.play(state, move)) for probability, move in pairs]
    return outcomes


def endless_chance(game: Any, state: Any) -> BellmarkError:
    return BellmarkError(
        f"{type(game).__name__}.player is still CHANCE after {MAX_CHANCES_IN_A_ROW:,} chance moves "
        f"in a row, in the state {state!r}. It must return 0 or 1 once a player is to move or the "
        "game is over."
    )


def _error(game: Any, state: Any, fault: str, remedy: str) -> BellmarkError:
    return BellmarkError(f"{type(game).__name__}.chances {fault} in the state {state!r}. {remedy}")
