"""Advantages under fixed-point values, whose differences float64 could not hold."""

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.rows import Rows
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.linalg.fixed_point import FixedPoint, difference
from bellmark.jit.decorators import lean


def fixed_point_advantages(
    graph: Graph, errors: Floats, values: FixedPoint, pairs: Indices
) -> tuple[Floats, Floats]:
    """Return the advantages of these pairs, and a bound on their rounding errors."""
    advantages, slack = np.empty((2, len(pairs)))
    _fill_advantages(graph.rows, errors, graph.owner, values, pairs, advantages, slack)
    return advantages, slack


@lean
def _fill_advantages(
    rows: Rows,
    errors: Floats,
    owner: Indices,
    values: FixedPoint,
    pairs: Indices,
    advantages: Floats,
    slack: Floats,
) -> None:
    for index, pair in enumerate(pairs):
        total = rows.reward[pair]
        size = abs(total) + errors[pair]
        for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
            change = difference(values, int(rows.next_state[outcome]), int(owner[pair]))
            total += rows.probability[outcome] * change
            size += rows.probability[outcome] * abs(change)
        # As in `advantages`, with two more ulps for the differences and one for the comparison.
        terms = int(rows.first_outcome[pair + 1] - rows.first_outcome[pair])
        advantages[index], slack[index] = total, (2 * terms + 7) * EPSILON * size
