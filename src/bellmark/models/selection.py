"""Choosing and sorting a draft's pairs, with at most one copy of its arrays."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Indices
from bellmark.core.threads import in_parallel
from bellmark.models.draft import Draft
from bellmark.models.options import terminal_mask
from bellmark.models.tidying import gather_rows, sort_keys

_SHARE_OUTCOMES = 250_000  # Fewer are not worth handing to another thread.


class Selection:
    """The pairs on offer in states that are not terminal, by state and then as listed."""

    def __init__(self, draft: Draft, terminal: Any) -> None:
        self._borrowed = draft.borrowed
        self.first_pair, self._order = _order_pairs(draft, terminal)
        self.first_outcome = self._draft_first = self._owned(draft.first_outcome, np.uint32)
        pairs = int(self.first_pair[-1])
        count = len(draft.next_state) // _SHARE_OUTCOMES + 1
        edges = [pairs * share // count for share in range(count + 1)]
        self.shares = [slice(first, stop) for first, stop in pairwise(edges)]  # of the pairs kept
        if self._order is not None:
            self.first_outcome = np.zeros(pairs + 1, np.uint32)
            lengths = self.per_pair(self._draft_first[1:] - self._draft_first[:-1], np.uint32)
            np.cumsum(lengths, dtype=np.uint32, out=self.first_outcome[1:])

    def in_draft(self, pair: int) -> int:
        return pair if self._order is None else int(self._order[pair])

    def per_pair(self, column: NDArray[Any], dtype: type) -> NDArray[Any]:
        """Return what is kept of a column of the draft, as an array that may be changed."""
        if self._order is None:
            return self._owned(column, dtype)
        order, source = self._order, np.ascontiguousarray(column)
        gathered: NDArray[Any] = np.empty(len(order), dtype)

        def gather(share: slice) -> None:
            gathered[share] = source.take(order[share])

        in_parallel(gather, self.shares)
        return gathered

    def per_outcome(self, column: NDArray[Any], dtype: type) -> NDArray[Any]:
        if self._order is None:
            return self._owned(column, dtype)
        order, source = self._order, np.ascontiguousarray(column)
        gathered: NDArray[Any] = np.empty(self.first_outcome[-1], dtype)

        def gather(share: slice) -> None:
            target = gathered[self.first_outcome[share.start] :]
            gather_rows(order[share], self._draft_first, source, target)

        in_parallel(gather, self.shares)
        return gathered

    def _owned(self, column: NDArray[Any], dtype: type) -> NDArray[Any]:
        must_copy = self._borrowed or not column.flags.writeable
        return column.astype(dtype, order="C", copy=must_copy)


def _order_pairs(draft: Draft, terminal: Any) -> tuple[Indices, Indices | None]:
    """Return each state's first pair, and the draft's pairs to keep: None for all, as listed."""
    state = np.ascontiguousarray(draft.state, np.uint32)
    ends = terminal_mask(draft.states, terminal)
    offered = draft.offered
    if terminal is not None or draft.ends is not None:
        ends = ends if draft.ends is None else ends | draft.ends
        offered = ~ends[state] if offered is None else offered & ~ends[state]
    if offered is None or np.count_nonzero(offered) == len(offered):
        first_pair, order = sort_keys(state, len(ends))
    else:
        kept = np.flatnonzero(offered).astype(np.uint32)
        first_pair, order = sort_keys(state[kept], len(ends))
        order = kept if order is None else kept[order]
    dead = (first_pair[1:] == first_pair[:-1]) != ends
    if np.count_nonzero(dead):
        raise draft.refuse_dead_ends(dead)
    return first_pair, order
