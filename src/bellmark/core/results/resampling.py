"""The result of `resample`: bootstrap confidence intervals for a model estimated from a log."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from bellmark.core.arrays import Floats, Integers
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP

if TYPE_CHECKING:
    import polars as pl


class ModelResult(Protocol):
    """A solution or an evaluation."""

    @property
    def mdp(self) -> MDP: ...

    def model_frame(self) -> "pl.DataFrame": ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Resampling:
    """Confidence intervals for a policy's values. With a horizon, they are for time 0.

    Attributes:
        solution: The result whose policy was evaluated.
        resamples: The number of resampled models.
        mean: The policy's estimated value.
        where: What `mean` is taken over, as in "from the start".
        interval: The 95% interval for that value in the process that made the log.
        intervals: The same for each state's value, as [states, 2].
        counts: For each state, how often the chosen action was seen. It is 0 in a terminal state.
        survivals: For each state, the share of resamples in which that action stays best, or NaN if
            no other was seen.
    """

    solution: ModelResult
    resamples: int
    mean: float
    where: str
    interval: tuple[float, float]
    intervals: Floats
    counts: Integers
    survivals: Floats

    def count(self, state: Label) -> int:
        """Return how often the chosen action was seen in a state."""
        return int(self.counts[self.solution.mdp.states.index(state)])

    def survival(self, state: Label) -> float:
        """Return the share of resamples in which no other action is better in a state."""
        return float(self.survivals[self.solution.mdp.states.index(state)])

    def to_frame(self) -> "pl.DataFrame":
        """Return the result's DataFrame, with the counts and the intervals before the values."""
        return self.added_to(self.solution.model_frame())

    def added_to(self, frame: "pl.DataFrame") -> "pl.DataFrame":
        """Add columns before `value`, to a DataFrame that begins with a row for each state."""
        import polars as pl

        low, high = self.intervals.T
        columns = {"count": self.counts, "survival": self.survivals}
        nulls = pl.Series([None] * (frame.height - len(low)))
        added = [  # `extend_constant` would hang in a forked process.
            pl.Series(name, cells, nan_to_null=True).append(nulls)
            for name, cells in (columns | {"value_low": low, "value_high": high}).items()
        ]
        given, at = frame.get_columns(), frame.get_column_index("value")
        return pl.DataFrame([*given[:at], *added, *given[at:]])

    def __str__(self) -> str:
        mdp, (low, high) = self.solution.mdp, self.interval
        return (
            f"{mdp.origin}, {'cost' if mdp.minimize else 'value'} {self.mean:.5g}, "
            f"95% interval {low:.5g} to {high:.5g}"
        )

    def __repr__(self) -> str:
        return f"<Resampling: {self}>"


def in_model(support: Resampling | str) -> str:
    """Return the clause that follows the name of a result, or nothing for a known model."""
    return f" in a model {support}" if support else ""


def led_by_origin(frame: "pl.DataFrame", origin: str) -> "pl.DataFrame":
    """Add a first column that describes the log, if the model was estimated from one."""
    import polars as pl

    return pl.DataFrame([pl.Series("model", [origin] * frame.height), *frame]) if origin else frame
