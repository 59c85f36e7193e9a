"""Sharing each outcome among the nodes around its next state."""

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.grid.nodes import ON_NODE, End, Grid
from bellmark.jit.decorators import lean
from bellmark.models.reachability.row_buffer import RowBuffer


def overshoot_name(end: End) -> str:
    """Return the name of the measure in which a buffer holds the distance beyond an end."""
    return f"distance {'above' if end.is_upper else 'below'} axis {end.axis} of the grid"


def share_outcomes(
    grid: Grid, buffer: RowBuffer, first_row: int, known: int, blocks: Integers, numbers: Floats
) -> None:
    """Rewrite the buffer's last rows, so that they lead only to nodes.

    A next state from `known` on is a point: `numbers` has its real parts, and `blocks` the first
    state of its block. A point beyond the grid is moved to the end, and the distance is recorded.
    """
    edges = buffer.first_outcome[first_row : buffer.pairs + 1].astype(np.int64)
    old = slice(edges[0], edges[-1])
    next_state, probability = buffer.next_state[old].copy(), buffer.probability[old].copy()
    cells, fractions = blocks.copy(), np.empty(numbers.shape)
    for axis, column, fraction in zip(grid.axes, numbers, fractions, strict=True):
        _locate(axis.nodes, axis.stride, column, cells, fraction)
    room = len(next_state) << len(grid.axes)
    buffer.reserve(0, room - len(next_state))
    source = np.empty(room, np.int64)
    strides = np.array([axis.stride for axis in grid.axes])
    targets = buffer.next_state[old.start :], buffer.probability[old.start :], source
    edges -= old.start
    _share(edges, next_state, probability, known, cells, fractions, strides, *targets)

    source, new = source[: edges[-1]], slice(old.start, old.start + edges[-1])
    buffer.first_outcome[first_row : buffer.pairs + 1] = edges + old.start
    buffer.outcomes = int(new.stop)
    buffer.reward[new] = buffer.reward[old].take(source)
    if buffer.measure_names:
        buffer.measures[new] = buffer.measures[old].take(source, axis=0)
    for end in grid.ends:
        nodes = grid.axes[end.axis].nodes
        beyond = (numbers[end.axis] - nodes[end.node]) * (1 if end.is_upper else -1)
        is_beyond = beyond > ON_NODE * (nodes[-1] - nodes[0])
        if is_beyond.any():
            buffer.add_measures([name := overshoot_name(end)])
            distance = np.append(0.0, beyond * is_beyond)
            by_outcome = distance.take(next_state.astype(np.int64) + (1 - known), mode="clip")
            buffer.measures[new, buffer.measure_names.index(name)] = by_outcome.take(source)


@lean
def _locate(nodes: Floats, stride: int, numbers: Floats, cells: Integers, fraction: Floats) -> None:
    """Add each number's lower node to its cell, and write how far it is towards the next node."""
    last, low = len(nodes) - 1, 0
    for point in range(len(numbers)):
        number = min(max(numbers[point], nodes[0]), nodes[last])
        if not nodes[low] <= number <= nodes[low + 1]:
            low, count = 0, last
            while count > 1:  # A binary search, written so that it compiles without branches.
                half = count >> 1
                low += half * (nodes[np.uint64(low + half)] <= number)
                count -= half
        across = (number - nodes[low]) / (nodes[low + 1] - nodes[low])
        cells[point] += stride * (low + (across >= 1 - ON_NODE))
        fraction[point] = across if ON_NODE < across < 1 - ON_NODE else 0.0


@lean
def _share(
    edges: Integers,
    next_state: Indices,
    probability: Floats,
    known: int,
    cells: Integers,
    fractions: Floats,
    strides: Integers,
    new_state: Indices,
    new_probability: Floats,
    source: Integers,
) -> None:
    """Write the shared outcomes and the old outcome behind each, and update the rows' edges."""
    written = begin = np.uint64(0)
    one = np.uint64(1)
    for row in range(1, len(edges)):
        stop = np.uint64(edges[row])
        for outcome in range(begin, stop):
            first, point = written, np.int64(next_state[outcome]) - known
            new_state[first] = next_state[outcome] if point < 0 else cells[np.uint64(point)]
            new_probability[first], source[first] = probability[outcome], outcome
            written += one
            for axis in range(len(strides) if point >= 0 else 0):
                fraction = fractions[axis, np.uint64(point)]
                if fraction > 0:
                    for lower in range(first, written):
                        new_state[written] = new_state[lower] + strides[axis]
                        new_probability[written] = new_probability[lower] * fraction
                        new_probability[lower] *= 1 - fraction
                        source[written] = outcome
                        written += one
        begin, edges[row] = stop, written
