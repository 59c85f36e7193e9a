"""The Bellman backup (the Bellman optimality operator), with action elimination."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows, widest_gap
from bellmark.core.system.threads import in_parallel
from bellmark.exact.bellman.approximate_backup import approximate_backup
from bellmark.exact.bellman.gauss_seidel import sweep
from bellmark.exact.bellman.pair_values import (
    PairList,
    evaluate_pairs,
    evaluate_pairs_compensated,
    pair_value,
)
from bellmark.exact.partition import partition_states
from bellmark.jit.decorators import compiled, inlined, lean

# With this many pairs per state or fewer, action elimination does not save time.
_FEW_PAIRS = 5
_BLOCK_PAIRS = 4096


class Residual(NamedTuple):
    """The range of the Bellman residuals `backed_up - values` in one backup."""

    low: float
    high: float
    # In exact arithmetic on exactly normalised rows, both the best residual of a state and that
    # of its chosen pair are within this of the computed one.
    rounding: float
    switches: int  # how many states changed their pair


class SumErrors(NamedTuple):
    """Bounds on the rounding error of an expectation over a row."""

    size: float  # of the largest value
    plain: float
    actual: float  # Less than `plain` only if the sums are compensated.

    @classmethod
    def of(cls, longest_row: int, size: float, compensated: bool) -> "SumErrors":
        # A sum of n terms has an error of n / 2 ulps, and a row's total is within n ulps of 1.
        plain = (1.5 * longest_row + 1) * EPSILON * size
        return cls(size, plain, min(plain, 3 * EPSILON * size) if compensated else plain)

    @property
    def tie_margin(self) -> float:
        return min(self.actual, 3 * EPSILON * self.size)

    def rounding(self, low: float, high: float) -> float:
        """Return `Residual.rounding`."""
        return self.actual + self.tie_margin + EPSILON * (self.size + 2 * max(-low, high))


def combined_residuals(parts: list[tuple[float, float, int]]) -> tuple[float, float, int]:
    """Combine the least and greatest residual and the switches of several ranges of states."""
    lows, highs, switches = zip(*parts, strict=True)
    return min(lows), max(highs), sum(switches)


class Backup:
    """Repeated backups of one model, which skip the pairs that are provably suboptimal.

    Since a pair's value was last computed, it has increased by at most the largest increase of any
    state's value. So near the optimum a backup reads little more than the greedy pairs. A terminal
    state counts as a self-loop with zero reward, and values must be finite.
    """

    def __init__(self, rows: Rows, discount: float) -> None:
        self.rows = rows
        self.discount = discount
        self.backed_up = np.empty(rows.state_count)
        # The greedy pairs. Ties within rounding error go to the first.
        self.pairs = np.full(rows.state_count, NO_PAIR)
        # Use compensated sums, which are slower, but whose error does not grow with a row's length.
        self.compensated = False
        self._longest_row = widest_gap(rows.first_outcome)
        self._most_pairs = max(widest_gap(rows.first_pair), 1)
        self._parts = partition_states(rows.first_pair, len(rows.next_state))
        self._previous = np.zeros(rows.state_count)
        eliminates_actions = len(rows.reward) > _FEW_PAIRS * rows.state_count
        # Each of these plus `_increase` is an upper bound on its pair's value.
        self._upper_bounds = np.empty(len(rows.reward) if eliminates_actions else 0)
        self._increase = 0.0
        self._skipping = False

    def __call__(self, values: Floats) -> Residual:
        """Fill `backed_up` and `pairs` from these values."""
        increase, size = _compare_and_keep(values, self._previous)
        errors = SumErrors.of(self._longest_row, size, self.compensated)
        self._increase += self.discount * increase + 4 * EPSILON * (
            abs(self._increase) + abs(increase)
        )
        parameters = _Parameters(
            discount=self.discount,
            increase=self._increase,
            skip_margin=2 * errors.plain,
            tie_margin=errors.tie_margin,
            compensated=errors.actual < errors.plain,
            skipping=self._skipping,
            all_zero=size == 0,
            most_pairs=self._most_pairs,
            block_states=max(_BLOCK_PAIRS // self._most_pairs, 1),
        )
        kernel = _back_up_listed if self._skipping or parameters.compensated else _back_up_all
        low, high, switches = self._in_parallel(kernel, values, parameters, self._upper_bounds)
        self._increase += 4 * errors.plain
        # After many switches the values move so far that few pairs could be skipped.
        self._skipping = len(self._upper_bounds) > 0 and switches <= 0.75 * len(values)
        return Residual(low, high, errors.rounding(low, high), switches)

    def approximate(self, values: Floats) -> Residual:
        """Do an approximate backup, which tries a few pairs of each state and gives no bound."""
        low, high, switches = self._in_parallel(approximate_backup, self.discount, values)
        return Residual(low, high, math.inf, switches)

    def sweep(self, values: Floats, offset: float, backward: bool) -> None:
        """Update the values in place, state by state, with `offset` taken from each reward."""
        sweep(self.rows, self.discount, offset, values, backward)

    def _in_parallel(
        self, kernel: Callable[..., tuple[float, float, int]], *inputs: object
    ) -> tuple[float, float, int]:
        found = in_parallel(
            lambda part: kernel(self.rows, *inputs, self.backed_up, self.pairs, *part),
            self._parts,
        )
        return combined_residuals(found)


class _Parameters(NamedTuple):
    discount: float
    increase: float
    skip_margin: float
    tie_margin: float
    compensated: bool
    skipping: bool
    all_zero: bool  # All values are 0, so a pair's value is its reward.
    most_pairs: int
    block_states: int


@lean
def _compare_and_keep(values: Floats, previous: Floats) -> tuple[float, float]:
    """Return the largest increase over `previous` and the max norm, then update `previous`."""
    increase, size = -math.inf, 0.0
    for state in range(len(values)):
        increase = max(increase, values[state] - previous[state])
        size = max(size, abs(values[state]))
        previous[state] = values[state]
    return increase, size


@lean
def _back_up_all(
    rows: Rows,
    values: Floats,
    parameters: _Parameters,
    upper_bounds: Floats,
    backed_up: Floats,
    pairs: Indices,
    first: int,
    stop: int,
) -> tuple[float, float, int]:
    """Back up a range of states by reading all their rows in sequence."""
    low, high, switches = math.inf, -math.inf, 0
    for state in range(np.uint32(first), np.uint32(stop)):
        best, best_pair = -math.inf, NO_PAIR
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            value = rows.reward[pair]
            if not parameters.all_zero:
                value = pair_value(rows, parameters.discount, values, pair)
            if len(upper_bounds):
                upper_bounds[pair] = _upper_bound(value, parameters)
            if value > best + parameters.tie_margin:
                best, best_pair = value, np.uint32(pair)
        if best_pair == NO_PAIR:
            best = parameters.discount * values[state]
        switches += int(best_pair != pairs[state])
        backed_up[state], pairs[state] = best, best_pair
        low, high = min(low, best - values[state]), max(high, best - values[state])
    return low, high, switches


@inlined
def _upper_bound(value: float, parameters: _Parameters) -> float:
    return value - parameters.increase + 2 * EPSILON * abs(value)


@compiled
def _back_up_listed(
    rows: Rows,
    values: Floats,
    parameters: _Parameters,
    upper_bounds: Floats,
    backed_up: Floats,
    pairs: Indices,
    first: int,
    stop: int,
) -> tuple[float, float, int]:
    """Back up a range of states, in blocks small enough for their lists to stay in cache."""
    room = min(parameters.block_states, stop - first) * parameters.most_pairs + 1
    listed = PairList(np.empty(room, np.uint32), np.empty(room))
    cutoffs, ends = np.empty(parameters.block_states), np.empty(parameters.block_states, np.uint32)
    low, high, switches = math.inf, -math.inf, 0
    for begin in range(first, stop, parameters.block_states):
        block = slice(begin, min(begin + parameters.block_states, stop))
        first_pair = rows.first_pair[block.start : block.stop + 1]
        if parameters.skipping:
            _find_cutoffs(rows, values, parameters, pairs[block], listed, cutoffs)
            count = _list_candidates(first_pair, upper_bounds, cutoffs, listed.pairs, ends)
        else:
            count = _list_all(first_pair, listed.pairs, ends)
        _evaluate(rows, values, parameters, listed, count)
        if len(upper_bounds):
            for place in range(count):
                upper_bounds[listed.pairs[place]] = _upper_bound(listed.values[place], parameters)
        found = _maximise(listed, ends, parameters, values[block], backed_up[block], pairs[block])
        low, high, switches = min(low, found[0]), max(high, found[1]), switches + found[2]
    return low, high, switches


@inlined
def _evaluate(
    rows: Rows, values: Floats, parameters: _Parameters, listed: PairList, count: int
) -> None:
    if parameters.compensated:
        evaluate_pairs_compensated(rows, parameters.discount, values, listed, count)
    else:
        evaluate_pairs(rows, parameters.discount, values, listed, count)


@inlined
def _find_cutoffs(
    rows: Rows,
    values: Floats,
    parameters: _Parameters,
    incumbents: Indices,
    listed: PairList,
    cutoffs: Floats,
) -> None:
    """For each state, find the upper bound below which a pair cannot beat the last greedy one."""
    for place, pair in enumerate(incumbents):
        listed.pairs[place] = 0 if pair == NO_PAIR else pair
    _evaluate(rows, values, parameters, listed, len(incumbents))
    for place in range(len(incumbents)):
        to_beat = listed.values[place]
        slack = parameters.skip_margin + 4 * EPSILON * (abs(to_beat) + abs(parameters.increase))
        cutoffs[place] = to_beat - parameters.increase - slack


@inlined
def _list_candidates(
    first_pair: Indices, upper_bounds: Floats, cutoffs: Floats, listed: Indices, ends: Indices
) -> int:
    count = 0
    for place in range(len(first_pair) - 1):
        cutoff = cutoffs[place]
        for pair in range(first_pair[place], first_pair[place + 1]):
            listed[np.uint32(count)] = pair
            count += upper_bounds[pair] >= cutoff  # with no branch to mispredict
        ends[place] = count
    return count


@inlined
def _list_all(first_pair: Indices, listed: Indices, ends: Indices) -> int:
    first, count = first_pair[0], np.int64(first_pair[-1]) - first_pair[0]
    for place in range(count):
        listed[place] = first + place
    for place in range(len(first_pair) - 1):
        ends[place] = first_pair[place + 1] - first
    return int(count)


@inlined
def _maximise(
    listed: PairList,
    ends: Indices,
    parameters: _Parameters,
    values: Floats,
    backed_up: Floats,
    pairs: Indices,
) -> tuple[float, float, int]:
    low, high, switches = math.inf, -math.inf, 0
    begin = np.uint32(0)
    for state in range(len(values)):
        best, best_pair = -math.inf, NO_PAIR
        for place in range(begin, ends[state]):
            value, pair = listed.values[place], listed.pairs[place]
            if value > best + parameters.tie_margin:
                best, best_pair = value, pair
        begin = ends[state]
        if best_pair == NO_PAIR:
            best = parameters.discount * values[state]
        switches += int(best_pair != pairs[state])
        backed_up[state], pairs[state] = best, best_pair
        low, high = min(low, best - values[state]), max(high, best - values[state])
    return low, high, switches
