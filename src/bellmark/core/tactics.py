"""What a game may tell alpha-beta search, beyond its rules."""

from typing import Protocol

from bellmark.core.game_rules import Position


class Tactics(Protocol):
    """Optional methods of a `Rules` record."""

    def static_score(self, position: Position) -> int:
        """Return how good an unfinished position looks to the player to move: 100 is a pawn."""
        return 0
