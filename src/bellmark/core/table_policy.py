"""Policies that are stored as tables."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.grid_actions import interpolate_scores
from bellmark.core.labels import Label, Labels
from bellmark.core.learning.settings import checked_count
from bellmark.core.mdp import MDP
from bellmark.core.policy import ModelPolicy
from bellmark.core.rows import NO_PAIR

NO_ACTION = -1

_HUGE, _TIE = 1e200, 1e-200  # Losses that stand for infinity, and for next to nothing.


class PairProbabilities(NamedTuple):
    """The probability of each state-action pair of a model."""

    first_pair: Indices
    pair_action: Indices
    probability: Floats

    @classmethod
    def softmax(cls, mdp: MDP, logits: Floats) -> "PairProbabilities":
        counts = np.diff(mdp.first_pair)
        starts, counts = mdp.first_pair[:-1][counts > 0], counts[counts > 0]
        weights = np.exp(logits - np.maximum.reduceat(logits, starts).repeat(counts))
        totals = np.add.reduceat(weights, starts).repeat(counts)
        return cls(mdp.first_pair, mdp.pair_action, weights / totals)

    def at(self, state: int, actions: Labels) -> dict[Label, float]:
        pairs = slice(*self.first_pair[state : state + 2])
        labels = [actions[action] for action in self.pair_action[pairs]]
        return dict(zip(labels, self.probability[pairs].tolist(), strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(ModelPolicy):
    """Call it with a state to get the action, or None in a terminal state."""

    states: Labels
    actions: Labels
    choices: Integers  # [states]: an index into `actions`, or NO_ACTION
    # The stochastic policy that was learnt, if `choices` are its most probable actions.
    learnt: PairProbabilities | None = field(default=None, kw_only=True)

    @classmethod
    def from_pairs(cls, mdp: MDP, pairs: Indices) -> "TablePolicy":
        """Return the policy that takes the state-action pair `pairs[s]` in each state s."""
        choices = np.full(len(pairs), NO_ACTION)
        acting = pairs != NO_PAIR
        choices[acting] = mdp.pair_action[pairs[acting]]
        return cls.in_model(mdp, choices)

    @staticmethod
    def in_model(mdp: MDP, choices: Integers) -> "TablePolicy":
        if mdp.grid is None:
            return TablePolicy(mdp.states, mdp.actions, choices)
        return GridPolicy(mdp.states, mdp.actions, choices, mdp)

    def __call__(self, state: Label) -> Label:
        choice = self.choices[self.states.index(state)]
        return None if choice == NO_ACTION else self.actions[choice]

    @property
    def is_stochastic(self) -> bool:  # type: ignore[override]
        return self.learnt is not None

    def stochastic(self, rng: Any = None) -> ModelPolicy:
        return self if self.learnt is None else LearntProbabilities(self, self.learnt)


class LearntProbabilities(ModelPolicy):
    """Call it with a state to get `{action: probability}`. A grid answers for the nearest node."""

    def __init__(
        self, greedy: ModelPolicy, table: PairProbabilities, horizon: int | None = None
    ) -> None:
        """With a horizon, `table` has the states of each time in turn."""
        self.states, self.actions, self._table = greedy.states, greedy.actions, table
        self._horizon, self.needs_time = horizon, horizon is not None

    def __call__(self, state: Label, time: int | None = None) -> dict[Label, float] | None:
        position = max(self.states.shares(state), key=lambda share: share[1])[0]
        if self._horizon is not None:
            if time is None:
                raise BellmarkError(
                    "The policy depends on the time. Pass time=, the steps elapsed."
                )
            time = checked_count("The time", time, at_least=0, below=self._horizon)
            position += time * len(self.states)
        return self._table.at(position, self.actions) or None


@dataclass(frozen=True, eq=False, repr=False)
class GridPolicy(TablePolicy):
    """A table for the nodes of a grid, which also answers between them.

    There it takes the action with the least interpolated loss. Without `losses`, that is the choice
    of the nearest node, or the action that corresponds to it.
    """

    mdp: MDP
    # Given a range of states, how much worse than the choice each of their pairs is.
    losses: Callable[[int, int], Floats] | None = None
    _scores: dict[int, Floats] = field(default_factory=dict, init=False)

    def __call__(self, state: Label) -> Label:
        (node, _), *others = self.states.shares(state)
        if not others:
            return None if (choice := self.choices[node]) == NO_ACTION else self.actions[choice]
        actions, scores = interpolate_scores(self.mdp, state, self._scores_of)
        return actions[int(scores.argmin())] if len(actions) else None

    def _scores_of(self, node: int) -> Floats:
        if node not in self._scores:
            offered = self.mdp.pair_action[slice(*self.mdp.first_pair[node : node + 2])]
            places = abs(np.arange(len(offered)) - (offered == self.choices[node]).argmax())
            scores = (places > 0) + places / (len(places) * 1000)
            if self.losses is not None:  # The nodes' own choices then only break ties.
                losses = np.nan_to_num(self.losses(node, node + 1), nan=_HUGE).clip(0, _HUGE)
                scores = losses + _TIE * scores
            self._scores[node] = scores
        return self._scores[node]


class TimeIndexedPolicy(ModelPolicy):
    """A finite-horizon policy, with a table for each time step."""

    needs_time = True
    horizon: int

    @abstractmethod
    def at(self, time: int) -> TablePolicy:
        """Return the table for one time step."""

    def change_times(self) -> Iterable[int]:
        """Return in order time 0, and every time whose table may differ from the one before."""
        return range(self.horizon)

    @property
    def is_stationary(self) -> bool:
        """Whether every table is known to be the same."""
        return False

    def __repr__(self) -> str:
        return f"<policy over {len(self.states):,} states and {self.horizon:,} steps>"
