"""A policy's linear system by state elimination (the Grassmann-Taksar-Heyman algorithm).

Each pivot is a sum of probabilities of leaving, never one minus a probability of staying. Nothing
is subtracted, so the result is accurate even if a policy takes 10^100 steps to end. The cost
depends on the bandwidth of the transition matrix.
"""

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.jit.decorators import lean, vectorised

_MIN_LEAK = 1e-280  # Keeps every pivot above zero.
_MAX_WORK = 3e9
_MAX_ENTRIES = 4e7
_WORK_PER_CALL = 200_000_000  # Between calls, Python can see Ctrl-C.


class Elimination:
    """Solves (leak + I - P) x = rhs for one policy, with x = 0 in terminal states."""

    def __init__(self, rows: Rows, pairs: Indices) -> None:
        self.rows, self.pairs = rows, pairs
        self._first = np.zeros(len(pairs) + 1, np.int64)
        self._work, self._outcomes = _lay_out_profile(rows, pairs, self._first)

    @property
    def is_quick(self) -> bool:
        """Whether it is likely to be faster than an iterative solver."""
        return self.is_affordable and self._work <= 500_000 + 40 * self._outcomes

    @property
    def is_affordable(self) -> bool:
        return bool(self._work <= _MAX_WORK and self._first[-1] <= _MAX_ENTRIES)

    def solve(self, rhs: Floats, leak: float = 0.0) -> Floats:
        solution = np.where(self.pairs == NO_PAIR, 0.0, rhs)
        upper, leaks = np.empty(self._first[-1]), np.full(len(rhs), max(leak, _MIN_LEAK))
        row, done = np.zeros(len(rhs)), 0
        while done < len(rhs):
            done = _eliminate(self.rows, self.pairs, self._first, upper, leaks, row, solution, done)
        return solution


@lean
def _lay_out_profile(rows: Rows, pairs: Indices, first: Integers) -> tuple[float, int]:
    """Lay out the upper triangle's profile. Return the counts of operations and of outcomes."""
    work, outcomes, furthest = 0.0, 0, 0
    for state, pair in enumerate(pairs):
        nearest = state
        if pair != NO_PAIR:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target = int(rows.next_state[outcome])
                outcomes += 1
                if pairs[target] != NO_PAIR:
                    nearest, furthest = min(nearest, target), max(furthest, target)
        first[state + 1] = first[state] + max(furthest - state, 0)
        work += first[state + 1] - first[nearest] + 4.0 * (state + 1 - nearest)
    return work, outcomes


@vectorised
def _add_multiple(row: Floats, factor: float, other: Floats) -> None:
    for index in range(len(other)):
        row[index] += factor * other[index]


@lean
def _eliminate(
    rows: Rows,
    pairs: Indices,
    first: Integers,
    upper: Floats,
    leaks: Floats,
    row: Floats,
    solution: Floats,
    start: int,
) -> int:
    """Rewrite rows to lead only to later states or the end, and after the last substitute back.

    Return the next row to do.
    """
    work = 0
    for state in range(start, len(pairs)):
        if work > _WORK_PER_CALL:
            return state
        pair, nearest = pairs[state], state
        if pair != NO_PAIR:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target = int(rows.next_state[outcome])
                if pairs[target] == NO_PAIR:
                    leaks[state] += rows.probability[outcome]
                else:
                    row[target] += rows.probability[outcome]
                    nearest = min(nearest, target)
        for earlier in range(nearest, state):
            probability, row[earlier] = row[earlier], 0.0
            if probability > 0:
                leaks[state] += probability * leaks[earlier]
                solution[state] += probability * solution[earlier]
                _add_multiple(
                    row[earlier + 1 :], probability, upper[first[earlier] : first[earlier + 1]]
                )
        row[state] = 0.0
        work += first[state + 1] - first[nearest] + state - nearest
        width, pivot = first[state + 1] - first[state], leaks[state]
        for offset in range(width):
            pivot += row[state + 1 + offset]
        for offset in range(width):
            upper[first[state] + offset] = row[state + 1 + offset] / pivot
            row[state + 1 + offset] = 0.0
        leaks[state] /= pivot
        solution[state] /= pivot
    for state in range(len(pairs) - 1, -1, -1):
        for offset in range(first[state + 1] - first[state]):
            solution[state] += upper[first[state] + offset] * solution[state + 1 + offset]
    return len(pairs)
