"""Solving a known model."""

from typing import Any

from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.constraint import Limits, constraints_for
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_number
from bellmark.core.mdp import MDP
from bellmark.core.results.solution import Solution
from bellmark.exact.solve import solve_mdp
from bellmark.models.options import FinalReward, with_final_reward


@explains_keywords
def solve(
    mdp: Any,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    final_reward: FinalReward | None = None,
    at_most: Limits = None,
    at_least: Limits = None,
    deterministic: bool = False,
    tolerance: float | None = None,
    method: str = "auto",
    record_values: bool = False,
) -> Solution:
    """Find an optimal policy and its values, with a proved bound on their error.

    An objective given by `discount`, `horizon` or `average` replaces the model's own entirely.

    Args:
        mdp: An `MDP`, a Gymnasium environment that has a transition table, or the name of a file,
            a built-in problem or such an environment.
        discount: The discount factor (gamma): below 1 for a discounted sum, or 1 for the total.
        horizon: The number of steps, for a finite-horizon problem.
        average: Optimise the long-run average reward per step.
        final_reward: The terminal reward of each state at the horizon, in place of the model's
            own: a function of the state, a mapping or an array.
        at_most, at_least: Limits on the model's measures, such as `{"lost": 0.25}`. Each measure is
            added up from the start as the objective adds rewards.
        deterministic: Under limits, take one action in every state, even if mixing is better.
        tolerance: The largest error allowed in any value, and the most the policy may lose. The
            default is 1e-6: less if the rewards are small, and more if the values are too large
            for float64 to prove it.
        method: Leave on "auto", unless comparing methods such as "value-iteration" and
            "policy-iteration".
        record_values: Keep each iteration's values in `history`.

    Returns:
        A `Solution`. If float64 cannot prove the tolerance, it has the best bound that was proved,
        `converged` is false, and a `ConvergenceWarning` is issued. Under limits it is a
        `ConstrainedSolution`, which also has `measures` and `prices`.
    """
    # Resolving a problem would add a tenth to the time of the smallest solves.
    model = mdp if isinstance(mdp, MDP) else resolve_problem(mdp).to_mdp()
    objective = model.objective_for(discount, horizon, average)
    model = with_final_reward(model, final_reward, objective)
    if tolerance is not None:
        tolerance = checked_number("tolerance", tolerance, above=0)
    if (at_most, at_least) != (None, None) and (
        limits := constraints_for(model, at_most, at_least)
    ):
        from bellmark.exact.constrained.solver import solve_constrained

        if record_values:
            raise BellmarkError(
                "Under limits there are no values to record. Leave out record_values."
            )
        return solve_constrained(model, objective, limits, tolerance, method, bool(deterministic))
    solution = solve_mdp(model, objective, tolerance, method, record_values)
    if model.grid is not None:
        from bellmark.exact.evaluation.grids.accuracy import with_grid_accuracy

        return with_grid_accuracy(solution)
    if not model.is_estimated:
        return solution
    from bellmark.exact.evaluation.resampling import with_resampler

    return with_resampler(solution)
