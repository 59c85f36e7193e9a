"""The expected visits to each state of a Markov chain before it leaves a set: x = source + x P."""

import numpy as np
from scipy import sparse

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.system.interrupts import interruptibly
from bellmark.exact.linalg.chain_system import ChainSystem


def expected_visits(
    moves: sparse.csr_array, leak: Floats, source: Floats, accuracy: float = 1e-11
) -> Floats:
    """Return the mean number of steps spent in each state. The arguments are `ChainSystem`'s."""
    with np.errstate(all="ignore"):
        visits = interruptibly(lambda: ChainSystem(moves, leak).visits(source, accuracy), moves.nnz)
    if not np.isfinite(visits).all():
        raise BellmarkError(
            "Under this policy some states are left so rarely that their exit probabilities and "
            "times cannot be computed in float64. Give a horizon, to limit the number of steps."
        )
    return visits
