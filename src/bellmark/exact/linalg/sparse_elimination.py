"""A sparse LU factorisation of a Markov chain's linear system, by state elimination.

The matrix is diag(leak + moves @ 1) - moves. As in `elimination`, nothing is subtracted. Unlike
SciPy's `splu`, the cost is known beforehand, and Ctrl-C can end the work.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers, owners
from bellmark.core.system.memory import available_memory
from bellmark.exact.graphs.dissection import dissection_order
from bellmark.jit.decorators import lean

if TYPE_CHECKING:
    from scipy import sparse

_WORK_PER_CALL = 100_000_000  # Between calls, Python can see Ctrl-C.
_BYTES_PER_ENTRY = 48  # of one triangle: both triangles, and as much again to spare
_FEW_ENTRIES = 1_000_000


class SparseRows(NamedTuple):
    """A CSR matrix, for compiled code."""

    first: Integers
    column: Indices
    weight: Floats

    @classmethod
    def of(cls, matrix: "sparse.csr_array") -> "SparseRows":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data)


class Factors(NamedTuple):
    """The matrix as (diag(pivot) - lower) (I - upper), in the order of elimination."""

    order: Indices  # the state that is eliminated at each step
    lower: SparseRows
    pivot: Floats
    upper: SparseRows  # the probability that each later state is the first one visited
    leak: Floats  # the probability that none is

    @property
    def work(self) -> float:
        """The multiplications that the elimination took, at most."""
        return float(np.square(np.diff(self.upper.first), dtype=np.float64).sum())

    def solve(self, rhs: Floats) -> Floats:
        """Return the expected total of `rhs` from each state."""
        solution = self.forward(rhs)
        _gather(self.upper, np.ones(len(rhs)), solution, len(rhs) - 1, -1)
        return self.restore(solution)

    def solve_transposed(self, source: Floats) -> Floats:
        """Return the expected steps in each state, when `source` is where the chain starts."""
        solution = source[self.order]
        _scatter(self.upper, np.ones(len(source)), solution, 0, 1)
        _scatter(self.lower, self.pivot, solution, len(source) - 1, -1)
        return self.restore(solution)

    def forward(self, rhs: Floats) -> Floats:
        """Return the expected total of `rhs` until a later state, in the order of elimination."""
        totals = rhs[self.order]
        _gather(self.lower, self.pivot, totals, 0, 1)
        return totals

    def restore(self, numbers: Floats) -> Floats:
        """Put an array that is in the order of elimination in the order of the states."""
        restored = np.empty_like(numbers)
        restored[self.order] = numbers
        return restored


def factorise(
    moves: "sparse.csr_array", leak: Floats, max_work: float = math.inf
) -> Factors | None:
    """Return the factors, or None if they need more operations or more memory than there is.

    Args:
        moves: The probability of moving to each other state. The diagonal is empty.
        leak: The probability of ending, which must be possible from every state.
        max_work: The most multiplications to spend.
    """
    links = moves + moves.T
    order = dissection_order(links, max_work)
    if order is None:
        return None
    triangles = _lay_out(_permuted(links, order), max_work)
    if triangles is None:
        return None
    factors = Factors(order, triangles[0], np.empty(len(order)), triangles[1], leak[order])
    matrix, row, done = _permuted(moves, order), np.zeros(len(order)), 0
    while done < len(order):
        done = _eliminate(matrix, factors, row, done)
    return factors


def without_diagonal(matrix: "sparse.csr_array") -> "sparse.csr_array":
    """Remove the diagonal in place, and return the matrix."""
    matrix.data *= matrix.indices != owners(matrix.indptr)
    matrix.eliminate_zeros()
    return matrix


def _permuted(matrix: "sparse.csr_array", order: Indices) -> SparseRows:
    position, rows = np.empty_like(order), matrix[order]
    position[order] = np.arange(len(order))
    return SparseRows(rows.indptr.astype(np.int64), position[rows.indices], rows.data)


def _lay_out(links: SparseRows, max_work: float) -> tuple[SparseRows, SparseRows] | None:
    """Return the lower and upper triangles, with their columns but not yet their weights."""
    count = len(links.first) - 1
    parent, seen, sizes = np.full(count, -1), np.full(count, -1), np.zeros(count, np.int64)
    first_lower, done = np.zeros(count + 1, np.int64), 0
    while done < count:
        done = _trace_fill(links, parent, seen, sizes, first_lower, np.empty(0, np.uint32), done)
        entries = int(first_lower[done])
        if np.square(sizes, dtype=np.float64).sum() > max_work or (
            entries > _FEW_ENTRIES and entries * _BYTES_PER_ENTRY > available_memory()
        ):
            return None
    lower, upper = (
        SparseRows(first, np.empty(entries, np.uint32), np.empty(entries))
        for first in (first_lower, np.append(0, np.cumsum(sizes)))
    )
    seen, place, done = np.full(count, -1), upper.first[:-1].copy(), 0
    while done < count:
        done = _trace_fill(links, parent, seen, place, first_lower, upper.column, done)
    place, done = first_lower[:-1].copy(), 0
    while done < count:
        done = _transpose(upper, place, lower.column, done)
    return lower, upper


@lean
def _trace_fill(
    links: SparseRows,
    parent: Integers,
    seen: Integers,
    place: Integers,
    first_lower: Integers,
    column: Indices,
    state: int,
) -> int:
    """Climb the elimination tree to the rows of the upper triangle that have each state.

    Advance `place` for those rows, and write the state there unless `column` is empty.
    """
    entries = first_lower[state]
    limit = entries + _WORK_PER_CALL // 10
    while state < len(parent) and entries < limit:
        for link in range(links.first[state], links.first[state + 1]):
            row = np.int64(links.column[link])
            while row < state and seen[row] != state:
                if len(column):
                    column[place[row]] = state
                if parent[row] < 0:
                    parent[row] = state
                place[row] += 1
                entries += 1
                seen[row] = state
                row = parent[row]
        state += 1
        first_lower[state] = entries
    return state


@lean
def _transpose(upper: SparseRows, place: Integers, column: Indices, state: int) -> int:
    limit = upper.first[state] + _WORK_PER_CALL // 10
    while state < len(place) and upper.first[state] < limit:
        for entry in range(upper.first[state], upper.first[state + 1]):
            column[place[upper.column[entry]]] = state
            place[upper.column[entry]] += 1
        state += 1
    return state


@lean
def _eliminate(moves: SparseRows, factors: Factors, row: Floats, state: int) -> int:
    """Rewrite some rows to lead only to later states or the end. Return the next row to do."""
    _, lower, pivot, upper, leak = factors
    work = 0
    while state < len(row) and work < _WORK_PER_CALL:
        for entry in range(moves.first[state], moves.first[state + 1]):
            row[moves.column[entry]] += moves.weight[entry]
        for entry in range(lower.first[state], lower.first[state + 1]):
            earlier = lower.column[entry]
            probability = lower.weight[entry] = row[earlier]
            row[earlier] = 0.0
            if probability > 0:
                leak[state] += probability * leak[earlier]
                begin, end = upper.first[earlier], upper.first[earlier + 1]
                for onward in range(np.uint64(begin), np.uint64(end)):
                    row[upper.column[onward]] += probability * upper.weight[onward]
                work += end - begin
        row[state], total = 0.0, leak[state]
        for entry in range(upper.first[state], upper.first[state + 1]):
            total += row[upper.column[entry]]
        for entry in range(upper.first[state], upper.first[state + 1]):
            upper.weight[entry] = row[upper.column[entry]] / total
            row[upper.column[entry]] = 0.0
        pivot[state] = total
        leak[state] /= total
        state += 1
    return state


@lean
def _gather(triangle: SparseRows, pivot: Floats, vector: Floats, start: int, step: int) -> None:
    for index in range(len(vector)):
        row = start + step * index
        total = vector[row]
        for entry in range(np.uint64(triangle.first[row]), np.uint64(triangle.first[row + 1])):
            total += triangle.weight[entry] * vector[triangle.column[entry]]
        vector[row] = total / pivot[row]


@lean
def _scatter(triangle: SparseRows, pivot: Floats, vector: Floats, start: int, step: int) -> None:
    for index in range(len(vector)):
        row = start + step * index
        amount = vector[row] = vector[row] / pivot[row]
        for entry in range(np.uint64(triangle.first[row]), np.uint64(triangle.first[row + 1])):
            vector[triangle.column[entry]] += triangle.weight[entry] * amount
