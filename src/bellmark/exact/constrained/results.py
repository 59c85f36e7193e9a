"""The result of `solve` under constraints."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.arrays import Bools, Integers
from bellmark.core.constraint import Constraint
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.policy import ModelPolicy
from bellmark.core.results.runners_up import RunnersUp
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import NO_PAIR
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import NO_ACTION, TablePolicy
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.constrained.problem import bind_by_time
from bellmark.exact.horizon.results import (
    HorizonSolution,
    HorizonValuation,
    StepSolution,
    check_time,
    known_nodes,
)

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstrainedSolution(Solution):
    """The best policy from the start among those that meet some constraints.

    `error_bound` is a proved duality gap: from the start, no policy that meets the constraints
    beats this one by more. With `deterministic`, no deterministic policy does. `values` are the
    policy's own, and from other states another policy may be better. `pairs` holds the most
    probable choices.
    """

    constraints: tuple[Constraint, ...]
    measures: Mapping[str, float]  # the policy's total of each of the model's measures
    # For each constrained measure, how much the value changes for each unit of slack: never below
    # 0 for rewards, and never above 0 for costs.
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
        if len(self.table.mixed()):
            return MixedPolicy(self.mdp, self.table)
        return TablePolicy.from_pairs(self.mdp, self.pairs)

    def runners_up(self, states: Integers | None = None) -> RunnersUp:
        """Return none: another action changes the measures too, so its loss is no one number."""
        count = len(self.values if states is None else states)
        return RunnersUp(np.full(count, NO_ACTION), np.full(count, np.nan))

    def model_frame(self) -> "pl.DataFrame":
        """Return a row for each action that a state may take, with its probability."""
        return self._frame(self._entries(np.arange(len(self.values))))

    def _entries(self, states: Integers) -> dict[str, Any]:
        """Return the columns for some states. A terminal state has one row, with no action."""
        first, pairs, weights = self.choices
        counts = np.diff(first)[states]
        rows = np.repeat(states, np.maximum(counts, 1))
        entry = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        entry[np.repeat(counts == 0, np.maximum(counts, 1))] = -1
        return {
            "state": rows,
            "action": np.append(self.mdp.pair_action[pairs].astype(np.int64), NO_ACTION)[entry],
            "probability": np.append(weights, np.nan)[entry],
            "value": self.values[rows],
            **({} if self.biases is None else {"bias": self.biases[rows]}),
        }

    def _frame(self, entries: dict[str, Any]) -> "pl.DataFrame":
        import polars as pl

        from bellmark.core.results.dataframes import label_column, label_columns

        labelled = {
            "state": label_columns("state", self.mdp.states, entries["state"]),
            "action": [label_column("action", self.mdp.actions, entries["action"])],
        }
        return pl.DataFrame(
            [
                column
                for name, array in entries.items()
                for column in labelled.get(name) or [pl.Series(name, array, nan_to_null=True)]
            ]
        )

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, with {' and '.join(map(str, self.constraints))}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstrainedStep(ConstrainedSolution, StepSolution):
    """The values and decisions of one time."""

    @property
    def choices(self) -> SparsePolicy:
        return self.table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ConstrainedHorizonSolution(ConstrainedSolution, HorizonSolution):
    """A constrained solution whose policy and values depend on the time."""

    @cached_property
    def policy(self) -> "MixedPolicy":  # type: ignore[override]
        return MixedPolicy(self.mdp, self.table, self.timeline.horizon)

    def at(self, time: int) -> ConstrainedStep:
        step: Valuation = HorizonValuation.at(self, time)
        kept = {field.name: getattr(self, field.name) for field in fields(ConstrainedSolution)}
        table = self.policy.table_at(time)
        pairs = np.where(self.mdp.covers(time), table.likeliest(), NO_PAIR)
        return ConstrainedStep(**{**kept, **vars(step), "table": table, "pairs": pairs}, time=time)

    def model_frame(self) -> "pl.DataFrame":
        """Return the rows of each state's first decision and of each change in it."""
        current, found = np.full(len(self.values), _MIXES), []
        for time in range(self.timeline.horizon):
            actions = self.policy.plain_actions(time)
            is_new = ((actions != current) | (actions == _MIXES)) & self.mdp.covers(time)
            if len(states := np.flatnonzero(is_new)):
                current[states] = actions[states]
                entries = self.at(time)._entries(states)
                found.append({"time": np.full(len(entries["state"]), time), **entries})
        return self._frame({name: np.concatenate([it[name] for it in found]) for name in found[0]})


_MIXES = -2


class MixedPolicy(ModelPolicy):
    """Call it with a state, and with `time` too where the action varies.

    It gives the action, or `{action: probability}` where it mixes.
    """

    def __init__(self, mdp: MDP, table: SparsePolicy, horizon: int | None = None) -> None:
        self.states, self.actions = mdp.states, mdp.actions
        self.horizon, self.needs_time = horizon, horizon is not None
        self._mdp, self._table = mdp, table
        self._latest: tuple[int, TablePolicy] | None = None

    @property
    def choices(self) -> Integers:
        """The most probable first decision in each state, as in `TablePolicy`."""
        return self._likeliest(0).choices

    @cached_property
    def varies(self) -> Bools:
        """Mark the states in which the decision depends on the time."""
        seen, varies = np.full(len(self.states), _MIXES - 1), np.zeros(len(self.states), bool)
        for time in range(self.horizon or 0):
            actions, is_known = self.plain_actions(time), self._mdp.covers(time)
            varies |= is_known & (seen >= _MIXES) & ((actions != seen) | (actions == _MIXES))
            seen = np.where(is_known, actions, seen)
        return varies

    def table_at(self, time: int) -> SparsePolicy:
        return self._table.part(time * len(self.states), (time + 1) * len(self.states))

    def plain_actions(self, time: int) -> Integers:
        """Return each state's action at a time, with a negative number where it has not one."""
        actions = self._likeliest(time).choices.copy()
        actions[self.table_at(time).mixed()] = _MIXES
        return actions

    def __call__(self, state: Label, time: int | None = None) -> Any:
        time = self._time_for(state, time)
        (node, _), *others = self.states.shares(state)
        point = time * len(self.states) + node
        entries = slice(*self._table.first[point : point + 2])
        positions = self._mdp.at(time).pair_action[self._table.pairs[entries]].tolist()
        mixed: dict[Label, float] = {}
        for position, weight in zip(positions, self._table.weights[entries].tolist(), strict=True):
            action = (
                self._between(state, node, position, time) if others else self.actions[position]
            )
            mixed[action] = mixed.get(action, 0.0) + weight
        return mixed if len(mixed) > 1 else next(iter(mixed), None)

    def _time_for(self, state: Label, time: int | None) -> int:
        if self.horizon is None:
            return 0
        if time is not None:
            check_time(time, self.horizon - 1)
            known_nodes(self._mdp, state, time)
            return int(time)
        nodes = [node for node, _ in self.states.shares(state)]
        if self.varies[nodes].any():
            raise BellmarkError(
                f"The action in state {state!r} depends on the time. Pass time=, the steps "
                f"elapsed: from 0 to {self.horizon - 1:,}."
            )
        return next((t for t in range(self.horizon) if self._mdp.covers(t)[nodes].all()), 0)

    def _between(self, state: Label, node: int, position: int, time: int) -> Label:
        """Return the action between a grid's nodes, if the nearest node takes this one."""
        table = self._likeliest(time)
        if table.choices[node] != position:
            table = replace(table, choices=table.choices.copy())
            table.choices[node] = position
        return table(state)

    def _likeliest(self, time: int) -> TablePolicy:
        if self._latest is None or self._latest[0] != time:
            pairs = np.where(self._mdp.covers(time), self.table_at(time).likeliest(), NO_PAIR)
            self._latest = time, TablePolicy.from_pairs(self._mdp.at(time), pairs)
        return self._latest[1]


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
