"""Gauss-Seidel value iteration on one strongly connected component at a time.

In a model that is nearly acyclic, most states are then updated only once.
"""

import math

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import Rows
from bellmark.exact.graphs.components import (
    DOWNWARDS,
    EVERY_PAIR,
    ComponentSearch,
    continue_search,
    start_search,
)
from bellmark.jit.decorators import inlined, lean

_SEARCH_PARTS = 64  # A model with one component costs one part of the search.
_MIN_SEARCH_BUDGET = 2000
_MAX_SEARCH_BUDGET = 1_000_000
_SWEEPS_PER_STATE = 40  # on average. More would cost more than policy iteration does.


def solve_by_components(rows: Rows, discount: float, threshold: float) -> Floats | None:
    """Sweep each strongly connected component, downstream first, until changes are this small.

    Return None on meeting a component that is large, or whose values converge slowly.
    """
    states = rows.state_count
    search = ComponentSearch.empty(states)
    start_search(rows, EVERY_PAIR, states, DOWNWARDS, search)
    budget = min(len(rows.next_state) // _SEARCH_PARTS + _MIN_SEARCH_BUDGET, _MAX_SEARCH_BUDGET)
    values, done, credit = np.zeros(states), 0, states
    while search.first[done] < states:
        found = continue_search(rows.next_state, search, budget)
        first = search.first[done : found + 1]
        credit = min(credit, states) + _SWEEPS_PER_STATE * int(first[-1] - first[0])
        credit = _sweep_components(rows, discount, threshold, search.order, first, values, credit)
        if found == done or credit < 0:
            return None
        done = found
    return values


@lean
def _sweep_components(
    rows: Rows,
    discount: float,
    threshold: float,
    order: Indices,
    first: Indices,
    values: Floats,
    credit: int,
) -> int:
    """Return what is left of a credit of state updates, which is negative if it ran out."""
    for component in range(len(first) - 1):
        states, change = order[first[component] : first[component + 1]], math.inf
        while change > threshold and credit >= 0:
            change = _sweep_states(rows, discount, states, values)
            credit -= len(states)
            if len(states) == 1:
                break
    return credit


@inlined
def _sweep_states(rows: Rows, discount: float, states: Indices, values: Floats) -> float:
    """Return the largest change. Self-loops are solved, so a lone state needs only one update."""
    largest = 0.0
    for state in states:
        pairs = range(rows.first_pair[state], rows.first_pair[state + 1])
        best = -math.inf if len(pairs) else 0.0
        for pair in pairs:
            total = leaving = 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target = rows.next_state[outcome]
                if target != state:
                    total += rows.probability[outcome] * values[target]
                    leaving += rows.probability[outcome]
            gain = rows.reward[pair] + discount * total
            best = max(best, gain / (1 - discount + discount * leaving))
        largest = max(largest, abs(best - values[state]))
        values[state] = best
    return largest
