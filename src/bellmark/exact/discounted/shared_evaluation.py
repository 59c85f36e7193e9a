"""Discounted policy evaluation in the two-stage form, with the root of the discount per stage."""

from fractions import Fraction

import numpy as np

from bellmark.core.arrays import EPSILON
from bellmark.core.objective import Discounted
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.results.valuation import Valuation
from bellmark.core.two_stage import discount_per_stage
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.two_stage import as_plain, two_stage_policy
from bellmark.exact.discounted.evaluation import evaluate_discounted


def evaluate_shared(
    policy: BoundPolicy, objective: Discounted, tolerance: float
) -> tuple[Valuation, float]:
    """Return a policy's values and a bound on their error."""
    mdp, discount = policy.mdp, objective.discount
    assert isinstance(mdp, PostDecisionMDP)
    model, choices = two_stage_policy(mdp, policy.choices())
    root = discount_per_stage(discount)
    staged = BoundPolicy(as_plain(model, model.reward_error), choices)
    found, bound = evaluate_discounted(staged, Discounted(root), tolerance / 2)
    values = found.values[: model.own_states]
    # The rounded root's square is not quite the discount. The Bellman residuals are therefore that
    # difference times the expected next value, and MacQueen's bounds correct for them.
    gap = float(Fraction(discount) - Fraction(root) ** 2) / (1 - discount)
    low, high = float(values.min()), float(values.max())
    values = np.where(mdp.is_terminal, 0.0, values + gap * (low / 2 + high / 2))
    bound += abs(gap) * (high / 2 - low / 2 + bound) + 4 * EPSILON * max(-low, high)
    return Valuation(mdp=mdp, objective=objective, values=values), bound * (1 + 4 * EPSILON)
