"""The limiting behaviour of a Markov chain: absorption and stationary distributions."""

import math
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from bellmark.core.arrays import Bools, Floats, Indices, owners
from bellmark.core.rows import Rows
from bellmark.core.system.interrupts import interruptibly
from bellmark.exact.chains.visits import expected_visits
from bellmark.exact.graphs.components import strong_components
from bellmark.jit.decorators import lean

_LONG_WALK = 1e6  # moves


class LongRun:
    """The limiting behaviour from one initial distribution. Each state has at most one pair."""

    def __init__(self, chain: Rows, start: Floats) -> None:
        self._chain, self._start = chain, start
        self._terminal: Bools = np.diff(chain.first_pair) == 0
        components = strong_components(chain)
        self._component = component = components.labels
        reached, is_left = np.zeros((2, len(start)), bool)
        reached[component[start > 0]] = True
        follow = partial(_follow_moves, chain, components.order, component, reached, is_left)
        interruptibly(follow, len(chain.next_state))
        self.recurrent: Bools = (reached & ~is_left)[component]
        self.transient: Bools = is_left[component]

    def endings(self) -> Floats:
        """Return the probability of absorption in each terminal state."""
        return np.where(self._terminal, self._class_probabilities[self._component], 0.0)

    def expected_length(self) -> float:
        may_never_end = (self.recurrent & ~self._terminal).any()
        return math.inf if may_never_end else float(self.transient_visits.sum())

    def shares(self, visits: Floats | None = None) -> Floats:
        """Return the long-run fraction of time in each state. Terminal states are absorbing.

        `visits`, if known, are in proportion to the stationary distribution of each class.
        """
        states = np.flatnonzero(self.recurrent)
        shares = np.zeros(len(self._start))
        classes = self._component[states]
        if visits is None:
            steps = _steps_between_returns(self._moves[states][:, states], classes)
        else:
            steps = visits[states]
        within = steps / np.bincount(classes, steps)[classes]
        shares[states] = self._class_probabilities[classes] * within
        return shares

    @cached_property
    def transient_visits(self) -> Floats:
        return _visits_within(self._moves, self.transient, self._start)

    @cached_property
    def _moves(self) -> sparse.csr_array:
        return off_diagonal(self._chain)

    @cached_property
    def _class_probabilities(self) -> Floats:
        """The probability of absorption in each strongly connected component."""
        classes = self._component[self.recurrent]
        if classes.min() == classes.max():
            arrivals = np.ones(len(classes))
        else:
            arrivals = (self._start + self.transient_visits @ self._moves)[self.recurrent]
        probabilities = np.bincount(classes, arrivals, len(self._start))
        return np.asarray(probabilities / probabilities.sum())


@lean
def _follow_moves(
    chain: Rows, order: Indices, component: Indices, reached: Bools, is_left: Bools
) -> None:
    """Mark the components that are reached from those marked, and which of them can be left.

    In `order`, a component leads only to earlier ones.
    """
    for position in range(len(order) - 1, -1, -1):
        state = order[position]
        own = component[state]
        if reached[own]:
            begin, end = chain.first_pair[state], chain.first_pair[state + 1]
            for outcome in range(chain.first_outcome[begin], chain.first_outcome[end]):
                other = component[chain.next_state[outcome]]
                if other != own:
                    reached[other] = is_left[own] = True


def off_diagonal(chain: Rows) -> sparse.csr_array:
    """Return the transition matrix without its diagonal, and without duplicate entries."""
    first = chain.first_outcome[chain.first_pair]
    staying = chain.next_state == owners(first)
    index = np.int32 if len(staying) < 2**31 else np.int64
    moves = sparse.csr_array(
        (chain.probability * ~staying, chain.next_state.astype(index), first.astype(index)),
        (chain.state_count, chain.state_count),
    )
    moves.eliminate_zeros()
    moves.sum_duplicates()
    return moves


def _visits_within(moves: sparse.csr_array, inside: Bools, source: Floats) -> Floats:
    """Return the expected steps in each state of a set before first leaving the set."""
    visits = np.zeros(len(inside))
    if inside.any():
        rows = moves[inside]
        leak = rows @ (~inside).astype(np.float64)
        visits[inside] = expected_visits(rows[:, inside], leak, source[inside])
    return visits


def _steps_between_returns(moves: sparse.csr_array, classes: Indices) -> Floats:
    """Return the expected visits between returns to a reference state of each recurrent class.

    They are proportional to its stationary distribution, periodic or not. With a rarely visited
    reference the system is singular in float64, so the reference is the most visited state of a
    long random walk.
    """
    leaving = moves.sum(axis=1)
    leaving[leaving == 0] = 1.0
    walked = expected_visits(moves, leaving / _LONG_WALK, np.ones(len(classes)), accuracy=0.5)
    by_visits = np.argsort(-walked * leaving, kind="stable")
    references = by_visits[np.unique(classes[by_visits], return_index=True)[1]]
    steps = np.zeros(len(classes))
    steps[references] = 1 / leaving[references]
    steps += _visits_within(moves, steps == 0, steps @ moves)
    return steps
