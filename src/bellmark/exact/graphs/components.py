"""Strongly connected components, downstream first, by Tarjan's algorithm.

The search can be paused. So Ctrl-C is noticed, and one thread can solve the components that have
been found while another finds the next ones.
"""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Indices, Integers
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.jit.decorators import inlined, lean

EVERY_PAIR = np.empty(0, np.uint32)  # In place of a policy: follow all the pairs of each state.
_FINISHED, _UNSEEN = 0, 2**32 - 1  # The marks between these number the open states, downwards.
_BUDGET = 10_000_000
_ROOTS, _DEPTH, _HEIGHT, _NUMBER, _COUNT = range(5)


class Components(NamedTuple):
    """Each component leads only to itself and to earlier ones."""

    order: Indices  # the states by component, and within one in depth-first post-order
    first: Indices  # [components + 1]: where each component starts in `order`

    @property
    def labels(self) -> Indices:
        """The component of each state."""
        labels, numbers = np.empty_like(self.order), np.arange(len(self.first) - 1, dtype=np.uint32)
        labels[self.order] = np.repeat(numbers, np.diff(self.first))
        return labels


class ComponentSearch(NamedTuple):
    """The memory of a search. `order` and `first` grow into those of `Components`."""

    order: Indices
    first: Indices
    mark: Indices  # [states]: for an open state, the earliest open state that it is known to reach
    stack: Indices  # the explored states whose component is still open
    path: Indices  # [states, 5]: the variables of each suspended level of the depth-first search
    progress: Integers

    @classmethod
    def empty(cls, states: int) -> "ComponentSearch":
        order, stack = np.empty((2, states), np.uint32)
        first, mark = np.zeros((2, states + 1), np.uint32)
        return cls(order, first, mark, stack, np.empty((states, 5), np.uint32), np.zeros(5, int))


def strong_components(rows: Rows, pairs: Indices = EVERY_PAIR) -> Components:
    """Return the components of a model, or of the policy that takes these pairs."""
    search, roots = start_model_search(rows)
    count = 0
    while search.first[count] < len(roots):
        count = continue_search(rows, pairs, roots, search, _BUDGET)
    return Components(search.order, search.first[: count + 1])


def start_model_search(rows: Rows) -> tuple[ComponentSearch, Indices]:
    """Return a new search of all the states, and its roots.

    Most models are numbered outwards from a start. From the last state back, the search then finds
    most successors finished already, and reads the rows in sequence.
    """
    search = ComponentSearch.empty(rows.state_count)
    roots = np.arange(rows.state_count - 1, -1, -1, dtype=np.uint32)
    start_search(roots, search)
    return search, roots


@inlined
def start_search(roots: Indices, search: ComponentSearch) -> None:
    """Begin a search of the graph among these states only. Any earlier search must be complete."""
    for state in roots:
        search.mark[state] = _UNSEEN
    search.progress[_ROOTS] = search.progress[_COUNT] = 0
    search.progress[_NUMBER] = _UNSEEN


@lean
def continue_search(
    rows: Rows, pairs: Indices, roots: Indices, search: ComponentSearch, budget: int
) -> int:
    """Read about `budget` more outcomes. Return the number of components found in all."""
    order, first, mark, stack, path, progress = search
    tried, depth, height = progress[_ROOTS], progress[_DEPTH], progress[_HEIGHT]
    number, count = progress[_NUMBER], progress[_COUNT]
    placed, state, is_new = int(first[count]), np.uint32(0), False
    while is_new or (budget > 0 and placed < len(roots)):
        if is_new:
            number -= 1
            own = low = mark[state] = np.uint32(number)
            bottom = np.uint32(height)
            outcome, stop = _outcomes_of(rows, pairs, state)
            budget -= 1 + int(stop - outcome)
        elif depth:
            depth -= 1
            state, own, bottom = path[depth, 0], path[depth, 1], path[depth, 2]
            outcome, stop, low = path[depth, 3], path[depth, 4], mark[state]
        else:
            state, tried = roots[tried], tried + 1
            is_new = mark[state] == _UNSEEN
            continue

        while outcome < stop and mark[rows.next_state[outcome]] != _UNSEEN:
            low = max(low, mark[rows.next_state[outcome]])
            outcome = np.uint32(outcome + 1)
        mark[state], is_new = low, outcome < stop
        if is_new:
            path[depth, 0], path[depth, 1], path[depth, 2] = state, own, bottom
            path[depth, 3], path[depth, 4] = outcome, stop
            state, depth = rows.next_state[outcome], depth + 1
        elif low != own:
            stack[height] = state
            height += 1
        else:
            for place in range(bottom, height):
                order[placed], mark[stack[place]] = stack[place], _FINISHED
                placed += 1
            order[placed], mark[state] = state, _FINISHED
            height, placed, count = np.int64(bottom), placed + 1, count + 1
            first[count] = placed
    progress[_ROOTS], progress[_DEPTH], progress[_HEIGHT] = tried, depth, height
    progress[_NUMBER], progress[_COUNT] = number, count
    return int(count)


@inlined
def _outcomes_of(rows: Rows, pairs: Indices, state: np.uint32) -> tuple[np.uint32, np.uint32]:
    begin, end = rows.first_pair[state], rows.first_pair[state + 1]
    if len(pairs):
        if pairs[state] == NO_PAIR:
            end = begin
        else:
            begin, end = pairs[state], np.uint32(pairs[state] + 1)
    return rows.first_outcome[begin], rows.first_outcome[end]
