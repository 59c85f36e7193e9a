"""A model's states and actions as the numbers that a tree reads and writes."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.label_parts import LabelPart, action_parts, state_parts
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR
from bellmark.core.trees.nodes import Leaf, Tree
from bellmark.jit.decorators import lean

_OTHER_TEXT = 1e9  # The distance between two texts, beyond that between any usual numbers.


class Feature(NamedTuple):
    """One part of the states or of the actions."""

    name: str
    column: Floats  # [labels]: the numbers, or for text the positions in `categories`
    categories: tuple[Any, ...] | None = None  # in order of first appearance

    @classmethod
    def of(cls, part: LabelPart) -> "Feature":
        if part.numbers is not None:
            return cls(part.name, part.numbers)
        codes: dict[Any, int] = {}
        column = [codes.setdefault(value, len(codes)) for value in part.values.tolist()]
        return cls(part.name, np.array(column, float), tuple(codes))


class Features:
    """The parts of a model's states, followed by the time if there is a horizon."""

    def __init__(self, mdp: MDP, horizon: int | None) -> None:
        self.mdp, self.horizon = mdp, horizon
        self.state_parts, self.action_parts = state_parts(mdp), action_parts(mdp)
        self.parts = list(map(Feature.of, self.state_parts))
        self.slots = list(map(Feature.of, self.action_parts))
        self.time_part = len(self.parts)
        if horizon is not None:
            name = "time" + "_step" * any(part.name == "time" for part in self.parts)
            self.parts.append(Feature(name, np.arange(float(horizon))))
        self.action_rows = np.column_stack([slot.column for slot in self.slots])

    @cached_property
    def ranges(self) -> list[tuple[float, float]]:
        """The least and the greatest value of each part of the actions."""
        return [(float(slot.column.min()), float(slot.column.max())) for slot in self.slots]

    def acting(self, time: int = 0) -> Integers:
        """Return the states in which an action is taken at a time."""
        return np.flatnonzero(~self.mdp.at(time).is_terminal & self.mdp.covers(time))

    def rows(self, states: Integers, time: int = 0) -> Floats:
        """Return the parts of some states at a time, as [parts, states]."""
        columns = [part.column[states] for part in self.parts[: self.time_part]]
        return np.array(columns + [np.full(len(states), float(time))] * bool(self.horizon))

    def wanted(self, leaf: Leaf, rows: Floats) -> Floats:
        """Return the action that a leaf asks for in each state, as [states, action's parts]."""
        wanted = np.tile(self.action_rows[leaf.action], (rows.shape[1], 1))
        for slot, part, sign, level in leaf.levels:
            wanted[:, slot] = np.clip(sign * (level - rows[part]), *self.ranges[slot])
        return wanted

    def pairs(self, leaf: Leaf, states: Integers, time: int = 0) -> tuple[Integers, Bools]:
        """Return the pair nearest to a leaf's action in each state, and where the two differ."""
        model, wanted = self.mdp.at(time), self.wanted(leaf, self.rows(states, time))
        is_text = np.array([slot.categories is not None for slot in self.slots])
        pairs, is_illegal = np.empty(len(states), np.int64), np.empty(len(states), bool)
        offers = model.first_pair, model.pair_action, self.action_rows, is_text
        _find_nearest(*offers, states, wanted, pairs, is_illegal)
        return pairs, is_illegal

    def tree_pairs(self, tree: Tree, time: int = 0) -> Indices:
        """Return the pair that a tree takes in each state at a time, or NO_PAIR."""
        pairs, waiting = np.full(len(self.mdp.states), NO_PAIR), [(tree, self.acting(time))]
        while waiting:
            node, states = waiting.pop()
            if isinstance(node, Leaf):
                pairs[states] = self.pairs(node, states, time)[0]
            else:
                passes = node.test.passes(self.rows(states, time)[node.test.part])
                waiting += [(node.yes, states[passes]), (node.no, states[~passes])]
        return pairs


@lean
def _find_nearest(
    first_pair: Indices,
    pair_action: Indices,
    action_rows: Floats,
    is_text: Bools,
    states: Integers,
    wanted: Floats,
    pairs: Integers,
    is_illegal: Bools,
) -> None:
    for point in range(len(states)):
        least = np.inf
        for pair in range(first_pair[states[point]], first_pair[states[point] + 1]):
            distance = 0.0
            for slot in range(len(is_text)):
                gap = abs(action_rows[pair_action[pair], slot] - wanted[point, slot])
                distance += _OTHER_TEXT if is_text[slot] and gap else gap
            if distance < least:
                least, pairs[point] = distance, pair
                if distance == 0:
                    break
        is_illegal[point] = least > 0
