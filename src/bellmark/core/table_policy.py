"""Deterministic policies that are stored as tables."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.grid_actions import interpolate_scores
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.policy import ModelPolicy
from bellmark.core.rows import NO_PAIR

NO_ACTION = -1

_HUGE, _TIE = 1e200, 1e-200  # Losses that stand for infinity, and for next to nothing.


@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(ModelPolicy):
    """Call it with a state to get the action, or None in a terminal state."""

    states: Labels
    actions: Labels
    choices: Integers  # [states]: an index into `actions`, or NO_ACTION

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
