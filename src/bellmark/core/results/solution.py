"""The result of `solve`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.results.grid_accuracy import grid_lead
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.rounding import rounded_up
from bellmark.core.results.runners_up import RunnersUp, pair_losses, runners_up
from bellmark.core.results.valuation import Valuation
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import GridPolicy, TablePolicy

if TYPE_CHECKING:
    import polars as pl


class Iteration(NamedTuple):
    """One entry of a solver's history."""

    method: str
    error_bound: float
    seconds: float  # since the solve began
    values: Floats | None = None  # kept only with `record_values=True`


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Solution(Valuation):
    """An optimal policy and its values.

    Every value is within `error_bound` of the optimum, and `policy` loses at most `error_bound` in
    any state. Both bounds are proved, and include rounding errors. If the model was estimated from
    a log, they hold only in the estimated model, and `resampling` gives confidence intervals.
    On a grid they hold only in the grid's own model, and `grid_error` estimates the rest.

    Attributes:
        mdp: The model that was solved.
        objective: The objective that it was solved for.
        values: Each state's value in the user's rewards or costs, in the order of `mdp.states`. For
            an average they are the gains.
        biases: For an average, each state's bias. Otherwise None.
        error_bound: The proved bound.
        tolerance: The largest error that was allowed.
        history: For each iteration, its `method`, `error_bound`, `seconds` and perhaps `values`.
    """

    pairs: Indices  # [states]: the pair chosen in each, or NO_PAIR
    error_bound: float
    tolerance: float
    history: tuple[Iteration, ...]
    resampler: Callable[["Solution"], Resampling] | None = None  # for an estimated model

    @cached_property
    def resampling(self) -> Resampling | None:
        """What `resample` returns, or None unless the model was estimated from a log."""
        return None if self.resampler is None else self.resampler(self)

    @property
    def converged(self) -> bool:
        """Whether `error_bound` is within `tolerance`."""
        return self.error_bound <= self.tolerance

    @property
    def choices(self) -> SparsePolicy:
        """The state-action pairs that the policy takes, at time 0 if it depends on the time."""
        return SparsePolicy.from_pairs(self.pairs)

    @cached_property
    def policy(self) -> TablePolicy:
        """Call it with a state to get the action, or None if the state is terminal."""
        table = TablePolicy.from_pairs(self.mdp, self.pairs)
        if isinstance(table, GridPolicy):
            return replace(table, losses=partial(pair_losses, self, self.pairs, self._margin))
        return table

    @property
    def _margin(self) -> float:
        return 2 * max(self.error_bound, self.tolerance)

    def to_frame(self) -> "pl.DataFrame":
        """Return a row per state: its action and value, the second best action and its loss."""
        return self.resampling.to_frame() if self.resampling else self.model_frame()

    def model_frame(self) -> "pl.DataFrame":
        """Return `to_frame()` without the counts and intervals of an estimated model."""
        import polars as pl

        from bellmark.core.results.dataframes import label_column, label_columns

        mdp, others = self.mdp, self.runners_up()
        return pl.DataFrame(
            [
                *label_columns("state", mdp.states),
                label_column("action", mdp.actions, self.policy.choices),
                pl.Series("value", self.values),
                *([] if self.biases is None else [pl.Series("bias", self.biases)]),
                label_column("runner_up", mdp.actions, others.choices),
                pl.Series("runner_up_loss", others.losses, nan_to_null=True),
            ]
        )

    def runners_up(self, states: Integers | None = None) -> RunnersUp:
        """Return the second best action of every state, or of the states at these positions."""
        return runners_up(self, self.pairs, self._margin, states)

    def __repr__(self) -> str:
        if self.mdp.is_estimated:
            return (
                f"<Solution {self.resampling or self.mdp.origin}: {len(self.values):,} states, "
                f"{self.objective}{'' if self.converged else ', not converged'}>"
            )
        return (
            f"<Solution: {grid_lead(self.grid_accuracy)}{len(self.values):,} states, "
            f"{self.objective}, error bound {rounded_up(self.error_bound):.2g}"
            f"{' on the grid' * bool(self.mdp.grid)}"
            f"{'' if self.converged else ', not converged'}>"
        )
