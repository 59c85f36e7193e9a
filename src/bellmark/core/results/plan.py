"""The result of `plan`, and the interfaces of searchers and players."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from threading import Event
from typing import Any, Protocol

from bellmark.core.labels import Label
from bellmark.core.learning.settings import Settings


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan:
    """The result of a search: the chosen move, its value and the search's statistics.

    Attributes:
        action: The move chosen.
        value: In a game, for the player to move: 1 is a win, 0 a draw and -1 a loss, or with
            points, the final score. In an MDP or a simulator, the return, in your rewards or
            costs, or None if it is not known.
        line: The principal variation, starting with `action`.
        proved: Whether `value` is the result of perfect play.
        ends_in: Moves to a win or loss in perfect play, if that is proved too.
        score: The value in the game's own units, where the search has them.
        visits: Each move's visit count, from MCTS.
        q: Each move's value, where it is known.
        statistics: `seconds`, `nodes`, and `depth` or `simulations`.
        origin: The data behind the model, if it was estimated from a log.
        interval: A 95% confidence interval for `value` in the logged system.
    """

    action: Label
    value: float | None
    line: tuple[Label, ...]
    proved: bool = False
    ends_in: int | None = None
    score: int | None = None
    visits: Mapping[Label, int] = field(default_factory=dict)
    q: Mapping[Label, float] = field(default_factory=dict)
    statistics: Mapping[str, float] = field(default_factory=dict)
    origin: str = ""
    interval: tuple[float, float] | None = None

    def parts(self) -> dict[str, Any]:
        """Return the fields by name. Those for a log come first, and only if there is one."""
        parts = {it.name: getattr(self, it.name) for it in fields(self)}
        support = {name: parts.pop(name) for name in ("origin", "interval")}
        return support | parts if self.origin else parts

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{name}={it!r}' for name, it in self.parts().items())})"


class Player(Protocol):
    """A searcher bound to one game. It may keep its tree or table between moves."""

    def think(self, state: Any, *, seconds: float | None = None, stop: Event | None = None) -> Plan:
        """Search a state that has a move. `seconds` and `stop` can only end the search sooner."""


class Searcher(Settings, ABC):
    """The base of the searchers' configs."""

    @abstractmethod
    def player(self, game: Any, seed: int) -> Player:
        """Return a new player for a game."""
