"""A policy's exact values, by the method that `SOLVERS` gives for the objective."""

from dataclasses import replace
from functools import partial

from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.results.solution import Solution
from bellmark.core.results.valuation import Valuation
from bellmark.core.system.interrupts import interruptibly
from bellmark.exact.chains.bound_policy import BoundPolicy
from bellmark.exact.chains.induced_chain import exact_chain_of
from bellmark.exact.chains.two_stage import two_stage_chain
from bellmark.exact.solve import SOLVERS, load_function, solve_within
from bellmark.exact.tolerance import attainable_tolerance, warn_if_above
from bellmark.exact.two_stage import solve_in_two_stages
from bellmark.models.uniformisation import discrete_equivalent


def evaluate_policy(
    policy: BoundPolicy, objective: Objective, tolerance: float
) -> tuple[Valuation, float]:
    """Return a policy's values in its model, and a proved bound on their error.

    The tolerance is treated as a default: it is raised if the values are too large for it.
    """
    valuation, error_bound = evaluate_within(policy, objective, tolerance)
    tolerance = attainable_tolerance(tolerance, error_bound, policy.mdp, valuation.values)
    warn_if_above(tolerance, error_bound)
    return valuation, error_bound


def evaluate_within(
    policy: BoundPolicy, objective: Objective, tolerance: float
) -> tuple[Valuation, float]:
    """Evaluate to within the tolerance, or as closely as can be proved, without a warning."""
    if policy.mdp.rates is not None:
        return _evaluate_in_continuous_time(policy, objective, tolerance)
    solver = SOLVERS[type(objective)]
    path = solver.evaluate_shared if isinstance(policy.mdp, PostDecisionMDP) else solver.evaluate
    evaluate = _solve_induced_chain if path is None else load_function(path)
    return interruptibly(
        partial(evaluate, policy, objective, tolerance), policy.mdp.transition_count
    )


def _evaluate_in_continuous_time(
    policy: BoundPolicy, objective: Objective, tolerance: float
) -> tuple[Valuation, float]:
    same = discrete_equivalent(policy.mdp, objective)
    discrete = BoundPolicy(same.mdp, same.choices(policy.choices()))
    found, error_bound = evaluate_within(discrete, same.objective, same.target(tolerance))
    values, biases = same.values(found.values), same.biases(found.biases)
    valuation = Valuation(mdp=policy.mdp, objective=objective, values=values, biases=biases)
    return valuation, same.error_bound(error_bound, values)


def _solve_induced_chain(
    policy: BoundPolicy, objective: Objective, tolerance: float
) -> tuple[Valuation, float]:
    """Evaluate a policy by solving its Markov chain, as a model with one action per state."""
    mdp = policy.mdp

    def solve(chain: MDP, target: float) -> Solution:
        return solve_within(replace(chain, objective=objective), objective, target)

    try:
        if isinstance(mdp, PostDecisionMDP):
            chain = two_stage_chain(mdp, policy.choices(), exact=True)
            found = solve_in_two_stages(mdp, chain, objective, tolerance, solve)
        else:
            found = solve(exact_chain_of(mdp, policy.choices()), tolerance)
    except BellmarkError as error:
        raise type(error)(f"With this policy as the only choice: {error}") from None
    valuation = Valuation(mdp=mdp, objective=objective, values=found.values, biases=found.biases)
    return valuation, found.error_bound
