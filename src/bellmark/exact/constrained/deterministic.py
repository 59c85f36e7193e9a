"""A good deterministic policy that meets the constraints, and a proved bound on the best one.

The problem is NP-hard. The policy comes from rounding the best mixed policy, and branch and bound
then improves it and the bound, for a fixed amount of work.
"""

import heapq
import math
from contextlib import suppress
from itertools import count, islice, product

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.constrained.columns import (
    ROUNDING,
    Column,
    ColumnGeneration,
    EndlessLossError,
    InfeasibleError,
)
from bellmark.exact.constrained.master import Mixture
from bellmark.exact.constrained.problem import Bans
from bellmark.exact.constrained.stationary import Blend

_MAX_ROUNDINGS = 32
_MAX_TIGHTENINGS = 4
_MAX_SOLVES, _WORK_BUDGET = 200, 2e7  # for branch and bound. The work is in transitions.


class DeterministicSearch:
    def __init__(self, root: ColumnGeneration, tolerance: float) -> None:
        self.pairs: Indices | None = None  # [points]: the best policy so far
        self.value = -math.inf
        self.upper = root.upper  # proved, for deterministic policies
        self._root, self._problem, self._tolerance = root, root.problem, tolerance
        floors = self._problem.floors
        self._floors = floors - ROUNDING * root.sizes(floors)[1:]

    def run(self, mixture: Mixture) -> None:
        """Search from the root's best mixture."""
        root, problem = self._root, self._problem
        blend = self._blend(root, mixture)
        shortfall = self._round(blend, mixture, problem.floors)
        floors, search = problem.floors, ColumnGeneration(problem, known=root.columns)
        with suppress(InfeasibleError):
            # Aim above the floors by as much as rounding lost, until a rounding meets them.
            for _ in range(_MAX_TIGHTENINGS):
                if not shortfall.any():
                    break
                floors = floors + shortfall
                tighter = search.optimise(floors, self._tolerance)
                shortfall = self._round(self._blend(search, tighter), tighter, floors)
        self._branch_and_bound(blend)

    def _blend(self, search: ColumnGeneration, mixture: Mixture) -> Blend:
        for column in search.columns:
            self._consider(column.pairs, column.totals)
        pairs = [column.pairs for column in search.columns]
        return Blend(self._problem, pairs, mixture.weights, search.guide.pairs)

    def _consider(self, pairs: Indices, totals: Floats) -> None:
        if totals[0] > self.value and (totals[1:] >= self._floors).all():
            self.pairs, self.value = pairs, float(totals[0])

    def _round(self, blend: Blend, mixture: Mixture, floors: Floats) -> Floats:
        """Try ways to settle the points that mix. Return how much higher to aim."""
        blend.narrow(floors, mixture.value - self._tolerance)
        points, shortfalls = blend.differing, []
        options = [np.unique(blend.pairs[:, point]) for point in points]
        is_few = math.prod(map(len, options)) <= _MAX_ROUNDINGS
        for chosen in islice(
            product(*options) if is_few else blend.pairs[:, points], _MAX_ROUNDINGS
        ):
            pairs = blend.pairs[0].copy()
            pairs[points] = chosen
            totals = self._problem.occupancy(SparsePolicy.from_pairs(pairs)).totals
            self._consider(pairs, totals)
            shortfalls.append(np.maximum(self._floors - totals[1:], 0))
        least: Floats = min(shortfalls, key=lambda it: (it / self._problem.units[1:]).sum())
        return 2 * least if np.isfinite(least).all() else np.zeros(len(least))

    def _branch_and_bound(self, blend: Blend) -> None:
        """Split on a point where the best mixture mixes, always at the node of highest bound."""
        problem, order = self._problem, count()
        last = problem.solves + min(_MAX_SOLVES, _WORK_BUDGET // problem.cost)
        nodes: list[tuple[float, int, Bans, list[Column]]] = []

        def split(search: ColumnGeneration, blend: Blend, upper: float) -> float:
            if upper <= self.value + self._tolerance or not len(points := blend.differing):
                return upper
            point, pair = int(points[0]), int(blend.pairs[0, points[0]])
            for pairs in ([pair], set(problem.pairs_at(point)) - {pair}):
                bans = search.bans | {(point, it) for it in pairs}
                heapq.heappush(nodes, (-upper, next(order), bans, search.columns))
            return -math.inf

        closed = split(self._root, blend, self.upper)  # the highest bound of a node not split
        while nodes and -nodes[0][0] > self.value + self._tolerance and problem.solves < last:
            negated, _, bans, columns = heapq.heappop(nodes)
            search, upper = ColumnGeneration(problem, bans, columns), -negated
            try:
                cutoff = self.value + self._tolerance
                mixture = search.optimise(problem.floors, self._tolerance / 2, cutoff=cutoff)
                upper = split(search, self._blend(search, mixture), min(upper, search.upper))
            except InfeasibleError as infeasible:
                upper = min(upper, infeasible.upper)
            except EndlessLossError:
                continue
            except BellmarkError:  # The node cannot be solved, so it keeps its parent's bound.
                pass
            closed = max(closed, upper)
        self.upper = max(closed, -nodes[0][0] if nodes else -math.inf)
