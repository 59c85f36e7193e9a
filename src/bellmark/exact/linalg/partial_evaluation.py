"""The partial policy evaluation of modified policy iteration, for quickly mixing chains."""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Indices, Singles
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.core.system.threads import in_parallel
from bellmark.exact.linalg.short_rows import row_slots, short_product
from bellmark.exact.partition import partition_states
from bellmark.exact.prefetching import prefetch_row
from bellmark.jit.decorators import lean
from bellmark.jit.prefetch import prefetch

_MAX_REDUCTION = 1e-5  # Single precision allows no more in one call.
_FIRST_BATCH = 4
_PREFETCH_DISTANCE = 8


class _Chain(NamedTuple):
    """A copy of a policy's rows, in which each state has room for the longest row of its pairs.

    Single precision halves the memory traffic. It is enough, since the sums only correct values
    whose residual is then recomputed in double precision.
    """

    first: Indices  # [states + 1]
    stop: Indices  # [states]: the end of the row that is loaded
    next_state: Indices
    weight: Singles  # discounted
    pair: Indices  # [states]: the pair whose row is loaded
    terms: Singles  # [2, states]: the last term of the sum, and the next
    total: Floats


class PartialEvaluation:
    """Sums the Neumann series rhs + (discount P) rhs + ... until a term's span is small."""

    def __init__(self, rows: Rows, discount: float) -> None:
        self._rows = rows
        self._discount = discount
        states = rows.state_count
        first = row_slots(rows)
        size = int(first[-1])
        self._chain = _Chain(
            first,
            stop=np.empty(states, np.uint32),
            next_state=np.empty(size, np.uint32),
            weight=np.empty(size, np.float32),
            pair=np.full(states, NO_PAIR - 1),
            terms=np.empty((2, states), np.float32),
            total=np.empty(states),
        )
        self._parts = partition_states(first, size)
        self.rate = 0.0  # the recent contraction of the span, per product

    def correction(
        self, pairs: Indices, rhs: Floats, span: float, reduction: float, slowest_rate: float
    ) -> Floats:
        """Sum until a term's span is `reduction` of that of `rhs`, or shrinks too slowly."""
        rows, chain = self._rows, self._chain
        in_parallel(
            lambda part: _load(rows, self._discount, pairs, rhs, 1 / span, chain, *part),
            self._parts,
        )
        reduction = max(reduction, _MAX_REDUCTION)
        left, done = 1.0, 0
        while left > reduction:
            count = _FIRST_BATCH
            if 0 < self.rate < 1:
                needed = math.ceil(math.log(reduction / left) / math.log(self.rate))
                count = min(needed, 4 * _FIRST_BATCH)
            before, left = left, self._multiply(done, count)
            done += count
            self.rate = (left / before) ** (1 / count)
            if self.rate > slowest_rate and done >= 2 * _FIRST_BATCH:
                break
        return span * chain.total

    def _multiply(self, done: int, count: int) -> float:
        """Add `count` more terms, and return the span of the last."""
        if len(self._parts) == 1:
            low, high = _add_terms(self._chain, done, count, *self._parts[0])
            return high - low
        for term in range(done, done + count):
            found = in_parallel(
                lambda part: _add_terms(self._chain, term, 1, *part),  # noqa: B023
                self._parts,
            )
        return max(high for _, high in found) - min(low for low, _ in found)


@lean
def _load(
    rows: Rows,
    discount: float,
    pairs: Indices,
    rhs: Floats,
    scale: float,
    chain: _Chain,
    first: int,
    stop: int,
) -> None:
    """Start the sum, and copy in the rows of the states whose pair has changed."""
    for state in range(np.uint32(first), np.uint32(stop)):
        far = np.uint32(min(state + 2 * _PREFETCH_DISTANCE, stop - 1))
        near = np.uint32(min(state + _PREFETCH_DISTANCE, stop - 1))
        if pairs[far] != chain.pair[far]:
            prefetch(rows.first_outcome, pairs[far])
        if pairs[near] != chain.pair[near] and pairs[near] != NO_PAIR:
            prefetch_row(rows, pairs[near])
        chain.terms[0, state] = chain.total[state] = scale * rhs[state]
        pair, entry = pairs[state], chain.first[state]
        if pair == chain.pair[state]:
            continue
        if pair == NO_PAIR:
            chain.next_state[entry], chain.weight[entry] = state, discount
            entry = np.uint32(entry + 1)
        else:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                chain.next_state[entry] = rows.next_state[outcome]
                chain.weight[entry] = discount * rows.probability[outcome]
                entry = np.uint32(entry + 1)
        chain.pair[state], chain.stop[state] = pair, entry


@lean
def _add_terms(chain: _Chain, done: int, count: int, first: int, stop: int) -> tuple[float, float]:
    """Add terms for a range of states, and return the least and greatest of the last."""
    for term in range(done, done + count):
        last, following = chain.terms[term % 2], chain.terms[1 - term % 2]
        for state in range(np.uint32(first), np.uint32(stop)):
            row = chain.weight, chain.next_state, chain.first[state], chain.stop[state]
            following[state] = product = short_product(*row, last, np.float32(0))
            chain.total[state] += product
    low, high = math.inf, -math.inf
    for value in chain.terms[(done + count) % 2, first:stop]:
        low, high = min(low, value), max(high, value)
    return low, high
