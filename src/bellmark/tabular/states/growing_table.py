"""A table that grows as states are visited, for problems that do not list their states.

An observation maps to a "cell": the observation itself, or its position in a tile coding. The
learner's state is a cell together with the legal actions. States that differ only in those actions
share their slots, so an action mask may change from one visit to the next.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from bellmark.core.arrays import Indices, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, as_label
from bellmark.core.system.memory import available_memory
from bellmark.tabular.learner import TabularTask

TERMINAL = 0  # The one state with no pairs.
_FIRST_SIZE = 1024
_UNCHECKED_BYTES = 2**27  # A smaller table is made without asking how much memory is free.


class Indexer(Protocol):
    """How observations map to slots. Actions are given by number."""

    tilings: int

    def cell(self, observation: Any) -> Hashable:
        """Return an observation's cell, which does not change if it is then edited in place."""

    def reserve(self, cell: Any, actions: Sequence[int]) -> int:
        """Reserve slots for these actions, and return the table size that they need."""

    def write_slots(self, cell: Any, actions: Sequence[int], slots: Indices, row: int) -> None:
        """Write each action's reserved slots to a row of `slots`, starting at `row`."""

    def known_actions(self, cell: Any, among: Sequence[int]) -> Sequence[int]:
        """Return those of these actions that have slots."""

    def owners(self) -> Integers:
        """Return a number for each reserved slot, which slots that differ only in action share."""


class LabelIndexer:
    """One slot for each action in each distinct observation."""

    tilings = 1

    def __init__(self) -> None:
        self.slots: dict[tuple[Hashable, int], int] = {}

    @staticmethod
    def cell(observation: Any) -> Label:
        return as_label(observation)

    def reserve(self, cell: Any, actions: Sequence[int]) -> int:
        for action in actions:
            self.slots.setdefault((cell, action), len(self.slots))
        return len(self.slots)

    def write_slots(self, cell: Any, actions: Sequence[int], slots: Indices, row: int) -> None:
        for pair, action in enumerate(actions, row):
            slots[pair, 0] = self.slots[cell, action]

    def known_actions(self, cell: Any, among: Sequence[int]) -> Sequence[int]:
        return [action for action in among if (cell, action) in self.slots]

    def owners(self) -> Integers:
        numbers: dict[Hashable, int] = {}
        return np.array([numbers.setdefault(cell, len(numbers)) for cell, _ in self.slots], int)

    def actions_by_state(self) -> dict[Hashable, list[int]]:
        """Return each observation that has been seen, with the actions that were legal there."""
        actions_by_state: dict[Hashable, list[int]] = {}
        for cell, action in self.slots:
            actions_by_state.setdefault(cell, []).append(action)
        return {cell: sorted(actions) for cell, actions in actions_by_state.items()}


class GrowingTable:
    """A learner, and the indices that it has given to states and pairs."""

    def __init__(self, task: TabularTask, indexer: Indexer, seed: int) -> None:
        self.task, self.indexer = task, indexer
        self.learner = task.start(seed, _FIRST_SIZE)  # Replaced whenever the table grows.
        self.state_indices: dict[Hashable, int] = {}
        self.pair_action: list[int] = []
        self.size, self.entries = _FIRST_SIZE, 0

    def add_state(self, key: Hashable, cell: Hashable, actions: Sequence[int]) -> int:
        """Give a new state its index, which `state_indices` then holds under `key`."""
        if not actions:
            return TERMINAL
        state, first = len(self.state_indices) + 1, len(self.pair_action)
        stop = first + len(actions)
        needed = max(stop + 1, self.indexer.reserve(cell, actions))
        if needed > self.size:
            self._check_memory(max(needed, 2 * self.size), len(actions))
            self.size = max(needed, 2 * self.size)
            self.learner = self.task.resize(self.learner, self.size, self.entries)
        table = self.learner.table
        assert table.slots is not None
        table.first_pair[state + 1] = stop
        self.indexer.write_slots(cell, actions, table.slots, first)
        self.pair_action += actions
        self.state_indices[key] = state
        return state

    def reserve_entries(self, steps: int) -> None:
        """Make sure that the update rule can store this many more steps."""
        if self.task.config.stores_steps:
            needed = int(self.learner.table.entries[0]) + steps
            if needed > self.entries:
                self.entries = max(2 * needed, _FIRST_SIZE)
                self.learner = self.task.resize(self.learner, self.size, self.entries)

    def _check_memory(self, size: int, actions: int) -> None:
        # A run holds the table and a copy of it, which is its policy.
        needed = 2 * size * _bytes_in(self.task.start(0, _FIRST_SIZE)) // _FIRST_SIZE
        if needed > _UNCHECKED_BYTES and needed > (available := available_memory()):
            raise BellmarkError(
                f"A table for these observations, with {actions:,} actions in each, needs "
                f"{needed / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB are free. "
                "Use a deep algorithm such as ppo, or fewer tiles or actions."
            )


def _bytes_in(part: Any) -> int:
    if isinstance(part, np.ndarray):
        return part.nbytes
    return sum(map(_bytes_in, part)) if isinstance(part, tuple) else 0
