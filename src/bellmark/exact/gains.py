"""The best average reward within each end component.

Whatever the values, no policy averages more than the largest advantage in its component, and a
policy averages at least the least of its own.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.advantages import advantages, with_rewards
from bellmark.exact.components import Components, end_components, members_by_node
from bellmark.exact.graph import Graph, distances_to, policy_rows
from bellmark.exact.quotient import quotient
from bellmark.exact.search import Search
from bellmark.exact.sweeps import sweep

_SMALL = 300  # Up to this many states, every digit costs little more than the first six.

# Hears a method's name and the bounds on each gain, and says whether they are close enough.
Judge = Callable[[str, Floats, Floats], bool]


class Gains(NamedTuple):
    low: Floats  # [components]: the policy averages at least this from each of its states
    high: Floats  # [components]: no policy that stays averages more
    values: Floats  # [states]: the bias, up to a constant in each component; elsewhere 0
    pairs: Indices  # [states]: NO_PAIR outside the components

    @property
    def middle(self) -> Floats:
        return self.low / 2 + self.high / 2


class RoamingSearch(Search):
    """A search in a model that is nothing but end components, each a run of states."""

    mending_is_a_setback = False

    def __init__(self, rows: Rows, starts: Indices, pairs: Indices, values: Floats) -> None:
        super().__init__(rows, pairs, values)
        self.starts = starts
        self._sizes = np.diff(starts, append=len(values))
        self._graph = Graph(rows)
        self._gains: Floats | None = None
        self.stride = 0.75  # Stopping short of a full step damps the swings of a periodic model.

    def extremes(self, numbers: Floats) -> tuple[Floats, Floats]:
        return np.minimum.reduceat(numbers, self.starts), np.maximum.reduceat(numbers, self.starts)

    def spread(self, numbers: Floats) -> Floats:
        """Give each state its component's number."""
        return numbers if len(numbers) == 1 else np.repeat(numbers, self._sizes)

    def excess(self, advantages: Floats) -> Floats:
        low, high = self.extremes(advantages)
        return advantages - self.spread((low + high) / 2)

    def mend(self, pairs: Indices, advantages: Floats) -> Indices:
        """Lead every state of a component to the most promising of the policy's closed classes."""
        if len(self.rows.reward) == len(pairs):
            return pairs
        chain = Graph(policy_rows(self.rows, pairs))
        classes = end_components(chain, chain.every_pair())
        if classes.size == len(self.starts):
            return pairs
        label = classes.label + 1
        promise = np.bincount(label, advantages) / np.maximum(np.bincount(label), 1)
        promise[0] = -np.inf
        chosen = self.extremes(np.where(self.is_top(promise[label]), label, 0))[1]
        targets = label == self.spread(chosen)
        return self._graph.steered(pairs, targets, self._graph.every_pair())

    def is_top(self, numbers: Floats) -> Bools:
        top: Bools = numbers == self.spread(self.extremes(numbers)[1])
        return top

    def sweep(self, backward: bool) -> None:
        sweep(self._charged, 1.0, 0.0, self.values, backward)

    def accelerate(self) -> None:
        from bellmark.exact.advantages import policy_advantages

        own = policy_advantages(self.rows, self.pairs, self.values)
        gains = np.add.reduceat(own, self.starts) / self._sizes
        charges = np.repeat(np.repeat(gains, self._sizes), np.diff(self.rows.first_pair))
        self._charged = with_rewards(self.rows, self.rows.reward - charges)
        super().accelerate()

    def step(self, advantages: Floats) -> None:
        self.values += self.stride * self.excess(advantages)

    def shift(self, change: Floats) -> None:
        self.values = self.excess(self.values + self.excess(change))

    def bounds(self, error: float) -> Gains:
        low, high = self.extremes(self.backup.backed_up - self.values)
        slack = self.rounding + error + 2 * EPSILON * np.maximum(-low, high)
        return Gains(low - slack, high + slack, self.values.copy(), self.backup.pairs.copy())


def best_gains(
    rows: Rows, errors: Floats, components: Components, method: str, judge: Judge
) -> Gains:
    """Narrow the bounds on each component's best gain until the judge or rounding says stop."""
    whole = Gains(
        np.empty(0), np.empty(0), np.zeros(rows.state_count), np.full(rows.state_count, NO_PAIR)
    )
    if not components.size:
        return whole
    members = np.flatnonzero(components.members)
    first, order = members_by_node(components.label[members].astype(np.uint32), components.size)
    states = members[order]
    part = _Part(rows, errors, states, None)
    if components.size > 1 or len(states) < rows.state_count or not components.inside.all():
        part = part.renumbered(components.inside, states)

    search = RoamingSearch(
        part.rows, first[:-1], part.rows.first_pair[:-1].copy(), np.zeros(len(states))
    )
    is_small = len(states) <= _SMALL and method == "auto"
    if method != "auto":
        first_rounds = search.rounds(method)
    else:
        search.stride = 1.0
        first_rounds = search.iterate_values("modified-policy-iteration", 0 if is_small else 1)
    gains, is_enough = _narrow(search, first_rounds, float(part.errors.max()), judge)
    if not is_enough and method == "auto":
        if not is_small:
            part, search = _reordered(part, search)
        rounds = search.iterate_policies()
        gains, is_enough = _narrow(search, rounds, float(part.errors.max()), judge, is_small)
    assert gains is not None
    if not is_enough:
        gains = _refined(search, part.errors, gains, judge)
    whole.values[part.states] = gains.values
    whole.pairs[part.states] = gains.pairs if part.source is None else part.source[gains.pairs]
    return whole._replace(low=gains.low, high=gains.high)


class _Part(NamedTuple):
    """Some of a model, with the states and pairs that its own stand for."""

    rows: Rows
    errors: Floats
    states: Indices
    source: Indices | None

    def renumbered(self, allowed: Bools, order: Indices) -> "_Part":
        node = np.zeros(self.rows.state_count, np.uint32)
        node[order] = np.arange(len(order))
        rows, errors, source = quotient(self.rows, self.errors, allowed, node)
        if self.source is None:
            return _Part(rows, errors, order, source)
        return _Part(rows, errors, self.states[order], self.source[source])


def _reordered(part: _Part, search: RoamingSearch) -> tuple[_Part, RoamingSearch]:
    """Number each component's states by their distance from its best, as slow mixing calls for."""
    graph = Graph(part.rows)
    every_pair, numbers = graph.every_pair(), np.arange(graph.state_count)
    targets = np.zeros(graph.state_count, np.bool_)
    targets[search.extremes(np.where(search.is_top(search.values), numbers, 0))[1]] = True
    distances = distances_to(graph.matrix(every_pair), targets)
    order = np.lexsort((distances, search.starts.searchsorted(numbers, side="right")))
    offsets = (search.pairs - part.rows.first_pair[:-1])[order]
    part = part.renumbered(every_pair, order)
    pairs = part.rows.first_pair[:-1] + offsets
    return part, RoamingSearch(part.rows, search.starts, pairs, search.values[order])


def _narrow(
    search: RoamingSearch, rounds: Iterator[str], error: float, judge: Judge, fully: bool = False
) -> tuple[Gains | None, bool]:
    """Return the narrowest bounds of any round, and whether they satisfied the judge."""
    best, width = None, np.inf
    for name in rounds:
        gains = search.bounds(error)
        if judge(name, gains.low, gains.high) and not (fully and search.residual > search.rounding):
            return gains, True
        if best is None or (gains.high - gains.low).max() <= width:
            best, width = gains, (gains.high - gains.low).max()
    return best, best is not None and fully and judge("policy-iteration", best.low, best.high)


def _refined(search: RoamingSearch, errors: Floats, gains: Gains, judge: Judge) -> Gains:
    """Solve again with the advantages as rewards: gains are the same, but the values are small."""
    sides = []
    for side in advantages(search.rows, errors, gains.values):
        again = RoamingSearch(
            with_rewards(search.rows, side),
            search.starts,
            search.pairs,
            np.zeros(len(gains.values)),
        )
        found = _narrow(
            again, again.iterate_policies(), 0.0, lambda *_: again.residual <= again.rounding
        )[0]
        assert found is not None
        sides.append(found)
    lower, upper = sides
    high = np.minimum(gains.high, upper.high)
    if (high - lower.low).max() < (high - gains.low).max():
        gains = Gains(lower.low, high, gains.values + lower.values, lower.pairs)
    judge("policy-iteration", gains.low, high)
    return gains._replace(high=high)
