"""The alpha vectors in use, laid out so that a belief is scored against all of them at once."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers, Singles, offsets, spans
from bellmark.jit.decorators import lean, subroutine, vectorised
from bellmark.pomdp.beliefs import Belief, Beliefs, belief_at, dot
from bellmark.pomdp.controller import Controller


class AlphaVectors(NamedTuple):
    """For each block, a float32 matrix with a row for each state and a column for each vector.

    The matrix only chooses among a controller's nodes. Values come from the controller's own array.
    """

    first_column: Integers  # [blocks + 1]
    in_use: Integers  # [blocks]: a number of columns
    first_cell: Integers  # [blocks + 1]
    node: Integers  # [columns]
    first_value: Integers  # [columns]: in `values`
    values: Floats  # the controller's
    matrix: Singles  # Each vector less its block's baseline, to keep the digits that differ.
    baseline: Integers  # [blocks]: where a vector starts in `values`
    scores: Singles  # working memory


def alpha_vectors(controller: Controller, nodes: Integers, widths: Integers) -> AlphaVectors:
    """Lay out the vectors of some nodes, sorted by block, with this many columns for each block."""
    block, first_value = controller.block[nodes], controller.first_value[nodes]
    count, newest = np.bincount(block), np.maximum.reduceat(nodes, offsets(np.bincount(block))[:-1])
    sizes = controller.first_value[newest + 1] - controller.first_value[newest]
    first_column, first_cell = offsets(widths), offsets(widths * sizes)
    vectors = AlphaVectors(
        first_column=first_column,
        in_use=count,
        first_cell=first_cell,
        node=np.zeros(first_column[-1], np.int64),
        first_value=np.zeros(first_column[-1], np.int64),
        values=controller.values,
        matrix=np.zeros(first_cell[-1], np.float32),
        baseline=controller.first_value[newest],
        scores=np.empty(widths.max(), np.float32),
    )
    _put_all(vectors, block, columns_in_use(vectors), nodes, first_value)
    return vectors


def columns_in_use(vectors: AlphaVectors) -> Integers:
    return spans(vectors.first_column[:-1], vectors.in_use)


def best_vectors(vectors: AlphaVectors, beliefs: Beliefs) -> tuple[Integers, Floats]:
    """Return the best column for each belief, and its value there."""
    columns, values = np.empty(beliefs.size[0], np.int64), np.empty(beliefs.size[0])
    _best_vectors(vectors, beliefs, columns, values)
    return columns, values


@lean
def _best_vectors(vectors: AlphaVectors, beliefs: Beliefs, best: Integers, values: Floats) -> None:
    for index in range(len(best)):
        best[index], values[index] = best_vector(vectors, belief_at(beliefs, index))


@lean
def _put_all(
    vectors: AlphaVectors, block: Integers, column: Integers, node: Integers, first_value: Integers
) -> None:
    for index in range(len(node)):
        put(vectors, block[index], column[index], node[index], first_value[index])


@subroutine
def put(vectors: AlphaVectors, block: int, column: int, node: int, first_value: int) -> None:
    """Write a node's vector into a column of its block."""
    width = vectors.first_column[block + 1] - vectors.first_column[block]
    first = vectors.first_cell[block] + column - vectors.first_column[block]
    for position, cell in enumerate(range(first, vectors.first_cell[block + 1], width)):
        baseline = vectors.values[vectors.baseline[block] + position]
        vectors.matrix[cell] = vectors.values[first_value + position] - baseline
    vectors.node[column], vectors.first_value[column] = node, first_value


@subroutine
def best_vector(vectors: AlphaVectors, belief: Belief) -> tuple[int, float]:
    """Return the column of the best vector for a belief, and its value there."""
    first = vectors.first_column[belief.block]
    width, count = vectors.first_column[belief.block + 1] - first, vectors.in_use[belief.block]
    scores = vectors.scores[:count]
    _score(belief, vectors.matrix[vectors.first_cell[belief.block] :], width, scores)
    best, most = 0, scores[0]
    for column in range(1, count):
        if scores[column] > most:
            best, most = column, scores[column]
    return first + best, dot(belief, vectors.values, vectors.first_value[first + best])


@vectorised
def _score(belief: Belief, matrix: Singles, width: int, scores: Singles) -> None:
    """Multiply by the matrix, four rows at a time so as to write the scores less often."""
    position, weight, last = belief.position, belief.weight, len(belief.weight) - 1
    total = 0.0
    for entry in range(last + 1):
        total += weight[entry]
    for column in range(len(scores)):
        scores[column] = 0
    for a in range(0, last + 1, 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        row_a, row_b = matrix[position[a] * width :], matrix[position[b] * width :]
        row_c, row_d = matrix[position[c] * width :], matrix[position[d] * width :]
        share_a, share_b = np.float32(weight[a] / total), np.float32(weight[b] / total * (b > a))
        share_c = np.float32(weight[c] / total * (c > b))
        share_d = np.float32(weight[d] / total * (d > c))
        for column in range(len(scores)):
            scores[column] += (share_a * row_a[column] + share_b * row_b[column]) + (
                share_c * row_c[column] + share_d * row_d[column]
            )
