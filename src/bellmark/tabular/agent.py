"""Online tabular learning, driven by the user's own loop."""

import threading
from collections.abc import Callable, Hashable, Iterable
from copy import deepcopy
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.keywords import explains_keywords
from bellmark.core.labels import Label, as_label, list_labels
from bellmark.core.learning.registry import algorithm_config
from bellmark.core.learning.rewards import checked_reward
from bellmark.core.learning.settings import checked_number
from bellmark.core.learning.snapshot import Snapshot, require
from bellmark.core.results.run import DEFAULT_DISCOUNT
from bellmark.core.seeds import checked_seed
from bellmark.envs.enumeration import MAX_ACTIONS
from bellmark.jit.records import specialised
from bellmark.tabular.algorithms.base import Prediction, TabularAlgorithm
from bellmark.tabular.learner import TabularTask, advance
from bellmark.tabular.policy import GreedyPolicy
from bellmark.tabular.states.growing_table import (
    TERMINAL,
    GrowingTable,
    Indexer,
    LabelIndexer,
)
from bellmark.tabular.states.layout import layout_of, restore_table
from bellmark.tabular.states.tiles import TileCoder, Tiles
from bellmark.tabular.table import NONE

_LARGEST_REWARD = 1e100  # Sums of rewards, and their squares, must stay finite.


class _PendingStep(NamedTuple):
    """A transition whose update waits for the next action."""

    state: int
    pair: int
    reward: float
    next_state: int


class Agent:
    """A tabular learner for your own loop: `act` selects actions and `observe` learns from them.

    Args:
        actions: The legal actions, their number, or a function from a state to them. A state for
            which it gives none is terminal. States, and the actions that a function gives, can be
            any hashable labels, and need not be known in advance.
        algorithm: A tabular algorithm's config or name. A prediction algorithm only observes,
            and estimates the state values of the policy that it is shown.
        discount: From 0 to 1.
        minimize: The rewards are costs.
        features: `Bins` or `Tiles` with `low` and `high`, if states are lists of real numbers.
        seed: Fixes every random choice.

    It may be shared among threads. Algorithms that use the next action or eligibility traces follow
    one episode at a time: a transition that does not begin where the last one ended truncates it.
    """

    @explains_keywords
    def __init__(
        self,
        actions: Iterable[Label] | int | Callable[[Label], Iterable[Label]],
        algorithm: TabularAlgorithm | str = "q-learning",
        *,
        discount: float = DEFAULT_DISCOUNT,
        minimize: bool = False,
        features: Tiles | None = None,
        seed: int | None = None,
    ) -> None:
        self.algorithm, self.seed = algorithm_config(algorithm, "tabular"), checked_seed(seed)
        self._labels: list[Label] = []
        self._positions: dict[Hashable, int] = {}
        self._actions_of = actions if callable(actions) else None
        self._fixed_actions = () if callable(actions) else self._action_indices(actions)
        if not (self._fixed_actions or self._actions_of):
            raise BellmarkError("An agent needs at least one action.")
        indexer: Indexer = (
            LabelIndexer() if features is None else TileCoder.of(features, None, None)
        )
        task = TabularTask(
            config=self.algorithm,
            discount=checked_number("The discount", discount, at_least=0, at_most=1),
            sign=-1.0 if minimize else 1.0,
            tilings=indexer.tilings,
        )
        self._table = GrowingTable(task, indexer, self.seed)
        self._advance = specialised(advance, self._table.learner, 0, 0, 0.0, 0, 0, False)
        self._pending: _PendingStep | None = None
        self._lock = threading.Lock()

    def act(self, state: Label, *, explore: bool = True) -> Label:
        """Return the action to take, or None in a terminal state. It changes no estimate."""
        self._check_is_control()
        with self._lock:
            cell, legal = self._cell_and_actions(state)
            if not legal:
                return None
            if not explore:
                return self._labels[self._live_policy().choose(state, legal)]
            index = self._state_index(cell, legal)
            pair = self._advance(self._table.learner, TERMINAL, NONE, 0.0, index, NONE, False)
            return self._labels[self._table.pair_action[pair]]

    def observe(
        self,
        state: Label,
        action: Label,
        reward: float,
        next_state: Label = None,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from one transition. The action need not be the one that `act` gave.

        `terminated` means that a terminal state was reached, so `next_state` is not needed.
        `truncated` means that a time limit was, so the update bootstraps from `next_state`.
        """
        with self._lock:
            reward = self._table.task.sign * _checked_reward(reward)
            if next_state is None and not terminated:
                raise BellmarkError("Give the next_state, or terminated=True if nothing follows.")
            cell, legal = self._cell_and_actions(state)
            position = self._position_of(action, legal, state)
            successor = (None, ()) if terminated else self._cell_and_actions(next_state)
            if isinstance(self.algorithm, Prediction):  # It keeps one estimate per state.
                legal, position, successor = (0,), 0, (successor[0], successor[1] and (0,))
            index, next_index = self._state_index(cell, legal), self._state_index(*successor)
            pair = int(self._table.learner.table.first_pair[index]) + position
            if self._pending is not None:
                continues = self._pending.next_state == index
                self._learn(self._pending, pair if continues else NONE, truncate=not continues)
            self._pending = _PendingStep(index, pair, reward, next_index)
            if truncated or next_index == TERMINAL or not self.algorithm.needs_next_action:
                self._learn(self._pending, NONE, truncate=True)

    def q(self, state: Label) -> dict[Label, float]:
        """Return the learnt value of each action that has been legal in a state."""
        with self._lock:
            return self._live_policy().q(state)

    def value(self, state: Label) -> float:
        with self._lock:
            return self._live_policy().value(state)

    @property
    def policy(self) -> GreedyPolicy:
        """A copy of the greedy policy, which later learning does not change."""
        self._check_is_control()
        with self._lock:
            return GreedyPolicy(deepcopy(self._table), tuple(self._labels), self._actions_of)

    def snapshot(self) -> Snapshot:
        """Return a copy of all its state, which is what `save` writes."""
        with self._lock:
            metadata = layout_of(self._table) | {
                "actions": tuple(self._labels),
                "actions_vary": self._actions_of is not None,
                "heard": self._pending and (*self._pending,),
            }
            learner = deepcopy(self._table.learner)
        return Snapshot(
            family="agent", settings=self.algorithm, train_state=learner, metadata=metadata
        )

    @classmethod
    def restored(cls, state: Snapshot, seed: int, actions: Any = None) -> Self:
        """Return the agent of a `snapshot`, given any function that its actions came from."""
        metadata, algorithm = state.metadata, algorithm_config(state.settings, "tabular")
        if metadata["actions_vary"] and not callable(actions):
            raise BellmarkError(
                "The agent's actions came from a function, whose code is not saved. "
                "Give it again: load(path, actions=)."
            )
        agent = cls(
            actions if metadata["actions_vary"] else metadata["actions"], algorithm, seed=seed
        )
        agent._action_indices(metadata["actions"])
        agent._pending = pending = (
            None if metadata["heard"] is None else _PendingStep(*metadata["heard"])
        )
        step = pending and (pending.state, pending.pair, pending.next_state)
        agent._table = restore_table(algorithm, metadata, state.arrays(), step)
        require(max(agent._table.pair_action, default=-1) < len(agent._labels), "actions")
        _checked_reward(pending.reward if pending else 0)
        return agent

    def _check_is_control(self) -> None:
        if isinstance(self.algorithm, Prediction):
            raise BellmarkError(
                f"{self.algorithm.name} learns the values of the policy that it observes, and has "
                "none of its own. Use observe and value, or an algorithm such as q-learning."
            )

    def _live_policy(self) -> GreedyPolicy:
        return GreedyPolicy(self._table, self._labels, self._actions_of)

    def _learn(self, pending: _PendingStep, next_pair: int, truncate: bool) -> None:
        self._table.reserve_entries(1)
        self._advance(self._table.learner, *pending, next_pair, truncate)
        self._pending = None

    def _cell_and_actions(self, state: Label) -> tuple[Hashable, tuple[int, ...]]:
        cell = self._table.indexer.cell(state)
        legal = (
            self._action_indices(self._actions_of(state))
            if self._actions_of
            else self._fixed_actions
        )
        if (cell, legal) not in self._table.state_indices and _contains_nan(cell):
            raise BellmarkError(
                f"The state {state!r} holds a NaN, which equals nothing, so it could never be seen "
                "again. Give a missing value a label, such as 'unknown'."
            )
        return cell, legal

    def _state_index(self, cell: Hashable, legal: tuple[int, ...]) -> int:
        key = cell, legal
        return self._table.state_indices.get(key) or self._table.add_state(key, cell, legal)

    def _action_indices(self, actions: Iterable[Label] | int) -> tuple[int, ...]:
        if isinstance(actions, Integral):
            actions = range(actions)
        if isinstance(actions, str) or not isinstance(actions, Iterable):
            raise BellmarkError(
                f"The actions are {actions!r}. Give a list, such as ['buy', 'sell']."
            )
        labels = dict.fromkeys(map(as_label, list_labels(actions, "actions", MAX_ACTIONS)))
        for label in labels:
            if label not in self._positions:
                self._positions[label] = len(self._labels)
                self._labels.append(label)
        return tuple(map(self._positions.__getitem__, labels))

    def _position_of(self, action: Label, legal: tuple[int, ...], state: Label) -> int:
        position = self._positions.get(as_label(action))
        if position not in legal:
            labels = [self._labels[other] for other in legal]
            hint = suggestion(action, labels) or f" The legal actions are {labels[:20]}."
            raise BellmarkError(f"There is no action {action!r} in state {state!r}.{hint}")
        return legal.index(position)

    def __repr__(self) -> str:
        return f"<Agent: {self.algorithm}, {len(self._table.state_indices):,} states met>"


def _checked_reward(reward: object) -> float:
    number = checked_reward(reward)
    return checked_number("The reward", number, at_least=-_LARGEST_REWARD, at_most=_LARGEST_REWARD)


def _contains_nan(label: Any) -> bool:
    if isinstance(label, tuple):
        return any(map(_contains_nan, label))
    return isinstance(label, float | np.floating) and bool(np.isnan(label))
