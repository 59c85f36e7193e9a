"""The settings of alpha-beta search."""

from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game, needs_mcts
from bellmark.core.learning.settings import setting
from bellmark.core.results.plan import Player, Searcher
from bellmark.core.system.memory import available_memory

_DEFAULT_SECONDS = 1.0
_UNCHECKED_MEGABYTES = 256


class AlphaBeta(Searcher, name="alpha-beta"):
    """Alpha-beta search with iterative deepening and a transposition table.

    It stops at the first of its limits, or once it has proved the result and the number of moves to
    it. With no limit it searches for a second. With no time limit it is deterministic.
    """

    depth: int | None = setting(None, "Depth limit, in plies (moves by either player).", at_least=1)
    nodes: int | None = setting(None, "Node limit per move.", at_least=1)
    seconds: float | None = setting(None, "Time limit per move.", above=0)
    megabytes: int = setting(32, "Size of the transposition table.", at_least=1)

    def player(self, game: Any, seed: int) -> Player:
        from bellmark.search.alpha_beta.player import AlphaBetaPlayer, SearchLimits

        if isinstance(game, Game) and needs_mcts(game):
            raise BellmarkError(
                f"Alpha-beta needs two players, a winner and no chance moves, so it cannot search "
                f'{game!r}. Use MCTS: the searcher "mcts", limited by simulations or seconds.'
            )
        limits = SearchLimits(self.depth, self.nodes, self.seconds)
        limits = limits if any(limits) else SearchLimits(seconds=_DEFAULT_SECONDS)
        return AlphaBetaPlayer(game, limits, checked_megabytes(self.megabytes))


def checked_megabytes(megabytes: int) -> int:
    if megabytes > _UNCHECKED_MEGABYTES and megabytes > (free := available_memory() // 2**20):
        raise BellmarkError(
            f"A table of {megabytes:,} megabytes does not fit in the {free:,} that are free. "
            "Ask for a smaller one."
        )
    return megabytes
