"""Adding points to the upper bound, and writing the transitions between them."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices, Integers
from bellmark.jit.decorators import inlined, lean, subroutine
from bellmark.jit.intrinsics import variable
from bellmark.pomdp.alpha_vectors import AlphaVectors, best_vector
from bellmark.pomdp.beliefs import (
    Belief,
    BlockModel,
    Successors,
    append,
    belief_at,
    branches,
    dot,
    find_successors,
    mass,
    successor,
)
from bellmark.pomdp.interpolation import Mixture, Points, interpolate

_NEW_POINT_SHARE = 0.02  # of `gap_share`: the gain that a new point is given in advance


class Transitions(NamedTuple):
    """A sparse row over the points, for each point and action. A new row goes at the end."""

    size: Integers  # [1]: the outcomes in use
    first: Integers  # [points, actions]
    stop: Integers  # [points, actions]: 0 if there is no row
    reward: Floats  # [points, actions]
    loss: Floats  # [points, actions]: the most that a new point for a branch may gain, or NaN
    target: Indices
    probability: Floats
    dense: Floats  # [points]: the row being written, and zero between rows


class Limits(NamedTuple):
    rounding: float  # relative
    gap_share: float  # A flat lower bound shows no loss, so this much of the gap counts as one.
    least_weight: float  # A new point leaves out smaller weights, so that it fits more beliefs.
    least_score: float  # The visits times the loss that earn a branch a point of its own.
    most_points: int
    most_outcomes: int


@lean
def refine(
    model: BlockModel,
    points: Points,
    rows: Transitions,
    vectors: AlphaVectors,
    chosen: Integers,
    limits: Limits,
    work: Successors,
    mixture: Mixture,
    values: Floats,
    is_fresh: Bools,
) -> int:
    """Rewrite the best action's row at each chosen point, until the best is one just written.

    Then its branches that lose most become points. An action with no row first gets one over the
    corners alone. Return how many points were done before the rows were full.
    """
    for index, point in enumerate(chosen):
        if rows.size[0] > limits.most_outcomes:
            return index
        for action in range(len(values)):
            is_fresh[action], values[action] = False, -np.inf
            if model.offered[points.beliefs.block[point], action]:
                values[action] = _row_value(rows, points.upper, point, action, model.discount)

        least_loss, best = np.inf, variable(0)
        while least_loss == np.inf:
            for action in range(len(values)):
                best = action if values[action] > values[best] else best
            if is_fresh[best]:
                if not points.visits[point] * rows.loss[point, best] > limits.least_score:
                    break
                least_loss = limits.least_score / points.visits[point]
            is_fresh[best] = values[best] < np.inf
            start, old = rows.size[0], (rows.first[point, best], rows.stop[point, best])
            _write_row(model, points, rows, vectors, point, best, least_loss, limits, work, mixture)
            value = _row_value(rows, points.upper, point, best, model.discount)
            if value > values[best] and least_loss == np.inf:  # The old row is tighter.
                rows.size[0], (rows.first[point, best], rows.stop[point, best]) = start, old
            values[best] = min(value, values[best])

        if point > model.first_slot[-1] and values[best] < points.upper[point]:
            points.gain[point] += points.upper[point] - values[best]
            points.upper[point] = values[best]
    return len(chosen)


@subroutine
def _write_row(
    model: BlockModel,
    points: Points,
    rows: Transitions,
    vectors: AlphaVectors,
    point: int,
    action: int,
    least_loss: float,
    limits: Limits,
    work: Successors,
    mixture: Mixture,
) -> None:
    """Write a pair's row. A branch that loses more than `least_loss` becomes a point."""
    belief, start = belief_at(points.beliefs, point), rows.size[0]
    is_first = rows.stop[point, action] == 0
    _add(rows, model.first_slot[-1], find_successors(model, belief, action, work))
    first_branch, count = branches(model, belief.block, action)
    rows.loss[point, action] = np.nan if is_first else 0.0
    for branch in range(count):
        following = successor(model, work, first_branch, branch)
        first_slot, listed = model.first_slot[following.block], variable(0)
        if len(following.weight) > 1 and not is_first:
            listed = interpolate(points, following, mixture, limits.rounding)
            _, lower = best_vector(vectors, following)
            upper, loss = _loss(points, mixture, following, first_slot, listed, lower, limits)
            if loss > least_loss and points.beliefs.size[0] < limits.most_points:
                points.visits[points.beliefs.size[0]] = points.visits[point] * model.discount
                _add_point(points, following, first_slot, upper, lower, limits)
                listed = interpolate(points, following, mixture, limits.rounding)
            else:
                rows.loss[point, action] = max(rows.loss[point, action], loss)
        _add_mixture(rows, mixture, following, first_slot, listed)
    rewards = model.reward[action, model.first_slot[belief.block] :]
    _finish_row(rows, point, action, start, belief, rewards, limits.rounding)


@subroutine
def _row_value(rows: Transitions, upper: Floats, point: int, action: int, discount: float) -> float:
    first, stop, total = (
        np.uint64(rows.first[point, action]),
        np.uint64(rows.stop[point, action]),
        0.0,
    )
    for outcome in range(first, stop):
        total += rows.probability[outcome] * upper[rows.target[outcome]]
    return float(rows.reward[point, action] + discount * total) if stop else np.inf


@inlined
def _add(rows: Transitions, target: int, probability: float) -> None:
    if probability > 0:
        if rows.dense[target] == 0:
            rows.target[rows.size[0]] = target
            rows.size[0] += 1
        rows.dense[target] += probability


@subroutine
def _add_mixture(
    rows: Transitions, mixture: Mixture, belief: Belief, first_slot: int, listed: int
) -> None:
    for index in range(listed):
        _add(rows, mixture.point[index], mixture.share[index])
    for entry, position in enumerate(belief.position):
        _add(
            rows, first_slot + position, mixture.rest[position] if listed else belief.weight[entry]
        )
        mixture.rest[position] = 0.0


@subroutine
def _finish_row(
    rows: Transitions,
    point: int,
    action: int,
    start: int,
    belief: Belief,
    rewards: Floats,
    rounding: float,
) -> None:
    """Make the outcomes from `start` on a pair's row, with its reward rounded up."""
    total, reward = 0.0, 0.0
    for outcome in range(start, rows.size[0]):
        total += rows.dense[rows.target[outcome]]
    for outcome in range(start, rows.size[0]):
        rows.probability[outcome] = rows.dense[rows.target[outcome]] / total
        rows.dense[rows.target[outcome]] = 0.0
    for entry, position in enumerate(belief.position):
        term = belief.weight[entry] * rewards[position]
        reward += term + rounding * abs(term)
    rows.first[point, action], rows.stop[point, action] = start, rows.size[0]
    rows.reward[point, action] = reward


@subroutine
def _loss(
    points: Points,
    mixture: Mixture,
    belief: Belief,
    first_slot: int,
    listed: int,
    lower: float,
    limits: Limits,
) -> tuple[float, float]:
    """Return a mixture's upper bound, and what it gains unfairly by telling which part is true."""
    upper, mixed_lower, largest = 0.0, 0.0, 0.0
    for index in range(listed):
        upper += mixture.share[index] * points.upper[mixture.point[index]]
        mixed_lower += mixture.share[index] * points.lower[mixture.point[index]]
        largest = max(largest, mixture.share[index])
    for position in belief.position:
        upper += mixture.rest[position] * points.upper[first_slot + position]
        mixed_lower += mixture.rest[position] * points.lower[first_slot + position]
    unmatched = 1 - largest / mass(belief)
    return upper, min(mixed_lower, upper) - lower + limits.gap_share * unmatched * (upper - lower)


@subroutine
def _add_point(
    points: Points, belief: Belief, first_slot: int, upper: float, lower: float, limits: Limits
) -> None:
    """Add a belief as a point, without its small weights. This reorders the belief's entries."""
    point, total, size = points.beliefs.size[0], mass(belief), len(belief.weight)
    _sort(belief)
    while size > 2 and belief.weight[size - 1] < limits.least_weight * total:
        size -= 1
    append(points.beliefs, Belief(belief.block, belief.position[:size], belief.weight[:size]))
    corners = dot(belief_at(points.beliefs, point), points.upper, first_slot)
    # Its own rows will lower its bound, so let it be chosen over the mixture that it replaces.
    advance = _NEW_POINT_SHARE * limits.gap_share * (upper - lower) / total
    points.gain[point] = max(corners - upper / total, 0.0) + advance
    points.upper[point], points.lower[point] = corners - points.gain[point], lower / total
    points.previous[point], points.last[belief.block] = points.last[belief.block], point
    points.visits[point] *= total


@inlined
def _sort(belief: Belief) -> None:
    """Put the largest weights first, by Shell's method, which needs no memory."""
    position, weight, gap = belief.position, belief.weight, len(belief.weight)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for entry in range(gap, len(weight)):
            place, moved = entry, (position[entry], weight[entry])
            while place >= gap and weight[place - gap] < moved[1]:
                position[place], weight[place] = position[place - gap], weight[place - gap]
                place -= gap
            position[place], weight[place] = moved


@lean
def list_gains(points: Points, first_slot: Integers) -> None:
    """Recompute the points' gains, and list in each block those that have one."""
    for point in range(first_slot[-1] + 1, points.beliefs.size[0]):
        belief = belief_at(points.beliefs, point)
        points.gain[point] = (
            dot(belief, points.upper, first_slot[belief.block]) - points.upper[point]
        )
        if points.gain[point] > 0:
            points.previous[point], points.last[belief.block] = points.last[belief.block], point
