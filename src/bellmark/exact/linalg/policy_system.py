"""The linear system of one policy: x = rhs + discount * P x."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.graphs.ordering import downstream_order
from bellmark.exact.linalg.krylov import Krylov
from bellmark.exact.linalg.sparse_elimination import without_diagonal
from bellmark.jit.decorators import is_interpreting, lean

if TYPE_CHECKING:
    from scipy import sparse

    from bellmark.exact.linalg.chain_system import ChainSystem

_TRIAL_ITERATIONS = 8
_MIN_PATIENCE, _MAX_PATIENCE = 100, 400  # iterations in which BiCGSTAB must gain a digit
_MAX_REDUCTION = 1e-14


class LinearSolver:
    """Solves the systems of successive policies of one model, and remembers which method worked.

    It tries BiCGSTAB with the states as numbered, then in the policy's approximate topological
    order, and only if both fail a `ChainSystem`, which takes longer to set up.

    A terminal state counts as a self-loop. Without a discount that would be singular, so its
    solution is then its right-hand side, and the policy must be proper.
    """

    def __init__(self, rows: Rows, discount: float) -> None:
        self.rows = rows
        self.discount = discount
        self.iterations = 0  # of the last solve
        self._reorders: bool | None = None  # None until the numbering has proved slow
        self._bicgstab_failed = False
        self._chain: tuple[Indices, ChainSystem] | None = None  # the last policy's, after that

    def with_discount(self, discount: float) -> "LinearSolver":
        """Return a solver for a higher discount, which skips a method that has failed."""
        solver = LinearSolver(self.rows, discount)
        solver._bicgstab_failed = self._bicgstab_failed
        return solver

    @cached_property
    def _krylov(self) -> Krylov:
        return Krylov(self.rows, self.discount)

    def solve(self, pairs: Indices, rhs: Floats, target: float) -> Floats:
        """Return x with residuals aimed at `target`, or zeros if the system is singular."""
        try:
            if is_dense_size(self.rows):
                return self._solve_densely(pairs, rhs)
            if not self._bicgstab_failed and self._iterate(pairs, rhs, target):
                return self._krylov.solution()
            self._bicgstab_failed = True
            return self._solve_slow_chain(pairs, rhs, target)
        except np.linalg.LinAlgError:
            return np.zeros(len(pairs))

    def _iterate(self, pairs: Indices, rhs: Floats, target: float) -> bool:
        """Run BiCGSTAB, and return whether it came close enough for the caller to refine."""
        numbered = np.arange(len(pairs), dtype=np.uint32)
        order = downstream_order(self.rows, pairs) if self._reorders else numbered
        self._krylov.start(pairs, order, rhs)
        reduction = min(max(target / (self._krylov.scale or 1.0), _MAX_REDUCTION), 0.5)
        if self._reorders is None and not self._krylov.run(reduction, _TRIAL_ITERATIONS):
            reordered = Krylov(self.rows, self.discount)
            reordered.start(pairs, downstream_order(self.rows, pairs), rhs)
            reordered.run(reduction, _TRIAL_ITERATIONS)
            # Ordering each policy anew costs several iterations, so it must be clearly better.
            is_fast = reordered.error <= reduction and reordered.iterations <= _TRIAL_ITERATIONS / 2
            self._reorders = is_fast or reordered.error <= self._krylov.error / 100
            if self._reorders:
                self._krylov = reordered
        # A random walk on a grid takes iterations in proportion to the grid's side.
        patience = min(max(math.isqrt(len(pairs)), _MIN_PATIENCE), _MAX_PATIENCE)
        before, limit = 1.0, patience
        while not (done := self._krylov.run(reduction, limit)) and self._krylov.error < before / 10:
            before, limit = self._krylov.error, limit + patience
        self.iterations = self._krylov.iterations
        return done or self._krylov.error < 0.01

    def _solve_densely(self, pairs: Indices, rhs: Floats) -> Floats:
        matrix = np.zeros((len(pairs), len(pairs)))
        fill_dense(self.rows, pairs, self.discount, matrix)
        return np.linalg.solve(matrix, rhs).astype(np.float64, copy=False)

    def _solve_slow_chain(self, pairs: Indices, rhs: Floats, target: float) -> Floats:
        from bellmark.exact.linalg.chain_system import ChainSystem

        with np.errstate(all="ignore"):
            if self._chain is None or not np.array_equal(pairs, self._chain[0]):
                leak = np.where(pairs == NO_PAIR, (1 - self.discount) or 1.0, 1 - self.discount)
                moves = self.discount * policy_moves(self.rows, pairs)
                self._chain = pairs.copy(), ChainSystem(moves, leak)
            reduction = min(max(target / (abs(rhs).max() or 1.0), _MAX_REDUCTION), 0.01)
            solution = self._chain[1].totals(rhs, reduction)
        return solution if np.isfinite(solution).all() else np.zeros(len(pairs))


def is_dense_size(rows: Rows) -> bool:
    """Return whether a dense factorisation is the fastest solver for a model of this size."""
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


def policy_moves(rows: Rows, pairs: Indices) -> "sparse.csr_array":
    """Return a policy's transition matrix without its diagonal."""
    return without_diagonal(policy_matrix(rows, pairs))


@lean
def fill_dense(rows: Rows, pairs: Indices, discount: float, matrix: Floats) -> None:
    """Write I - discount * P into a matrix of zeros."""
    for state, pair in enumerate(pairs):
        # Summing the off-diagonal entries avoids cancellation in 1 - P[state, state].
        diagonal = 1 - discount
        if pair != NO_PAIR:
            for outcome in range(rows.first_outcome[pair], rows.first_outcome[pair + 1]):
                if rows.next_state[outcome] != state:
                    matrix[state, rows.next_state[outcome]] -= discount * rows.probability[outcome]
                    diagonal += discount * rows.probability[outcome]
        matrix[state, state] = diagonal if diagonal > 0 else 1.0
