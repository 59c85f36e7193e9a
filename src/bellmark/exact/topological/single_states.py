"""The states that are components by themselves, which one backup solves."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, TINY, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.jit.decorators import inlined
from bellmark.jit.prefetch import prefetch

LARGEST = 1e290  # Sums and differences of smaller values cannot overflow.
_AHEAD = 6


class Totals(NamedTuple):
    """A model, and the results for the components that have been solved."""

    rows: Rows
    reward_errors: Floats  # [pairs], or empty if the rewards are exact
    # [states, 2]: a value, and an error. The optimal value and the policy's are both that close.
    results: Floats
    pairs: Indices


@inlined
def rounding_error(terms: int, size: float) -> float:
    """Bound the error of a row's sum of `probability * change`, given its terms' absolute sum.

    As in `advantages`, this covers a row that was rescaled or does not sum to exactly 1.
    """
    return (2 * terms + 4) * EPSILON * size + TINY


@inlined
def prefetch_rows(rows: Rows, order: Indices, place: int) -> None:
    """Start loading the rows of the states ahead in this order, one level of indices at a time."""
    if place + 3 * _AHEAD < len(order):
        prefetch(rows.first_pair, order[np.uint32(place + 3 * _AHEAD)])
        pair = rows.first_pair[order[np.uint32(place + 2 * _AHEAD)]]
        prefetch(rows.first_outcome, pair)
        prefetch(rows.reward, pair)
        outcome = rows.first_outcome[rows.first_pair[order[np.uint32(place + _AHEAD)]]]
        prefetch(rows.next_state, outcome)
        prefetch(rows.probability, outcome)


@inlined
def solve_state(totals: Totals, state: np.uint32) -> float:
    """Solve a state whose successors are solved. Return its error, or `inf` on failure."""
    rows, reward_errors, results, pairs = totals
    chosen = (
        rows.first_pair[state] if rows.first_pair[state] < rows.first_pair[state + 1] else NO_PAIR
    )
    best, best_slack, ceiling, inherited = -math.inf, 0.0, -math.inf, 0.0
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        first, stop = rows.first_outcome[pair], rows.first_outcome[pair + 1]
        reward, error = rows.reward[pair], reward_errors[pair] if len(reward_errors) else 0.0
        # Differences from one next state's value round less, and not at all if they are all equal.
        base = results[rows.next_state[first if rows.next_state[first] != state else stop - 1], 0]
        change, size, leaving, loops = reward, abs(reward), 0.0, False
        is_safe = True
        for outcome in range(first, stop):
            target = rows.next_state[outcome]
            loops |= target == state
            probability = 0.0 if target == state else rows.probability[outcome]
            term = probability * (results[target, 0] - base)
            change, size, leaving = change + term, size + abs(term), leaving + probability
            inherited = max(inherited, results[target, 1])
            is_safe &= results[target, 0] > -math.inf
        slack = rounding_error(int(stop - first), size + error) + error
        if not is_safe or (not leaving and reward < -error):
            continue
        if loops and not leaving and reward == 0:
            change = slack = 0.0
        elif loops:  # The pair is repeated until it leaves.
            change, slack = change / leaving, slack / leaving
        value = base + change
        if not abs(value) + slack < LARGEST:
            return math.inf
        slack += EPSILON * abs(value)
        ceiling = max(ceiling, value + slack)
        if value - slack > best + best_slack:  # The first of tied pairs is kept.
            chosen, best, best_slack = np.uint32(pair), value, slack
    error = (inherited + max(ceiling - best, best_slack)) * (1 + 4 * EPSILON)
    if best == -math.inf:
        best, error = 0.0 if chosen == NO_PAIR else best, 0.0
    results[state, 0], results[state, 1], pairs[state] = best, error, chosen
    return error
