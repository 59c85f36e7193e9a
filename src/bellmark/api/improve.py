"""Improving on current practice, as far as a log supports it."""

from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.keywords import explains_keywords
from bellmark.core.learning.settings import checked_number
from bellmark.core.mdp import MDP
from bellmark.core.seeds import checked_seed
from bellmark.exact.improvement.results import Improvement
from bellmark.exact.improvement.solver import improve_policy
from bellmark.store.policy_sources import policy_for

DEFAULT_CONFIDENCE = 0.95


@explains_keywords
def improve(
    mdp: MDP,
    baseline: Any = None,
    confidence: float = DEFAULT_CONFIDENCE,
    seed: int = 0,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
) -> Improvement:
    """Keep to a baseline policy, except where a log shows that another action is better.

    Args:
        mdp: A model from `from_logs`.
        baseline: Current practice, in any form that `evaluate` takes. By default, each action as
            often as the log took it. A state in which it takes an action that the log lacks is
            left as it is.
        confidence: How sure it must be that the result is no worse than the baseline. It is also
            the level of the interval.
        seed: The random seed for resampling the log.
        discount, horizon, average: As for `solve`.

    Returns:
        An `Improvement`, with the `policy`, its `changes`, and the `improvement` that they should
        bring, with its `interval`.
    """
    if not (isinstance(mdp, MDP) and mdp.is_estimated):
        raise BellmarkError(
            "improve takes a model from from_logs, as in improve(from_logs('log.csv')). "
            "If the model is known, use solve. For a Dataset, use learn."
        )
    confidence = checked_number("confidence", confidence, at_least=0.5, below=1)
    objective = mdp.objective_for(discount, horizon, average)
    policy = None if baseline is None else policy_for(baseline, mdp, allow_unknown=True)
    return improve_policy(mdp, objective, policy, confidence, checked_seed(seed))
