"""BiCGSTAB with a diagonal incomplete LU (D-ILU) preconditioner, for one policy's linear system.

The matrix is A = D - L - U. The preconditioner (P - L) P^-1 (P - U) keeps L and U and chooses the
pivots P to match A's diagonal. By Eisenstat's trick, a preconditioned product then costs just the
two triangular solves. If convergence is slow, a factorisation with fill-in takes its place.
"""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.linalg.incomplete_lu import (
    Factor,
    Triangle,
    count_outcomes,
    factorise_with_fill,
)
from bellmark.exact.prefetching import prefetch_row
from bellmark.jit.decorators import compiled, inlined, lean, vectorised
from bellmark.jit.prefetch import prefetch

_LONGEST_SEARCH = 16  # The fill-in from a longer row is ignored, since its entries are small.
# The fraction of the dropped fill-in that is added to the diagonal (relaxed ILU). On queues this
# saves 40% of the iterations, while a fraction of 1 is worse than 0.
_RELAXATION = 0.85
_PREFETCH_DISTANCE = 8
_TRIAL_ITERATIONS = 12
_ITERATIONS_WORTH_FILL = 120
_REDUCTION_WORTH_FILL = 1e-4


class _Vectors(NamedTuple):
    """BiCGSTAB's state, for the preconditioned system."""

    solution: Floats
    residual: Floats
    shadow: Floats
    direction: Floats
    direction_image: Floats
    residual_image: Floats
    scratch: Floats


class Krylov:
    """Solves x = rhs + discount * P x for one policy after another, reusing its memory."""

    def __init__(self, rows: Rows, discount: float) -> None:
        self._rows = rows
        self._discount = discount
        self._vectors = _Vectors(*np.empty((len(_Vectors._fields), rows.state_count)))
        self._factor: Factor | None = None
        self._may_fill = True
        self.scale = 0.0  # the largest entry of `rhs`
        self.error = math.inf  # the largest residual, relative to `scale`
        self.iterations = 0

    def start(self, pairs: Indices, order: Indices, rhs: Floats) -> None:
        """Begin on a policy's system from zero, eliminating the states in this order."""
        size = count_outcomes(self._rows, pairs)
        factor = self._factor
        if factor is None or not len(factor.excess) or len(factor.lower.column) < size:
            factor = _empty_factor(len(pairs), size + size // 4)
        factor.order[:] = order
        _factorise(self._rows, pairs, self._discount, factor)
        self._pairs, self._rhs, self.iterations = pairs, rhs, 0
        self._start_with(factor)

    def run(self, reduction: float, limit: int) -> bool:
        """Iterate until `error` is down to `reduction`, or for `limit` iterations in all."""
        assert self._factor is not None
        if self._may_fill and self.iterations < _TRIAL_ITERATIONS < limit:
            self._run(reduction, _TRIAL_ITERATIONS)
            is_slow = self.error > reduction ** (_TRIAL_ITERATIONS / _ITERATIONS_WORTH_FILL)
            if is_slow and reduction < _REDUCTION_WORTH_FILL:
                order = self._factor.order
                factor = factorise_with_fill(self._rows, self._pairs, self._discount, order)
                self._may_fill = factor is not None
                if factor is not None:
                    self._start_with(factor)
        return self._run(reduction, limit)

    def _start_with(self, factor: Factor) -> None:
        self._factor = factor
        # Scaled to 1, so that no square overflows or vanishes.
        self.scale, self._rho = _initialise(factor, self._rhs, self._vectors)
        self._norm_at_check, self.error = self._rho, float(self.scale > 0)

    def _run(self, reduction: float, limit: int) -> bool:
        assert self._factor is not None
        while reduction < self.error < math.inf and self.iterations < limit:
            self.iterations += 1
            self._rho, norm = _iterate(self._factor, self._vectors, self._rho)
            # The true residual costs a pass, so compute it only when the cheap norm is small.
            promising = norm <= self._norm_at_check * (reduction / self.error) ** 2
            if not math.isfinite(norm):
                self.error = math.inf
            elif promising or self.iterations == limit:
                self.error = _true_error(self._factor, self._vectors.residual)
                self._norm_at_check = norm
        return self.error <= reduction

    def solution(self) -> Floats:
        assert self._factor is not None
        solution = np.empty(self._rows.state_count)
        _finish(self._factor, self._vectors, self.scale, solution)
        return solution


def _empty_factor(states: int, size: int) -> Factor:
    lower, upper = Triangle.empty(states, size), Triangle.empty(states, size)
    order, (pivot, excess) = np.empty(states, np.uint32), np.empty((2, states))
    return Factor(order, lower, upper, pivot, excess, matrix=Triangle.empty(0, 0))


@compiled
def _factorise(rows: Rows, pairs: Indices, discount: float, factor: Factor) -> None:
    position = np.empty(len(pairs), np.uint32)
    for row, state in enumerate(factor.order):
        position[state] = row
    _fill(rows, pairs, position, discount, factor)


@lean
def _fill(rows: Rows, pairs: Indices, position: Indices, discount: float, factor: Factor) -> None:
    lower, upper = factor.lower, factor.upper
    below = above = 0
    for row in range(np.uint32(len(pairs))):
        far = pairs[factor.order[min(row + 2 * _PREFETCH_DISTANCE, len(pairs) - 1)]]
        near = pairs[factor.order[min(row + _PREFETCH_DISTANCE, len(pairs) - 1)]]
        prefetch(rows.first_outcome, far)
        if near != NO_PAIR:
            prefetch_row(rows, near)
        pair = pairs[factor.order[row]]
        leaving = fill = 0.0
        if pair != NO_PAIR:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                column = position[rows.next_state[outcome]]
                weight = discount * rows.probability[outcome]
                if column < row:
                    lower.column[below], lower.weight[below] = column, weight
                    below += 1
                    leaving += weight
                    fill += weight * _diagonal_fill(upper, column, row)
                elif column > row:
                    upper.column[above], upper.weight[above] = column, weight
                    above += 1
                    leaving += weight
        diagonal = 1 - discount + leaving
        if diagonal == 0:
            diagonal = 1.0  # a terminal state without a discount
        pivot = max(diagonal - fill, 1e-14 * diagonal)
        lower.first[row + 1], upper.first[row + 1] = below, above
        scale = 1 / pivot
        for entry in range(lower.first[row], lower.first[row + 1]):
            lower.weight[entry] *= scale
        for entry in range(upper.first[row], upper.first[row + 1]):
            upper.weight[entry] *= scale
        factor.pivot[row], factor.excess[row] = pivot, diagonal * scale - 2


@inlined
def _diagonal_fill(upper: Triangle, row: int, origin: int) -> float:
    """Return the fill-in from eliminating `row` that is moved to the diagonal of `origin`."""
    total = 0.0
    if upper.first[row + 1] - upper.first[row] <= _LONGEST_SEARCH:
        for entry in range(upper.first[row], upper.first[row + 1]):
            total += upper.weight[entry] * (1.0 if upper.column[entry] == origin else _RELAXATION)
    return total


@inlined
def _row_product(triangle: Triangle, row: int | np.uint32, start: float, vector: Floats) -> float:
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
    if not len(factor.excess):
        for row in range(np.uint32(len(out))):
            start = _row_product(factor.matrix, row, 0.0, half)
            out[row] = _row_product(factor.lower, row, start, out)
        return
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
def _true_error(factor: Factor, residual: Floats) -> float:
    """Return the largest entry of the true residual behind a preconditioned one."""
    largest = 0.0
    for row in range(np.uint32(len(residual))):
        entry = factor.pivot[row] * _row_product(factor.lower, row, -residual[row], residual)
        largest = max(largest, abs(entry))
    return largest


@lean
def _initialise(factor: Factor, rhs: Floats, vectors: _Vectors) -> tuple[float, float]:
    """Initialise the vectors for x = 0. Return the scale of `rhs` and the first rho."""
    scale, residual = 0.0, vectors.residual
    for entry in rhs:
        scale = max(scale, abs(entry))
    for row in range(np.uint32(len(rhs))):
        scaled = rhs[factor.order[row]] / (scale * factor.pivot[row])
        residual[row] = _row_product(factor.lower, row, scaled, residual)
        vectors.shadow[row] = vectors.direction[row] = residual[row]
        vectors.solution[row] = 0.0
    return scale, _dot(residual, residual)


@lean
def _iterate(factor: Factor, vectors: _Vectors, rho: float) -> tuple[float, float]:
    """Do one iteration. Return rho, and the squared norm of the residual."""
    solution, residual, shadow, direction, direction_image, residual_image, scratch = vectors
    states = len(solution)
    _apply(factor, direction, direction_image, scratch)
    alpha = rho / _dot(shadow, direction_image)
    for row in range(states):
        residual[row] -= alpha * direction_image[row]
    _apply(factor, residual, residual_image, scratch)
    length = _dot(residual_image, residual_image)
    omega = _dot(residual_image, residual) / length if length > 0 else 0.0
    for row in range(states):
        solution[row] += alpha * direction[row] + omega * residual[row]
        residual[row] -= omega * residual_image[row]

    norm, new_rho = _dot(residual, residual), _dot(shadow, residual)
    if abs(new_rho) <= 1e-14 * norm or omega == 0:  # Restart, to avoid a breakdown.
        for row in range(states):
            shadow[row] = direction[row] = residual[row]
        return norm, norm
    beta = new_rho / rho * alpha / omega
    for row in range(states):
        direction[row] = residual[row] + beta * (direction[row] - omega * direction_image[row])
    return new_rho, norm


@lean
def _finish(factor: Factor, vectors: _Vectors, scale: float, solution: Floats) -> None:
    _solve_upper(factor, vectors.solution, vectors.scratch)
    for row, state in enumerate(factor.order):
        solution[state] = scale * vectors.scratch[row]
