"""How a policy meets the ends of the grid, where a next state beyond them is moved back.

The values are extended linearly beyond each end, to see what the policy would do and gain there.
A bound of the problem itself, such as zero wealth, costs nothing, since no outcome goes beyond it.
"""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.errors import ModelError
from bellmark.core.grid.nodes import End, GridStates
from bellmark.core.mdp import MDP
from bellmark.core.outcomes import Outcomes
from bellmark.core.results.grid_accuracy import GridEnd
from bellmark.core.results.valuation import Valuation
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.two_stage import TwoStageMDP, discount_per_stage
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.evaluation.grids.coarsening import transition_matrix
from bellmark.exact.horizon.results import HorizonValuation

# An end is refused for a cost above this fraction of the spread of the values.
_MOST_COST = 0.01
# One step of lookahead underestimates the cost of an end that is met often, so the limit is lower.
_OFTEN, _MOST_COST_IF_OFTEN = 0.05, 1e-5
_HUGE = 1e300  # Stands for an infinite total.
_LONG_RUN_STEPS = 1e7  # An undiscounted process is followed for about this long.
_MOST_TIMES, _MOST_PERIODS = 10_000, 16  # Limits on the work for a horizon.


class _Period(NamedTuple):
    """A stretch of time in which the values and the policy are taken to be constant."""

    mdp: MDP
    next_values: Floats
    choices: SparsePolicy
    visits: Floats  # [states]: the discounted number of steps taken in each


class _Clipping(NamedTuple):
    steps: float
    cost: float
    distance: float  # the furthest that the policy goes beyond the end, on average in a step


class EndCheck:
    def __init__(
        self, valuation: Valuation, policy: BoundPolicy, start: Floats, *, is_optimal: bool
    ) -> None:
        assert isinstance(valuation.mdp.states, GridStates)
        self._valuation, self._policy, self._start = valuation, policy, start
        self._states, self._is_optimal = valuation.mdp.states, is_optimal

    @cached_property
    def ends(self) -> dict[End, GridEnd]:
        found, steps = {}, float(self._visits.sum()) or 1.0
        for end in self._states.grid.ends:
            axis, clipping = self._states.grid.axes[end.axis], self._clippings[end]
            found[end] = GridEnd(
                part=self._states.part_name(axis),
                node=float(axis.nodes[end.node]),
                share=float(self._visits[self._states.at_end(end)].sum()) / steps,
                clipped=clipping.steps / steps,
                cost=clipping.cost,
            )
        return found

    def refuse_if_too_narrow(self, error_bound: float) -> None:
        """Raise an error that gives a wider range, if an end changes the answer."""
        findings, ranges = [], dict[str, list[float]]()
        for end, found in self.ends.items():
            limit = _MOST_COST_IF_OFTEN if found.clipped > _OFTEN else _MOST_COST
            if found.cost > max(limit * self._spread, 2 * error_bound):
                nodes = self._states.grid.axes[end.axis].nodes
                wanted = ranges.setdefault(found.part, [nodes[0], nodes[-1]])
                wanted[end.node] = _wider(nodes, end, self._clippings[end].distance)
                findings.append(
                    f"in {found.clipped:.1%} of its steps the policy would take {found.part} "
                    f"{'above' if end.is_upper else 'below'} {found.node:g}"
                )
        if findings:
            spans = (f"{part} from {low:g} to {high:g}" for part, (low, high) in ranges.items())
            raise ModelError(
                f"The grid is too narrow, and that changes the answer: {', and '.join(findings)}. "
                f"Use a grid that covers at least {', and '.join(spans)}. If the end is a true "
                "limit, such as a full battery, keep the next state within it in your function, "
                "with min or max."
            )

    @cached_property
    def _periods(self) -> list[_Period]:
        valuation, policy = self._valuation, self._policy
        if isinstance(valuation, HorizonValuation):
            return list(_horizon_periods(valuation, policy, self._start))
        visits = _discounted_visits(policy, self._start, valuation.objective.discount)
        if valuation.biases is None:
            return [_Period(policy.mdp, valuation.values, policy.choices(), visits)]
        return [_Period(policy.mdp, valuation.biases, policy.choices(), visits / _LONG_RUN_STEPS)]

    @cached_property
    def _visits(self) -> Floats:
        visits: Floats = np.sum([period.visits for period in self._periods], axis=0)
        return visits

    @cached_property
    def _clippings(self) -> dict[End, _Clipping]:
        found = dict.fromkeys(self._states.grid.ends, _Clipping(0.0, 0.0, 0.0))
        for period in self._periods:
            for end in period.mdp.overshoots:
                before, (steps, cost, distance) = found[end], self._clipping(period, end)
                found[end] = _Clipping(
                    before.steps + steps, before.cost + cost, max(before.distance, distance)
                )
        return found

    def _clipping(self, period: _Period, end: End) -> _Clipping:
        mdp, choices, discount = period.mdp, period.choices, self._valuation.objective.discount
        outcomes, overshoot = Outcomes.of(mdp), mdp.overshoots[end]
        rows = transition_matrix(outcomes.stored, len(mdp.states))
        slopes, is_at_end = self._slopes(period, end)
        pairs = np.flatnonzero(overshoot)
        probability, distance, gain = np.zeros((3, len(overshoot)))
        probability[pairs] = (rows @ is_at_end)[outcomes.rows_of(pairs)]
        distance[pairs] = overshoot[pairs] / probability[pairs]
        gain[pairs] = discount * distance[pairs] * (rows @ slopes)[outcomes.rows_of(pairs)]

        visits = np.repeat(period.visits, np.diff(choices.first)) * choices.weights
        taken, gains = [choices.pairs.astype(np.int64)], gain[choices.pairs]
        if self._is_optimal:  # The policy may avoid an end only because going beyond it is wasted.
            later = (rows @ (mdp.sign * period.next_values))[outcomes.rows_of(slice(None))]
            q = np.nan_to_num(mdp.pair_reward + discount * later, nan=-_HUGE).clip(-_HUGE, _HUGE)
            owners = np.diff(choices.first) > 0
            best, extended = (_best_pairs(it, mdp.first_pair)[owners] for it in (q, q + gain))
            taken, gains = [*taken, extended], q[extended] - q[best] + gain[extended]
        steps = visits * np.max([probability[it] for it in taken], axis=0)
        matters = steps > 0.01 * steps.max(initial=0.0)
        furthest = max(distance[it[matters]].max(initial=0.0) for it in taken)
        return _Clipping(float(steps.sum()), float(visits @ np.abs(gains)), float(furthest))

    def _slopes(self, period: _Period, end: End) -> Floats:
        """Return, for each state, the outward slope of the values at an end, and 1 at that end."""
        mdp, nodes = period.mdp, self._states.grid.axes[end.axis].nodes
        outer, inner = self._states.at_end(end), self._states.at_end(end, inward=1)
        width = nodes[-1] - nodes[-2] if end.is_upper else nodes[1] - nodes[0]
        with np.errstate(invalid="ignore"):
            rise = mdp.sign * (period.next_values[outer] - period.next_values[inner])
        found = np.zeros((2, len(mdp.states)))
        found[0, outer] = np.where(np.isfinite(rise) & ~mdp.is_terminal[outer], rise / width, 0.0)
        found[1, outer] = 1.0
        return found

    @cached_property
    def _spread(self) -> float:
        """How much the values, or the policy's rewards over its whole time, vary by state."""
        first = self._periods[0]
        values, rewards = self._valuation.values, first.mdp.pair_reward
        spreads = _spread(values[np.isfinite(values)]), _spread(rewards[first.choices.pairs])
        return max(spreads[0], spreads[1] * min(float(self._visits.sum()), _MOST_TIMES))


def _spread(numbers: Floats) -> float:
    """Return the range without outliers, such as the utility of consuming nearly nothing."""
    if not len(numbers):
        return 0.0
    return float(np.ptp(np.percentile(numbers, [10, 90])) or np.ptp(numbers))


def _best_pairs(q: Floats, first_pair: Indices) -> Integers:
    """Return each state's first pair with the highest value, or 0 if it has no pairs."""
    counts, found = np.diff(first_pair), np.zeros(len(first_pair) - 1, np.int64)
    firsts = first_pair[:-1][counts > 0]
    best = np.flatnonzero(q == np.repeat(np.maximum.reduceat(q, firsts), counts[counts > 0]))
    found[counts > 0] = best[best.searchsorted(firsts)]
    return found


def _discounted_visits(policy: BoundPolicy, start: Floats, discount: float) -> Floats:
    from bellmark.exact.chains.long_run import off_diagonal
    from bellmark.exact.chains.visits import expected_visits

    chain, count = policy.compact_chain(), len(start)
    is_live = ~chain.is_terminal
    discount = min(discount, 1 - 1 / _LONG_RUN_STEPS)
    if isinstance(chain, TwoStageMDP):
        discount = discount_per_stage(discount)
    leak, source = np.where(is_live, 1 - discount, 1.0), np.pad(start, (0, len(is_live) - count))
    visits: Floats = expected_visits(discount * off_diagonal(chain.rows), leak, source) * is_live
    return visits[:count]


def _horizon_periods(
    valuation: HorizonValuation, policy: BoundPolicy, start: Floats
) -> Iterator[_Period]:
    horizon, discount = valuation.timeline.horizon, valuation.objective.discount
    times = min(horizon, _MOST_TIMES)
    length = math.ceil(times / _MOST_PERIODS)
    visits = np.zeros((math.ceil(times / length), len(start)))
    for time, (live, _) in enumerate(policy.distributions(start, times - 1)):
        visits[time // length] += discount**time * live
    for time, row in zip(range(0, times, length), visits, strict=True):
        yield _Period(policy.mdp.at(time), valuation.values_at(time + 1), policy.choices(time), row)


def _wider(nodes: Floats, end: End, distance: float) -> float:
    """Suggest a new end: well beyond the old, but not across zero unless the states cross it."""
    outward = 1 if end.is_upper else -1
    node = outward * nodes[end.node]
    wider = node + max(nodes[-1] - nodes[0], 2 * distance)
    if node < 0 and node + distance <= -1e-9 * node:
        wider = min(wider, (node + distance) / 2 if node + distance < 1e-9 * node else node / 10)
    rounding = ROUND_CEILING if end.is_upper else ROUND_FLOOR
    return float(Context(2, rounding).create_decimal(f"{outward * wider:.9g}"))
