"""BiCGSTAB with a diagonal incomplete LU factor, for the linear system of one policy.

The matrix is A = D - L - U. The preconditioner (P - L) P^-1 (P - U) keeps L and U and chooses the
pivots P to match A's diagonal. By Eisenstat's trick, a preconditioned product then costs just the
two triangular solves.
"""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.jit import inlined, lean, vectorised
from bellmark.core.rows import NO_PAIR, Rows

_LONGEST_SEARCH = 16  # A longer row is not searched for the way back: its entries matter little.


class Triangle(NamedTuple):
    """Sparse rows, each divided by its pivot."""

    first: Indices
    column: Indices
    weight: Floats


class Factor(NamedTuple):
    lower: Triangle
    upper: Triangle
    pivot: Floats
    excess: Floats  # D / P - 2


def factorise(rows: Rows, pairs: Indices, discount: float) -> Factor:
    """Factor I - discount * P for the policy that takes these pairs."""
    states, size = len(pairs), _count_outcomes(rows, pairs)
    lower, upper = (
        Triangle(np.zeros(states + 1, np.uint32), np.empty(size, np.uint32), np.empty(size))
        for _ in range(2)
    )
    factor = Factor(lower, upper, np.empty(states), np.empty(states))
    _fill(rows, pairs, discount, factor)
    return factor


@lean
def _count_outcomes(rows: Rows, pairs: Indices) -> int:
    count = 0
    for pair in pairs:
        if pair != NO_PAIR:
            count += int(rows.first_outcome[pair + 1]) - int(rows.first_outcome[pair])
    return count


@lean
def _fill(rows: Rows, pairs: Indices, discount: float, factor: Factor) -> None:
    lower, upper = factor.lower, factor.upper
    below = above = 0
    for state in range(len(pairs)):
        pair = pairs[state]
        leaving = returning = 0.0
        if pair != NO_PAIR:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target, weight = rows.next_state[outcome], discount * rows.probability[outcome]
                if target < state:
                    lower.column[below], lower.weight[below] = target, weight
                    below += 1
                    leaving += weight
                    returning += weight * _entry(upper, target, state)
                elif target > state:
                    upper.column[above], upper.weight[above] = target, weight
                    above += 1
                    leaving += weight
        diagonal = 1 - discount + leaving
        if diagonal == 0:
            diagonal = 1.0  # An undiscounted ending: its solution is its right-hand side.
        pivot = max(diagonal - returning, 1e-14 * diagonal)
        lower.first[state + 1], upper.first[state + 1] = below, above
        scale = 1 / pivot
        for entry in range(lower.first[state], lower.first[state + 1]):
            lower.weight[entry] *= scale
        for entry in range(upper.first[state], upper.first[state + 1]):
            upper.weight[entry] *= scale
        factor.pivot[state], factor.excess[state] = pivot, diagonal * scale - 2


@inlined
def _entry(triangle: Triangle, row: int, column: int) -> float:
    total = 0.0
    if triangle.first[row + 1] - triangle.first[row] <= _LONGEST_SEARCH:
        for entry in range(triangle.first[row], triangle.first[row + 1]):
            total += triangle.weight[entry] if triangle.column[entry] == column else 0.0
    return total


@inlined
def _row_product(triangle: Triangle, row: int, start: float, vector: Floats) -> float:
    for entry in range(triangle.first[row], triangle.first[row + 1]):
        start += triangle.weight[entry] * vector[triangle.column[entry]]
    return start


@lean
def _solve_upper(factor: Factor, vector: Floats, out: Floats) -> None:
    for step in range(len(out)):
        row = np.uint32(len(out) - 1 - step)
        out[row] = _row_product(factor.upper, row, vector[row], out)


@lean
def _apply(factor: Factor, vector: Floats, out: Floats, half: Floats) -> None:
    """Multiply by the preconditioned matrix; `half` is scratch."""
    _solve_upper(factor, vector, half)
    for row in range(np.uint32(len(out))):
        start = vector[row] + factor.excess[row] * half[row]
        out[row] = _row_product(factor.lower, row, start, out)
    for row in range(len(out)):
        out[row] += half[row]


@vectorised
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@lean
def _unprecondition(factor: Factor, residual: Floats) -> float:
    """Return the largest entry of the true residual behind a preconditioned one."""
    largest = 0.0
    for row in range(np.uint32(len(residual))):
        entry = factor.pivot[row] * _row_product(factor.lower, row, -residual[row], residual)
        largest = max(largest, abs(entry))
    return largest


@lean
def bicgstab(
    factor: Factor, rhs: Floats, target: float, limit: int, solution: Floats, work: Floats
) -> tuple[float, int]:
    """Solve until no residual exceeds `target`; return the largest, and the iterations taken.

    `work` is scratch of shape [7, states]. After a breakdown the residual is not finite.
    """
    residual, shadow, direction, moved, turned, half, total = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6],
    )  # fmt: skip
    states = len(rhs)
    largest = 0.0
    for row in range(np.uint32(states)):
        residual[row] = _row_product(factor.lower, row, rhs[row] / factor.pivot[row], residual)
        shadow[row] = direction[row] = residual[row]
        total[row] = 0.0
        largest = max(largest, abs(rhs[row]))
    overlap = norm = _dot(residual, residual)
    # The true residual is costly, so it is looked at only when the cheap norm predicts success.
    next_look = norm * (target / largest) ** 2
    iterations = 0
    while largest > target and iterations < limit:
        iterations += 1
        _apply(factor, direction, moved, half)
        step = overlap / _dot(shadow, moved)
        for row in range(states):
            residual[row] -= step * moved[row]
        _apply(factor, residual, turned, half)
        length = _dot(turned, turned)
        damping = _dot(turned, residual) / length if length > 0 else 0.0
        for row in range(states):
            total[row] += step * direction[row] + damping * residual[row]
            residual[row] -= damping * turned[row]
        norm = _dot(residual, residual)
        if not math.isfinite(norm):
            return math.inf, iterations
        if norm <= next_look or iterations == limit:
            largest = _unprecondition(factor, residual)
            next_look = norm * (target / largest) ** 2
        previous, overlap = overlap, _dot(shadow, residual)
        if abs(overlap) <= 1e-14 * norm or damping == 0:  # About to break down: start afresh.
            overlap = norm
            for row in range(states):
                shadow[row] = direction[row] = residual[row]
        else:
            carry = overlap / previous * step / damping
            for row in range(states):
                direction[row] = residual[row] + carry * (direction[row] - damping * moved[row])
    _solve_upper(factor, total, solution)
    return largest, iterations
