"""Policy improvement that travels across a model in one pass.

Policy iteration sees a gain only one step ahead. Here the states are taken in order of distance
from the last improvements, and each is eliminated, as in Gaussian elimination, with the action that
gains most. The next state's choice therefore allows for every path through the earlier ones. Gains
outside a band of positions are taken to be zero, which can only understate a gain.
"""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.graphs.transition_graph import UNREACHED, Graph
from bellmark.jit.decorators import lean

_WIDEST_BAND = 32  # A wider model is also shorter, so that plain sweeps cross it.
_WORK_PER_CALL = 100_000_000  # Python handles Ctrl-C between calls.


class _Elimination(NamedTuple):
    """A state gains its constant, plus its weights times the gains of the states that follow it."""

    order: Indices
    position: Indices
    constant: Floats  # [positions]
    weights: Floats  # [band + 1, band]: of the latest positions, in a ring
    row: Floats  # [2 * band + 1]: a pair's weights on the positions around its state
    pairs: Indices
    residuals: Floats


def propagate(
    graph: Graph, discount: float, offset: float, values: Floats, improved: Bools
) -> tuple[Indices, Floats]:
    """Return a better policy and its Bellman residuals, with `offset` taken from each reward."""
    rows, states = graph.rows, len(values)
    order, steps = graph.backward_order(improved), graph.steps_to(improved, graph.every_pair())
    band = 2 * int(np.bincount(steps[steps < UNREACHED].astype(np.int64)).max())
    band = band if band <= _WIDEST_BAND else 2
    position = np.empty_like(order)
    position[order] = np.arange(states)
    memory = _Elimination(
        order,
        position,
        constant=np.empty(states),
        weights=np.zeros((band + 1, band)),
        row=np.empty(2 * band + 1),
        pairs=np.empty(states, np.uint32),
        residuals=np.empty(states),
    )
    step = _WORK_PER_CALL * states // (len(rows.next_state) + band**2 * len(rows.reward)) + 1
    for first in range(0, states, step):
        _eliminate(rows, discount, offset, values, memory, first, min(first + step, states))
    return memory.pairs, memory.residuals


@lean
def _eliminate(
    rows: Rows,
    discount: float,
    offset: float,
    values: Floats,
    memory: _Elimination,
    first: int,
    stop: int,
) -> None:
    row, weights, band = memory.row, memory.weights, memory.weights.shape[1]
    for here in range(first, stop):
        state, own, best = memory.order[here], here % (band + 1), -math.inf
        idle = (discount - 1) * values[state] - offset
        memory.pairs[state], memory.residuals[state], memory.constant[here] = NO_PAIR, idle, 0.0
        for ahead in range(band):
            weights[own, ahead] = 0.0
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            for place in range(len(row)):
                row[place] = 0.0
            residual, gain = rows.reward[pair] + idle, 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target, weight = rows.next_state[outcome], discount * rows.probability[outcome]
                residual += weight * (values[target] - values[state])
                distance = np.int64(memory.position[target]) - here
                if distance < -band:
                    gain += weight * memory.constant[here + distance]
                elif distance <= band:
                    row[band + distance] += weight
            for place in range(band):
                weight = row[place]
                if weight > 0:
                    gain += weight * memory.constant[here - band + place]
                    earlier = (here - band + place) % (band + 1)
                    for ahead in range(band):
                        row[place + 1 + ahead] += weight * weights[earlier, ahead]
            visits = 1 / max(1 - float(row[band]), 1 - discount)
            if (residual + gain) * visits > best:
                best = memory.constant[here] = (residual + gain) * visits
                memory.pairs[state], memory.residuals[state] = pair, residual
                for ahead in range(band):
                    weights[own, ahead] = row[band + 1 + ahead] * visits
