"""Transferring a policy from one model to a variant of it, whose states and actions may differ."""

from contextlib import suppress

import numpy as np

from bellmark.core.arrays import Bools, Indices, owners
from bellmark.core.errors import BellmarkError
from bellmark.core.grid_actions import action_kinds, nearest_legal
from bellmark.core.labels import Label, Labels
from bellmark.core.mdp import MDP
from bellmark.core.results.solution import Solution
from bellmark.core.rows import NO_PAIR
from bellmark.core.table_policy import NO_ACTION, GridPolicy, TablePolicy
from bellmark.exact.chains.bound_policy import TablesByTime
from bellmark.exact.evaluation.regret import regrets_of_pairs
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.models.policies.forms import action_indices


def at_time(solution: Solution, time: int) -> Solution:
    """Return a solution's decisions and values at one time."""
    return solution.at(time) if isinstance(solution, HorizonSolution) else solution


def on_nodes(policy: TablePolicy, mdp: MDP) -> TablePolicy:
    """Return what a policy from one grid does at the nodes of another: nothing beyond its ends.

    A real action between two of a node's actions becomes the nearer. Other policies are unchanged.
    """
    if not isinstance(policy, GridPolicy) or mdp.grid is None:
        return policy
    if policy.states == mdp.states and policy.actions == mdp.actions:
        return policy
    numbers, choices = action_kinds(mdp).numbers, np.full(len(mdp.states), NO_ACTION)
    positions: dict[Label, int] = {}
    for index in np.flatnonzero(~mdp.is_terminal).tolist():
        action = None
        with suppress(BellmarkError):  # Its grid does not reach this state.
            action = policy(mdp.states[index])
        if numbers is not None:
            legal = numbers[mdp.pair_action[slice(*mdp.first_pair[index : index + 2])]]
            sides = nearest_legal(legal, action)
            action = max(sides, key=sides.__getitem__, default=action)
        if action is not None:
            choices[index] = positions.setdefault(action, len(positions))
    return TablePolicy(mdp.states, Labels("action", [*positions]), choices)


def legal_pairs(policy: TablePolicy, mdp: MDP) -> Indices:
    """Return the pair that another model's policy takes in each state, or NO_PAIR if it cannot."""
    owner = owners(mdp.first_pair)
    taken = np.flatnonzero(action_indices(policy, mdp)[owner] == mdp.pair_action)
    pairs = np.full(len(mdp.states), NO_PAIR)
    pairs[owner[taken]] = taken
    return pairs


def gaps(policy: TablePolicy, best: Solution) -> Bools:
    """Mark the states that need a decision, and for which the policy has none that is legal."""
    missing: Bools = (legal_pairs(policy, best.mdp) == NO_PAIR) & (best.pairs != NO_PAIR)
    return missing


def kept_policy(base: Solution, best: Solution) -> TablePolicy | TablesByTime:
    """Return the policy that follows `base` wherever its action is legal, and elsewhere `best`."""

    def table_at(time: int) -> TablePolicy:
        now = at_time(best, time)
        if base.objective.horizon is not None and time >= base.objective.horizon:
            return now.policy
        pairs = legal_pairs(on_nodes(at_time(base, time).policy, now.mdp), now.mdp)
        return TablePolicy.from_pairs(now.mdp, np.where(pairs == NO_PAIR, now.pairs, pairs))

    return table_at(0) if best.objective.horizon is None else TablesByTime(table_at)


def nearest_optimum(earlier: TablePolicy, best: Solution) -> TablePolicy:
    """Return an optimal policy for time 0 that differs from `earlier` only where it must.

    A solver may break a tie either way, and that must not be reported as a change of action.
    """
    previous = legal_pairs(earlier, best.mdp)
    differing = np.flatnonzero(
        (previous != best.pairs) & (previous != NO_PAIR) & (best.pairs != NO_PAIR)
    )
    pairs = best.pairs.copy()
    if len(differing):
        action_values = best.mdp.sign * best.pair_values(0, len(pairs))
        tied = differing[
            action_values[previous[differing]] >= action_values[pairs[differing]] - best.error_bound
        ]
        pairs[tied] = previous[tied]
        if len(tied) and best.objective.horizon is None and best.objective.discount == 1:
            # Without a discount, an action can tie for one step and yet never terminate.
            pairs = np.where(regrets_of_pairs(best, pairs) == 0, pairs, best.pairs)
    return TablePolicy.from_pairs(best.mdp, pairs)
