"""The measures of a solution's policy, or of another policy in the same model."""

from typing import Any

from bellmark.core.results.valuation import Valuation
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.evaluation.measures import PolicyMeasures


def measures_of(result: Valuation, policy: Any) -> PolicyMeasures:
    """Return the measures of a policy, in the model and under the objective of a result."""
    bound = BoundPolicy(result.mdp, policy, result.objective.horizon)
    return PolicyMeasures(bound, result.objective)
