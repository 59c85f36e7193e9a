"""The visits of a Markov chain that mixes fast, by Gauss-Seidel sweeps.

An episode that ends is followed by another, so no probability is lost. That removes the slowest
part of the error, which would otherwise fall only as fast as episodes end.
"""

import math

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import Rows
from bellmark.jit.decorators import lean

_MAX_SWEEPS, _SWEEPS_PER_CHECK = 200, 5
_SPREADING_SWEEPS = 20  # Until the start has spread over the states, the change hardly falls.


def visits_by_sweeps(
    chain: Rows, start: Floats, discount: float, accuracy: float, guess: Floats | None = None
) -> Floats | None:
    """Return an episode's discounted visits, or None unless the sweeps converge quickly.

    A terminal state is visited once. If no episode ends, only the ratios within each recurrent
    class have a meaning. `accuracy` is the change in the last sweep, relative to all visits.
    """
    waiting, sources = np.zeros(len(start)), np.flatnonzero(start)
    visits = np.zeros(len(start)) if guess is None else guess.copy()
    ended, earlier = 1.0, math.inf
    if guess is not None:
        _sweep(chain, discount, guess, waiting, visits)
    for sweep in range(_MAX_SWEEPS):
        waiting[sources] += ended * start[sources]
        change, ended = _sweep(chain, discount, waiting, waiting, visits)
        if change <= accuracy:
            return visits / (ended or 1.0)
        if sweep % _SWEEPS_PER_CHECK == 0:
            checks_left = (_MAX_SWEEPS - sweep) / _SWEEPS_PER_CHECK
            expected = change * min(change / earlier, 1.0) ** checks_left
            if sweep >= _SPREADING_SWEEPS and expected > accuracy:
                break
            earlier = change
    return None


@lean
def _sweep(
    chain: Rows, discount: float, arrived: Floats, waiting: Floats, visits: Floats
) -> tuple[float, float]:
    """Visit each state in turn, and pass on what has arrived to wait at the next states.

    Return the relative change in the visits, and how many episodes ended.
    """
    change = total = ended = 0.0
    for state in range(np.uint32(len(visits))):
        mass = arrived[state]
        change, total = change + abs(mass - visits[state]), total + mass
        visits[state], waiting[state] = mass, 0.0
        begin = chain.first_outcome[chain.first_pair[state]]
        end = chain.first_outcome[chain.first_pair[np.uint32(state + 1)]]
        ended += mass if begin == end else (1 - discount) * mass
        for outcome in range(begin, end):
            waiting[chain.next_state[outcome]] += discount * mass * chain.probability[outcome]
    return change / total, ended
