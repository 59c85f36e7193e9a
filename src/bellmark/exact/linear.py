"""The linear system of one policy: x = rhs + discount * P x."""

from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.jit import is_interpreting, lean
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.krylov import bicgstab, factorise

if TYPE_CHECKING:
    from scipy import sparse

_KRYLOV_ROUND = 100


class LinearSolver:
    """Solves for one policy after another of the same model, and remembers what worked.

    A terminal state counts as a loop. Without a discount that would be singular, so there its
    solution is its right-hand side, and the policy must end from every state.
    """

    def __init__(self, rows: Rows, discount: float) -> None:
        self.rows = rows
        self.discount = discount
        self._direct = False
        self._work = np.empty((7, rows.state_count))
        self.iterations = 0

    def solve(self, pairs: Indices, rhs: Floats, target: float) -> Floats:
        """Return x with no residual above `target`, or as near as rounding allows."""
        if is_dense_size(self.rows):
            matrix = np.zeros((len(pairs), len(pairs)))
            _fill_dense(self.rows, pairs, self.discount, matrix)
            return np.linalg.solve(matrix, rhs).astype(np.float64, copy=False)
        if not self._direct:
            solution = np.empty(len(pairs))
            factor = factorise(self.rows, pairs, self.discount)
            left, used = bicgstab(factor, rhs, target, 5 * _KRYLOV_ROUND, solution, self._work)
            self.iterations += used
            if left <= target:
                return solution
            self._direct = True
        return self._solve_directly(pairs, rhs)

    def _solve_directly(self, pairs: Indices, rhs: Floats) -> Floats:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        diagonal = np.where(pairs == NO_PAIR, (1 - self.discount) or 1.0, 1.0)
        matrix = sparse.diags_array(diagonal) - self.discount * policy_matrix(self.rows, pairs)
        solution: Floats = splu(matrix.tocsc()).solve(rhs)
        return solution


def is_dense_size(rows: Rows) -> bool:
    """Say whether a dense factorisation is the quickest way to solve for this model's policies."""
    return rows.state_count <= (1000 if is_interpreting() else 40)


def pair_matrix(rows: Rows) -> "sparse.csr_array":
    """Return the [pairs, states] transition matrix."""
    from scipy import sparse

    shape = (len(rows.reward), rows.state_count)
    return sparse.csr_array((rows.probability, rows.next_state, rows.first_outcome), shape)


def policy_matrix(rows: Rows, pairs: Indices) -> "sparse.csr_array":
    """Return a policy's [states, states] transition matrix, with empty rows for terminal states."""
    from scipy import sparse

    acting = np.flatnonzero(pairs != NO_PAIR)
    shape = (len(pairs), len(rows.reward))
    chosen = sparse.csr_array((np.ones(len(acting)), (acting, pairs[acting])), shape)
    return chosen @ pair_matrix(rows)


@lean
def _fill_dense(rows: Rows, pairs: Indices, discount: float, matrix: Floats) -> None:
    for state, pair in enumerate(pairs):
        # Summing what leaves avoids the cancellation in 1 minus the chance of staying.
        diagonal = 1 - discount
        if pair != NO_PAIR:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                if rows.next_state[outcome] != state:
                    matrix[state, rows.next_state[outcome]] -= discount * rows.probability[outcome]
                    diagonal += discount * rows.probability[outcome]
        matrix[state, state] = diagonal if diagonal > 0 else 1.0
