"""A policy in the two-stage form of a model with post-decision states."""

from dataclasses import replace

import numpy as np

from bellmark.core.mdp import MDP
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.two_stage import TwoStageMDP, two_stage
from bellmark.exact.bellman.advantages import reward_errors
from bellmark.exact.chains.induced_chain import chain_of, exact_chain_of, restricted


def two_stage_policy(
    mdp: PostDecisionMDP, choices: SparsePolicy
) -> tuple[TwoStageMDP, SparsePolicy]:
    """Return the two-stage form of the part of the model that a policy uses, and the policy."""
    used, _ = restricted(mdp, choices)
    model, ones = two_stage(used, reward_errors(used)), np.ones(len(used.shared.after.reward))
    pairs, weights = np.arange(len(model.pair_action)), np.append(choices.weights, ones)
    return model, SparsePolicy.of(np.diff(model.first_pair), pairs, weights)


def two_stage_chain(
    mdp: PostDecisionMDP, choices: SparsePolicy, exact: bool = False
) -> TwoStageMDP:
    """Return the chain of `chain_of`, or of `exact_chain_of`, with each step taking two."""
    model, extended = two_stage_policy(mdp, choices)
    firsts = model.first_pair[:-1][~model.is_terminal]
    if len(firsts) == len(extended.pairs):
        return model
    mixed = (exact_chain_of if exact else chain_of)(as_plain(model, 0.0), extended)
    errors = reward_errors(mixed) + np.maximum.reduceat(model.pair_errors, firsts)
    return replace(
        model,
        rows=mixed.rows,
        pair_action=mixed.pair_action,
        reward_error=float(errors.max()),
        pair_errors=errors,
    )


def as_plain(model: TwoStageMDP, reward_error: float) -> MDP:
    """Return the model with one bound for all its rewards, so that its pairs may be changed."""
    return MDP(
        states=model.states,
        actions=model.actions,
        rows=model.rows,
        pair_action=model.pair_action,
        reward_error=reward_error,
        minimize=model.minimize,
    )
