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
_ACCURACY = 1e-12
_MAX_STEPS, _TRIAL_STEPS = 200, 10


class Visits(NamedTuple):
    weights: Floats  # [states]
    endless: Bools | None = None  # [states], for a total: those that are visited for ever


def visits_of(chain: Rows, start: Floats, objective: Objective) -> Visits:
    """Return the occupation measure of a Markov chain, under an objective with no horizon."""
    if objective.discount < 1:
        return Visits(_discounted_visits(chain, start, objective.discount))
    long_run = LongRun(chain, start)
    passing = np.maximum(long_run.transient_visits, _TRACE * long_run.transient)
    if objective.average:
        return Visits(np.maximum(long_run.shares(), _TRACE * (long_run.recurrent + passing)))
    return Visits(passing + _TRACE**2 * long_run.recurrent, long_run.recurrent)


def _discounted_visits(chain: Rows, start: Floats, discount: float) -> Floats:
    if (visits := _by_power_iteration(chain, start, discount)) is not None:
        return visits
    return expected_visits(discount * off_diagonal(chain), np.full(len(start), 1 - discount), start)


def _by_power_iteration(chain: Rows, start: Floats, discount: float) -> Floats | None:
    """Sum the state distributions until they settle. Return None if that would take long."""
    edges = chain.first_outcome[chain.first_pair]
    inflow = sparse.csc_array((chain.probability, chain.next_state, edges), (len(start),) * 2)
    now, visits, weight, earlier = start, np.zeros(len(start)), 1.0, math.inf
    for step in range(1, _MAX_STEPS):
        visits += weight * now
        weight *= discount
        before, now = now, inflow @ now
        # No later step changes the distribution by more than this one did.
        error = weight * float(abs(now - before).sum()) / (1 - discount)
        if error <= _ACCURACY:
            return np.asarray(visits + weight / (1 - discount) * now)
        if step % _TRIAL_STEPS == 0:
            if error * (error / earlier) ** ((_MAX_STEPS - step) / _TRIAL_STEPS) > _ACCURACY:
                break
            earlier = error
    return None
