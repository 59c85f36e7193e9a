"""Strongly connected components, downstream first, by Tarjan's algorithm.

The search can be paused. So Ctrl-C is noticed, and one thread can solve the components that have
been found while another finds the next ones.
"""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Indices, Integers
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.jit.decorators import lean

EVERY_PAIR = np.empty(0, np.uint32)  # In place of a policy: follow all the pairs of each state.
# A budget, and two steps. For each plain int, Numba would compile the search again.
UNLIMITED: Any = np.int64(2**62)
UPWARDS: Any = np.int64(1)
DOWNWARDS: Any = np.int64(-1)
_FINISHED, _UNSEEN = 0, 2**32 - 1  # The marks between these number the open states, downwards.
_BUDGET = 5_000_000
_MARK, _NEXT, _STOP = range(3)
_ROOT, _STEP, _LEFT, _DEPTH, _HEIGHT, _NUMBER, _COUNT = range(7)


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
    # [states + 1, 3]: the mark, and the range of outcomes still to try. An open state's mark is the
    # earliest open state that it is known to reach. Side by side, they cost one cache miss.
    # The last node is always finished, so an outcome that is made to lead there is ignored.
    nodes: Indices
    stack: Indices  # the explored states whose component is still open
    path: Indices  # [states, 3]: each suspended state, its number, and the height of `stack`
    progress: Integers

    @classmethod
    def empty(cls, states: int) -> "ComponentSearch":
        order, first, stack = np.zeros((3, states + 1), np.uint32)
        nodes, path = np.zeros((2, states + 1, 3), np.uint32)
        return cls(order[:states], first, nodes, stack, path, np.zeros(7, np.int64))

    @property
    def found(self) -> Components:
        """The components so far."""
        return Components(self.order, self.first[: self.progress[_COUNT] + 1])

    @property
    def open_count(self) -> int:
        """The number of states that are known to lie on a cycle whose component is still open."""
        return int(self.progress[_HEIGHT])


def strong_components(rows: Rows, pairs: Indices = EVERY_PAIR) -> Components:
    """Return the components of a model, or of the policy that takes these pairs."""
    search, count = ComponentSearch.empty(rows.state_count), 0
    start_search(rows, pairs, rows.state_count, DOWNWARDS, search)
    while search.first[count] < rows.state_count:
        count = continue_search(rows.next_state, search, _BUDGET)
    return search.found


@lean
def start_search(
    rows: Rows, pairs: Indices, states: int, step: int, search: ComponentSearch
) -> None:
    """Begin a search among the first `states` states. Any earlier search must be complete.

    Roots are tried UPWARDS or DOWNWARDS, as `step` says. Going upstream finds most successors
    finished already, and reads memory in sequence. Most models are numbered outwards from a start,
    so for them that is downwards.
    """
    for state in range(np.uint32(states)):
        begin, end = rows.first_pair[state], rows.first_pair[state + 1]
        if len(pairs):
            is_stopped = pairs[state] == NO_PAIR
            begin = end if is_stopped else pairs[state]
            end = end if is_stopped else np.uint32(begin + 1)
        search.nodes[state, _MARK] = _UNSEEN
        search.nodes[state, _NEXT] = rows.first_outcome[begin]
        search.nodes[state, _STOP] = rows.first_outcome[end]
    progress = search.progress
    progress[_ROOT], progress[_STEP] = 0 if step > 0 else states - 1, step
    progress[_LEFT], progress[_NUMBER], progress[_COUNT] = states, _UNSEEN, 0


@lean
def continue_search(next_state: Indices, search: ComponentSearch, budget: int) -> int:
    """Do about `budget` more operations, at least 2. Return the number of components so far."""
    order, first, nodes, stack, path, progress = search
    root, depth, height = progress[_ROOT], progress[_DEPTH], progress[_HEIGHT]
    step, left, number, count = (
        progress[_STEP],
        progress[_LEFT],
        progress[_NUMBER],
        progress[_COUNT],
    )
    placed, state, is_new = np.int64(first[count]), np.uint32(0), False
    while budget > 0 and (left or depth):
        if is_new:
            number -= 1
            own, bottom = np.uint32(number), np.uint32(height)
            nodes[state, _MARK] = own
        elif depth:
            depth -= 1
            state, own, bottom = path[depth, 0], path[depth, 1], path[depth, 2]
        else:
            state = np.uint32(root)
            is_new = nodes[state, _MARK] == _UNSEEN
            if not is_new:
                root, left = root + step, left - 1
            continue

        low, outcome, stop = nodes[state, _MARK], nodes[state, _NEXT], nodes[state, _STOP]
        while outcome < stop and nodes[next_state[outcome], _MARK] != _UNSEEN:
            low = max(low, nodes[next_state[outcome], _MARK])
            outcome = np.uint32(outcome + 1)
        nodes[state, _MARK], is_new = low, outcome < stop
        budget -= 1 + int(outcome - nodes[state, _NEXT])
        if is_new:
            nodes[state, _NEXT] = outcome
            path[depth, 0], path[depth, 1], path[depth, 2] = state, own, bottom
            state, depth = next_state[outcome], depth + 1
        elif low != own:
            stack[height] = state
            height += 1
        else:
            for place in range(bottom, height):
                order[placed], nodes[stack[place], _MARK] = stack[place], _FINISHED
                placed += 1
            order[placed], nodes[state, _MARK] = state, _FINISHED
            height, placed, count = np.int64(bottom), placed + 1, count + 1
            first[count] = placed
    progress[_ROOT], progress[_DEPTH], progress[_HEIGHT] = root, depth, height
    progress[_LEFT], progress[_NUMBER], progress[_COUNT] = left, number, count
    return int(count)
