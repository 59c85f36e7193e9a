"""A policy's values in one component, with proved errors.

A policy usually breaks a large component into small ones, which are solved exactly in turn.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.rows import NO_PAIR
from bellmark.exact.graphs.components import (
    UNLIMITED,
    UPWARDS,
    ComponentSearch,
    continue_search,
    start_search,
)
from bellmark.exact.topological.single_states import LARGEST, rounding_error
from bellmark.exact.topological.submodel import Submodel, back_up
from bellmark.jit.decorators import inlined

_TINY = 1e-150  # Keeps a positive weight, and products of two, from underflowing to 0.
_LEAK, _TOTAL, _STEPS, _ROW = range(4)


class Factor(NamedTuple):
    """Memory for state elimination. Each row is rewritten to lead only to later rows, or out."""

    position: Indices  # [states]: a state's row plus 1 while it is being solved, and otherwise 0
    first: Indices  # [rows + 1]
    column: Indices
    weight: Floats
    # [rows, 4]: the probability of leading out; the reward and the steps until the row leads on,
    # which become the solution; and this column's weight in the row that is being rewritten.
    sums: Floats
    pending: Indices  # that row's earlier columns, in descending order

    @classmethod
    def empty(cls, states: int, entries: int) -> "Factor":
        position, first, pending = np.zeros((3, states + 1), np.uint32)
        entry_arrays = np.empty(entries, np.uint32), np.empty(entries)
        return cls(position, first, *entry_arrays, np.zeros((states, 4)), pending)


@inlined
def evaluate(
    model: Submodel, size: int, search: ComponentSearch, factor: Factor, errors: Floats, budget: int
) -> bool:
    """Set the values to the policy's, and `errors` to bounds on their rounding errors.

    Leave the states in `search.order`, downstream first. Return False if the policy is improper,
    or if eliminating its cycles takes more operations than the budget.
    """
    rows = model.rows
    start_search(rows, model.pairs, size, UPWARDS, search)
    for component in range(np.uint32(continue_search(rows.next_state, search, UNLIMITED))):
        begin, end = search.first[component], search.first[component + 1]
        state = search.order[begin]
        pair = model.pairs[state]
        if end - begin > 1:
            states = search.order[begin:end]
            for own in range(len(states)):
                factor.position[states[own]] = own + 1
            budget = _eliminate(model, states, factor, budget)
            if budget >= 0:
                _bound_errors(model, states, factor, errors)
            for state in states:
                factor.position[state] = 0
            if budget < 0:
                return False
        elif pair == NO_PAIR:
            model.values[state] = errors[state] = 0.0
        else:
            model.values[state], error = _value_and_error(model, pair)
            inherited = 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                inherited = max(inherited, errors[rows.next_state[outcome]])
            errors[state] = (inherited + error) * (1 + 2 * EPSILON)
    return True


@inlined
def _value_and_error(model: Submodel, pair: int) -> tuple[float, float]:
    value, slack, lowest, highest = back_up(model, pair)
    is_exact = (
        (lowest == highest) & (model.rows.reward[pair] == 0) & (model.reward_errors[pair] == 0)
    )
    return value, 0.0 if is_exact else slack


@inlined
def _eliminate(model: Submodel, states: Indices, factor: Factor, budget: int) -> int:
    """Solve one of the policy's components by the subtraction-free elimination of GTH.

    Return what is left of the budget, which is negative on failure.
    """
    rows, values = model.rows, model.values
    position, first, column, weight, sums, pending = factor
    base = math.inf  # Measured from an exit's value, values that should all equal it do so exactly.
    for state in states:
        pair = model.pairs[state]
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            target = rows.next_state[outcome]
            if not position[target] and abs(values[target]) < abs(base):
                base = values[target]

    for own in range(np.uint32(len(states))):
        if base == math.inf or budget < 0 or first[own] + len(states) > len(column):
            return -1
        pair = model.pairs[states[own]]
        top: Any = np.int64(first[own])
        waiting, leak, total, steps = 0, 0.0, rows.reward[pair], 1.0
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            target, probability = rows.next_state[outcome], rows.probability[outcome]
            if position[target]:
                place = np.uint32(position[target] - 1)
                top, waiting, budget = _add(factor, own, place, probability, top, waiting, budget)
            else:
                leak, total = leak + probability, total + probability * (values[target] - base)
        while waiting:
            waiting -= 1
            earlier = pending[np.uint32(waiting)]
            share, sums[earlier, _ROW] = sums[earlier, _ROW], 0.0
            leak += share * sums[earlier, _LEAK]
            total += share * sums[earlier, _TOTAL]
            steps += share * sums[earlier, _STEPS]
            for entry in range(first[earlier], first[earlier + 1]):
                added = share * weight[entry]
                top, waiting, budget = _add(factor, own, column[entry], added, top, waiting, budget)
        pivot, first[own + 1] = leak, top
        for entry in range(first[own], first[own + 1]):
            pivot += sums[column[entry], _ROW]
        for entry in range(first[own], first[own + 1]):
            weight[entry], sums[column[entry], _ROW] = sums[column[entry], _ROW] / pivot, 0.0
        sums[own, _LEAK], sums[own, _TOTAL] = leak / pivot, total / pivot
        sums[own, _STEPS] = steps / pivot

    for step in range(len(states)):
        last = np.uint32(len(states) - 1 - step)
        total, steps = sums[last, _TOTAL], sums[last, _STEPS]
        for entry in range(first[last], first[last + 1]):
            total += weight[entry] * sums[column[entry], _TOTAL]
            steps += weight[entry] * sums[column[entry], _STEPS]
        sums[last, _TOTAL], sums[last, _STEPS], values[states[last]] = total, steps, base + total
        if not abs(base + total) < LARGEST:
            return -1
    return max(budget, 0)


@inlined
def _add(
    factor: Factor, own: int, place: np.uint32, weight: float, top: int, waiting: int, budget: int
) -> tuple[int, int, int]:
    """Add to the row being rewritten, and list the column if it is new."""
    if place == own:
        return top, waiting, budget - 1
    if not factor.sums[place, _ROW]:
        if place > own:
            factor.column[np.uint32(top)] = place
            top += 1
        else:
            slot = np.uint32(waiting)
            while slot and factor.pending[np.uint32(slot - 1)] < place:
                factor.pending[slot] = factor.pending[np.uint32(slot - 1)]
                slot, budget = np.uint32(slot - 1), budget - 1
            factor.pending[slot], waiting = place, waiting + 1
    factor.sums[place, _ROW] += max(weight, _TINY)
    return top, waiting, budget - 1


@inlined
def _bound_errors(model: Submodel, states: Indices, factor: Factor, errors: Floats) -> None:
    """Bound the errors by the largest residual, times the expected number of steps to leave.

    The computed steps need not be right: if each step lowers them by at least d, the true number
    is at most `steps / d`.
    """
    rows, residual, inherited, least_fall = model.rows, 0.0, 0.0, 1.0
    for own in range(np.uint32(len(states))):
        pair, steps = model.pairs[states[own]], factor.sums[own, _STEPS]
        value, error = _value_and_error(model, pair)
        residual = max(residual, abs(value - model.values[states[own]]) + error)
        first, stop, fall, size = rows.first_outcome[pair], rows.first_outcome[pair + 1], 0.0, 0.0
        for outcome in range(first, stop):
            target, later = rows.next_state[outcome], 0.0
            if factor.position[target]:
                later = factor.sums[np.uint32(factor.position[target] - 1), _STEPS]
            else:
                inherited = max(inherited, errors[target])
            term = rows.probability[outcome] * (steps - later)
            fall, size = fall + term, size + abs(term)
        fall -= rounding_error(int(stop - first), size)
        least_fall = min(least_fall, fall) if fall > 0 else 0.0
    # Without a residual the values are exact, however long the policy takes to leave.
    for own in range(np.uint32(len(states))):
        error = residual * factor.sums[own, _STEPS] / least_fall if residual else 0.0
        errors[states[own]] = (inherited + error) * (1 + 8 * EPSILON)
