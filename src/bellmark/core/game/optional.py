"""The optional methods of a `Game`.

A game need not inherit from these protocols. Test for one when a search is set up, not at each
node, since `isinstance` on a protocol is slow.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class HasEstimate(Protocol):
    def estimate(self, state: Any) -> float:
        """Return the static evaluation of a state for the player to move, from -1 to 1."""


@runtime_checkable
class HasAllMoves(Protocol):
    def all_moves(self) -> Iterable[Any]:
        """Return every move that can ever be played."""


@runtime_checkable
class HasPlanes(Protocol):
    def planes(self, state: Any) -> Any:
        """Return the input planes for a network, from the side of the player to move."""


@runtime_checkable
class HasSymmetries(Protocol):
    def symmetries(self) -> Iterable[tuple[Callable[[Any], Any], Callable[[Any], Any]]]:
        """Return pairs of functions that transform a board and a move in the same way."""


@runtime_checkable
class HasExtraTargets(Protocol):
    def extra_targets(self, state: Any, player: int) -> Mapping[str, Any]:
        """Return numbers and boards that describe a game's last state, from a player's side."""


@runtime_checkable
class HasName(Protocol):
    name: str  # identifies the game in a saved network, in place of the name of its class
