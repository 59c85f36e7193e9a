"""Choosing one move by looking ahead."""

from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.game import Game
from bellmark.core.plan import Plan
from bellmark.core.seeds import checked_seed
from bellmark.core.settings import configured
from bellmark.search.algorithms import SEARCHERS
from bellmark.verbs.problem import open_problem


def plan(game: Any, state: Any = None, searcher: Any = None, *, seed: int | None = None) -> Plan:
    """Search from one state, and return the best move found."""
    game = open_problem(game)
    if not isinstance(game, Game):
        raise BellmarkError(f"Cannot plan in a {type(game).__name__}. Give a Game.")
    state = game.start() if state is None else state
    if not game.legal_moves(state):
        raise BellmarkError("The game is over, so there is no move to plan.")
    config = configured(searcher or "alpha-beta:seconds=1", SEARCHERS)
    return config.player(game, checked_seed(seed)).think(state)
