"""Graph analysis of one component: where a policy can stay for free, and a policy that ends."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.topological.submodel import Submodel
from bellmark.jit.decorators import inlined

_MAX_RECHECKS = 20  # for each pair, so that a dense component cannot take quadratic time


class Analysis(NamedTuple):
    """Memory for the analysis."""

    is_open: Bools  # [states]: not yet given a pair
    is_queued: Bools
    queue: Indices
    first: Indices  # [states + 1]: where each state's predecessors start in `source`
    source: Indices  # [outcomes]

    @classmethod
    def empty(cls, states: int, outcomes: int) -> "Analysis":
        is_open, is_queued = np.empty((2, states), np.bool_)
        queue, first = np.empty((2, states + 1), np.uint32)
        return cls(is_open, is_queued, queue, first, np.empty(outcomes, np.uint32))


@inlined
def stays(model: Submodel, pair: int) -> bool:
    """Return whether a pair has no reward and leads only to states that can stay."""
    result = model.rows.reward[pair] == 0
    for outcome in range(model.rows.first_outcome[pair], model.rows.first_outcome[pair + 1]):
        result &= model.can_stay[model.rows.next_state[outcome]]
    return bool(result)


@inlined
def staying_pair(model: Submodel, state: int | np.uint32) -> np.uint32:
    for pair in range(model.rows.first_pair[state], model.rows.first_pair[state + 1]):
        if model.rows.reward[pair] == 0 and stays(model, pair):
            return np.uint32(pair)
    return NO_PAIR


@inlined
def list_staying_candidates(model: Submodel, analysis: Analysis, size: int, count: int) -> int:
    """Clear `can_stay` for as long as that is quick. Queue the states left, and count them.

    The component has `size` states, and `count` with its exits. In post-order, a pass clears most.
    """
    for state in range(np.uint32(count)):
        model.can_stay[state] = analysis.is_open[state] = state < size
        analysis.is_queued[state], analysis.queue[state] = False, state
    left, before = size, 2 * size
    while 0 < 4 * left <= 3 * before:
        left, before = 0, left
        for state in analysis.queue[:before]:
            can_stay = staying_pair(model, state) != NO_PAIR
            model.can_stay[state] = analysis.is_queued[state] = can_stay
            analysis.queue[np.uint32(left)] = state
            left += can_stay
    return left


@inlined
def list_predecessors(model: Submodel, analysis: Analysis, size: int, count: int) -> None:
    rows, first, outcomes = model.rows, analysis.first, np.uint32(0)
    for state in range(np.uint32(count)):
        first[state] = 0
    for outcome in range(rows.first_outcome[rows.first_pair[size]]):
        first[rows.next_state[outcome]] += 1
    for state in range(np.uint32(count)):  # Each list is filled from its end.
        outcomes = first[state] = np.uint32(outcomes + first[state])
    first[count] = outcomes
    for state in range(np.uint32(size)):
        begin, end = rows.first_pair[state], rows.first_pair[state + 1]
        for outcome in range(rows.first_outcome[begin], rows.first_outcome[end]):
            first[rows.next_state[outcome]] -= 1
            analysis.source[first[rows.next_state[outcome]]] = state


@inlined
def find_staying_states(model: Submodel, analysis: Analysis, size: int, height: int) -> bool:
    """Clear `can_stay` in the queued states that have no staying pair. Return False if too slow."""
    _, is_queued, stack, first, source = analysis
    budget = _MAX_RECHECKS * int(model.rows.first_pair[size])
    while height and budget >= 0:
        height -= 1
        last = stack[height]
        is_queued[last] = False
        budget -= int(model.rows.first_pair[last + 1] - model.rows.first_pair[last])
        if staying_pair(model, last) == NO_PAIR:
            model.can_stay[last] = False
            for link in range(first[last], first[last + 1]):
                if model.can_stay[source[link]] and not is_queued[source[link]]:
                    is_queued[source[link]], stack[height] = True, source[link]
                    height += 1
    return not height


@inlined
def find_first_policy(model: Submodel, analysis: Analysis, size: int, count: int) -> bool:
    """Give a pair to each state that can leave or stay, and return whether all can.

    The search is breadth-first, back from the exits, so the policy takes short paths.
    """
    is_open, is_queued, queue, first, source = analysis
    done, listed, tried = 0, count - size, 0
    for place in range(listed):
        queue[place] = size + place
    while done < listed or tried < size:
        if done < listed:
            state, done = queue[done], done + 1
            if state < size:
                model.pairs[state] = _likeliest_to_leave(model.rows, is_open, state)
        else:
            state, tried = np.uint32(tried), tried + 1
            if not (is_open[state] and model.can_stay[state]):
                continue
            model.pairs[state], is_queued[state] = NO_PAIR, True
            done, listed = done + 1, listed + 1
        is_open[state] = False
        for link in range(first[state], first[state + 1]):
            queue[np.uint32(listed)] = source[link]
            listed += not is_queued[source[link]]
            is_queued[source[link]] = True
    return listed == count


@inlined
def _likeliest_to_leave(rows: Rows, is_open: Bools, state: np.uint32) -> np.uint32:
    """Return the pair that is most likely to lead out of the open states."""
    chosen, best = NO_PAIR, 0.0
    for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
        leaving = 0.0
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            leaving += rows.probability[outcome] * (not is_open[rows.next_state[outcome]])
        if leaving > best:
            chosen, best = np.uint32(pair), leaving
    return chosen
