"""Confidence intervals for a policy in a model that was estimated from a log."""

from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.results.resampling import Resampling
from bellmark.core.results.solution import Solution
from bellmark.exact.evaluation.resampling import resample_solution
from bellmark.exact.evaluation.result import ExactEvaluation, evaluate_exactly
from bellmark.exact.improvement.results import Improvement
from bellmark.store.policy_sources import policy_for


@explains_keywords
def resample(
    solution: MDP | Solution | ExactEvaluation | Improvement,
    policy: Any = None,
    *,
    resamples: int | None = None,
    seed: int = 0,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
) -> Resampling:
    """Bootstrap a `from_logs` model, to measure how far a policy and its values can be trusted.

    The policy is evaluated in models resampled from the log. A decision survives a resample if no
    other action is better there, with the rest of the policy unchanged.

    Args:
        solution: A model from `from_logs`, or what `solve`, `evaluate` or `improve` returns for it.
        policy: Any form that `evaluate` takes. By default the result's own.
        resamples: The number of resampled models: by default 1,000, or as few as 200 for the
            largest models.
        seed: The random seed.
        discount, horizon, average: As for `solve`. By default the result's or the model's own.
    """
    result = solution if isinstance(solution, Solution | ExactEvaluation | Improvement) else None
    mdp = solution if result is None else result.mdp
    if not (isinstance(mdp, MDP) and mdp.is_estimated):
        raise BellmarkError(
            "resample takes the result of solve(from_logs(...)), of evaluate or of improve, or a "
            "model from from_logs and a policy. For any other problem, use evaluate."
        )
    objective = Objective.given(discount, horizon, average)
    if policy is None and objective is None:
        if isinstance(result, Solution):
            return resample_solution(result, resamples, seed)
        if isinstance(result, ExactEvaluation):
            return result.resample(resamples, seed)
    if result is not None:
        objective = objective or result.objective
        if policy is None:
            policy = result.bound_policy.given if isinstance(result, ExactEvaluation) else result
    evaluation = evaluate_exactly(mdp, objective or mdp.objective_for(), policy_for(policy, mdp))
    if evaluation.resampling and (resamples, seed) == (None, 0):
        return evaluation.resampling
    return evaluation.resample(resamples, seed)
