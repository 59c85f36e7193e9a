"""The state distribution of a continuous-time model at a given time."""

import math

import numpy as np
from scipy import sparse, special

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.chains.induced_chain import chain_of
from bellmark.models.uniformisation import tick_rate

_MAX_DENSE_STATES = 2000
_MAX_WORK = 2e10  # in multiplications of a sparse product
_CALL_WORK = 5000  # the overhead of one product
_DENSE_SPEED = 30  # how much quicker a dense multiplication is


def distribution_at(mdp: MDP, choices: SparsePolicy, start: Floats, time: float) -> Floats:
    """Return the distribution after `time`. A state with no choice stays as it is.

    It is the mean over a Poisson number of ticks. Nothing is subtracted, so the probabilities of
    rare events keep their accuracy beside fast ones.
    """
    rows, count = chain_of(mdp, choices).rows, len(start)
    first = rows.first_outcome[rows.first_pair].astype(np.int64)
    tick = sparse.csr_array((rows.probability, rows.next_state, first), (count, count), copy=True)
    tick = tick + sparse.diags_array((first[1:] == first[:-1]).astype(float))
    ticks = tick_rate(mdp) * time
    halvings = max(math.frexp(ticks)[1], 0)
    work = ticks * (tick.nnz + _CALL_WORK)
    if count <= _MAX_DENSE_STATES and (halvings + 20) * count**3 < _DENSE_SPEED * work:
        matrix = _poisson_mean(tick, np.eye(count), math.ldexp(ticks, -halvings))
        for _ in range(halvings):
            matrix = matrix @ matrix
            matrix /= matrix.sum(axis=1, keepdims=True)
        return start @ matrix
    if work > _MAX_WORK:
        raise BellmarkError(
            f"The fastest state would have {ticks:.2g} events in that time, too many to follow "
            f"in {count:,} states. Ask for an earlier time, or use long_run_shares() or sample()."
        )
    return _poisson_mean(tick.T.tocsr(), start, ticks)


def _poisson_mean(matrix: sparse.csr_array, operand: Floats, mean: float) -> Floats:
    """Return the mean of `matrix ** n @ operand`, for a Poisson n."""
    counts = np.arange(math.ceil(mean + 9 * math.sqrt(mean) + 20))
    weights = np.exp(special.xlogy(counts, mean) - mean - special.gammaln(counts + 1))
    total = np.zeros(operand.shape)
    for weight in weights / weights.sum():
        total += weight * operand
        operand = matrix @ operand
    return total
