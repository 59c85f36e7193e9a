"""The greedy policy and the values of a learner whose table grows as it visits states."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, as_label
from bellmark.core.policy import PointwisePolicy, as_distribution, drawn
from bellmark.envs.masks import join_mask
from bellmark.tabular.algorithms.base import TabularPolicyGradient
from bellmark.tabular.states.growing_table import GrowingTable


@dataclass(frozen=True, eq=False, repr=False)
class GreedyPolicy(PointwisePolicy):
    """Call it with a state to get the best action that was tried there.

    `mask` says which of `actions` are legal. In an unseen state it takes the first legal one.
    """

    growing_table: GrowingTable
    actions: Sequence[Label]
    actions_of: Callable[[Any], Iterable[Label]] | None = None  # the legal ones, in place of masks
    needs_mask = True

    def __call__(self, state: Any, mask: ArrayLike | None = None) -> Label:
        if mask is not None or self.actions_of is None:
            return copy(self.actions[self.choose(state, self._legal(mask))])
        available = list(map(as_label, self.actions_of(state)))
        legal = [self._positions[label] for label in available if label in self._positions]
        return self.actions[self.choose(state, legal)] if legal else next(iter(available), None)

    @property
    def algorithm(self) -> str:
        return self.growing_table.task.config.name

    @property
    def is_stochastic(self) -> bool:  # type: ignore[override]
        return isinstance(self.growing_table.task.config, TabularPolicyGradient)

    def stochastic(self, rng: Any = None) -> PointwisePolicy:
        return SoftmaxPolicy(self, np.random.default_rng(rng)) if self.is_stochastic else self

    def probabilities(self, state: Any, mask: ArrayLike | None = None) -> dict[Label, float]:
        if not self.is_stochastic:
            return as_distribution(self(state, mask))
        if mask is None and self.actions_of is not None:
            labels = list(map(as_label, self.actions_of(state)))
        else:
            labels = [as_label(self.actions[action]) for action in self._legal(mask)]
        legal = [self._positions[label] for label in labels if label in self._positions]
        known, slots = self._find(state, legal)
        preferences = self.growing_table.learner.table.values[slots].mean(axis=1)
        learnt = dict(zip((as_label(self.actions[it]) for it in known), preferences, strict=True))
        logits = np.array([learnt.get(label, 0.0) for label in labels])
        weights = np.exp(logits - logits.max(initial=-np.inf))
        return dict(zip(labels, (weights / weights.sum()).tolist(), strict=True))

    def choose(self, state: Any, legal: Sequence[int]) -> int:
        """Return the position of the best of the actions at these positions."""
        task, learner = self.growing_table.task, self.growing_table.learner
        known, slots = self._find(state, legal)
        tried = learner.table.visits[slots].any(axis=1)
        if not tried.any():
            return known[0] if known else legal[0]
        preferences = task.config.preferences(learner.table, learner.rule)[slots].sum(axis=1)
        return known[int(np.where(tried, preferences, -np.inf).argmax())]

    def q(self, state: Any) -> dict[Label, float]:
        """Return the value of each action that has been legal in a state."""
        estimates = self.growing_table.task.action_values(self.growing_table.learner)
        known, slots = self._find(state, self._legal(None))
        values = self._to_user(estimates[slots].mean(axis=1)).tolist()
        return dict(zip((as_label(self.actions[action]) for action in known), values, strict=True))

    def value(self, state: Any) -> float:
        """Return a state's value, which is the initial value if no action was taken there."""
        config, learner = self.growing_table.task.config, self.growing_table.learner
        known, slots = self._find(state, self._legal(None))
        if not known:
            return config.initial_value
        estimates, row = config.state_values(learner.rule), 0
        if estimates is None:
            estimates = config.preferences(learner.table, learner.rule)
            row = known.index(self.choose(state, known))
        return float(self._to_user(estimates[slots[row]].mean()))

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {as_label(label): position for position, label in enumerate(self.actions)}

    def _find(self, state: Any, legal: Sequence[int]) -> tuple[Sequence[int], Any]:
        indexer = self.growing_table.indexer
        cell = indexer.cell(state)
        known = indexer.known_actions(cell, legal)
        slots = np.empty((len(known), indexer.tilings), np.uint32)
        indexer.write_slots(cell, known, slots, 0)
        return known, slots

    def _legal(self, mask: ArrayLike | None) -> Sequence[int]:
        if mask is None:
            return range(len(self.actions))
        legal: list[int] = legal_positions(mask, self.actions)
        if not legal:
            raise BellmarkError("The mask allows no action.")
        return legal

    def _to_user(self, estimates: Floats) -> Floats:
        return self.growing_table.task.to_user(self.growing_table.learner, estimates)

    def __repr__(self) -> str:
        return f"<policy over {len(self.growing_table.state_indices):,} states met>"


class SoftmaxPolicy(PointwisePolicy):
    """The stochastic policy that a tabular policy gradient has learnt."""

    needs_mask = True

    def __init__(self, greedy: GreedyPolicy, rng: np.random.Generator) -> None:
        self._greedy, self._rng = greedy, rng
        self._arrays = {
            as_label(it): it for it in greedy.actions if isinstance(it, np.ndarray | dict)
        }

    def __call__(self, state: Any, mask: ArrayLike | None = None) -> Any:
        probabilities = self._greedy.probabilities(state, mask)
        if self._arrays:  # They cannot be keys.
            return copy(self._arrays[drawn(probabilities, self._rng)])
        return probabilities or None


def legal_positions(mask: ArrayLike, actions: Sequence[Any]) -> list[int]:
    """A mask has an entry an action or, for a MultiDiscrete, each choice's entries in turn."""
    count, lowest = len(actions), actions[0] if actions else None
    if isinstance(lowest, np.ndarray) and lowest.dtype.kind in "iu":
        places = np.array(actions, np.int64).reshape(count, -1) - lowest.ravel().astype(np.int64)
        mask, sizes = join_mask(mask), places[-1] + 1
        if mask.shape == (sizes.sum(),):
            mask = mask[places + sizes.cumsum() - sizes].all(axis=1)
    if np.shape(mask) != (count,):
        raise BellmarkError(
            f"The action mask has shape {np.shape(mask)}. "
            f"It must have one entry for each of the {count:,} actions."
        )
    return np.flatnonzero(mask).tolist()
