"""The rows that exploring has produced so far."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.rows import MAX_OUTCOMES
from bellmark.models.assemble.draft import Draft

ROW_BYTES = 12

_OUTCOME_BYTES = 20
_TAIL_ADVICE = (
    "If they come from a distribution that was cut off, add an outcome for its tail, with "
    "probability 1 minus the rest."
)


class MeasureBuffer:
    def __init__(self) -> None:
        self.measure_names: list[str] = []
        self.measures = np.empty((0, 0))  # a column for each name

    def add_measures(self, names: Iterable[str]) -> None:
        """Give each name that is new a column of zeros."""
        if new := [name for name in names if name not in self.measure_names]:
            self.measure_names += new
            self.measures = np.hstack([self.measures, np.zeros((len(self.measures), len(new)))])

    @property
    def measures_by_name(self) -> dict[str, Floats]:
        return dict(zip(self.measure_names, self.measures.T, strict=True))


class RowBuffer(MeasureBuffer):
    """The columns of a `Draft`, with spare room at their ends. They grow in place."""

    def __init__(self) -> None:
        super().__init__()
        self.pairs = 0  # the number of rows
        self.outcomes = 0
        self.state = np.empty(0, np.uint32)
        self.action = np.empty(0, np.uint32)
        self.first_outcome = np.zeros(1, np.uint32)
        self.next_state = np.empty(0, np.uint32)
        self.probability = np.empty(0)
        self.reward = np.empty(0)

    @property
    def size(self) -> int:
        """The work done so far: the results that the user's functions have given."""
        return self.outcomes

    @property
    def pair_count(self) -> int:
        return self.pairs

    @property
    def outcome_bytes(self) -> int:
        return _OUTCOME_BYTES + 8 * len(self.measure_names)

    @property
    def nbytes(self) -> int:
        return self.outcomes * self.outcome_bytes + self.pairs * ROW_BYTES

    @property
    def arrays(self) -> list[NDArray[Any]]:
        """All that a trimmed buffer holds."""
        per_pair = [self.state, self.action, self.first_outcome]
        per_outcome = (self.next_state, self.probability, self.reward, self.measures)
        return [*per_pair, *per_outcome, np.array(self.measure_names)]

    def pair_of(self, row: int) -> tuple[int, int]:
        """Return the numbers of a state and an action that have this row."""
        return int(self.state[row]), int(self.action[row])

    def rewinder(self) -> Callable[[], None]:
        """Return a function that drops whatever is added after this call."""
        pairs, outcomes = self.pairs, self.outcomes

        def rewind() -> None:
            self.pairs, self.outcomes = pairs, outcomes

        return rewind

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
        return Draft(**self._draft_fields(states, actions, self.state), action=self.action)

    def _draft_fields(self, states: Labels, actions: Labels, state: Indices) -> dict[str, Any]:
        ends = np.ones(len(states), bool)
        ends[state] = False
        return {
            "states": states,
            "actions": actions,
            "state": state,
            "first_outcome": self.first_outcome,
            "next_state": self.next_state,
            "probability": self.probability,
            "outcome_reward": self.reward,
            "outcome_measures": self.measures_by_name,
            "ends": ends,
            "advice": _TAIL_ADVICE,
        }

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
