"""Gauss-Seidel sweeps of one component: to improve its policy, and to bound its values above.

A sweep is one loop over a list of pairs. Rows are short and differ in length, so nested loops would
spend most of their time on mispredicted branches.
"""

import math

import numpy as np

from bellmark.core.arrays import Indices
from bellmark.core.rows import NO_PAIR
from bellmark.exact.graphs.components import (
    UNLIMITED,
    UPWARDS,
    ComponentSearch,
    continue_search,
    start_search,
)
from bellmark.exact.topological.first_policy import staying_pair, stays
from bellmark.exact.topological.submodel import Submodel, back_up
from bellmark.jit.decorators import inlined

_UNLIKELY = 0.05
_MIN_STATES_TO_REORDER = 1000


@inlined
def order_states(model: Submodel, size: int, search: ComponentSearch, likely: Indices) -> None:
    """Put the states in `search.order`, downstream first. `likely` is scratch.

    Where cycles are closed by unlikely outcomes, such as a failure and a retry, those are ignored.
    Each sweep then divides the error by their small probability.
    """
    rows, is_reordered = model.rows, False
    if size >= _MIN_STATES_TO_REORDER:
        for outcome in range(rows.first_outcome[rows.first_pair[size]]):
            is_unlikely = rows.probability[outcome] < _UNLIKELY
            likely[outcome] = len(search.nodes) - 1 if is_unlikely else rows.next_state[outcome]
            is_reordered |= is_unlikely
    if is_reordered:
        start_search(rows, model.pairs[:0], size, UPWARDS, search)
        continue_search(likely, search, UNLIMITED)
    else:
        for state in range(size):  # They are numbered in depth-first post-order.
            search.order[state] = state


@inlined
def list_pairs(model: Submodel, order: Indices, listed: Indices) -> None:
    """Fill `listed` with each pair and its state, for sweeps in this order."""
    place = np.uint32(0)
    for state in order:
        for pair in range(model.rows.first_pair[state], model.rows.first_pair[state + 1]):
            listed[place, 0], listed[place, 1], place = pair, state, np.uint32(place + 1)


@inlined
def improve(
    model: Submodel, size: int, listed: Indices, backward: bool, margin: float, floor: float
) -> int:
    """Take each pair that gains `margin` rounding errors plus `floor`. Count the switches."""
    values, pairs, switched = model.values, model.pairs, 0
    for state in range(np.uint32(size)):
        if model.can_stay[state] and values[state] < 0:
            values[state], pairs[state], switched = 0.0, NO_PAIR, switched + 1
    count = np.int64(model.rows.first_pair[size])
    for step in range(count):
        place = np.uint32(count - 1 - step if backward else step)
        pair, state = listed[place, 0], listed[place, 1]
        value, slack, _, _ = back_up(model, pair)
        if value - (margin * slack + floor) > values[state]:
            switched += pair != pairs[state]
            values[state], pairs[state] = value, pair
    return switched


@inlined
def find_first_ties(model: Submodel, size: int, margin: float, tied: Indices) -> bool:
    """Note each state's first pair that ties with its value and cannot close a free cycle.

    Return whether any is not the policy's.
    """
    differs = False
    for state in range(np.uint32(size)):
        held = tied[state] = model.pairs[state]
        stop = staying_pair(model, state) if held == NO_PAIR else held
        for pair in range(model.rows.first_pair[state], stop):
            value, slack, _, _ = back_up(model, pair)
            is_tied = value + margin * slack >= model.values[state]
            if is_tied and not (model.can_stay[state] and stays(model, pair)):
                tied[state], differs = pair, True
                break
    return differs


@inlined
def raise_bound(model: Submodel, size: int, listed: Indices, lift: float) -> int:
    """Sweep with every backup rounded up. Count the pairs that raised a value.

    If none did, the values bound the optimum from above, provided that they are not negative where
    a policy can stay for free. Every pair with a reward then lowers them strictly, which shows that
    every other cycle loses reward.

    All the values are first raised by `lift`, and the sweep may take that back. After k lifts it
    takes back a little wherever every good policy may leave within k sweeps. Once that exceeds the
    rounding errors, no value rises, long before value iteration would converge.
    """
    rows, values, raised = model.rows, model.values, 0
    for state in range(np.uint32(size if lift else 0)):
        values[state] += lift
    previous, before, needed = NO_PAIR, 0.0, 0.0
    for place in range(rows.first_pair[size]):
        pair, state = listed[place, 0], listed[place, 1]
        value, slack, _, highest = back_up(model, pair)
        # A mean is never above its terms, so rounding cannot make a free cycle gain.
        reward, error = rows.reward[pair], model.reward_errors[pair]
        cannot_gain = (reward < -error) | ((reward == 0) & (error == 0))
        bound = min(value + slack, highest if cannot_gain else math.inf)
        here, is_first = values[state], state != previous
        before, needed = here if is_first else before, here - lift if is_first else needed
        needed, previous = max(needed, bound), state
        values[state] = needed
        raised += bound > before
    return raised
