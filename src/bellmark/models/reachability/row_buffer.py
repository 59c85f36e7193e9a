"""The rows that exploring has produced so far."""

from collections.abc import Iterable

import numpy as np

from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.rows import MAX_OUTCOMES
from bellmark.models.assemble.draft import Draft

OUTCOME_BYTES = 20
PAIR_BYTES = 12

_TAIL_ADVICE = (
    "If they come from a distribution that was cut off, add an outcome for its tail, with "
    "probability 1 minus the rest."
)


class RowBuffer:
    """The columns of a `Draft`, with spare room at their ends. They grow in place."""

    def __init__(self) -> None:
        self.pairs = 0
        self.outcomes = 0
        self.state = np.empty(0, np.uint32)
        self.action = np.empty(0, np.uint32)
        self.first_outcome = np.zeros(1, np.uint32)
        self.next_state = np.empty(0, np.uint32)
        self.probability = np.empty(0)
        self.reward = np.empty(0)
        self.measure_names: list[str] = []
        self.measures = np.empty((0, 0))  # [outcomes, names]

    def add_measures(self, names: Iterable[str]) -> None:
        """Give each name that is new a column of zeros."""
        if new := [name for name in names if name not in self.measure_names]:
            self.measure_names += new
            self.measures = np.hstack([self.measures, np.zeros((len(self.measures), len(new)))])

    def reserve(self, pairs: int, outcomes: int) -> None:
        """Make room for this many more. Views of the columns are no longer valid afterwards."""
        if self.outcomes + outcomes > MAX_OUTCOMES:
            raise ModelError(f"A model may have at most {MAX_OUTCOMES:,} transitions.")
        self._resize(
            _grown(len(self.state), self.pairs + pairs),
            _grown(len(self.next_state), self.outcomes + outcomes),
        )

    def trim(self) -> None:
        self._resize(self.pairs, self.outcomes)

    def draft(self, states: Labels, actions: Labels) -> Draft:
        """Return the rows as a draft. A state without rows is terminal."""
        self.trim()
        ends = np.ones(len(states), bool)
        ends[self.state] = False
        return Draft(
            states=states,
            actions=actions,
            state=self.state,
            action=self.action,
            first_outcome=self.first_outcome,
            next_state=self.next_state,
            probability=self.probability,
            outcome_reward=self.reward,
            outcome_measures=dict(zip(self.measure_names, self.measures.T, strict=True)),
            ends=ends,
            advice=_TAIL_ADVICE,
        )

    def _resize(self, pairs: int, outcomes: int) -> None:
        # Resizing a large array in place remaps its pages, so it is never copied.
        if pairs != len(self.state):
            self.state.resize(pairs, refcheck=False)
            self.action.resize(pairs, refcheck=False)
            self.first_outcome.resize(pairs + 1, refcheck=False)
        if outcomes != len(self.next_state):
            self.next_state.resize(outcomes, refcheck=False)
            self.probability.resize(outcomes, refcheck=False)
            self.reward.resize(outcomes, refcheck=False)
            self.measures.resize((outcomes, len(self.measure_names)), refcheck=False)


def _grown(size: int, needed: int) -> int:
    return size if needed <= size else max(needed, size + size // 8)
