"""A model's transitions and rewards as compressed sparse rows, for compiled code."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bellmark.core.arrays import Floats, Indices, Integers, frozen, offsets, spans
from bellmark.jit.decorators import inlined, vectorised

NO_PAIR = np.uint32(2**32 - 1)  # What a policy holds for a terminal state.
MAX_OUTCOMES = 2**32 - 2
_VECTOR_WIDTH = 8  # On shorter rows, setting up vector instructions costs more than they save.


class Rows(NamedTuple):
    """One sparse row of outcomes for each legal (state, action) pair, sorted by state.

    A state with no pairs is terminal, and is worth 0. Every pair has an outcome, and every
    probability is positive. A row of n outcomes sums to 1 within n * EPSILON; the true model is
    the one in which each row is divided by its exact sum. A next state may repeat within a row.
    """

    first_pair: Indices  # [states + 1]: state s owns pairs first_pair[s] to first_pair[s + 1]
    first_outcome: Indices  # [pairs + 1]: likewise from a pair to its outcomes
    next_state: Indices  # [outcomes]
    probability: Floats  # [outcomes]
    reward: Floats  # [pairs]: the expected reward. Costs are negated, so more is always better.

    @classmethod
    def of(
        cls,
        first_pair: ArrayLike,
        first_outcome: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
    ) -> "Rows":
        """Convert to read-only arrays of the types that kernels expect, copying only if needed."""
        return cls(
            frozen(np.ascontiguousarray(first_pair, np.uint32)),
            frozen(np.ascontiguousarray(first_outcome, np.uint32)),
            frozen(np.ascontiguousarray(next_state, np.uint32)),
            frozen(np.ascontiguousarray(probability, np.float64)),
            frozen(np.ascontiguousarray(reward, np.float64)),
        )

    @property
    def state_count(self) -> int:
        return len(self.first_pair) - 1


def outcomes_of(rows: Rows, pairs: Indices | Integers) -> tuple[Integers, Integers]:
    """List the outcomes of these pairs. Return where each pair's outcomes begin, and the list."""
    firsts = rows.first_outcome[pairs].astype(np.int64)
    lengths = rows.first_outcome[1:][pairs] - firsts
    return offsets(lengths), spans(firsts, lengths)


@inlined
def expected_next(rows: Rows, pair: int, values: Floats) -> float:
    """Return the expectation of `values` over a pair's next states."""
    first, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
    if stop - first >= _VECTOR_WIDTH:
        return _long_mean(rows.probability, rows.next_state, values, first, stop)
    total = 0.0
    for outcome in range(first, stop):
        total += rows.probability[outcome] * values[rows.next_state[outcome]]
    return total


@vectorised
def _long_mean(
    probabilities: Floats, states: Indices, values: Floats, first: int, stop: int
) -> float:
    total = 0.0
    for outcome in range(first, stop):
        total += probabilities[outcome] * values[states[outcome]]
    return total


@inlined
def draw_entry(probability: Floats, first: int, stop: int, uniform: float) -> int:
    """Return the entry from `first` up to `stop` that a uniform draw from [0, 1) selects."""
    entry = np.int64(first)
    while entry < stop - 1 and uniform >= probability[entry]:
        uniform -= probability[entry]
        entry += 1
    return int(entry)


@inlined
def draw_outcome(rows: Rows, pair: int, uniform: float) -> int:
    """Return the outcome of a pair that a uniform draw from [0, 1) selects."""
    first, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
    return draw_entry(rows.probability, first, stop, uniform)


@vectorised
def widest_gap(edges: Indices) -> int:
    """Return the length of the longest row, given the offsets at which the rows start."""
    widest = np.uint32(0)
    for index in range(len(edges) - 1):
        widest = max(widest, np.uint32(edges[index + 1] - edges[index]))
    return int(widest)
