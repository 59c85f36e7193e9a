"""How often a stationary policy visits each state, weighted as the objective weights rewards."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bellmark.core.arrays import Bools, Floats
from bellmark.core.objective import Objective
from bellmark.core.rows import Rows
from bellmark.exact.chains.long_run import LongRun, off_diagonal
from bellmark.exact.chains.visits import expected_visits

# Some states are reached and yet carry no weight: the transient ones under an average, and the
# recurrent ones under a total. Their visits are scaled by this, so that in a mixture of policies
# they keep their actions unless another policy gives them real weight.
_TRACE = 1e-100
_ACCURACY, _WARM_ACCURACY = 1e-14, 1e-10  # of the flow equations, relative to all visits
_MAX_CHECKS, _STEPS_PER_CHECK = 40, 5


class Visits(NamedTuple):
    weights: Floats  # [states]
    endless: Bools | None = None  # [states], for a total: those that are visited for ever


def visits_of(chain: Rows, start: Floats, objective: Objective, guess: Floats | None) -> Visits:
    """Return the occupation measure of a Markov chain, under an objective with no horizon.

    With a guess, such as the visits of a similar policy, it may be quicker and less accurate.
    """
    if objective.discount < 1:
        return Visits(_discounted_visits(chain, start, objective.discount, guess))
    long_run = LongRun(chain, start)
    passing = np.maximum(long_run.transient_visits, _TRACE * long_run.transient)
    if objective.average:
        return Visits(np.maximum(long_run.shares(), _TRACE * (long_run.recurrent + passing)))
    return Visits(passing + _TRACE**2 * long_run.recurrent, long_run.recurrent)


def _discounted_visits(chain: Rows, start: Floats, discount: float, guess: Floats | None) -> Floats:
    if (visits := _by_power_iteration(chain, start, discount, guess)) is not None:
        return visits
    return expected_visits(discount * off_diagonal(chain), np.full(len(start), 1 - discount), start)


def _by_power_iteration(
    chain: Rows, start: Floats, discount: float, guess: Floats | None
) -> Floats | None:
    """Iterate the flow equations, which is quick if the chain mixes fast. If not, return None."""
    edges = chain.first_outcome[chain.first_pair]
    moves = discount * chain.probability, chain.next_state, edges
    inflow = sparse.csc_array(moves, (len(start), len(start)))
    # With a terminal state as a self-loop the total is known, which removes the slowest error.
    ends, sources = np.flatnonzero(edges[1:] == edges[:-1]), np.flatnonzero(start)
    visits: Floats = start / (1 - discount) if guess is None else guess
    target, earlier = (_ACCURACY if guess is None else _WARM_ACCURACY) / (1 - discount), math.inf
    for checks_left in reversed(range(_MAX_CHECKS)):
        for _ in range(_STEPS_PER_CHECK):
            before, visits = visits, inflow @ visits
            visits[ends] += discount * before[ends]
            visits[sources] += start[sources]
        if (residual := float(abs(visits - before).sum())) <= target:
            return visits
        if residual * min(residual / earlier, 1.0) ** checks_left > target:
            break
        earlier = residual
    return None
