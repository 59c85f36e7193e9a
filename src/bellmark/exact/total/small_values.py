"""Totals that are far below the tolerance, such as the probability of a rare loss.

An absolute error bound allows such a value to be 0, and its policy to be arbitrary. So the model is
solved again on fixed-point values, whose errors are small relative to each state's own value.
"""

import numpy as np

from bellmark.core.arrays import Bools
from bellmark.core.mdp import MDP
from bellmark.exact.bellman.advantages import reward_errors
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.monitor import SolverResult
from bellmark.exact.shortest_path.optimal_stopping import (
    StoppingProblem,
    near_optimal_policy,
    solve_stopping,
)
from bellmark.exact.total.infinite_values import find_infinite_values

_RELATIVE_ERROR = 1e-6
_SMALL = 1e-3  # of the largest value
_BUDGET = 3e10  # operations
_MAX_TRANSITIONS = 3_000_000


def refine_small_values(mdp: MDP, found: SolverResult, tolerance: float) -> SolverResult | None:
    """Return a result with small relative errors, or None if none is needed or affordable."""
    rows = mdp.rows
    if len(rows.next_state) > _MAX_TRANSITIONS or not (small := _small_states(mdp, found)).any():
        return None
    if rows.reward.min() < 0 < rows.reward.max():  # A small value is then a difference.
        return None
    graph, errors = Graph(rows), reward_errors(mdp)
    earning = graph.can_reach(
        graph.states_with((rows.reward != 0) | (errors != 0)), graph.every_pair()
    )
    if not (small & earning).any():
        return None
    earning &= np.isfinite(found.values)
    infinite = find_infinite_values(mdp, graph, errors)
    allowed = infinite.allowed & graph.pairs_in(earning)
    loops = infinite.zero_reward.select(graph, infinite.zero_reward.containing(graph, allowed))
    problem = StoppingProblem(
        rows, errors, allowed, loops, np.zeros(loops.size), relative_budget=_BUDGET
    )
    solution = solve_stopping(problem, tolerance)
    if not solution.is_refined or solution.error_bound > max(tolerance, found.error_bound):
        return None
    return SolverResult(
        np.where(np.isfinite(found.values), solution.values, found.values),
        np.where(earning, near_optimal_policy(graph, loops, solution), found.pairs),
        solution.error_bound,
    )


def _small_states(mdp: MDP, found: SolverResult) -> Bools:
    """Mark the starting states whose values are small and may lack digits."""
    sizes = abs(found.values)
    largest = sizes.max(initial=0.0, where=np.isfinite(sizes))
    limit = min(found.error_bound * (1 / _RELATIVE_ERROR - 1), _SMALL * largest)
    starts = sizes > 0 if mdp.start is None else mdp.start > 0
    small: Bools = starts & (sizes < limit)
    return small
