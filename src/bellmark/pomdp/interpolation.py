"""Bounding a belief's value from above, by writing it as a mixture of beliefs with known bounds.

The optimal value is convex, so any mixture gives a bound. The sawtooth rule uses one point and the
corners. Here the best few points by that rule go into a small linear program, which is tighter.
"""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.jit.decorators import inlined, subroutine, vectorised
from bellmark.jit.intrinsics import variable
from bellmark.pomdp.beliefs import (
    Belief,
    Beliefs,
    BlockModel,
    belief_at,
    largest_block,
    new_beliefs,
)

_CANDIDATES = 16
_SMALLEST_PIVOT = 1e-9


class Points(NamedTuple):
    """Beliefs with upper bounds.

    First come the corners, each certain of one slot, then the end of the episode, then the start.
    """

    beliefs: Beliefs  # each with its largest weights first
    upper: Floats
    lower: Floats
    gain: Floats  # how far the upper bound is below the mixture of the corners
    visits: Floats  # discounted, by the upper bound's policy
    previous: Integers  # the point before, in a list for each block, or -1
    last: Integers  # [blocks]


class Mixture(NamedTuple):
    """Working memory, and then the result: `share[i]` of each `point[i]`, and the `rest`."""

    point: Integers
    share: Floats
    rest: Floats  # [positions]: the weight left to each corner. The caller sets it back to zero.
    row_of: Integers  # [positions]
    tableau: Floats  # [points + 1, rows]: a column for each point, then the right-hand side
    profit: Floats  # [points]
    basic: Integers  # [rows]: the point that each row solves for, or -1 for its corner
    free: Integers  # [points]: likewise for each column


def first_points(model: BlockModel, start: Floats, more: int) -> Points:
    """Return the corners, the end and the start, with room for this many more."""
    sizes, slots, order = np.diff(model.first_slot), model.first_slot[-1], np.argsort(-start)
    room = slots + 2 + more
    beliefs = new_beliefs(room, slots + (more + 1) * largest_block(model))
    beliefs.size[0] = slots + 2
    beliefs.block[:slots] = np.repeat(np.arange(len(sizes)), sizes)
    beliefs.first[: slots + 3] = np.r_[: slots + 1, slots, slots + len(start)]
    within = np.arange(slots) - model.first_slot[beliefs.block[:slots]]
    beliefs.position[: slots + len(start)] = np.r_[within, order]
    beliefs.weight[: slots + len(start)] = np.r_[np.ones(slots), start[order]]
    upper, lower, gain, visits = np.zeros((4, room))
    previous, last = np.empty(room, np.int64), np.full(len(sizes), -1)
    return Points(beliefs, upper, lower, gain, visits, previous, last)


def new_mixture(size: int) -> Mixture:
    return Mixture(
        point=np.empty(_CANDIDATES, np.int64),
        share=np.empty(_CANDIDATES),
        rest=np.zeros(size),
        row_of=np.empty(size, np.int64),
        tableau=np.empty((_CANDIDATES + 1, size)),
        profit=np.empty(_CANDIDATES),
        basic=np.empty(size, np.int64),
        free=np.empty(_CANDIDATES, np.int64),
    )


@subroutine
def interpolate(points: Points, belief: Belief, mixture: Mixture, margin: float) -> int:
    """Find a mixture equal to a belief, and return how many points it lists.

    The points fit under the belief by this relative margin, so that no corner is left negative.
    """
    rest, rows = mixture.rest, len(belief.weight)
    for row in range(rows):
        rest[belief.position[row]] = belief.weight[row]
        mixture.row_of[belief.position[row]] = row
    count = _best_by_sawtooth(points, belief.block, mixture) if rows > 1 else 0
    if count > 1:
        _maximise_gain(points, mixture, rows, count)
    # The simplex method may drift, so each share is cut to what still fits.
    for index in range(count):
        point, share = belief_at(points.beliefs, mixture.point[index]), mixture.share[index]
        for entry in range(len(point.weight) if share > 0 else 0):
            position = point.position[entry]
            room = rest[position] - margin * belief.weight[mixture.row_of[position]]
            share = min(share, room / point.weight[entry])
        mixture.share[index] = max(share, 0.0)
        for entry in range(len(point.weight) if share > 0 else 0):
            rest[point.position[entry]] -= share * point.weight[entry]
    return count


@inlined
def _best_by_sawtooth(points: Points, block: int, mixture: Mixture) -> int:
    """List the points that gain most when each is used alone, best first."""
    first, position, weight = points.beliefs.first, points.beliefs.position, points.beliefs.weight
    count, least, point = 0, 0.0, points.last[block]
    while point >= 0:
        gain, share = points.gain[point], np.inf
        for entry in range(np.uint64(first[point]), np.uint64(first[point + 1])):
            available = mixture.rest[position[entry]]
            if available * gain <= least * weight[entry]:
                break
            if available < share * weight[entry]:
                share = available / weight[entry]
        else:
            place = min(count, len(mixture.point) - 1)
            count = place + 1
            while place and mixture.profit[place - 1] < share * gain:
                mixture.point[place] = mixture.point[place - 1]
                mixture.share[place] = mixture.share[place - 1]
                mixture.profit[place] = mixture.profit[place - 1]
                place -= 1
            mixture.point[place], mixture.share[place] = point, share
            mixture.profit[place] = share * gain
            if count == len(mixture.point):
                least = mixture.profit[count - 1]
        point = points.previous[point]
    return count


@inlined
def _maximise_gain(points: Points, mixture: Mixture, rows: int, count: int) -> None:
    """Solve for the shares by the simplex method, in units of each point's sawtooth share."""
    tableau, profit = mixture.tableau, mixture.profit
    for column in range(count):
        point = belief_at(points.beliefs, mixture.point[column])
        for row in range(rows):
            tableau[column, row] = 0.0
        for entry in range(len(point.weight)):
            position = point.position[entry]
            taken = mixture.share[column] * point.weight[entry] / mixture.rest[position]
            tableau[column, mixture.row_of[position]] = taken
        mixture.free[column] = column
    for row in range(rows):
        tableau[count, row], mixture.basic[row] = 1.0, -1

    negligible = 1e-9 * profit[0]
    for _ in range(2 * count):
        entering, leaving, step = variable(0), variable(-1), np.inf
        for column in range(count):
            if profit[column] > profit[entering]:
                entering = column
        if profit[entering] <= negligible:
            break
        for row in range(rows):
            rate = tableau[entering, row]
            if rate > _SMALLEST_PIVOT and tableau[count, row] < step * rate:
                leaving, step = row, tableau[count, row] / rate
        if leaving < 0:
            break
        _pivot(mixture, rows, count, entering, leaving)

    for column in range(count):
        profit[column] = 0.0
    for row in range(rows):
        if mixture.basic[row] >= 0:
            profit[mixture.basic[row]] = tableau[count, row]
    for column in range(count):
        mixture.share[column] *= profit[column]


@vectorised
def _pivot(mixture: Mixture, rows: int, count: int, entering: int, leaving: int) -> None:
    pivot_column, profit = mixture.tableau[entering], mixture.profit
    pivot = pivot_column[leaving]
    for column in range(count + 1):
        cells = mixture.tableau[column]
        factor = cells[leaving] / pivot
        if column != entering and factor != 0:
            for row in range(rows):
                cells[row] -= factor * pivot_column[row]
            cells[leaving] = factor
            if column < count:
                profit[column] -= factor * profit[entering]
    for row in range(rows):
        pivot_column[row] /= -pivot
    pivot_column[leaving], profit[entering] = 1 / pivot, -profit[entering] / pivot
    mixture.free[entering], mixture.basic[leaving] = mixture.basic[leaving], mixture.free[entering]
