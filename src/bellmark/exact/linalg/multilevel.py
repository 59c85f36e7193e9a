"""Multilevel aggregation (Notay, 2010) for a Markov chain's linear system, x = rhs + P x.

Sweeps cannot remove an error that is nearly constant over a set of states that is seldom left. So
strongly linked states are merged, again and again, and the smaller chains supply that correction.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from bellmark.core.arrays import EPSILON, Floats, Integers
from bellmark.exact.linalg.sparse_elimination import SparseRows, factorise, without_diagonal
from bellmark.jit.decorators import lean

_COARSEST = 200  # states
_STRONG = 0.25  # A move is strong if it is this fraction as likely as the likeliest.
_CLOSED = 0.1  # A group is seldom left if fewer than this fraction of its moves leave it.
_WEIGHT_SWEEPS = 5
_SOURCE = 0.01  # relative to the first estimate of the visits. It keeps every weight positive.
_RESTART = 20
_MAX_RESTARTS = 25


class Multilevel:
    """Solves for the totals of a right-hand side, or if `transposed` for the visits from a source.

    Each row of `jumps` has no diagonal entry, and sums to 1 with its `leak`.
    """

    def __init__(
        self,
        jumps: sparse.csr_array,
        leak: Floats,
        *,
        transposed: bool = False,
        visits: Floats | None = None,  # a first estimate, up to a factor
    ) -> None:
        inflow = jumps.T.tocsr()
        self._matrix = inflow if transposed else jumps
        self._rows = SparseRows.of(self._matrix)
        self._exact: Callable[[Floats], Floats] | None = None
        if len(leak) <= _COARSEST:
            factors = factorise(jumps, leak)
            assert factors is not None
            self._exact = factors.solve_transposed if transposed else factors.solve
            return
        # Within a group, each state counts in proportion to an estimate of its visits.
        weights, inflow_rows = (
            np.ones(len(leak)) if visits is None else visits,
            SparseRows.of(inflow),
        )
        source = _SOURCE * weights
        for _ in range(_WEIGHT_SWEEPS):
            _sweep(inflow_rows, source, weights)
        flows, lost = sparse.diags_array(weights) @ jumps, weights * leak
        first_groups, flows, lost = _merge_pairs(flows, lost, weights)
        second_groups, flows, lost = _merge_pairs(flows, lost, weights @ first_groups)
        groups = first_groups @ second_groups
        exits = flows.sum(axis=1) + lost
        per_exit = sparse.diags_array(1 / exits)
        weighted = sparse.diags_array(weights) @ groups @ per_exit
        self._prolong, self._restrict = (weighted, groups.T) if transposed else (groups, weighted.T)
        self._coarse = Multilevel(
            per_exit @ flows, lost / exits, transposed=transposed, visits=exits
        )
        # Two coarse cycles (a W-cycle) converge faster, and are affordable if the chain shrinks.
        self._cycles_twice = 2.5 * (flows.nnz + 4 * len(exits)) < jumps.nnz + 4 * len(leak)

    def solve(self, rhs: Floats, reduction: float) -> Floats:
        """Reduce the residual by this factor, or return NaN if it stalls above a hundredth."""
        scale = abs(rhs).max() or 1.0
        rhs, solution, size = rhs / scale, np.zeros(len(rhs)), np.inf
        initial, residual = _norm(rhs), rhs
        for _ in range(_MAX_RESTARTS):
            # A correction for a set that is seldom left raises the residual at first, so
            # minimising the residual would reject it.
            solution += self._cycle(residual)
            target = max(reduction * initial, 4 * EPSILON * _norm(solution))
            solution += self._minimise(rhs - self._product(solution), target)
            residual = rhs - self._product(solution)
            previous, size = size, _norm(residual)
            if not 2 * target < size < previous / 2:
                break
        return solution * (scale if size <= max(2 * target, 0.01 * initial) else np.nan)

    def _minimise(self, residual: Floats, target: float) -> Floats:
        """Take steps of the generalised conjugate residual method."""
        directions, images = np.empty((2, _RESTART, len(residual)))
        solution = np.zeros(len(residual))
        for step in range(_RESTART):
            if not _norm(residual) > target:
                break
            direction = self._cycle(residual)
            image = self._product(direction)
            # On a busy machine `@` is far slower than `einsum`, as its threads wait for each other.
            overlaps = np.einsum("ij,j", images[:step], image)
            image -= np.einsum("i,ij", overlaps, images[:step])
            direction -= np.einsum("i,ij", overlaps, directions[:step])
            length = _norm(image)
            directions[step], images[step] = direction / length, image / length
            amount = np.einsum("i,i", images[step], residual)
            solution += amount * directions[step]
            residual -= amount * images[step]
        return solution

    def _product(self, vector: Floats) -> Floats:
        return np.asarray(vector - self._matrix @ vector)

    def _cycle(self, rhs: Floats) -> Floats:
        """Solve approximately: sweep, correct from the smaller chain, and sweep again."""
        if self._exact is not None:
            return self._exact(rhs)
        solution, coarse = np.zeros(len(rhs)), self._coarse
        _sweep(self._rows, rhs, solution)
        residual = self._restrict @ (rhs - self._product(solution))
        correction = coarse._cycle(residual)
        if self._cycles_twice and coarse._exact is None:
            correction += coarse._cycle(residual - coarse._product(correction))
        solution += self._prolong @ correction
        _sweep(self._rows, rhs, solution)
        return solution


def _norm(vector: Floats) -> float:
    return float(np.sqrt(np.einsum("i,i", vector, vector)))


def _merge_pairs(
    flows: sparse.csr_array, lost: Floats, visits: Floats
) -> tuple[sparse.csr_array, sparse.csr_array, Floats]:
    """Return the [states, groups] memberships, the flows between groups, and what each loses.

    A state that mostly ends at once needs no correction, and joins no group. A group that is
    seldom left stays as it is, so that the next level's sweeps can correct it as a whole.
    """
    moving = flows.sum(axis=1)
    is_closed = moving + lost < _CLOSED * visits
    group = np.where(is_closed, np.cumsum(is_closed) - 1, np.where(moving > lost, -1, -2))
    count = _pair_up(SparseRows.of(flows), group, int(is_closed.sum()))
    members = np.flatnonzero(group >= 0)
    shape = (len(lost), max(count, 1))
    groups = sparse.csr_array((np.ones(len(members)), (members, group[members])), shape)
    merged = without_diagonal(groups.T.tocsr() @ flows @ groups)
    return groups, merged, (lost + flows @ (group < 0)) @ groups + (count == 0)


@lean
def _pair_up(flows: SparseRows, group: Integers, count: int) -> int:
    """Pair each state of group -1 with a free strong successor, or else join its likeliest one."""
    for step in range(2 * len(group)):  # Joining waits for a second pass, to keep groups small.
        state = step % len(group)
        if group[state] != -1:
            continue
        likeliest = free = state
        most = most_free = 0.0
        for entry in range(flows.first[state], flows.first[state + 1]):
            target, flow = int(flows.column[entry]), flows.weight[entry]
            if flow > most:
                likeliest, most = target, flow
            if flow > most_free and group[target] == -1:
                free, most_free = target, flow
        if most_free >= _STRONG * most:
            group[state] = group[free] = count
            count += 1
        elif step >= len(group):
            group[state] = group[likeliest]
    return count


@lean
def _sweep(matrix: SparseRows, rhs: Floats, solution: Floats) -> None:
    """Do one Gauss-Seidel sweep up and one down."""
    for step in range(2 * len(rhs)):
        row = step if step < len(rhs) else 2 * len(rhs) - 1 - step
        total = rhs[row]
        for entry in range(np.uint64(matrix.first[row]), np.uint64(matrix.first[row + 1])):
            total += matrix.weight[entry] * solution[matrix.column[entry]]
        solution[row] = total
