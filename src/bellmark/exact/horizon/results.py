"""The results for a finite horizon: values and policies that depend on the time."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import NO_PAIR
from bellmark.core.table_policy import TablePolicy, TimeIndexedPolicy
from bellmark.exact.horizon.timeline import Timeline

if TYPE_CHECKING:
    import polars as pl

# What a state's choice may be besides a position in `actions` and NO_ACTION.
VARIES, UNSEEN = -2, -3

_MOST_KEPT = 2_000_000  # states times steps, in the tables kept for states between nodes


def values_at(mdp: MDP, timeline: Timeline, time: int) -> Floats:
    """Return every state's value in the user's rewards or costs, or NaN where it is not known."""
    values = timeline.values(time)
    if mdp.minimize:
        values = 0.0 - values
    return values if mdp.stages is None else np.where(mdp.covers(time), values, np.nan)


def pairs_at(mdp: MDP, timeline: Timeline, time: int) -> Indices:
    pairs = timeline.pairs(time)
    return pairs if mdp.stages is None else np.where(mdp.covers(time), pairs, NO_PAIR)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _StepValuation(Valuation):
    """The values at one time step."""

    next_values: Floats  # the values one step later

    def pair_values(self, first: int, stop: int) -> Floats:
        ahead = Valuation(mdp=self.mdp, objective=self.objective, values=self.next_values)
        return ahead.pair_values(first, stop)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StepSolution(_StepValuation, Solution):
    """The optimal values and pairs at one time step."""

    time: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HorizonValuation(_StepValuation):
    """The value of every state at every time, counted in steps elapsed. `values` is for time 0."""

    timeline: Timeline

    def values_at(self, time: int) -> Floats:
        """Return `values` for a time up to the horizon, at which they are the final rewards."""
        check_time(time, self.timeline.horizon)
        return values_at(self.mdp, self.timeline, time)

    def value(self, state: Label, time: int = 0) -> float:
        values = self.values if time == 0 else self.values_at(time)
        known_nodes(self.mdp, state, time)
        return self.mdp.states.interpolate(values, state)

    def q(self, state: Label, time: int = 0) -> dict[Label, float]:
        step = self.at(time)
        known_nodes(self.mdp, state, time)
        return step.q(state)

    def at(self, time: int) -> Valuation:
        """Return the valuation of one time, whose methods take no `time`."""
        check_time(time, self.timeline.horizon - 1)
        values, next_values = (
            (self.values, self.next_values) if time == 0 else self._this_and_next_values(time)
        )
        return _StepValuation(
            mdp=self.mdp.at(time),
            objective=self.objective,
            values=values,
            next_values=next_values,
            grid_accuracy=self.grid_accuracy,
        )

    def _this_and_next_values(self, time: int) -> tuple[Floats, Floats]:
        return self.values_at(time), self.values_at(time + 1)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HorizonSolution(HorizonValuation, Solution):
    """An optimal policy for a finite horizon. `error_bound` holds at every time."""

    stationary_choices: Integers  # [states]: the choice at every time, or VARIES

    @cached_property
    def policy(self) -> "HorizonPolicy":  # type: ignore[override]
        return HorizonPolicy(self)

    def at(self, time: int) -> Solution:
        """Return the values and decisions of one time, whose methods take no `time`."""
        step = super().at(time)
        kept = {field.name: getattr(self, field.name) for field in fields(Solution)}
        pairs = pairs_at(self.mdp, self.timeline, time).copy()
        return StepSolution(**{**kept, **vars(step), "pairs": pairs}, time=time)

    def to_frame(self, time: int | None = None) -> "pl.DataFrame":
        """Return a row per state at one time, or by default the whole policy.

        The whole policy has a column `time`, and a row for each state's first decision and for
        each change in it. A row's action holds until that state's next row.
        """
        return super().to_frame() if time is None else self.at(time).to_frame()

    def model_frame(self) -> "pl.DataFrame":
        """Return a row for each state's first decision and for each change in it, in time order."""
        import polars as pl

        from bellmark.core.results.dataframes import label_column, label_columns

        mdp = self.mdp
        current = np.full(len(mdp.states), UNSEEN)
        found = []
        for time in self.policy.change_times():
            choices = self.policy.at(time).choices
            states = np.flatnonzero((choices != current) & mdp.covers(time))
            if len(states):
                current[states] = choices[states]
                step = self.at(time)
                columns = (choices, step.values, *step.runners_up())
                found.append((np.full(len(states), time), states, *(c[states] for c in columns)))
        times, states, choices, values, others, losses = map(
            np.concatenate, zip(*found, strict=True)
        )
        return pl.DataFrame(
            [
                pl.Series("time", times),
                *label_columns("state", mdp.states, states),
                label_column("action", mdp.actions, choices),
                pl.Series("value", values),
                label_column("runner_up", mdp.actions, others),
                pl.Series("runner_up_loss", losses, nan_to_null=True),
            ]
        )


class HorizonPolicy(TimeIndexedPolicy):
    """Call it with a state to get the action, and with `time` too where the action varies."""

    def __init__(self, solution: HorizonSolution) -> None:
        mdp, timeline = solution.mdp, solution.timeline
        self.states = mdp.states
        self.actions = mdp.actions
        self.horizon = timeline.horizon
        self._mdp = mdp
        self._timeline = timeline
        self._stationary = solution.stationary_choices
        # Only a grid needs the action values. Otherwise no cycle delays freeing the timeline.
        self._solution = solution if mdp.grid else None
        self._recent: dict[int, TablePolicy] = {}

    @property
    def varies(self) -> Bools:
        """Mark the states in which the action depends on the time."""
        varies: Bools = self._stationary == VARIES
        return varies

    @property
    def is_stationary(self) -> bool:
        return not self.varies.any()

    @property
    def choices(self) -> Integers:
        """The first decision in each state, as in `TablePolicy`."""
        return self.at(0).choices

    def change_times(self) -> Iterable[int]:
        if self._mdp.stages is not None:
            return super().change_times()
        return [0] if self.is_stationary else chain([0], self._timeline.changes())

    def at(self, time: int) -> TablePolicy:
        """Return the table for one time. It gives None in states that are unreachable then."""
        check_time(time, self._timeline.horizon - 1)
        if self._solution is not None:
            return self._solution.at(time).policy
        return TablePolicy.from_pairs(self._mdp.at(time), pairs_at(self._mdp, self._timeline, time))

    def __call__(self, state: Label, time: int | None = None) -> Label:
        if time is None:
            nodes = [node for node, _ in self.states.shares(state)]
        else:
            check_time(time, self._timeline.horizon - 1)
            nodes = known_nodes(self._mdp, state, time)
        index, choice = nodes[0], self._stationary[nodes[0]]
        if len(nodes) > 1:
            if time is not None or VARIES not in self._stationary[nodes]:
                return self._between_nodes(time or 0)(state)
        elif choice != VARIES:
            return None if choice < 0 else self.actions[choice]
        if time is None:
            raise missing_time(state, self.horizon)
        pair = self._timeline.pairs(time)[index]
        return None if pair == NO_PAIR else self.actions[self._mdp.at(time).pair_action[pair]]

    def _between_nodes(self, time: int) -> TablePolicy:
        if time not in self._recent:
            if len(self._recent) * len(self.states) > _MOST_KEPT:
                self._recent.clear()
            self._recent[time] = self.at(time)
        return self._recent[time]


def check_time(time: object, last: int) -> None:
    if not (isinstance(time, int | Integral) and 0 <= int(time) <= last):
        raise BellmarkError(
            f"The time is {time!r}. It counts the steps elapsed: give a whole number from 0 to "
            f"{last:,}."
        )


def missing_time(state: Label, horizon: int) -> BellmarkError:
    return BellmarkError(
        f"The action in state {state!r} depends on the time. Pass time=, the steps elapsed: "
        f"from 0 to {horizon - 1:,}."
    )


def known_nodes(mdp: MDP, state: Label, time: int) -> list[int]:
    """Return the position of a state, or on a grid those of the nodes around it."""
    nodes = [node for node, _ in mdp.states.shares(state)]
    if mdp.stages is not None and not mdp.covers(time)[nodes].all():
        raise BellmarkError(
            f"The start cannot reach state {state!r} at time {time}, so the model has no "
            "transitions for it. Give a time at which it can, or build the model with this state "
            "in start= or states=."
        )
    return nodes
