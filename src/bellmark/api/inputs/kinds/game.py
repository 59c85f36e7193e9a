"""A game as a problem."""

from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.problem import Problem
from bellmark.problems.catalogue import listed_as


class GameProblem(Problem):
    description = "a game"
    remedy = "Use plan to choose a move, match to compare players, or learn."

    @classmethod
    def accepts(cls, source: object) -> bool:
        if isinstance(source, type) and issubclass(source, Game):
            raise BellmarkError(f"Give a game, not its class: write {source.__name__}().")
        return isinstance(source, Game)

    @classmethod
    def from_object(cls, source: Game) -> Problem:
        built_in = listed_as(source)
        return cls(source, *built_in) if built_in else super().from_object(source)
