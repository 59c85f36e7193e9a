"""The result of `simplify`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.arrays import Indices
from bellmark.core.constraint import Constraint
from bellmark.core.errors import BellmarkError
from bellmark.core.grid_actions import interpolate_scores, nearest_legal
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import ModelPolicy
from bellmark.core.records import parts_of
from bellmark.core.table_policy import NO_ACTION, TablePolicy
from bellmark.core.trees.cases import (
    Case,
    action_text,
    cases_of,
    condition_text,
    exceptions_of,
    threshold,
)
from bellmark.core.trees.features import Features
from bellmark.core.trees.nodes import Leaf, Split, Tree, leaves_of, walk

if TYPE_CHECKING:
    import polars as pl

_MAX_KEPT = 2_000_000  # states times steps, in the tables that are kept


@dataclass(kw_only=True, eq=False, repr=False)
class Rule(ModelPolicy):
    """A policy that is a small decision tree. `print` it to read it.

    Call it with a state to get the action, and with `time` too if it depends on the time. `value`
    and `regret` are exact, and are averaged over the start, or over all states if there is none.

    Attributes:
        objective: The objective of the solution that it simplifies.
        value: The rule's own value.
        regret_by_leaves: For each limit on the leaves, the regret of the rule that `simplify`
            returns, if there is one.
        constraints: The solution's limits, which the rule keeps.
        measures: Its total of each constrained measure.
    """

    features: Features
    objective: Objective
    tree: Tree
    value: float
    regret_by_leaves: Mapping[int, float]
    constraints: tuple[Constraint, ...] = ()
    measures: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.states, self.actions = self.mdp.states, self.mdp.actions
        tests = [node.test for _, node in walk(self.tree) if isinstance(node, Split)]
        self.needs_time = any(test.part == self.features.time_part for test in tests) or (
            self.mdp.changes_with_time
            and next(exceptions_of(self.features, self.tree), None) is not None
        )
        self._tables: dict[int | None, TablePolicy] = {}

    @property
    def mdp(self) -> MDP:
        return self.features.mdp

    @property
    def regret(self) -> float:
        """The gap to the value of the solution that it simplifies."""
        return min(self.regret_by_leaves.values())

    @property
    def origin(self) -> str:
        return self.mdp.origin

    @property
    def leaves(self) -> int:
        """The number of leaves."""
        return len(leaves_of(self.tree))

    @cached_property
    def cases(self) -> list[Case]:
        return cases_of(self.features, self.tree)

    @cached_property
    def exceptions(self) -> list[Case]:
        """The states in which a leaf's action is not legal, with the action that is taken there."""
        return list(exceptions_of(self.features, self.tree))

    def pairs(self, time: int = 0) -> Indices:
        """Return the pair that the rule takes in each state of `mdp.at(time)`, or NO_PAIR."""
        return self.features.tree_pairs(self.tree, time)

    def __call__(self, state: Label, time: int | None = None) -> Label:
        table = self._table(time)
        if self.mdp.grid is None or len(self.states.shares(state)) == 1:
            return table(state)
        return self._between_nodes(state, time or 0, table)

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each exception and each leaf. The first that fits a state applies."""
        import polars as pl

        from bellmark.core.results.resampling import led_by_origin

        cases, slots = [*self.exceptions, *self.cases], self.features.slots
        is_text = len(slots) == 1 and slots[0].categories is not None
        columns = {
            "if": [condition_text(self.features, case.path) or "always" for case in cases],
            "then": [
                str(it.terms[0]) if is_text else action_text(self.features, it, in_full=True)
                for it in cases
            ],
        }
        return led_by_origin(pl.DataFrame(columns), self.origin)

    def sentences(self) -> list[str]:
        """Return a line for each leaf, and one more if there are exceptions."""
        lines: list[str] = []
        for case in self.cases:
            condition = condition_text(self.features, case.conditions)
            lead = (
                f"{'else ' * bool(lines)}if {condition}: " if condition else "else: " * bool(lines)
            )
            lines.append((lead or "always: ") + action_text(self.features, case))
        if count := len(self.exceptions):
            has_numbers = any(slot.categories is None for slot in self.features.slots)
            lines.append(
                f"where that is not legal ({count:,} case{'s' * (count > 1)}): "
                f"take the {'nearest' if has_numbers else 'first'} legal action"
            )
        return lines

    def __str__(self) -> str:
        lines = self.sentences()
        lead = f"In a model {self.origin}:\n" * bool(self.origin)
        return lead + ("; " if len(lines) <= 2 else "\n").join(lines)

    def __repr__(self) -> str:
        return (
            f"<Rule{self.origin and ' in a model '}{self.origin}: {self.leaves} "
            f"{'leaf' if self.leaves == 1 else 'leaves'}, regret {self.regret:.4g}"
            f"{' on the grid' * bool(self.mdp.grid)}, {self.objective}>"
        )

    def _table(self, time: int | None) -> TablePolicy:
        horizon = self.objective.horizon or 1
        if not self.needs_time:
            time = None
        elif not (isinstance(time, int | Integral) and 0 <= time < horizon):
            raise BellmarkError(
                f"The rule depends on the time, which is {time!r}. Pass time=, the steps elapsed: "
                f"from 0 to {horizon - 1:,}."
            )
        if time not in self._tables:
            if len(self._tables) * len(self.states) > _MAX_KEPT:
                self._tables.clear()
            # A state of a model with stages may act at some times only.
            every_time = range(1 if self.mdp.stages is None else horizon)
            choices = np.full(len(self.states), NO_ACTION)
            for step in every_time if time is None else [time]:
                table = TablePolicy.from_pairs(self.mdp.at(step), self.pairs(step))
                choices = np.maximum(choices, table.choices)
            self._tables[time] = TablePolicy.in_model(self.mdp.at(time or 0), choices)
        return self._tables[time]

    def _between_nodes(self, state: Label, time: int, table: TablePolicy) -> Label:
        """Follow the tree, unless the nodes around the state do not offer its action."""
        features, model = self.features, self.mdp.at(time)
        node = self.states.shares(state)[0][0]
        row = features.rows(np.array([node]), time)
        assert model.grid is not None
        for axis in model.grid.axes:
            row[axis.part] = (parts_of(state) or (state,))[axis.part]
        leaf = self.tree
        while not isinstance(leaf, Leaf):
            test = leaf.test
            if not isinstance(test.bound, frozenset):
                test = test._replace(bound=self._thresholds[test])
            leaf = leaf.yes if test.passes(row[test.part, 0]) else leaf.no
        offered = interpolate_scores(model, state, lambda at: np.zeros(len(model.pairs_of(at))))[0]
        wanted = features.wanted(leaf, row)[0]
        same = np.flatnonzero((features.action_rows == wanted).all(axis=1))
        if len(same) and self.actions[same[0]] in offered:
            return self.actions[same[0]]
        is_real = len(wanted) == 1 and any(isinstance(action, float) for action in offered)
        return float(wanted[0]) if is_real and nearest_legal(offered, wanted[0]) else table(state)

    @cached_property
    def _thresholds(self) -> dict[Any, float]:
        tests = (node.test for _, node in walk(self.tree) if isinstance(node, Split))
        return {it: threshold(self.features, it) for it in tests if isinstance(it.bound, float)}
