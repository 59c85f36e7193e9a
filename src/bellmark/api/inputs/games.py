"""Resolving the `game` and `searcher` arguments of `plan` and `match`."""

import os
from typing import Any

from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.rules import HasNetwork
from bellmark.core.learning.settings import configured, name_in
from bellmark.core.results.plan import Searcher
from bellmark.core.results.run import Run
from bellmark.search.adapters.random_play import validate_game
from bellmark.search.algorithms import SEARCHERS
from bellmark.search.mcts.config import MCTS

_NETWORK_SIMULATIONS = 200


def resolve_game(given: Any) -> Game:
    """Return the game meant by an object or a name. A user's own game is tested first."""
    needed = "a game, such as tic-tac-toe, connect-four, chess, go or your own subclass of Game"
    game = resolve_problem(given).require(Game, needed)
    validate_game(game)
    return game


def resolve_searcher(given: Any) -> Searcher:
    """Return the config meant by a config, its text, or a trained run or its folder."""
    if _is_path(given):
        from bellmark.store.dispatch import load_folder

        return MCTS(simulations=_NETWORK_SIMULATIONS, evaluator=load_folder(given))
    if isinstance(given, Run | HasNetwork):
        return MCTS(simulations=_NETWORK_SIMULATIONS, evaluator=given)
    if not isinstance(given, Searcher | str | type):
        raise BellmarkError(
            f"This {type(given).__name__} is not a searcher. Give one such as MCTS(), its name, or "
            "an AlphaZero run. To use a solution, call its policy."
        )
    return given if isinstance(given, Searcher) else configured(given, SEARCHERS)


def _is_path(given: Any) -> bool:
    if not isinstance(given, str) or name_in(given) in (it.name for it in SEARCHERS):
        return isinstance(given, os.PathLike)
    return os.sep in given or os.path.lexists(given)
