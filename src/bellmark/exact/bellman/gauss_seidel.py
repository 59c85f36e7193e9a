"""Gauss-Seidel value iteration: in-place backups, so one sweep can propagate a value far."""

import math

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import NO_PAIR, Rows, expected_next
from bellmark.jit.decorators import inlined, lean


@lean
def has_absorbing_state(rows: Rows) -> bool:
    """Return whether some state is terminal or absorbing."""
    for state in range(len(rows.first_pair) - 1):
        outcome = rows.first_outcome[rows.first_pair[state]]
        stop = rows.first_outcome[rows.first_pair[state + 1]]
        while outcome < stop and rows.next_state[outcome] == state:
            outcome = np.uint32(outcome + 1)
        if outcome == stop:
            return True
    return False


@lean
def sweep(rows: Rows, discount: float, offset: float, values: Floats, backward: bool) -> float:
    """Update each state in turn, with `offset` taken from each reward. Return the largest change.

    The greedy pair's self-loop is solved in closed form, as in the Jacobi variant.
    """
    largest = 0.0
    for step in range(len(values)):
        state = np.uint32(len(values) - 1 - step if backward else step)
        best, best_pair = greedy_pair(rows, discount, values, state)
        if best_pair == NO_PAIR:
            best = -offset / (1 - discount) if discount < 1 else values[state]
        else:
            best = _solve_self_loop(rows, discount, offset, values, state, best_pair, best - offset)
        largest = max(largest, abs(best - values[state]))
        values[state] = best
    return largest


@inlined
def greedy_pair(
    rows: Rows, discount: float, values: Floats, state: int | np.uint32
) -> tuple[float, np.uint32]:
    """Return the best action value of a state and its pair, which is NO_PAIR if it is terminal."""
    best, best_pair = -math.inf, NO_PAIR
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        value = rows.reward[pair] + discount * expected_next(rows, pair, values)
        if value > best:
            best, best_pair = value, np.uint32(pair)
    return best, best_pair


@inlined
def _solve_self_loop(
    rows: Rows,
    discount: float,
    offset: float,
    values: Floats,
    state: np.uint32,
    pair: np.uint32,
    value: float,
) -> float:
    """Return the value of repeating a pair until it leaves the state, if it can leave."""
    outcomes = range(rows.first_outcome[pair], rows.first_outcome[pair + 1])
    may_stay = False
    for outcome in outcomes:
        may_stay |= rows.next_state[outcome] == state
    if not may_stay:
        return value
    total = leaving = 0.0
    for outcome in outcomes:
        if rows.next_state[outcome] != state:
            total += rows.probability[outcome] * values[rows.next_state[outcome]]
            leaving += rows.probability[outcome]
    denominator = 1 - discount + discount * leaving
    return (
        (rows.reward[pair] - offset + discount * total) / denominator if denominator > 0 else value
    )
