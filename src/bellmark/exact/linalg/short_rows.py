"""A policy's rows, copied together so that they stay in the cache and can be replaced singly."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Indices
from bellmark.core.rows import Rows, widest_gap
from bellmark.jit.decorators import inlined, lean

_Number = TypeVar("_Number", float, np.float32)


def row_slots(rows: Rows) -> Indices:
    """Return [states + 1] offsets that leave each state room for the longest row of its pairs."""
    first = np.zeros(rows.state_count + 1, np.uint32)
    _lay_out(rows, first)
    return first


@lean
def _lay_out(rows: Rows, first: Indices) -> None:
    for state in range(len(first) - 1):
        edges = rows.first_outcome[rows.first_pair[state] : rows.first_pair[state + 1] + 1]
        first[state + 1] = first[state] + max(widest_gap(edges), 1)


@inlined
def short_product(
    weight: NDArray[Any],
    column: Indices,
    first: int,
    stop: int,
    vector: NDArray[Any],
    total: _Number,
) -> _Number:
    """Add a sparse row times a vector to a total. The compiler's own unrolling suits long rows."""
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    at = np.uint64(first)
    while at + four <= stop:
        left = weight[at] * vector[column[at]] + weight[at + one] * vector[column[at + one]]
        right = weight[at + two] * vector[column[at + two]]
        total += left + (right + weight[at + three] * vector[column[at + three]])
        at += four
    if at < stop:
        total += weight[at] * vector[column[at]]
        if at + one < stop:
            total += weight[at + one] * vector[column[at + one]]
            if at + two < stop:
                total += weight[at + two] * vector[column[at + two]]
    return total
