"""Gains of end components whose parts are left too rarely for a bias in float64.

This is policy iteration on a fixed-point bias, as in `shortest_path.rare_events`. A policy's bias
is its total of reward minus gain until it reaches an anchor: the most visited state of its
component. Odoni's bounds hold for any values, so nothing before them needs a proof.
"""

import math

import numpy as np
from scipy import sparse

from bellmark.core.arrays import EPSILON, Floats, Indices, Integers
from bellmark.exact.average.gain_iteration import GainIteration
from bellmark.exact.bellman.advantages import best_by_state
from bellmark.exact.bellman.fixed_point_advantages import fixed_point_advantages
from bellmark.exact.graphs.end_components import end_components
from bellmark.exact.graphs.transition_graph import Graph, policy_rows
from bellmark.exact.linalg.fixed_point import FixedPoint
from bellmark.exact.linalg.policy_system import policy_moves
from bellmark.exact.linalg.sparse_elimination import Factors, factorise

_MAX_WORK = 3e10  # for one policy. No further policy is tried once they total more.
_MAX_POLICIES = 100
_MAX_REFINEMENTS = 30


def bound_rare_gains(
    iteration: GainIteration, errors: Floats
) -> tuple[Floats, Floats, Floats, Indices] | None:
    """Return the fields of `Gains`, or None if the model is too large or its steps overflow."""
    graph, starts, pairs = iteration.graph, iteration.starts, iteration.pairs
    every_pair, tried = np.arange(len(errors), dtype=np.uint32), set()
    work = 0.0
    with np.errstate(all="ignore"):
        while True:
            tried.add(hash(pairs.tobytes()))
            policy = _Policy(iteration, errors, pairs)
            if policy.factors is None or (upper := policy.bias(1)) is None:
                return None
            work += policy.factors.work
            advantages, slack = fixed_point_advantages(graph, errors, upper, every_pair)
            high = advantages + (slack + errors)
            best = best_by_state(iteration.rows, high)
            is_better = best > high[pairs] + 4 * (slack[pairs] + policy.floor)
            greedy = np.where(is_better, graph.first_pairs(high == best[graph.owner]), pairs)
            greedy = iteration.repair(greedy, high[greedy]) if np.isfinite(best).all() else pairs
            if hash(greedy.tobytes()) in tried or len(tried) == _MAX_POLICIES or work > _MAX_WORK:
                break
            pairs = greedy
        if (lower := policy.bias(-1)) is None:
            return None
        advantages, slack = fixed_point_advantages(graph, errors, lower, pairs)
        low = np.minimum.reduceat(advantages - (slack + errors[pairs]), starts) - policy.floor
        high = np.maximum.reduceat(best, starts) + policy.floor
    return (low, high, lower.rounded(), pairs) if np.isfinite(high - low).all() else None


class _Policy:
    """A policy with one recurrent class in each component, and its factorised linear system."""

    def __init__(self, iteration: GainIteration, errors: Floats, pairs: Indices) -> None:
        self.iteration, self.errors, self.pairs = iteration, errors, pairs
        self.label = iteration.starts.searchsorted(np.arange(len(pairs)), side="right") - 1
        self.scale = float((abs(iteration.rows.reward[pairs]) + errors[pairs]).max())
        self.floor = max(EPSILON**2 * self.scale, 1e-300)  # Covers underflow.
        chain, numbers = Graph(policy_rows(iteration.rows, pairs)), np.arange(len(pairs))
        moves = policy_moves(iteration.rows, pairs)
        self.shares = end_components(chain, chain.every_pair()).members.astype(np.float64)
        self.anchors = iteration.argmax(self.shares, numbers)
        self.factors = self._factorise(moves, self.anchors)
        if self.factors is None:
            return
        visits = self.factors.solve_transposed(moves[self.anchors].sum(axis=0))
        visits[self.anchors] = 1.0
        self.shares = visits / np.bincount(self.label, visits)[self.label]
        if (self.shares > 10 * self.shares[self.anchors][self.label]).any():
            self.anchors = iteration.argmax(self.shares, numbers)
            self.factors = self._factorise(moves, self.anchors)

    def bias(self, side: int) -> FixedPoint | None:
        """Return the bias, with rewards raised (side 1) or lowered (-1) by their rounding error."""
        if self.factors is None:
            return None
        steps = float(self.factors.solve(np.ones(len(self.pairs))).max())
        if not math.isfinite(self.scale * steps + self.shares.sum()):
            return None
        values = FixedPoint.zeros(len(self.pairs), 4 * self.scale * steps, self.floor)
        for _ in range(_MAX_REFINEMENTS):
            advantages, slack = fixed_point_advantages(
                self.iteration.graph, self.errors, values, self.pairs
            )
            residuals = advantages + side * (3 * slack + self.errors[self.pairs])
            gains = np.bincount(self.label, self.shares * residuals)[self.label]
            residuals -= gains
            noise = 1.5 * slack + np.bincount(self.label, self.shares * slack)[self.label]
            residuals[abs(residuals) < noise + self.floor] = 0.0
            residuals[self.anchors] = 0.0
            if not residuals.any():
                break
            values = values.plus_totals(self.factors, residuals)
        return values

    @staticmethod
    def _factorise(moves: sparse.csr_array, anchors: Integers) -> Factors | None:
        leak = np.zeros(moves.shape[0])
        leak[anchors] = 1.0
        return factorise(sparse.diags_array(1 - leak) @ moves, leak, _MAX_WORK)
