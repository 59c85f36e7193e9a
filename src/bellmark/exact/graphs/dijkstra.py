"""Dijkstra's algorithm. SciPy's holds the GIL, so Ctrl-C would wait for it."""

from typing import Any

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.jit.decorators import inlined, lean


def distances_from(matrix: Any, sources: Bools) -> Floats:
    """Return the length of the shortest path in a CSR matrix from any source, or infinity."""
    distances, room = np.where(sources, 0.0, np.inf), len(matrix.data) + len(sources)
    first, target = (np.asarray(part, np.uint32) for part in (matrix.indptr, matrix.indices))
    # Only the part of the heap that is written takes up memory.
    _settle(first, target, matrix.data, distances, np.empty(room), np.empty(room, np.uint32))
    return distances


@lean
def _settle(
    first: Indices, target: Indices, length: Floats, distances: Floats, keys: Floats, heap: Indices
) -> None:
    """Take states from a binary heap, where an entry is left behind when its distance falls."""
    size = 0
    for source in range(len(distances)):
        if distances[source] == 0:
            keys[size], heap[size] = 0.0, source
            size += 1
    while size:
        distance, state, hole = keys[0], heap[0], 0
        size -= 1
        while 2 * hole + 1 < size:
            child = 2 * hole + 1
            child += keys[child + 1] < keys[child]
            keys[hole], heap[hole], hole = keys[child], heap[child], child
        if hole < size:
            _sift_up(keys, heap, hole, keys[size], heap[size])
        if distance == distances[state]:
            for edge in range(first[state], first[state + 1]):
                if distance + length[edge] < distances[target[edge]]:
                    distances[target[edge]] = distance + length[edge]
                    _sift_up(keys, heap, size, distance + length[edge], target[edge])
                    size += 1


@inlined
def _sift_up(keys: Floats, heap: Indices, hole: int, key: float, state: np.uint32) -> None:
    while hole and keys[(hole - 1) >> 1] > key:
        parent = (hole - 1) >> 1
        keys[hole], heap[hole], hole = keys[parent], heap[parent], parent
    keys[hole], heap[hole] = key, state
