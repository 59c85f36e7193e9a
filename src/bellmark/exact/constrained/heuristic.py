"""Heuristic pricing: finding most columns of a large problem without solving it each time.

A step or two of modified policy iteration, from the values at the last prices, gives a policy that
is nearly the best. That proves nothing, so the exact search has the last word.
"""

import math
from contextlib import suppress

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.outcomes import expectations
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.bellman.advantages import with_rewards
from bellmark.exact.bellman.backup import Backup
from bellmark.exact.constrained.columns import Column, ColumnGeneration
from bellmark.exact.constrained.problem import ConstrainedProblem
from bellmark.exact.linalg.partial_evaluation import PartialEvaluation

_COLUMNS_PER_CONSTRAINT = 25
_MAX_IMPROVEMENTS = 5  # If the policy has not settled by then, the exact solver is quicker.
_SETTLED = 0.05  # the share of the states whose action may still change
_REDUCTION, _SLOWEST_RATE = 0.05, 0.85  # of a partial evaluation


def seeded_search(problem: ConstrainedProblem, tolerance: float) -> ColumnGeneration:
    """Return a search that, where it pays, already has columns near the optimum."""
    search = ColumnGeneration(problem)
    free = search.add(np.eye(len(problem.units))[0], tolerance / 2)
    is_suited = not (problem.objective.horizon or isinstance(problem.mdp, PostDecisionMDP))
    if not (problem.is_large and is_suited) or (free.totals[1:] >= problem.floors).all():
        return search
    rough = _HeuristicSearch(problem, free)
    with suppress(BellmarkError):  # The exact search goes on from whatever was found.
        rough.optimise(problem.floors, 0.7 * tolerance)
        search.add(rough.guide.weights, tolerance / 4)
    search.columns += [it._replace(bound=math.inf) for it in rough.columns[1:]]
    return search


class _HeuristicSearch(ColumnGeneration):
    """It takes each policy that it finds to be the best, so none of its bounds is a proof."""

    def __init__(self, problem: ConstrainedProblem, first: Column) -> None:
        super().__init__(problem, known=[first])
        mdp, discount = problem.mdp, problem.objective.discount
        self._values, self._visits = np.zeros(len(mdp.states)), np.ones(len(mdp.states))
        self._evaluation = PartialEvaluation(mdp.rows, discount)
        self._acting = np.flatnonzero(~mdp.is_terminal)
        self._ending = expectations(mdp, mdp.is_terminal.astype(float))  # [pairs]

    def add(self, weights: Floats, tolerance: float) -> Column:
        problem = self.problem
        if len(self.columns) > _COLUMNS_PER_CONSTRAINT * len(problem.floors):
            raise BellmarkError("The prices do not settle.")
        pairs = self._improved(problem.weighted_rewards(weights / (weights @ problem.units)))
        self._visits, totals = problem.occupancy(SparsePolicy.from_pairs(pairs))
        if not np.isfinite(totals).all():
            raise BellmarkError("The policy never ends.")
        self.columns.append(column := Column(pairs, totals, weights, float(weights @ totals)))
        return column

    def _improved(self, rewards: Floats) -> Indices:
        problem, values = self.problem, self._values
        backup = Backup(with_rewards(problem.mdp.rows, rewards), problem.objective.discount)
        backup(values)
        for _ in range(_MAX_IMPROVEMENTS):
            residuals = backup.backed_up - values
            self._shift(backup.pairs, residuals)
            if (span := float(np.ptp(residuals))) > 0:
                values += self._evaluation.correction(
                    backup.pairs, residuals, span, _REDUCTION, _SLOWEST_RATE
                )
            if backup(values).switches <= _SETTLED * len(values):
                return backup.pairs
        raise BellmarkError("The policy does not settle.")

    def _shift(self, pairs: Indices, residuals: Floats) -> None:
        """Add the constant to the values that makes the mean residual 0, and update the residuals.

        Where episodes end, a partial evaluation is slow to remove that part of the error.
        """
        acting, discount = self._acting, self.problem.objective.discount
        visits, ending = self._visits[acting], self._ending[pairs[acting]]
        if self.problem.objective.average or not (visits * ending).any():
            return
        leak = 1 - discount + discount * ending
        shift = np.average(residuals[acting], weights=visits) / np.average(leak, weights=visits)
        self._values[acting] += shift
        residuals[acting] -= shift * leak
