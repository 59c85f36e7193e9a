"""Discounted policy evaluation, one strongly connected component at a time.

Under a fixed policy, most components are single states or sparse cycles. In reverse topological
order (downstream first) these are solved exactly by state elimination, in about one pass. Only
large components that would fill in, and the states downstream of them, are solved iteratively.
"""

import math
from dataclasses import replace

import numpy as np

from bellmark.core.arrays import EPSILON, TINY, Floats, Indices, Integers
from bellmark.core.mdp import MDP
from bellmark.core.objective import Discounted
from bellmark.core.results.valuation import Valuation
from bellmark.core.rows import Rows, widest_gap
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.induced_chain import chain_of
from bellmark.exact.discounted.small_models import is_small, iterate_policies
from bellmark.exact.discounted.solver import iterate
from bellmark.exact.graphs.components import strong_components
from bellmark.exact.graphs.ordering import renumber
from bellmark.exact.monitor import SolverMonitor
from bellmark.jit.decorators import compiled, inlined, is_interpreting, lean

_SMALL_COMPONENT = 32  # states. A component this small is eliminated whatever its fill-in.
_WORK_PER_OUTCOME = 12  # Elimination of a larger one stops at this cost plus the allowance.
_WORK_ALLOWANCE = 2000
_NEGLIGIBLE = 1e-100  # Smaller probabilities are dropped, to avoid slow subnormal numbers.
_MAX_ITERATED_FRACTION = 0.6  # as a fraction of the states. Above it, the whole chain is iterated.
# A chain with more states than this, and this many outcomes for each, seldom has small components.
# Up to this many outcomes in all, it is quicker to try iterating than to look for them.
_FEW_STATES, _MANY_OUTCOMES, _QUICK_OUTCOMES = 100, 4, 5000


def evaluate_discounted(
    policy: BoundPolicy, objective: Discounted, tolerance: float
) -> tuple[Valuation, float]:
    """Return a policy's values and a bound on their error."""
    mdp, choices = policy.mdp, policy.choices()
    chain = chain_of(mdp, choices)
    mixed = len(choices.pairs) > len(chain.rows.reward)
    values, error_bound = _chain_values(chain, objective.discount, tolerance, mixed)
    valuation = Valuation(mdp=mdp, objective=objective, values=mdp.sign * values + 0.0)
    return valuation, float(error_bound)


def _chain_values(
    chain: MDP, discount: float, tolerance: float, mixed: bool
) -> tuple[Floats, float]:
    """Return the values, signed like `Rows.reward`, and a proved bound on their error.

    Each state has at most one pair. `mixed` is true if the policy is stochastic in some state.
    """

    def solve_iteratively(rows: Rows, target: float) -> tuple[Floats, float]:
        with SolverMonitor(target) as monitor:
            result = iterate(replace(chain, rows=rows), discount, "auto", monitor)
        if not mixed:
            return result.values, result.error_bound
        # The solver's bound allows for normalising a row as a whole. In a mixed row, each action's
        # part has its own rounding error, of up to one ulp per outcome.
        drift = (widest_gap(rows.first_outcome) + 2) * EPSILON * float(np.ptp(result.values))
        return result.values, result.error_bound + drift / (1 - discount)

    def error_bound(values: Floats, checked: Indices, bound_elsewhere: float = 0.0) -> float:
        residual = _largest_residual(rows, discount, checked, values) + chain.reward_error
        return float((bound_elsewhere + residual / (1 - discount)) * (1 + 4 * EPSILON))

    rows, states = chain.rows, chain.rows.state_count
    if is_interpreting():
        return solve_iteratively(rows, tolerance)
    if states > _FEW_STATES and _MANY_OUTCOMES * states <= len(rows.next_state) <= _QUICK_OUTCOMES:
        values = _solve_small(rows, discount, tolerance)
        if (bound := error_bound(values, np.arange(states, dtype=np.uint32))) <= tolerance:
            return values, bound
    order, starts = strong_components(rows)
    values, iterated_count, bound = np.empty(states), 0, 0.0
    if not _eliminate(rows, discount, order, starts, values):
        starts = starts[np.flatnonzero(starts[1:] - starts[:-1] > _SMALL_COMPONENT)[-1] + 1 :]
        iterated_count = int(starts[0])
        if iterated_count <= _MAX_ITERATED_FRACTION * len(order):
            order[:iterated_count].sort()  # The model's own order usually suits an iteration.
            closed = _first_states(renumber(rows, order).rows, iterated_count)
            values[order[:iterated_count]], bound = solve_iteratively(closed, tolerance / 2)
            _eliminate(rows, discount, order, starts, values)
        elif is_small(rows):
            iterated_count, values = 0, _solve_small(rows, discount, tolerance)
        else:
            return solve_iteratively(rows, tolerance)
    bound = error_bound(values, order[iterated_count:], bound)
    if bound <= tolerance:
        return values, bound
    # The iterative solver centres the values, which gives a tighter bound if they are large.
    return min(solve_iteratively(rows, tolerance), (values, bound), key=lambda found: found[1])


def _solve_small(rows: Rows, discount: float, tolerance: float) -> Floats:
    values, offset = iterate_policies(rows, discount, tolerance * (1 - discount) / 2)
    if len(rows.reward) == len(values):
        return values + offset / (1 - discount)
    ends = rows.first_pair[1:] == rows.first_pair[:-1]
    return np.where(ends, 0.0, values - values[ends.argmax()])


def _first_states(rows: Rows, count: int) -> Rows:
    pairs = rows.first_pair[count]
    outcomes = slice(rows.first_outcome[pairs])
    starts = rows.first_pair[: count + 1], rows.first_outcome[: pairs + 1]
    return Rows(*starts, rows.next_state[outcomes], rows.probability[outcomes], rows.reward[:pairs])


@compiled
def _eliminate(
    rows: Rows, discount: float, order: Indices, starts: Indices, values: Floats
) -> bool:
    """Solve these components by subtraction-free elimination. Return False on excessive fill-in."""
    position, widest = np.empty(len(order), np.uint32), 0
    for place in range(len(order)):
        position[order[place]] = place
    for component in range(len(starts) - 1):
        widest = max(widest, np.int64(starts[component + 1]) - starts[component])
    # Each state's row is rewritten to lead only to later ones of its component, or out of it.
    room = _SMALL_COMPONENT**2 + 8 * widest
    first, column, weight = np.zeros(widest + 1, np.int64), np.empty(room, np.int64), np.empty(room)
    row, leaks = np.zeros(widest), np.empty(widest)
    for component in range(len(starts) - 1):
        begin = np.int64(starts[component])
        size, budget = starts[component + 1] - begin, _WORK_ALLOWANCE
        for own in range(size):
            state, top, nearest = order[begin + own], first[own], own
            if size > _SMALL_COMPONENT and (budget < 0 or top + size > room):
                return False
            total, leak = 0.0, 1 - discount
            for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
                total = rows.reward[pair]
                for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                    target, probability = (
                        rows.next_state[outcome],
                        discount * rows.probability[outcome],
                    )
                    other = position[target] - begin
                    budget += _WORK_PER_OUTCOME
                    if other < 0:
                        total, leak = total + probability * values[target], leak + probability
                    else:
                        top = _add(row, column, top, own, other, probability)
                        nearest = min(nearest, other)
            for earlier in range(nearest, own):
                probability, row[earlier] = row[earlier], 0.0
                budget -= 1
                if probability > 0:
                    total += probability * values[order[begin + earlier]]
                    leak += probability * leaks[earlier]
                    budget -= first[earlier + 1] - first[earlier]
                    for entry in range(first[earlier], first[earlier + 1]):
                        top = _add(
                            row, column, top, own, column[entry], probability * weight[entry]
                        )
            pivot, first[own + 1] = leak, top
            for entry in range(first[own], top):
                pivot += row[column[entry]]
            for entry in range(first[own], top):
                weight[entry], row[column[entry]] = row[column[entry]] / pivot, 0.0
            values[state], leaks[own] = total / pivot, leak / pivot
        for own in range(size - 2, -1, -1):
            for entry in range(first[own], first[own + 1]):
                values[order[begin + own]] += weight[entry] * values[order[begin + column[entry]]]
    return True


@inlined
def _add(row: Floats, column: Integers, top: int, own: int, other: int, probability: float) -> int:
    """Add to an entry of the current row, and record its column if it is new fill-in."""
    if other != own and probability > _NEGLIGIBLE:
        if other > own and row[other] == 0:
            column[top] = other
            top += 1
        row[other] += probability
    return top


@lean
def _largest_residual(rows: Rows, discount: float, states: Indices, values: Floats) -> float:
    """Bound the size of reward + discount * P v - v, in exact arithmetic on the true chain."""
    largest = 0.0
    for state in states:
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            change = size = 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                step = values[rows.next_state[outcome]] - values[state]
                change += rows.probability[outcome] * step
                size += rows.probability[outcome] * abs(step)
            decay = (1 - discount) * values[state]
            terms = int(rows.first_outcome[pair + 1] - rows.first_outcome[pair])
            # This covers rounding, the row's total and the mixing of actions.
            slack = (2 * terms + 6) * EPSILON * (size + abs(decay) + abs(rows.reward[pair]))
            bound = abs(rows.reward[pair] + discount * change - decay) + slack
            largest = max(largest, bound) if bound < math.inf else math.inf
    return largest + TINY
