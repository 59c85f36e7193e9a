"""The result of evaluating a policy on a dataset."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bellmark.core.results.card import Card
from bellmark.core.results.evaluation import Evaluation

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DatasetEvaluation(Evaluation):
    """A policy's return as estimated from a log, with a 95% interval.

    Where the log cannot tell, `doubt` says why, `mean` is NaN and the interval is unbounded.

    Attributes:
        doubt: Why the log cannot tell, or None.
        logged_return: The mean return of the log's own episodes, for the same objective.
        uncovered: How often the policy leaves what the log covers. NaN if it was not measured.
        is_tabular: Whether states repeat. If so `uncovered` is a share of episodes, and otherwise
            of steps.
        steps: The number of steps in the log.
        episodes: The number of episodes in the log.
        cut_short: The logged episodes that stop before the objective does, and count only that far.
        minimize: Whether the returns are costs.
        seed: The random seed of the estimate.
    """

    doubt: str | None
    logged_return: float
    uncovered: float
    is_tabular: bool
    steps: int
    episodes: int
    cut_short: int
    minimize: bool
    seed: int

    @property
    def caveat(self) -> str:
        """The sentence that every output leads with."""
        if self.doubt is not None:
            return f"The log cannot tell how good this policy is: {self.doubt}"
        return (
            f"Estimated from a log of {self.steps:,} steps in {self.episodes:,} episodes, and not "
            "tested. It assumes that the observations hold all that matters to the outcome."
        )

    def cards(self) -> list[Card]:
        """Return the figures, each with its name and meaning."""
        kind, (low, high) = "cost" if self.minimize else "return", self.interval
        cards = [Card(f"Estimated {kind}", "unknown", str(self.objective))]
        if self.doubt is None:
            meaning = f"95% interval {low:.4g} to {high:.4g}; {self.objective}"
            cards = [Card(f"Estimated {kind}", f"{self.mean:.4g}", meaning)]
        if math.isnan(self.logged_return):
            cards.append(Card(f"The log's {kind}", "unknown", "too many of its episodes have gaps"))
        else:
            short = f"; {self.cut_short:,} stop early, and count only that far"
            meaning = f"the mean of its episodes{short * bool(self.cut_short)}"
            cards.append(Card(f"The log's {kind}", f"{self.logged_return:.4g}", meaning))
        if not math.isnan(self.uncovered):
            meaning = (
                "of the policy's episodes take an action that the log lacks in that state"
                if self.is_tabular
                else "of the policy's steps are far from any logged step"
            )
            cards.append(Card("Outside the log", f"{self.uncovered:.1%}", meaning))
        return cards

    def summary(self) -> dict[str, Any]:
        """Return the fields that the command prints as JSON."""
        return {
            "caveat": self.caveat,
            "doubt": self.doubt,
            "mean": self.mean,
            "interval": self.interval,
            "logged_return": self.logged_return,
            "uncovered": self.uncovered,
            "logged_steps": self.steps,
            "logged_episodes": self.episodes,
            "objective": self.objective.summary(),
        }

    def to_frame(self) -> "pl.DataFrame":
        """Return the figures in one row."""
        import polars as pl

        low, high = self.interval if self.doubt is None else (math.nan, math.nan)
        figures = {"mean": self.mean, "low": low, "high": high}
        figures |= {"logged_return": self.logged_return, "uncovered": self.uncovered}
        text = {"caveat": self.caveat, "objective": str(self.objective)}
        return pl.DataFrame(text | {name: None if it != it else it for name, it in figures.items()})

    def __repr__(self) -> str:
        lines = (f"{name}: {figure} ({meaning})" for name, figure, meaning in self.cards())
        return "\n".join([self.caveat, *lines])
