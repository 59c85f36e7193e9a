"""A policy that mixes actions in some states, and may depend on the time."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.arrays import Bools, Integers
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import NO_ACTION, TablePolicy
from bellmark.exact.chains.bound_policy import PairPolicy
from bellmark.exact.horizon.results import UNSEEN, check_time, known_nodes, missing_time

if TYPE_CHECKING:
    import polars as pl

_MIXES = -4  # in place of an action's position


class MixedPolicy(PairPolicy):
    """Call it with a state, and with `time` too where the action varies.

    It gives the action, or `{action: probability}` where it mixes.
    """

    def __init__(self, mdp: MDP, table: SparsePolicy, horizon: int | None = None) -> None:
        self.mdp, self.states, self.actions = mdp, mdp.states, mdp.actions
        self.horizon, self.needs_time = horizon, horizon is not None
        self._table = table
        self._latest: tuple[int, TablePolicy] | None = None

    @property
    def choices(self) -> Integers:
        """The most probable first decision in each state, as in `TablePolicy`."""
        return self._likeliest(0).choices

    @cached_property
    def varies(self) -> Bools:
        """Mark the states in which the decision depends on the time."""
        decisions = np.bincount(np.concatenate(self._changes), minlength=len(self.states))
        return decisions > 1

    def pairs_at(self, time: int) -> SparsePolicy:
        check_time(time, (self.horizon or 1) - 1)
        return self._table.part(time * len(self.states), (time + 1) * len(self.states))

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each action that a state may take, with its probability.

        With a horizon, there are rows for each state's first decision and for each change in it.
        """
        import polars as pl

        from bellmark.core.results.dataframes import label_column, label_columns

        times, states, actions, probabilities = self.entries()
        return pl.DataFrame(
            [
                *([pl.Series("time", times)] if self.horizon else []),
                *label_columns("state", self.states, states),
                label_column("action", self.actions, actions),
                pl.Series("probability", probabilities, nan_to_null=True),
            ]
        )

    def entries(self) -> list[Any]:
        """Return the arrays behind `to_frame`: the times, states, actions and probabilities."""
        found = []
        for time, states in enumerate(self._changes):
            first, pairs, weights = self.pairs_at(time)
            rows = np.repeat(states, np.maximum(np.diff(first)[states], 1))
            entry = first[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
            entry[first[rows] == first[rows + 1]] = -1  # A terminal state has a row with no action.
            actions = np.append(self.mdp.at(time).pair_action[pairs], NO_ACTION)[entry]
            found.append(
                (np.full(len(rows), time), rows, actions, np.append(weights, np.nan)[entry])
            )
        return list(map(np.concatenate, zip(*found, strict=True)))

    def __call__(self, state: Label, time: int | None = None) -> Any:
        time = self._time_for(state, time)
        (node, _), *others = self.states.shares(state)
        point = time * len(self.states) + node
        entries = slice(*self._table.first[point : point + 2])
        positions = self.mdp.at(time).pair_action[self._table.pairs[entries]].tolist()
        mixed: dict[Label, float] = {}
        for place, weight in zip(positions, self._table.weights[entries].tolist(), strict=True):
            action = self._between(state, node, place, time) if others else self.actions[place]
            mixed[action] = mixed.get(action, 0.0) + weight
        return mixed if len(mixed) > 1 else next(iter(mixed), None)

    @cached_property
    def _changes(self) -> list[Integers]:
        """For each time, the states that make their first decision then, or change it."""
        current, changes = np.full(len(self.states), UNSEEN), []
        for time in range(self.horizon or 1):
            actions = self._likeliest(time).choices.copy()
            actions[self.pairs_at(time).mixed()] = _MIXES
            is_new = ((actions != current) | (actions == _MIXES)) & self.mdp.covers(time)
            current[is_new] = actions[is_new]
            changes.append(np.flatnonzero(is_new))
        return changes

    def _time_for(self, state: Label, time: int | None) -> int:
        if self.horizon is None:
            return 0
        if time is not None:
            check_time(time, self.horizon - 1)
            known_nodes(self.mdp, state, time)
            return int(time)
        nodes = [node for node, _ in self.states.shares(state)]
        if self.varies[nodes].any():
            raise missing_time(state, self.horizon)
        return next((t for t in range(self.horizon) if self.mdp.covers(t)[nodes].all()), 0)

    def _between(self, state: Label, node: int, place: int, time: int) -> Label:
        """Return the action between a grid's nodes, if the nearest node takes this one."""
        table = self._likeliest(time)
        if table.choices[node] != place:
            table = replace(table, choices=table.choices.copy())
            table.choices[node] = place
        return table(state)

    def _likeliest(self, time: int) -> TablePolicy:
        if self._latest is None or self._latest[0] != time:
            pairs = np.where(self.mdp.covers(time), self.pairs_at(time).likeliest(), NO_PAIR)
            self._latest = time, TablePolicy.from_pairs(self.mdp.at(time), pairs)
        return self._latest[1]
