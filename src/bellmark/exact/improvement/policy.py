"""A policy over the states of a log, which keeps to its baseline wherever the log is silent."""

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.policy import ModelPolicy
from bellmark.exact.horizon.results import check_time, missing_time
from bellmark.exact.improvement.baseline import Baseline, Decision, ask, pair_positions

if TYPE_CHECKING:
    import polars as pl


class LogPolicy(ModelPolicy):
    """Call it with a state, and with `time` too where the action varies.

    It gives the action, or `{action: probability}` where it mixes.
    """

    def __init__(self, mdp: MDP, weights: Floats, baseline: Baseline) -> None:
        """`weights` holds each pair's probability, in one row or in a row for each time."""
        self._mdp, self._baseline = mdp, baseline
        self.needs_time = len(baseline.weights) > 1 or bool((weights != weights[0]).any())
        self._weights = weights if self.needs_time else weights[:1]
        decisions = chain.from_iterable(baseline.kept.values())
        self.states = _extended(mdp.states, baseline.kept)
        self.actions = _extended(mdp.actions, chain.from_iterable(decisions))

    def __call__(self, state: Label, time: int | None = None) -> Any:
        if self._baseline.given is not None and state not in self.states:
            return ask(self._baseline.given, state, time)
        decision = self.probabilities(state, time)
        return decision if len(decision) > 1 else next(iter(decision), None)

    def probabilities(self, state: Label, time: int | None = None) -> Decision:
        """Return each action's probability in one of `states`."""
        index = self.states.index(state)
        if time is not None and self.needs_time:
            check_time(time, len(self._weights) - 1)
        elif len(self._change_times(index)) > 1:
            raise missing_time(state, len(self._weights))
        return dict(self._decision(index, time if time and self.needs_time else 0))

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each action that a state may take, and how often the log shows it.

        If it depends on the time, there are rows for each first decision and for each change.
        """
        import polars as pl

        from bellmark.core.results.dataframes import label_column, label_columns

        rows = sorted(
            (time, index, self.actions.index(action), weight)
            for index in range(len(self.states))
            for time in self._change_times(index)
            for action, weight in self._decision(index, time).items()
        )
        times, states, actions, weights = map(np.array, zip(*rows, strict=True))
        pair_of, counts = pair_positions(self._mdp), np.append(self._mdp.notes["counts"], 0)
        seen = counts[[pair_of.get((index, action), -1) for _, index, action, _ in rows]]
        return pl.DataFrame(
            [
                *([pl.Series("time", times)] if self.needs_time else []),
                *label_columns("state", self.states, states),
                label_column("action", self.actions, actions),
                pl.Series("probability", weights),
                pl.Series("count", seen),
            ]
        )

    def _decision(self, index: int, time: int) -> Decision:
        if kept := self._baseline.kept.get(self.states[index]):
            return kept[min(time, len(kept) - 1)]
        mdp, weights = self._mdp, self._weights[time]
        taken = (pair for pair in mdp.pairs_of(index) if weights[pair])
        return {
            mdp.actions[mdp.pair_action[pair]]: min(float(weights[pair]), 1.0) for pair in taken
        }

    def _change_times(self, index: int) -> list[int]:
        if kept := self._baseline.kept.get(self.states[index]):
            return [time for time in range(len(kept)) if not time or kept[time] != kept[time - 1]]
        own = self._weights[:, slice(*self._mdp.first_pair[index : index + 2])]
        return [0, *(1 + np.flatnonzero((own[1:] != own[:-1]).any(axis=1))).tolist()]


def _extended(labels: Labels, others: Iterable[Label]) -> Labels:
    added = [label for label in dict.fromkeys(others) if label not in labels]
    return labels.with_items([*labels, *added]) if added else labels
