"""What `match` returns."""

import math
from dataclasses import dataclass
from statistics import NormalDist, fmean, pvariance
from typing import TYPE_CHECKING

from bellmark.core.game.record import GameRecord

if TYPE_CHECKING:
    import polars as pl

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, repr=False)
class Match:
    """Results for the first player, who is player 0 in games 0, 2, ... and player 1 in the rest.

    Attributes:
        games: Each game's start, moves and winner.
        seed: The random seed.
        leads: In a game with points, the first player's margin in each game.
    """

    games: tuple[GameRecord, ...]
    seed: int
    leads: tuple[float, ...] = ()

    @property
    def points(self) -> list[float]:
        """1 for each win, 0.5 for each draw and 0 for each loss."""
        return [
            0.5 if game.winner is None else float(game.winner == number % 2)
            for number, game in enumerate(self.games)
        ]

    @property
    def wins(self) -> int:
        """The number of games won."""
        return self.points.count(1)

    @property
    def draws(self) -> int:
        """The number of games drawn."""
        return self.points.count(0.5)

    @property
    def losses(self) -> int:
        """The number of games lost."""
        return self.points.count(0)

    @property
    def score(self) -> float:
        """The mean of `points`, from 0 to 1."""
        return fmean(self.points)

    @property
    def interval(self) -> tuple[float, float]:
        """An approximate 95% confidence interval for the score.

        The two games of an opening are not independent, so each pair is one observation. As in the
        Agresti-Coull interval, two wins and two losses are added, so the width is never zero.
        """
        points = self.points
        pairs = [fmean(both) for both in zip(points[::2], points[1::2], strict=True)]
        padded = [*pairs, 0, 0, 1, 1]
        middle, half_width = fmean(padded), _Z * math.sqrt(pvariance(padded) / len(padded))
        return min(max(middle - half_width, 0.0), self.score), max(
            min(middle + half_width, 1.0), self.score
        )

    @property
    def elo(self) -> float:
        """The first player's Elo difference. It is infinite if one player wins every game."""
        return _elo_difference(self.score)

    @property
    def elo_interval(self) -> tuple[float, float]:
        """`interval`, as Elo differences."""
        low, high = self.interval
        return _elo_difference(low), _elo_difference(high)

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each game, with the first player's side and points, and the moves."""
        import polars as pl

        return pl.DataFrame(
            {
                "side": [number % 2 for number in range(len(self.games))],
                "points": self.points,
                **({"lead": self.leads} if self.leads else {}),
                "length": [len(game.moves) for game in self.games],
                "moves": [" ".join(map(str, game.moves)) for game in self.games],
            }
        )

    def __repr__(self) -> str:
        low, high = self.elo_interval
        return (
            f"<Match: {self.wins} won, {self.draws} drawn, {self.losses} lost; "
            f"Elo {self.elo:+.0f} ({low:+.0f} to {high:+.0f})>"
        )


def _elo_difference(score: float) -> float:
    if score in (0, 1):
        return math.inf if score else -math.inf
    return 400 * math.log10(score / (1 - score))
