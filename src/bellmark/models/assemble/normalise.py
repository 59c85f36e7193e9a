"""Compiled loops that sort, validate and normalise a model's sparse rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices, Integers
from bellmark.jit.decorators import compiled
from bellmark.jit.prefetch import prefetch

NO_FAULT = -1
_PREFETCH_DISTANCE = 16
_LONG_RUN = 64


@compiled
def _count_keys(keys: Indices, first: Indices) -> bool:
    """Fill `first` with where each key would begin once sorted. Return whether they are sorted."""
    is_sorted = True
    previous = run = 0
    for key in keys:
        if key != previous:
            first[previous + 1] += run
            is_sorted &= key > previous
            previous, run = int(key), 0
        run += 1
    if run:
        first[previous + 1] += run
    for key in range(1, len(first)):
        first[key] += first[key - 1]
    return is_sorted


@compiled
def _place(keys: Indices, free: Indices, order: Indices) -> None:
    for item, key in enumerate(keys):
        order[free[key]] = item
        free[key] += 1


def sort_keys(keys: Indices, key_count: int) -> tuple[Indices, Indices | None]:
    """Return where each key begins once sorted, and the stable order: None if already sorted."""
    first = np.zeros(key_count + 1, np.uint32)
    if _count_keys(keys, first):
        return first, None
    order = np.empty(len(keys), np.uint32)
    _place(keys, first.copy(), order)
    return first, order


@compiled
def number_pairs(first: Indices, action: Indices, latest: Integers, pair: Indices) -> int:
    """Number each state's distinct actions as they first appear, and return the count.

    `latest` is scratch space, -1 for each action.
    """
    count = 0
    for state in range(len(first) - 1):
        own = count
        for row in range(first[state], first[state + 1]):
            if latest[action[row]] < own:
                latest[action[row]] = count
                count += 1
            pair[row] = latest[action[row]]
    return count


@compiled
def first_repeat(first_pair: Indices, action: Indices, latest: Indices) -> int:
    """Return a pair whose state has listed that action before. `latest` is 0 for each action."""
    for state in range(len(first_pair) - 1):
        first, stop = np.uint64(first_pair[state]), np.uint64(first_pair[state + 1])
        if stop - first >= _LONG_RUN and _increases(action[first:stop]):
            continue
        for pair in range(first, stop):
            if latest[action[pair]] == state + 1:
                return int(np.int64(pair))
            latest[action[pair]] = state + 1
    return NO_FAULT


@compiled
def _increases(numbers: Indices) -> bool:
    """It has no branch, so it runs on vector instructions."""
    increases = True
    for index in range(len(numbers) - 1):
        increases &= numbers[index] < numbers[index + 1]
    return increases


@compiled
def gather_rows(
    order: Indices, source_first: Indices, source: NDArray[Any], target: NDArray[Any]
) -> None:
    """Copy the rows that `order` names, one after another."""
    written = 0
    for place, row in enumerate(order):
        prefetch(source_first, order[min(place + 2 * _PREFETCH_DISTANCE, len(order) - 1)])
        ahead = order[min(place + _PREFETCH_DISTANCE, len(order) - 1)]
        prefetch(source, source_first[ahead])
        prefetch(source, source_first[ahead + 1])
        for entry in range(source_first[row], source_first[row + 1]):
            target[written] = source[entry]
            written += 1


@compiled
def normalise(
    first_outcome: Indices,
    next_state: Indices,
    probability: Floats,
    allowance: Floats,
    state_count: int,
) -> tuple[int, bool]:
    """Rescale the rows that need it. Return the first faulty one, and whether any entry is 0.

    `allowance` has one entry, or one for each row.
    """
    least = 1.0
    for row in range(len(first_outcome) - 1):
        first, stop = first_outcome[row], first_outcome[row + 1]
        total = 0.0
        furthest = 0
        for outcome in range(first, stop):
            total += probability[outcome]
            least = min(least, probability[outcome])
            furthest = max(furthest, next_state[outcome])
        gap = abs(total - 1.0)
        allowed = allowance[min(row, len(allowance) - 1)]
        if least < 0 or furthest >= state_count or not (gap <= allowed and total > 0):
            return row, False
        # A row that sums to 1 within rounding error is left unchanged.
        if gap > (stop - first - 1) * (EPSILON / 2):
            for outcome in range(first, stop):
                probability[outcome] /= total
    return NO_FAULT, least == 0


@compiled
def mean_rewards(
    first_outcome: Indices, probability: Floats, outcome_reward: Floats, mean: Floats
) -> tuple[float, bool]:
    """Fill in each row's mean. Return a bound on their rounding, and whether any row varies."""
    error = 0.0
    any_varies = False
    for row in range(len(mean)):
        first, stop = first_outcome[row], first_outcome[row + 1]
        total = size = 0.0
        lowest, highest = math.inf, -math.inf
        for outcome in range(first, stop):
            if probability[outcome] > 0:
                reward = float(outcome_reward[outcome])
                term = float(probability[outcome]) * reward
                total += term
                size += abs(term)
                lowest, highest = min(lowest, reward), max(highest, reward)
        if lowest == highest and math.isfinite(total):
            mean[row] = lowest
        else:
            mean[row] = total
            any_varies = True
            # Half an EPSILON a term for the sum, and one for the row's distance from 1.
            error = max(error, 2 * EPSILON * (stop - first) * size)
    return error, any_varies


@compiled
def largest_sum_error(decision_reward: Floats, post_state: Indices, mean: Floats) -> float:
    """Return the largest rounding error in adding a pair's reward to that of its outcomes."""
    error = 0.0
    for pair, decided in enumerate(decision_reward):
        drawn = mean[post_state[pair]]
        total = decided + drawn
        # The subtraction of the larger term is exact, so one of these is the error.
        error = max(error, abs(total - decided - drawn), abs(total - drawn - decided))
    return error


@compiled
def mark(positions: Indices, mask: Bools) -> None:
    """Set these positions in a mask that is all false, stopping as soon as it is all true."""
    unmarked = len(mask)
    for position in positions[::-1]:  # A builder's last pairs have its newest rows.
        if not mask[position]:
            mask[position] = True
            unmarked -= 1
            if not unmarked:
                return


@compiled
def drop_impossible(
    first_outcome: Indices, next_state: Indices, probability: Floats, outcome_reward: Floats
) -> None:
    """Remove in place the outcomes whose probability is 0. `outcome_reward` may be empty."""
    kept = 0
    first = 0
    for row in range(1, len(first_outcome)):
        for outcome in range(first, first_outcome[row]):
            if probability[outcome] > 0:
                next_state[kept] = next_state[outcome]
                probability[kept] = probability[outcome]
                if len(outcome_reward):
                    outcome_reward[kept] = outcome_reward[outcome]
                kept += 1
        first = first_outcome[row]
        first_outcome[row] = kept
