"""Gauss-Seidel sweeps: backups in place, so that one pass can carry a value a long way."""

import math

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.jit import lean
from bellmark.core.rows import Rows


@lean
def sweep(rows: Rows, discount: float, charge: float, values: Floats, backward: bool) -> float:
    """Update every state in turn, and return the largest change.

    `charge` is taken from each reward. A pair's chance of staying put is solved for, not iterated.
    Terminal states keep their values, and without a discount a pair that only stays is ignored.
    """
    largest = 0.0
    count = len(values)
    for step in range(count):
        state = np.uint32(count - 1 - step if backward else step)
        best = -math.inf
        for pair in range(rows.first_pair[state], rows.first_pair[state + 1]):
            total = leaving = 0.0
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                target = rows.next_state[outcome]
                chance = rows.probability[outcome] if target != state else 0.0
                total += chance * values[target]
                leaving += chance
            share = 1 - discount + discount * leaving
            if share > 0:
                best = max(best, (rows.reward[pair] - charge + discount * total) / share)
        if best > -math.inf:
            largest = max(largest, abs(best - values[state]))
            values[state] = best
    return largest
