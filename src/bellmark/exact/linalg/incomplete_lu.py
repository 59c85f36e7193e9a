"""An incomplete LU factorisation with a drop tolerance (ILUT), of one policy's linear system.

It costs several times as much as one with no fill-in. In return it is nearly exact within the small
sets of states that a policy seldom leaves, which are what makes an iterative solver slow.
"""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.jit.decorators import inlined, lean

_DROP_TOLERANCE = 0.005  # relative to the probability of leaving the state
_RELAXATION = 0.9  # the fraction of what is dropped that counts as staying in the state
_WORK_PER_STATE = 1000
_ENTRIES_PER_STATE = 16  # on average, in each triangle. More would not repay their cost.
_STATES_PER_CALL = 100_000  # Python handles Ctrl-C between calls.


class Triangle(NamedTuple):
    """Sparse rows, each divided by its pivot."""

    first: Indices
    column: Indices
    weight: Floats

    @classmethod
    def empty(cls, rows: int, entries: int) -> "Triangle":
        return cls(np.zeros(rows + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries))


class Factor(NamedTuple):
    """The preconditioner pivot * (I - lower) * (I - upper)."""

    order: Indices  # the state of each row
    lower: Triangle
    upper: Triangle
    pivot: Floats
    excess: Floats  # D / P - 2, without fill-in
    matrix: Triangle  # the system itself, with fill-in. Without, it has no rows.


class _Workspace(NamedTuple):
    position: Indices  # the row of each state
    leak: Floats  # of each finished row: 1 minus the sum of its upper weights
    row: Floats  # the current row, densely
    before: Indices  # its columns that are still to be eliminated
    after: Indices  # its columns right of the diagonal


def factorise_with_fill(
    rows: Rows, pairs: Indices, discount: float, order: Indices
) -> Factor | None:
    """Return the factors, or None if they would be too large."""
    states = len(pairs)
    lower, upper = (Triangle.empty(states, (_ENTRIES_PER_STATE + 2) * states) for _ in range(2))
    matrix = Triangle.empty(states, count_outcomes(rows, pairs) + states)
    factor = Factor(order.copy(), lower, upper, np.empty(states), np.empty(0), matrix)
    position, before, after = np.empty((3, states), np.uint32)
    position[order] = np.arange(states)
    work = _Workspace(position, np.empty(states), np.zeros(states), before, after)
    for first in range(0, states, _STATES_PER_CALL):
        stop = min(first + _STATES_PER_CALL, states)
        if not _eliminate(rows, pairs, discount, factor, work, first, stop):
            return None
    return factor


@lean
def count_outcomes(rows: Rows, pairs: Indices) -> int:
    count = 0
    for pair in pairs:
        if pair != NO_PAIR:
            count += int(rows.first_outcome[pair + 1]) - int(rows.first_outcome[pair])
    return count


@lean
def _eliminate(
    rows: Rows,
    pairs: Indices,
    discount: float,
    factor: Factor,
    work: _Workspace,
    first: int,
    stop: int,
) -> bool:
    """Factorise a range of rows. Each pivot is a sum of probabilities, so nothing cancels."""
    lower, upper, matrix = factor.lower, factor.upper, factor.matrix
    budget = _WORK_PER_STATE * (stop - first)
    for own in range(first, stop):
        below, above, entries = lower.first[own], upper.first[own], matrix.first[own]
        if max(below, above) > _ENTRIES_PER_STATE * own + len(pairs):
            return False
        pair, counts, leaving = pairs[factor.order[own]], (0, 0), 0.0
        if pair != NO_PAIR:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                column = work.position[rows.next_state[outcome]]
                weight = discount * rows.probability[outcome]
                if column != own:
                    matrix.column[entries], matrix.weight[entries] = column, -weight
                    entries, leaving = np.uint32(entries + 1), leaving + weight
                    counts = _add(work, counts, own, column, weight)
        leak = 1 - discount if discount < 1 or leaving > 0 else 1.0
        matrix.column[entries], matrix.weight[entries] = own, leak + leaving
        least, dropped = _DROP_TOLERANCE * (leak + leaving), 0.0

        while counts[0]:
            budget -= counts[0]
            if budget < 0:
                return False
            earlier, counts = _take_first(work.before, counts[0]), (counts[0] - 1, counts[1])
            weight, work.row[earlier] = work.row[earlier], 0.0
            if weight < least:
                dropped += weight
                continue
            lower.column[below], lower.weight[below] = earlier, weight
            below, leak = np.uint32(below + 1), leak + weight * work.leak[earlier]
            for entry in range(upper.first[earlier], upper.first[earlier + 1]):
                counts = _add(work, counts, own, upper.column[entry], weight * upper.weight[entry])
        kept = 0.0
        for column in work.after[: counts[1]]:
            weight, work.row[column] = work.row[column], 0.0
            if weight < least:
                dropped += weight
            else:
                upper.column[above], upper.weight[above] = column, weight
                above, kept = np.uint32(above + 1), kept + weight

        leak += (1 - _RELAXATION) * dropped
        pivot = factor.pivot[own] = max(leak + kept, 1e-14 * leaving)
        work.leak[own] = leak / pivot
        _close_row(lower, own, below, 1 / pivot)
        _close_row(upper, own, above, 1 / pivot)
        _close_row(matrix, own, entries + 1, 1 / pivot)
    return True


@inlined
def _add(
    work: _Workspace, counts: tuple[int, int], own: int, column: np.uint32, weight: float
) -> tuple[int, int]:
    """Add to an entry off the diagonal. Return the lengths of `before` and `after`."""
    before, after = counts
    is_new = work.row[column] == 0 < weight
    work.row[column] += weight if column != own else 0.0
    work.before[np.uint32(before)] = work.after[np.uint32(after)] = column
    return before + int(is_new & (column < own)), after + int(is_new & (column > own))


@inlined
def _take_first(columns: Indices, count: int) -> np.uint32:
    """Remove and return the least of the first `count` columns."""
    least: np.uint32 = columns[count - 1]
    for place in range(count - 1):
        least, columns[place] = min(least, columns[place]), max(least, columns[place])
    return least


@lean
def _close_row(triangle: Triangle, row: int, stop: int, scale: float) -> None:
    triangle.first[row + 1] = stop
    for entry in range(triangle.first[row], triangle.first[row + 1]):
        triangle.weight[entry] *= scale
