"""Choosing and sorting a draft's pairs, with at most one copy of its arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import Indices
from bellmark.core.system.threads import in_parallel
from bellmark.models.assemble.draft import Draft
from bellmark.models.assemble.normalise import sort_keys
from bellmark.models.assemble.permute import NOWHERE, row_offsets, scatter_rows
from bellmark.models.options import terminal_mask

_CHUNK_OUTCOMES = 250_000  # Fewer are not worth handing to another thread.
_CHUNK_COPIES = 1_000_000  # Likewise, of entries that are only copied.


class Selection:
    """The rows of a draft that `order` lists, or all of them if it is None."""

    def __init__(self, draft: Draft, order: Indices | None) -> None:
        self._borrowed, self._order = draft.borrowed, order
        row_count = len(draft.first_outcome) - 1
        self.first_outcome = self._draft_first = self._owned(draft.first_outcome, np.uint32)
        self.chunks = self._draft_chunks = _chunks(row_count, len(draft.next_state))
        if self._order is not None:
            self.first_outcome = np.empty(len(self._order) + 1, np.uint32)
            self._places = np.full(row_count, NOWHERE, np.uint32)
            row_offsets(self._order, self._draft_first, self.first_outcome, self._places)
            self.chunks = _chunks(len(self._order), int(self.first_outcome[-1]))

    def in_draft(self, pair: int) -> int:
        return pair if self._order is None else int(self._order[pair])

    def per_pair(self, column: NDArray[Any], dtype: type) -> NDArray[Any]:
        """Return what is kept of a column of the draft, as an array that may be changed."""
        if self._order is None:
            return self._owned(column, dtype)
        order, source = self._order, np.ascontiguousarray(column)
        gathered: NDArray[Any] = np.empty(len(order), dtype)

        def gather(chunk: slice) -> None:
            gathered[chunk] = source.take(order[chunk])

        in_parallel(gather, self.chunks)
        return gathered

    def per_outcome(self, column: NDArray[Any], dtype: type) -> NDArray[Any]:
        if self._order is None:
            return self._owned(column, dtype)
        source = np.ascontiguousarray(column)
        target: NDArray[Any] = np.empty(self.first_outcome[-1], dtype)

        def scatter(chunk: slice) -> None:
            scatter_rows(self._draft_first[chunk.start :], self._places[chunk], source, target)

        in_parallel(scatter, self._draft_chunks)
        return target

    def _owned(self, column: NDArray[Any], dtype: type) -> NDArray[Any]:
        must_copy = self._borrowed or not column.flags.writeable
        if not must_copy or len(column) < _CHUNK_COPIES:
            return column.astype(dtype, order="C", copy=must_copy)
        copy: NDArray[Any] = np.empty(len(column), dtype)
        parts = [slice(at, at + _CHUNK_COPIES) for at in range(0, len(column), _CHUNK_COPIES)]
        in_parallel(lambda part: np.copyto(copy[part], column[part], "unsafe"), parts)
        return copy


def _chunks(pairs: int, outcomes: int) -> list[slice]:
    """Divide the pairs into ranges for threads to take."""
    if outcomes < _CHUNK_OUTCOMES:
        return [slice(0, pairs)]
    count = outcomes // _CHUNK_OUTCOMES + 1
    return [slice(pairs * chunk // count, pairs * (chunk + 1) // count) for chunk in range(count)]


def order_pairs(draft: Draft, terminal: Any) -> tuple[Indices, Indices | None]:
    """Return each state's first pair, and the legal pairs of non-terminal states, sorted by state.

    The second is None if that is all of the draft's pairs, as listed.
    """
    ends = terminal_mask(draft.states, terminal)
    ends = ends if draft.ends is None else ends | draft.ends
    state, offered, order = draft.state, draft.offered, None
    has_ends = ends.any() and ends[state].any()
    is_whole = offered is None and not has_ends
    if draft.pair_counts is not None and is_whole and (state[1:] > state[:-1]).all():
        first_pair = np.zeros(len(ends) + 1, np.uint32)
        first_pair[1:][state] = draft.pair_counts
        first_pair.cumsum(out=first_pair)
    else:
        state = np.ascontiguousarray(draft.pair_state, np.uint32)
        if has_ends:
            offered = ~ends[state] if offered is None else offered & ~ends[state]
        if offered is None or np.count_nonzero(offered) == len(offered):
            first_pair, order = sort_keys(state, len(ends))
        else:
            kept = np.flatnonzero(offered).astype(np.uint32)
            first_pair, order = sort_keys(state[kept], len(ends))
            order = kept if order is None else kept[order]
    dead = (first_pair[1:] == first_pair[:-1]) != ends
    if np.count_nonzero(dead):
        raise draft.dead_end_error(dead)
    return first_pair, order
