"""Bounds on the optimal gain within each end component (Odoni's bounds).

For any values, no policy's gain exceeds the largest advantage in its component, and a policy's gain
is at least the smallest of its own advantages.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.average.gain_iteration import GainIteration
from bellmark.exact.average.rare_events import bound_rare_gains
from bellmark.exact.bellman.advantages import advantages, with_rewards
from bellmark.exact.graphs.end_components import EndComponents, end_components, members_by_node
from bellmark.exact.graphs.quotient import quotient
from bellmark.exact.graphs.transition_graph import Graph, distances_to, policy_rows

_SMALL = 300  # Up to this many states, full precision costs little more than six digits.
_LAST_SWEEPS = 200
_REFINEMENTS = 3
_WIDE = 1e-11  # of the largest reward: a wider bound is limited by the precision of the bias

# Called with a method's name and the bounds on each gain. Returns whether to stop.
StoppingRule = Callable[[str, Floats, Floats], bool]


class Gains(NamedTuple):
    low: Floats  # [components]: the policy averages at least this from each of its states
    high: Floats  # [components]: no policy that stays averages more
    values: Floats  # [states]: the bias, up to a constant in each component; elsewhere 0
    pairs: Indices  # [states]: NO_PAIR outside the components

    @property
    def middle(self) -> Floats:
        return self.low / 2 + self.high / 2

    @property
    def largest_width(self) -> float:
        return float((self.high - self.low).max())


class _Submodel(NamedTuple):
    """A model of only end components, each a range of states, and its map to the original."""

    rows: Rows
    errors: Floats
    starts: Indices  # [components]: the first state of each
    states: Indices
    source: Indices | None  # [pairs]; None if no pair has moved

    def renumber(self, allowed: Bools, order: Integers) -> "_Submodel":
        node = np.zeros(self.rows.state_count, np.uint32)
        node[order] = np.arange(len(order))
        rows, errors, source = quotient(self.rows, self.errors, allowed, node)
        source = source if self.source is None else self.source[source]
        return _Submodel(rows, errors, self.starts, self.states[order], source)


def optimal_gains(
    rows: Rows, errors: Floats, components: EndComponents, method: str, should_stop: StoppingRule
) -> Gains:
    """Tighten the bounds on each optimal gain until `should_stop` or rounding ends it."""
    values, pairs = np.zeros(rows.state_count), np.full(rows.state_count, NO_PAIR)
    if not components.size:
        return Gains(np.empty(0), np.empty(0), values, pairs)
    submodel, gains = _solve(_extract(rows, errors, components), method, should_stop)
    values[submodel.states] = gains.values
    pairs[submodel.states] = (
        gains.pairs if submodel.source is None else submodel.source[gains.pairs]
    )
    return Gains(gains.low, gains.high, values, pairs)


def _extract(rows: Rows, errors: Floats, components: EndComponents) -> _Submodel:
    members = np.flatnonzero(components.members)
    first, order = members_by_node(components.label[members].astype(np.uint32), components.size)
    whole = _Submodel(rows, errors, first[:-1], np.arange(rows.state_count, dtype=np.uint32), None)
    if components.size == 1 and len(members) == rows.state_count and components.inside.all():
        return whole
    return whole.renumber(components.inside, members[order])


def _solve(submodel: _Submodel, method: str, should_stop: StoppingRule) -> tuple[_Submodel, Gains]:
    """Return the gains, and the submodel in the numbering that they refer to."""
    rows, error = submodel.rows, float(submodel.errors.max())
    first_pairs = rows.first_pair[:-1].copy()
    iteration = GainIteration(rows, submodel.starts, first_pairs, np.zeros(rows.state_count))
    if method == "auto" and rows.state_count > _SMALL:
        gains, is_enough = _tighten(iteration, iteration.iterate_modified(), error, should_stop)
        if is_enough:
            return submodel, gains
        if iteration.graph.is_dense:
            iteration.pairs = iteration.repair(iteration.backup.pairs.copy(), iteration.back_up())
        else:
            submodel, iteration = _renumber_by_distance(submodel, iteration)
    else:
        iteration.pairs = iteration.repair(first_pairs, iteration.back_up())
    fully = method == "auto" and rows.state_count <= _SMALL
    gains, is_enough = _tighten(
        iteration, iteration.iterations(method), error, should_stop, fully=fully
    )
    return submodel, gains if is_enough else _refine(iteration, submodel.errors, gains, should_stop)


def _renumber_by_distance(
    submodel: _Submodel, iteration: GainIteration
) -> tuple[_Submodel, GainIteration]:
    """Renumber each component by distance to its best state, and start with a policy to go there.

    In a slowly mixing model, a greedy policy has nearly closed sets that take extremely long to
    leave, and its linear system is ill-conditioned.
    """
    graph, numbers = iteration.graph, np.arange(submodel.rows.state_count)
    targets = np.zeros(len(numbers), np.bool_)
    targets[iteration.argmax(iteration.values, numbers)] = True
    distances = distances_to(graph.matrix(graph.every_pair()), targets)
    pairs = graph.descent_policy(distances, graph.every_pair())
    offsets = (
        np.where(pairs == NO_PAIR, iteration.backup.pairs, pairs) - submodel.rows.first_pair[:-1]
    )
    order = np.lexsort((distances, submodel.starts.searchsorted(numbers, side="right")))
    submodel = submodel.renumber(graph.every_pair(), order)
    pairs = submodel.rows.first_pair[:-1] + offsets[order]
    return submodel, GainIteration(submodel.rows, submodel.starts, pairs, np.zeros(len(numbers)))


def _tighten(
    iteration: GainIteration,
    iterations: Iterator[str],
    error: float,
    should_stop: StoppingRule,
    *,
    fully: bool = False,
) -> tuple[Gains, bool]:
    """Return the tightest bounds of any iteration, and whether they satisfied `should_stop`."""

    def checked() -> Iterator[tuple[Gains, bool]]:
        for name in iterations:
            low, high = iteration.bounds(error)
            is_enough = should_stop(name, low, high)
            yield (
                Gains(low, high, iteration.values.copy(), iteration.backup.pairs.copy()),
                is_enough,
            )
            if is_enough and not fully:
                return

    return min(checked(), key=lambda each: (not each[1], each[0].largest_width))


def _refine(
    iteration: GainIteration, errors: Floats, gains: Gains, should_stop: StoppingRule
) -> Gains:
    """Refine by solving with the advantages as rewards: the same gains, with smaller values."""

    def solve_with(rewards: Floats) -> Gains:
        rows, zeros = with_rewards(iteration.rows, rewards), np.zeros(len(gains.values))
        again = GainIteration(rows, iteration.starts, iteration.pairs, zeros)
        again.leak = iteration.leak
        return _tighten(again, again.iterate_policies(), 0.0, _never)[0]

    def advantages_under(values: Floats, rewards: Floats) -> tuple[Floats, Floats]:
        rows = with_rewards(iteration.rows, rewards)
        return advantages(rows, np.zeros(len(errors)), values, precise=True)

    values, wide = gains.values, _WIDE * abs(iteration.rows.reward[iteration.pairs]).max()
    low, high = advantages(iteration.rows, errors, values, precise=True)
    for _ in range(_REFINEMENTS):
        lower, upper = solve_with(low), solve_with(high)
        values, before = values + lower.values, gains.largest_width
        refined = lower._replace(high=upper.high, values=values)
        gains = min(refined, gains, key=lambda each: each.largest_width)
        if should_stop("refinement", gains.low, gains.high):
            return gains
        if not wide < gains.largest_width < before / 10:
            break
        low, high = advantages_under(lower.values, low)[0], advantages_under(upper.values, high)[1]
    if iteration.has_choices:
        gains = min(
            gains, _bound_without_traps(iteration, errors), key=lambda each: each.largest_width
        )
        if should_stop("refinement", gains.low, gains.high):
            return gains
    if gains.largest_width > wide and (rare := bound_rare_gains(iteration, errors)) is not None:
        gains = min(gains, Gains(*rare), key=lambda each: each.largest_width)
    return gains


def _bound_without_traps(iteration: GainIteration, errors: Floats) -> Gains:
    """Return bounds that do not depend on poor states that take extremely long to leave.

    The lower bound is the gain of the policy's recurrent classes, and the upper bound comes from a
    few steps of value iteration.
    """
    chain = Graph(policy_rows(iteration.rows, iteration.pairs))
    classes = end_components(chain, chain.every_pair())
    low = optimal_gains(chain.rows, errors[iteration.pairs], classes, "auto", _never).low
    low = np.minimum.reduceat(np.append(low, np.inf)[classes.label], iteration.starts)
    again = GainIteration(
        iteration.rows, iteration.starts, iteration.pairs, np.zeros(len(iteration.values))
    )
    iterations = islice(again.iterations("value-iteration"), _LAST_SWEEPS)
    high = _tighten(again, iterations, float(errors.max()), _never)[0].high
    return Gains(low, high, iteration.values, iteration.pairs)


def _never(*_: object) -> bool:
    return False
