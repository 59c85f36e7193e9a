"""The result of `solve` under constraints."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.constraint import Constraint
from bellmark.core.records import named_text
from bellmark.core.results.runners_up import RunnersUp
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import NO_PAIR
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import NO_ACTION, TablePolicy
from bellmark.exact.chains.bound_policy import BoundPolicy, bind_by_time
from bellmark.exact.constrained.policy import MixedPolicy
from bellmark.exact.horizon.results import (
    HorizonSolution,
    HorizonValuation,
    StepSolution,
)

if TYPE_CHECKING:
    import polars as pl

_MOST_NAMED = 5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstrainedSolution(Solution):
    """The best policy from the start among those that meet some constraints.

    `error_bound` is a proved duality gap: from the start, no policy that meets the constraints
    beats this one by more. With `deterministic`, no deterministic policy does. `values` are the
    policy's own, and from other states another policy may be better. `pairs` holds the most
    probable choices.

    Attributes:
        constraints: The limits that were given.
        measures: The policy's total of each of the model's measures.
        prices: For each constrained measure, how much the value changes for each unit of slack. It
            is never below 0 for rewards, and never above 0 for costs.
        deterministic: Whether the policy had to take one action in every state.
    """

    constraints: tuple[Constraint, ...]
    measures: Mapping[str, float]
    prices: Mapping[str, float]
    deterministic: bool
    table: SparsePolicy  # over the states or, with a horizon, over each time's states in turn

    @property
    def converged(self) -> bool:
        """Whether the gap is within the tolerance. A deterministic policy's need not be."""
        return self.deterministic or super().converged

    @property
    def choices(self) -> SparsePolicy:
        return self.table.part(0, len(self.values))

    @property
    def bound_policy(self) -> BoundPolicy:
        """The policy, bound to the model."""
        return bind_by_time(self.mdp, self.objective, self.table)

    @cached_property
    def policy(self) -> Any:
        """Call it with a state to get the action, or `{action: probability}` where it mixes."""
        if self._mixed.needs_time or len(self.table.mixed()):
            return self._mixed
        return TablePolicy.from_pairs(self.mdp, self.pairs)

    def runners_up(self, states: Integers | None = None) -> RunnersUp:
        """Return none: another action changes the measures too, so its loss is no one number."""
        count = len(self.values if states is None else states)
        return RunnersUp(np.full(count, NO_ACTION), np.full(count, np.nan))

    def model_frame(self) -> "pl.DataFrame":
        """Return a row for each action that a state may take, with its probability."""
        import polars as pl

        times, states, *_ = self._mixed.entries()
        columns = [pl.Series("value", self._values_of(times, states))]
        if self.biases is not None:
            columns.append(pl.Series("bias", self.biases[states]))
        return self._mixed.to_frame().with_columns(columns)

    def measure_rows(self) -> list[tuple[str, float, str, float | None]]:
        """Return each measure's name, total, limits in words, and price."""
        return [
            (
                name,
                total,
                ", ".join(it.bound_text for it in self.constraints if it.measure == name),
                self.prices.get(name),
            )
            for name, total in self.measures.items()
        ]

    @property
    def mixing_text(self) -> str:
        """Say where the policy chooses at random."""
        times, states = np.divmod(self.table.mixed(), len(self.values))
        places = [
            f"in {named_text(self.mdp.states[state])}" + f" at time {time}" * self._mixed.needs_time
            for time, state in zip(times[:_MOST_NAMED], states[:_MOST_NAMED].tolist(), strict=True)
        ]
        more = f", and in {len(states) - _MOST_NAMED:,} more" * (len(states) > _MOST_NAMED)
        return "; ".join(places) + more or "nowhere"

    @cached_property
    def _mixed(self) -> MixedPolicy:
        return MixedPolicy(self.mdp, self.table)

    def _values_of(self, times: Integers, states: Integers) -> Floats:
        return self.values[states]

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, with {' and '.join(map(str, self.constraints))}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstrainedStep(ConstrainedSolution, StepSolution):
    """The values and decisions of one time."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstrainedHorizonSolution(ConstrainedSolution, HorizonSolution):
    """A constrained solution whose policy and values depend on the time."""

    def at(self, time: int) -> ConstrainedStep:
        step, table = HorizonValuation.at(self, time), self._mixed.pairs_at(time)
        kept = {field.name: getattr(self, field.name) for field in fields(ConstrainedSolution)}
        pairs = np.where(self.mdp.covers(time), table.likeliest(), NO_PAIR)
        return ConstrainedStep(**{**kept, **vars(step), "table": table, "pairs": pairs}, time=time)

    @cached_property
    def _mixed(self) -> MixedPolicy:
        return MixedPolicy(self.mdp, self.table, self.timeline.horizon)

    def _values_of(self, times: Integers, states: Integers) -> Floats:
        distinct, firsts = np.unique(times, return_index=True)
        groups = zip(distinct.tolist(), np.split(states, firsts[1:]), strict=True)
        return np.concatenate([self.values_at(time)[group] for time, group in groups])


def constrained_solution(
    valuation: Valuation, table: SparsePolicy, **rest: Any
) -> ConstrainedSolution:
    """Return the solution that has a policy's valuation. `rest` are its other fields."""
    mdp = valuation.mdp
    pairs = np.where(mdp.covers(0), table.part(0, len(mdp.states)).likeliest(), NO_PAIR)
    rest = {**vars(valuation), "table": table, "pairs": pairs, **rest}
    if isinstance(valuation, HorizonValuation):
        return ConstrainedHorizonSolution(**rest, stationary_choices=np.empty(0, np.int64))
    return ConstrainedSolution(**rest)
