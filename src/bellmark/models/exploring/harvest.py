"""The rows that exploring has produced so far."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.errors import ModelError
from bellmark.core.labels import Labels
from bellmark.core.rows import MAX_OUTCOMES
from bellmark.models.draft import Draft

OUTCOME_BYTES = 20
PAIR_BYTES = 12
_GROWTH = 3  # Spare room takes no memory until it is written to.

_TAIL_ADVICE = (
    "If they come from a distribution that was cut off, add an outcome for its tail, with "
    "probability 1 minus the rest."
)


class Harvest:
    """The columns of a `Draft`, with spare room at their ends."""

    def __init__(self) -> None:
        self.pairs = 0
        self.outcomes = 0
        self.state = np.empty(0, np.uint32)
        self.action = np.empty(0, np.uint32)
        self.first_outcome = np.zeros(1, np.uint32)
        self.next_state = np.empty(0, np.uint32)
        self.probability = np.empty(0)
        self.reward = np.empty(0)

    def reserve(self, pairs: int, outcomes: int) -> None:
        """Make room for this many more."""
        if self.outcomes + outcomes > MAX_OUTCOMES:
            raise ModelError(f"A model may have at most {MAX_OUTCOMES:,} transitions.")
        if self.pairs + pairs > len(self.state):
            size = max(self.pairs + pairs, _GROWTH * self.pairs)
            self.state = _moved(self.state[: self.pairs], size)
            self.action = _moved(self.action[: self.pairs], size)
            self.first_outcome = _moved(self.first_outcome[: self.pairs + 1], size + 1)
        if self.outcomes + outcomes > len(self.next_state):
            size = max(self.outcomes + outcomes, _GROWTH * self.outcomes)
            self.next_state = _moved(self.next_state[: self.outcomes], size)
            self.probability = _moved(self.probability[: self.outcomes], size)
            self.reward = _moved(self.reward[: self.outcomes], size)

    def trim(self) -> None:
        """Give back the spare room, without copying. No view of a column may be alive."""
        for column in (self.state, self.action):
            column.resize(self.pairs, refcheck=False)
        self.first_outcome.resize(self.pairs + 1, refcheck=False)
        for column in (self.next_state, self.probability, self.reward):
            column.resize(self.outcomes, refcheck=False)

    def draft(self, states: Labels, actions: Labels) -> Draft:
        """Hand over the rows. A state without any is terminal."""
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
            ends=ends,
            advice=_TAIL_ADVICE,
        )


def _moved(used: NDArray[Any], size: int) -> NDArray[Any]:
    column = np.empty(size, used.dtype)
    column[: len(used)] = used
    return column
