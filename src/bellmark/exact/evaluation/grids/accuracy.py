"""The accuracy of a solution or an evaluation on a grid. It is estimated on first use."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from bellmark.core.arrays import Floats
from bellmark.core.mdp import MDP, stage_models
from bellmark.core.results.grid_accuracy import GridAccuracy, GridEnd
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.exact.chains.bound_policy import BoundPolicy, TablesByTime
from bellmark.exact.evaluation.regret import start_of
from bellmark.exact.evaluation.values import evaluate_within
from bellmark.exact.solve import solve_within

if TYPE_CHECKING:
    from bellmark.exact.evaluation.grids.ends import EndCheck


def with_grid_accuracy(solution: Solution) -> Solution:
    """Add the estimate to a solution on a grid, or refuse it if the grid is too narrow."""
    if solution.mdp.grid is None:
        return solution
    accuracy = GridEstimate(solution, solution.tolerance)
    accuracy.refuse_if_too_narrow(solution.error_bound)
    return replace(solution, grid_accuracy=accuracy)


@dataclass(eq=False, repr=False)
class GridEstimate(GridAccuracy):
    valuation: Valuation
    tolerance: float
    policy: BoundPolicy | None = None  # None if the valuation is a solution

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        from bellmark.exact.evaluation.grids.coarsening import interpolation_error

        between = interpolation_error(self.valuation.mdp, self.valuation.values, self._values_in)
        return between + sum(end.cost for end in self.ends)

    @property
    def ends(self) -> tuple[GridEnd, ...]:  # type: ignore[override]
        return tuple(self._end_check.ends.values())

    def refuse_if_too_narrow(self, error_bound: float) -> None:
        if any(model.overshoots for model in stage_models(self.valuation.mdp)):
            self._end_check.refuse_if_too_narrow(error_bound)

    @cached_property
    def _end_check(self) -> "EndCheck":
        from bellmark.exact.evaluation.grids.ends import EndCheck

        valuation, policy = self.valuation, self.policy
        if policy is None:
            assert isinstance(valuation, Solution)
            policy = BoundPolicy(valuation.mdp, valuation.policy, valuation.objective.horizon)
        return EndCheck(valuation, policy, start_of(valuation.mdp), is_optimal=self.policy is None)

    def _values_in(self, coarse: MDP) -> Floats:
        objective = self.valuation.objective
        if self.policy is None:
            return solve_within(coarse, objective, self.tolerance).values
        choices = self.policy.choices
        same = choices() if self.policy.is_stationary else TablesByTime(choices)
        policy = BoundPolicy(coarse, same, objective.horizon)
        return evaluate_within(policy, objective, self.tolerance)[0].values
