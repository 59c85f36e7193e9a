"""Solving a known model."""

from typing import TYPE_CHECKING, Any, overload

from bellmark.api.inputs.kinds.pomdp import model_of
from bellmark.api.inputs.problem import resolve_problem
from bellmark.core.constraint import Limits, constraints_for
from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_number
from bellmark.core.mdp import MDP
from bellmark.core.pomdp import POMDP
from bellmark.core.results.solution import Solution
from bellmark.exact.solve import solve_mdp
from bellmark.models.options import FinalReward, with_final_reward

if TYPE_CHECKING:
    from bellmark.pomdp.solution import POMDPSolution


@overload
def solve(
    mdp: POMDP,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    final_reward: FinalReward | None = None,
    tolerance: float | None = None,
    seconds: float | None = None,
) -> "POMDPSolution": ...
@overload
def solve(
    mdp: Any,
    *,
    discount: float | None = ...,
    horizon: int | None = ...,
    average: bool = ...,
    final_reward: FinalReward | None = ...,
    at_most: Limits = ...,
    at_least: Limits = ...,
    deterministic: bool = ...,
    tolerance: float | None = ...,
    method: str = ...,
    record_values: bool = ...,
) -> Solution: ...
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
    seconds: float | None = None,
    method: str = "auto",
    record_values: bool = False,
) -> "Solution | POMDPSolution":
    """Find an optimal policy and its values, with a proved bound on their error.

    An objective given by `discount`, `horizon` or `average` replaces the model's own entirely.

    Args:
        mdp: An `MDP`, a `POMDP`, a Gymnasium environment that has a transition table, or the name
            of a file, a built-in problem or such an environment.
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
            for float64 to prove it. For a `POMDP` it is the gap between the bounds, and
            the default is 0.001.
        seconds: For a `POMDP`, the most time to search, by default 10. Compiling is not counted.
        method: Leave on "auto", unless comparing methods such as "value-iteration" and
            "policy-iteration".
        record_values: Keep each iteration's values in `history`.

    Returns:
        A `Solution`. If float64 cannot prove the tolerance, it has the best bound that was proved,
        `converged` is false, and a `ConvergenceWarning` is issued. Under limits it is a
        `ConstrainedSolution`, which also has `measures` and `prices`. For a `POMDP` it is a
        `POMDPSolution`, with the bounds `lower` and `upper`, which hold even if time ran out.
    """
    # Resolving a problem would add a tenth to the time of the smallest solves.
    model = mdp if isinstance(mdp, MDP) else model_of(resolve_problem(mdp))
    if tolerance is not None:
        tolerance = checked_number("tolerance", tolerance, above=0)
    if isinstance(model, POMDP):
        from bellmark.pomdp.solution import ending_with, objective_for, solve_pomdp

        if at_most or at_least:
            raise BellmarkError(
                "A partially observed model takes no limits on measures. Put a price on the "
                "measure in the rewards instead."
            )
        if deterministic or method != "auto" or record_values:
            raise BellmarkError(
                "A partially observed model has one method. Leave out deterministic, method and "
                "record_values."
            )
        objective = objective_for(model, discount, horizon, average)
        model = ending_with(model, final_reward, objective)
        return solve_pomdp(model, objective, tolerance, seconds)
    if seconds is not None:
        raise BellmarkError(
            "seconds= (--seconds) is for a partially observed model. An MDP is solved to its "
            "tolerance, so leave it out."
        )
    objective = model.objective_for(discount, horizon, average)
    model = with_final_reward(model, final_reward, objective)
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
