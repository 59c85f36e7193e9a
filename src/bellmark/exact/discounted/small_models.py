"""Policy iteration in one compiled call, for small models where Python's overhead dominates."""

import math

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows, expected_next
from bellmark.exact.bellman.gauss_seidel import greedy_pair
from bellmark.exact.linalg.policy_system import fill_dense
from bellmark.jit.decorators import compiled, is_interpreting, lean

_MAX_OUTCOMES = 40_000
_MAX_STATES_TO_ELIMINATE = 150
_MAX_POLICIES = 200
_MAX_SLOW_POLICIES = 3  # The first few often mix more slowly than the best.
_BATCH = 6
# A chain mixes slowly if a batch leaves more than this fraction of the span.
_SLOW_BATCH = 0.6


def is_small(rows: Rows) -> bool:
    return len(rows.next_state) <= _MAX_OUTCOMES and not is_interpreting()


@compiled
def iterate_policies(rows: Rows, discount: float, target_span: float) -> tuple[Floats, float]:
    """Iterate until the residuals' span is `target_span`, or another method would be faster.

    Return relative values and an offset, as `ValueBounds` stores them.
    """
    states = len(rows.first_pair) - 1
    values, residuals, scratch = np.zeros(states), np.zeros(states), np.zeros(states)
    pairs, matrix = np.zeros(states, np.uint32), np.zeros((0, 0))
    offset, span, slow_policies = 0.0, math.inf, 0
    for _ in range(_MAX_POLICIES):
        switches, before = _improve(rows, discount, values, pairs, residuals), span
        offset, span = _centre(residuals)
        if not span > target_span or (not switches and span > before / 2):
            break
        target = max(target_span / 2, span * min(switches / states, 0.1))
        if len(matrix):
            matrix[:] = 0.0
            fill_dense(rows, pairs, discount, matrix)
            _add_solution(matrix, residuals, values)
        elif not _add_neumann_series(rows, discount, pairs, target, residuals, scratch, values):
            span, slow_policies = math.inf, slow_policies + 1
            if states <= _MAX_STATES_TO_ELIMINATE:
                matrix = np.zeros((states, states))
            elif slow_policies > _MAX_SLOW_POLICIES:
                break
        _centre(values)
    return values, offset


@lean
def _improve(rows: Rows, discount: float, values: Floats, pairs: Indices, residuals: Floats) -> int:
    """Make `pairs` greedy, fill in Tv - v, and return how many states changed their pair."""
    switches = 0
    for state in range(len(values)):
        best, best_pair = greedy_pair(rows, discount, values, state)
        if best_pair == NO_PAIR:
            best = discount * values[state]
        switches += int(best_pair != pairs[state])
        pairs[state], residuals[state] = best_pair, best - values[state]
    return switches


@lean
def _centre(numbers: Floats) -> tuple[float, float]:
    """Subtract the midrange in place. Return the midrange and the span."""
    low, high = math.inf, -math.inf
    for number in numbers:
        low, high = min(low, number), max(high, number)
    middle = (low + high) / 2
    for index in range(len(numbers)):
        numbers[index] -= middle
    return middle, high - low


@lean
def _add_neumann_series(
    rows: Rows,
    discount: float,
    pairs: Indices,
    target: float,
    term: Floats,
    next_term: Floats,
    values: Floats,
) -> bool:
    """Sum the Neumann series until a term's span is `target`. Return False if that is slow."""
    span = _centre(term)[1]
    while span > target:
        for _ in range(_BATCH):
            for state, pair in enumerate(pairs):
                values[state] += term[state]
                mean = term[state] if pair == NO_PAIR else expected_next(rows, pair, term)
                next_term[state] = discount * mean
            term, next_term = next_term, term
        before, span = span, _centre(term)[1]
        if span > _SLOW_BATCH * before:
            return False
    return True


@lean
def _add_solution(matrix: Floats, rhs: Floats, values: Floats) -> None:
    """Solve by Gaussian elimination. The matrix is diagonally dominant, so it needs no pivoting."""
    size = np.uint64(len(rhs))
    for pivot in range(size):
        for row in range(pivot + np.uint64(1), size):
            if matrix[row, pivot] != 0:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                rhs[row] -= factor * rhs[pivot]
                source, target = matrix[pivot, pivot:], matrix[row, pivot:]
                for column in range(len(target)):
                    target[column] -= factor * source[column]
    for row in range(len(rhs) - 1, -1, -1):
        known = 0.0
        for column in range(np.uint64(row + 1), size):
            if matrix[row, column] != 0:
                known += matrix[row, column] * rhs[column]
        rhs[row] = (rhs[row] - known) / matrix[row, row]
        values[row] += rhs[row]
