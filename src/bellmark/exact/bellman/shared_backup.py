"""The Bellman backup of pairs that share their rows: a pass over the rows, then over the pairs."""

import math
from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.post_decision import SharedRows
from bellmark.core.rows import NO_PAIR, expected_next, widest_gap
from bellmark.core.system.threads import in_parallel
from bellmark.exact.bellman.advantages import with_rewards
from bellmark.exact.bellman.backup import Residual, SumErrors, combined_residuals
from bellmark.exact.bellman.pair_values import PairList, evaluate_pairs, evaluate_pairs_compensated
from bellmark.exact.partition import partition_states
from bellmark.jit.decorators import inlined, lean
from bellmark.jit.prefetch import prefetch

_WINDOW = 8  # pairs
_PREFETCH_DISTANCE = 4  # states


class SharedBackup:
    """Like `Backup`, with the same results and rounding errors."""

    def __init__(self, rows: SharedRows, discount: float) -> None:
        after, posts = rows.after, len(rows.after.reward)
        self.rows = rows
        self.discount = discount
        self.backed_up = np.empty(rows.state_count)
        self.pairs = np.full(rows.state_count, NO_PAIR)
        self.compensated = False
        self._after = with_rewards(after, np.zeros(posts))
        self._longest_row = widest_gap(after.first_outcome)
        # The discounted expectation of the values in each post-decision state.
        self._ahead = np.empty(posts)
        self._row_parts = [
            PairList(np.arange(first, stop, dtype=np.uint32), self._ahead[first:stop])
            for first, stop in partition_states(after.first_outcome, len(after.next_state))
        ]
        self._parts = partition_states(rows.first_pair, len(rows.reward))

    def __call__(self, values: Floats) -> Residual:
        """Fill `backed_up` and `pairs` from these values."""
        errors = SumErrors.of(self._longest_row, float(abs(values).max()), self.compensated)
        is_compensated = errors.actual < errors.plain
        self._look_ahead(evaluate_pairs_compensated if is_compensated else evaluate_pairs, values)
        low, high, switches = self._choose(values, errors.tie_margin, locally=False)
        return Residual(low, high, errors.rounding(low, high), switches)

    def approximate(self, values: Floats) -> Residual:
        """Improve each state's pair by a local search among its neighbours. It gives no bound."""
        self._look_ahead(evaluate_pairs, values)
        low, high, switches = self._choose(values, 0.0, locally=True)
        return Residual(low, high, math.inf, switches)

    def sweep(self, values: Floats, offset: float, backward: bool) -> None:
        """Update the values in place, state by state, with `offset` taken from each reward."""
        ahead = np.full(len(self._ahead), np.nan)
        _sweep(self.rows, self.discount, offset, values, ahead, backward)

    def _look_ahead(self, evaluate: Callable[..., None], values: Floats) -> None:
        in_parallel(
            lambda part: evaluate(self._after, self.discount, values, part, len(part.pairs)),
            self._row_parts,
        )

    def _choose(self, values: Floats, tie_margin: float, locally: bool) -> tuple[float, float, int]:
        inputs = self.rows, self._ahead, self.discount, values, tie_margin, locally
        results = self.backed_up, self.pairs
        return combined_residuals(
            in_parallel(lambda part: _choose(*inputs, *results, *part), self._parts)
        )


@lean
def _choose(
    rows: SharedRows,
    ahead: Floats,
    discount: float,
    values: Floats,
    tie_margin: float,
    locally: bool,
    backed_up: Floats,
    pairs: Indices,
    first: int,
    stop: int,
) -> tuple[float, float, int]:
    low, high, switches = math.inf, -math.inf, 0
    for state in range(first, stop):
        begin = int(np.int64(rows.first_pair[state]))
        end = int(np.int64(rows.first_pair[state + 1]))
        pair = begin if pairs[state] == NO_PAIR else int(np.int64(pairs[state]))
        if begin == end:
            best, pair = discount * values[state], int(np.int64(NO_PAIR))
        elif locally:
            _prefetch_around(rows, int(np.int64(pairs[min(state + _PREFETCH_DISTANCE, stop - 1)])))
            best, pair = _climb(rows, ahead, begin, end, pair)
        else:
            best, pair = _scan(rows, ahead, begin, end, pair, tie_margin)
        switches += int(pair != pairs[state])
        backed_up[state], pairs[state] = best, pair
        low, high = min(low, best - values[state]), max(high, best - values[state])
    return low, high, switches


@inlined
def _value(rows: SharedRows, ahead: Floats, pair: int) -> float:
    return float(rows.reward[np.uint64(pair)] + ahead[rows.post_state[np.uint64(pair)]])


@inlined
def _scan(
    rows: SharedRows, ahead: Floats, begin: int, end: int, incumbent: int, tie_margin: float
) -> tuple[float, int]:
    """Find the best pair. Passing over those that are worse than the incumbent is quick."""
    cutoff = _value(rows, ahead, incumbent) - tie_margin
    best, best_pair, pair = -math.inf, incumbent, begin
    while True:
        while pair < end and _value(rows, ahead, pair) < cutoff:
            pair += 1
        if pair == end:
            return best, best_pair
        value = _value(rows, ahead, pair)
        if value > best + tie_margin:
            best, best_pair, cutoff = value, pair, max(cutoff, value)
        pair += 1


@inlined
def _climb(rows: SharedRows, ahead: Floats, begin: int, end: int, pair: int) -> tuple[float, int]:
    """Find a local maximum, with a stride that doubles after each gain and otherwise halves."""
    best, stride = _value(rows, ahead, pair), _WINDOW
    while stride >= _WINDOW:
        start = pair
        for other in (max(start - stride, begin), min(start + stride, end - 1)):
            value = _value(rows, ahead, other)
            if value > best:
                best, pair = value, other
        stride = stride // 2 if pair == start else 2 * stride
    # Values on a grid are rarely smooth, so the last steps try every neighbour.
    for other in range(max(pair - _WINDOW + 1, begin), min(pair + _WINDOW, end)):
        value = _value(rows, ahead, other)
        if value > best:
            best, pair = value, other
    return best, pair


@inlined
def _prefetch_around(rows: SharedRows, pair: int) -> None:
    for other in (pair - _WINDOW, pair, pair + _WINDOW):
        prefetch(rows.reward, other)
        prefetch(rows.post_state, other)


@lean
def _sweep(
    rows: SharedRows, discount: float, offset: float, values: Floats, ahead: Floats, backward: bool
) -> None:
    """Update each state in turn. A row is summed when it is first needed; `ahead` starts as NaN."""
    for step in range(len(values)):
        state = len(values) - 1 - step if backward else step
        pairs = range(rows.first_pair[state], rows.first_pair[state + 1])
        best = -np.inf if len(pairs) else discount * values[state]
        for pair in pairs:
            post = rows.post_state[pair]
            if np.isnan(ahead[post]):
                ahead[post] = discount * expected_next(rows.after, post, values)
            best = max(best, rows.reward[pair] + ahead[post])
        values[state] = best - offset
