"""Stochastic shortest path problems whose policies end too rarely for float64 values.

This is policy iteration on fixed-point values. Each policy is evaluated with its rewards raised by
a few times the rounding error of its advantages. When no pair has a positive advantage, those
values bound the optimum from above. With the rewards lowered instead, they bound it from below.
The rounding errors scale with the differences between values, so the bounds are relatively tight.
"""

import math

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.bellman.advantages import best_by_state
from bellmark.exact.bellman.fixed_point_advantages import fixed_point_advantages
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.linalg.fixed_point import FixedPoint
from bellmark.exact.linalg.policy_system import policy_moves
from bellmark.exact.linalg.sparse_elimination import Factors, factorise
from bellmark.exact.shortest_path.certificate import Certificate

_MAX_WORK = 3e10  # for each policy
_WORK_PER_TRANSITION = 1000  # for each policy, besides its elimination
_MIN_LEAK = 1e-290  # Keeps every pivot above zero, and the values of poor policies finite.
_MIN_SLACK = 1e-300  # Covers underflow.
_MAX_TOO_SLOW = 10  # policies that only the leak ends. They can be improved, but prove nothing.
_MAX_REFINEMENTS = 30  # Each gains about 15 digits.


def certify_rare_events(
    rows: Rows, errors: Floats, pairs: Indices, budget: float = math.inf
) -> Certificate | None:
    """Solve from a proper policy. Return None if the model is too large or nothing is proved.

    `budget` limits the operations for all policies together.
    """
    if not (rows.reward.any() or errors.any()):
        return None
    with np.errstate(all="ignore"):  # An overflow fails the proof.
        return _RareEventIteration(rows, errors, pairs, budget).run()


class _RareEventIteration:
    def __init__(self, rows: Rows, errors: Floats, pairs: Indices, budget: float) -> None:
        self.rows, self.errors, self.pairs, self.budget = rows, errors, pairs, budget
        self.graph = Graph(rows)
        self.acting = pairs != NO_PAIR
        self.every_pair = np.arange(len(errors), dtype=np.uint32)
        # The least slack of an advantage. It is too small to matter under any policy tried so far.
        self.floor = math.inf
        self.too_slow = 0

    def run(self) -> Certificate | None:
        tried = set()
        while (key := (hash(self.pairs.tobytes()), self.floor)) not in tried:
            tried.add(key)
            factors = self._factorise()
            zeros = None if factors is None else self._zeros(factors)
            if factors is None or zeros is None:
                return None
            upper = self._evaluate(factors, zeros, 1)
            advantages, slack = self._advantages(upper, self.every_pair)
            high = advantages + (slack + self.errors)
            if (high <= 0).all():
                return self._certificate(self._evaluate(factors, upper, -1), upper)
            self._improve(high)
        return None

    def _factorise(self) -> Factors | None:
        moves = policy_moves(self.rows, self.pairs)
        leak = np.where(self.acting, moves @ (1.0 - self.acting), 1.0)
        moves.data *= self.acting[moves.indices]
        moves.eliminate_zeros()
        if self.budget <= 0:
            return None
        factors = factorise(moves, np.maximum(leak, _MIN_LEAK), min(self.budget, _MAX_WORK))
        if factors is not None:
            self.budget -= factors.work + _WORK_PER_TRANSITION * len(self.rows.next_state)
        return factors

    def _zeros(self, factors: Factors) -> FixedPoint | None:
        """Return values with the range and precision that the policy needs, if float64 has them."""
        magnitudes = abs(self.rows.reward) + self.errors
        sizes = factors.solve(self._by_state(magnitudes[self.pairs[self.acting]]))
        steps = factors.solve(np.ones(len(sizes))).max()
        smallest = sizes.min(where=sizes > 0, initial=magnitudes.max())
        self.too_slow += steps * _MIN_LEAK > 0.1
        if not math.isfinite(sizes.max() + steps) or self.too_slow > _MAX_TOO_SLOW:
            return None
        self.floor = min(self.floor, max(EPSILON**2 * smallest / steps, _MIN_SLACK))
        return FixedPoint.zeros(len(sizes), max(sizes.max(), smallest), self.floor / 2**20)

    def _evaluate(self, factors: Factors, values: FixedPoint, side: int) -> FixedPoint:
        """Refine the values until they bound the policy's from above (side 1) or below (-1)."""
        own = self.pairs[self.acting]
        for _ in range(_MAX_REFINEMENTS):
            advantages, slack = self._advantages(values, own)
            residuals = advantages + side * (3 * slack + self.errors[own])
            # Correcting what is only rounding error would keep disturbing the smaller differences.
            residuals[abs(residuals) < 1.5 * slack] = 0.0
            if not residuals.any():
                break
            values = values.plus_totals(factors, self._by_state(residuals))
        return values

    def _improve(self, high: Floats) -> None:
        best = best_by_state(self.rows, high)
        greedy = self.graph.first_pairs((high > 0) & (high == best[self.graph.owner]))
        pairs = np.where(greedy == NO_PAIR, self.pairs, greedy)
        self.pairs = np.where(self.graph.trapped_states(pairs, ~self.acting), self.pairs, pairs)

    def _certificate(self, lower: FixedPoint, upper: FixedPoint) -> Certificate | None:
        """Check the lower bound.

        A policy of pairs with positive advantages under `lower` is proper: otherwise it would have
        a positive average reward, which the advantages under `upper` rule out.
        """
        advantages, slack = self._advantages(lower, self.every_pair)
        near_optimal = advantages > slack + self.errors
        if not self.graph.states_with(near_optimal)[self.acting].all():
            return None
        low, high = lower.rounded(), upper.rounded()
        values = np.where((low <= 0) & (high >= 0), 0.0, low / 2 + high / 2)
        rounding = 4 * EPSILON * np.maximum(-low, high)
        above, below = (high - values + rounding).max(), (values - low + rounding).max()
        return Certificate(values, near_optimal, float(above), float(below))

    def _advantages(self, values: FixedPoint, pairs: Indices) -> tuple[Floats, Floats]:
        """Return the advantages of these pairs, and a bound on their rounding errors."""
        advantages, slack = fixed_point_advantages(self.graph, self.errors, values, pairs)
        return advantages, slack + self.floor

    def _by_state(self, numbers: Floats) -> Floats:
        spread = np.zeros(len(self.pairs))
        spread[self.acting] = numbers
        return spread
