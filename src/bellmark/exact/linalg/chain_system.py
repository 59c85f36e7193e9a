"""The linear system of a Markov chain that may mix slowly or end rarely."""

from typing import Any

import numpy as np
from scipy import sparse

from bellmark.core.arrays import Floats
from bellmark.exact.linalg.compensated import two_product, two_sum
from bellmark.exact.linalg.multilevel import Multilevel
from bellmark.exact.linalg.sparse_elimination import factorise
from bellmark.jit.decorators import compiled

_QUICK_WORK = 3e7
_WORK_PER_MOVE = 4000  # about what multilevel aggregation takes on a plane
_REDUCTION = 1e-9  # of the residual, in each step of refinement
_ACCEPTABLE = 1e-7  # if refinement stalls


class ChainSystem:
    """Finds expected totals and visits. The result is NaN if no method does.

    State elimination suits small chains, lines and planes. Elsewhere its fill-in is large, so it
    is used only if multilevel aggregation fails.

    Args:
        moves: The probability of moving to each other state. The diagonal is empty.
        leak: The probability of ending, which must be possible from every state. The self-loop
            probability is never computed, since it may round to 1.
    """

    def __init__(self, moves: sparse.csr_array, leak: Floats) -> None:
        self._leaving = moves.sum(axis=1) + leak
        self._jumps = sparse.diags_array(1 / self._leaving) @ moves
        self._leak = leak / self._leaving
        self._factors = factorise(self._jumps, self._leak, _QUICK_WORK + _WORK_PER_MOVE * moves.nnz)
        self._multilevel: Multilevel | None = None

    def totals(self, rewards: Floats, reduction: float) -> Floats:
        """Return the expected total from each state, with the residual reduced by this factor."""
        rhs = rewards / self._leaving
        if self._factors is None:
            self._multilevel = self._multilevel or Multilevel(self._jumps, self._leak)
            if self._is_final(totals := self._multilevel.solve(rhs, reduction)):
                return totals
        assert self._factors is not None
        return self._factors.solve(rhs)

    def visits(self, source: Floats, accuracy: float) -> Floats:
        """Return the expected steps in each state, given the probability of starting there.

        `accuracy` is the fraction of the source that may be left unaccounted for. It bounds the
        error in the probability of every way to end.
        """
        if self._factors is None and self._is_final(arrivals := self._refine(source, accuracy)):
            return np.asarray(arrivals / self._leaving)
        assert self._factors is not None
        return np.asarray(self._factors.solve_transposed(source) / self._leaving)

    def _is_final(self, iterate: Floats) -> bool:
        """If the iteration failed, factorise. Return whether there are still no factors."""
        if not np.isfinite(iterate).all():
            self._factors = factorise(self._jumps, self._leak)
        return self._factors is None

    def _refine(self, source: Floats, accuracy: float) -> Floats:
        """Find the expected arrivals in each state by iterative refinement."""
        multilevel, inflow = (
            Multilevel(self._jumps, self._leak, transposed=True),
            self._jumps.tocsc(),
        )
        arrivals, residual = np.zeros(len(source)), source.copy()
        error, previous = 1.0, np.inf
        while error > accuracy:
            correction = multilevel.solve(residual, max(accuracy / error / 100, _REDUCTION))
            if not (size := abs(correction).sum()) < previous / 2:
                break
            _add_net_inflow(
                inflow.indptr, inflow.indices, inflow.data, self._leak, correction, residual
            )
            arrivals += correction
            error, previous = abs(residual).sum() / source.sum(), size
        return np.maximum(arrivals, 0 if error <= max(accuracy, _ACCEPTABLE) else np.nan)


@compiled
def _add_net_inflow(
    first: Any, column: Any, weight: Floats, leak: Floats, arrivals: Floats, balance: Floats
) -> None:
    """Add each state's inflow minus its outflow, for these arrivals.

    Visits may outnumber exits by 1e15, so the products are exact and the sums compensated.
    """
    lost = np.zeros(len(balance))
    for state in range(len(balance)):
        flow, rest = two_product(leak[state], arrivals[state])
        balance[state], lost[state] = two_sum(balance[state], lost[state] - rest, -flow)
        for entry in range(first[state], first[state + 1]):
            origin = column[entry]
            flow, rest = two_product(weight[entry], arrivals[origin])
            balance[state], lost[state] = two_sum(balance[state], lost[state] + rest, flow)
            balance[origin], lost[origin] = two_sum(balance[origin], lost[origin] - rest, -flow)
    for state in range(len(balance)):
        balance[state] += lost[state]
