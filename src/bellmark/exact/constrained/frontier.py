"""The trade-off between the reward and one measure, by dichotomic search (Aneja and Nair)."""

import heapq
from itertools import count, pairwise
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.constraint import FRONTIER_COLUMNS, Constraint
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.system.progress import Progress
from bellmark.exact.chains.bound_policy import bind_by_time
from bellmark.exact.constrained.columns import ROUNDING, Column, ColumnGeneration, InfeasibleError
from bellmark.exact.constrained.problem import ConstrainedProblem
from bellmark.exact.evaluation.values import evaluate_within

if TYPE_CHECKING:
    import polars as pl


def frontier_frame(
    mdp: MDP, objective: Objective, side: Constraint, points: int, tolerance: float
) -> "pl.DataFrame":
    """Return the corners of the frontier, from the tightest limit to the loosest that binds."""
    import polars as pl

    corners, gaps = _corners(
        ColumnGeneration(ConstrainedProblem(mdp, objective, [side])), points, tolerance
    )
    if mdp.grid is not None:
        for corner in corners[0], corners[-1]:
            _check_grid(mdp, objective, corner, tolerance)
    prices = [*(_price(*ends) for ends in pairwise(corners)), 0.0]
    value, measure = np.transpose([corner.totals for corner in corners])
    name = side.measure if side.measure not in FRONTIER_COLUMNS else f"measure_{side.measure}"
    columns = side.sign * measure, mdp.sign * value, mdp.sign * np.array(prices), np.array(gaps)
    return pl.DataFrame(
        dict(zip([name, *FRONTIER_COLUMNS], (it + 0.0 for it in columns), strict=True))
    )


def _check_grid(mdp: MDP, objective: Objective, corner: Column, tolerance: float) -> None:
    """Refuse a grid that is too narrow for a corner's policy, as `solve` does at that limit."""
    from bellmark.exact.evaluation.grids.accuracy import GridEstimate

    policy = bind_by_time(mdp, objective, SparsePolicy.from_pairs(corner.pairs))
    valuation, _ = evaluate_within(policy, objective, tolerance)
    GridEstimate(valuation, tolerance, policy).refuse_if_too_narrow(tolerance)


def _corners(
    search: ColumnGeneration, points: int, tolerance: float
) -> tuple[list[Column], list[float]]:
    """Return the corners, and for each how far the frontier may lie above the line to the next."""
    loosest = search.add(np.array([1.0, 0.0]), tolerance / 4)
    tightest = _tightest(search, tolerance)
    corners, order = [tightest], count()
    segments: list[tuple[float, int, float, Column, Column, Column]] = []
    is_flat = loosest.totals[0] - tightest.totals[0] <= tolerance

    def add_segment(tight: Column, loose: Column) -> None:
        middle = search.add(np.array([1.0, _price(tight, loose)]), tolerance / 4)
        gap = max(float(middle.bound - middle.weights @ tight.totals), 0.0)
        # By gap alone, the steep end of a service level would take nearly all the points.
        area = gap * float(tight.totals[1] - loose.totals[1])
        heapq.heappush(segments, (-area, next(order), gap, tight, middle, loose))

    gaps: dict[int, float] = {}
    if not is_flat and loosest.totals[1] < tightest.totals[1]:
        corners.append(loosest)
        add_segment(tightest, loosest)
    with Progress("Solving") as progress:
        while segments:
            _, _, gap, tight, middle, loose = heapq.heappop(segments)
            is_between = (
                np.diff([it.totals for it in (tight, middle, loose)], axis=0)[:, 1] < 0
            ).all()
            if gap > tolerance and is_between and len(corners) < points:
                corners.append(middle)
                add_segment(tight, middle)
                if middle.totals[0] < loosest.totals[0] - tolerance / 2:
                    add_segment(middle, loose)
                else:  # It is as good as the unconstrained optimum, and has a better measure.
                    corners = [it for it in corners if it.totals[1] >= middle.totals[1]]
            else:
                gaps[id(tight)] = gap
            progress.update(len(corners) / points)
    corners.sort(key=lambda corner: -corner.totals[1])
    last = max(float(loosest.bound - corners[-1].totals[0]), 0.0)
    return corners, [*(gaps[id(corner)] for corner in corners[:-1]), last]


def _tightest(search: ColumnGeneration, tolerance: float) -> Column:
    """Return the best policy among those that are best for the measure."""
    totals = search.columns[0].totals
    floors = totals[1:]
    while True:
        floors = floors + 10 * search.sizes(floors)[1:]
        try:
            search.make_feasible(floors)
        except InfeasibleError as nearest:
            floors = nearest.totals - ROUNDING * abs(nearest.totals)
            return search.columns[int(search.optimise(floors, tolerance).weights.argmax())]


def _price(tight: Column, loose: Column) -> float:
    gained, given = loose.totals - tight.totals
    return max(float(gained / -given), 0.0)
