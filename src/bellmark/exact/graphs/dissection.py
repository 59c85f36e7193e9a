"""Nested dissection (George, 1973): an order of elimination that causes little fill-in."""

import math
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Bools, Indices, Integers
from bellmark.jit.decorators import inlined, lean

if TYPE_CHECKING:
    from scipy import sparse

_SMALLEST_SPLIT = 8  # states
_UNEVEN_ROUNDS = 40  # Later rounds split in the middle, which bounds the number of rounds.


def dissection_order(links: "sparse.csr_array", max_work: float) -> Indices | None:
    """Order an undirected graph so that each separator follows the parts that it separates.

    Return None as soon as the separators alone would take `max_work` operations to eliminate.
    """
    first, neighbour = links.indptr.astype(np.uint32), links.indices.astype(np.uint32)
    degree = np.diff(first)
    count = len(degree)
    # A hub, such as the state after a repair, is near to everything and would hide the separators.
    placed = degree > max(math.sqrt(count), 10 * degree.mean())
    order, queue, first_at = np.empty((3, count + 1), np.uint32)
    remaining, work, rounds = count - int(placed.sum()), 0.0, 0
    order[remaining:count] = np.flatnonzero(placed)
    while remaining and work <= max_work:
        level, evenly = np.where(placed, -2, -1), rounds >= _UNEVEN_ROUNDS
        remaining, added = _split_parts(
            first, neighbour, evenly, level, queue, first_at, placed, order, remaining
        )
        work, rounds = work + added, rounds + 1
    return order[:count] if work <= max_work else None


@lean
def _split_parts(
    first: Indices,
    neighbour: Indices,
    evenly: bool,
    level: Integers,
    queue: Indices,
    first_at: Indices,
    placed: Bools,
    order: Indices,
    remaining: int,
) -> tuple[int, float]:
    """Place a separator of each connected part. Return the states left, and the work to eliminate.

    A separator is one level of a breadth-first search from a state on the edge of the part.
    """
    work = 0.0
    for root in range(len(level)):
        if level[root] != -1:
            continue
        size = _search(first, neighbour, root, level, queue, first_at)
        chosen, begin, end = -1, 0, size
        if size >= _SMALLEST_SPLIT:
            for index in range(size):
                level[queue[index]] = -1
            _search(first, neighbour, int(queue[size - 1]), level, queue, first_at)
            best = math.inf
            for depth in range(1, level[queue[size - 1]]):
                before, stop = int(first_at[depth]), int(first_at[depth + 1])
                cost = (1 if evenly else stop - before) / min(before, size - stop)
                if cost < best:
                    best, chosen, begin, end = cost, depth, before, stop
        was_remaining = remaining
        for index in range(begin, end):
            state, separates = queue[index], chosen < 0
            for link in range(first[state], first[state + 1]):
                separates |= level[neighbour[link]] > chosen
            if separates:
                remaining -= 1
                order[remaining], placed[state] = state, True
        work += float(was_remaining - remaining) ** 3 / 3
    return remaining, work


@inlined
def _search(
    first: Indices,
    neighbour: Indices,
    root: int,
    level: Integers,
    queue: Indices,
    first_at: Indices,
) -> int:
    """Queue the states of level -1 that `root` reaches, and note where each level starts."""
    queue[0], level[root] = root, 0
    done, size, deepest = 0, 1, 0
    while done < size:
        state = queue[done]
        done += 1
        for link in range(first[state], first[state + 1]):
            if level[neighbour[link]] == -1:
                if level[state] == deepest:
                    deepest += 1
                    first_at[deepest] = size
                queue[size], level[neighbour[link]] = neighbour[link], deepest
                size += 1
    return size
