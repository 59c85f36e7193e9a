"""What `match` returns for a game of one player."""

from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.game.record import GameRecord
from bellmark.core.results.evaluation import confidence_interval

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, repr=False)
class Scores:
    """The first player's scores in a game of one player, and any second's with the same dice.

    Attributes:
        games: Each game's start and moves.
        scores: Each game's final score.
        final_states: Each game's last state.
        seed: The random seed.
        second: The second player's results, if there is one.
    """

    games: tuple[GameRecord, ...]
    scores: tuple[float, ...]
    final_states: tuple[Any, ...]
    seed: int
    second: "Scores | None" = None

    @property
    def mean(self) -> float:
        """The mean score."""
        return fmean(self.scores)

    @property
    def interval(self) -> tuple[float, float]:
        """An approximate 95% confidence interval for the mean score."""
        return confidence_interval(np.array(self.scores))

    @property
    def difference(self) -> float:
        """The first player's mean score, less the second's."""
        return fmean(self._differences())

    @property
    def difference_interval(self) -> tuple[float, float]:
        """An approximate 95% confidence interval, from the pairs of games with the same dice."""
        return confidence_interval(self._differences())

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each game, with its score and its moves."""
        import polars as pl

        return pl.DataFrame(
            {
                "score": self.scores,
                **({"second_score": self.second.scores} if self.second else {}),
                "length": [len(game.moves) for game in self.games],
                "moves": [" ".join(map(str, game.moves)) for game in self.games],
            }
        )

    def _differences(self) -> Any:
        if self.second is None:
            raise BellmarkError("Only one player was scored. Give `match` a second, to compare.")
        return np.subtract(self.scores, self.second.scores)

    def __repr__(self) -> str:
        low, high = self.interval
        text = f"<Scores: {len(self.games):,} games; mean {self.mean:.5g} ({low:.5g} to {high:.5g})"
        if self.second:
            low, high = self.difference_interval
            text += f"; {self.difference:+.5g} ({low:+.5g} to {high:+.5g}) over the second player"
        return text + ">"
