"""The solver for the total reward objective, which has no discount and no horizon."""

import numpy as np

from bellmark.core.arrays import EPSILON, Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Total
from bellmark.core.results.solution import Solution
from bellmark.core.rows import Rows
from bellmark.core.two_stage import DerivedMDP
from bellmark.exact.bellman.advantages import advantages, reward_errors
from bellmark.exact.bellman.undiscounted_iteration import check_method
from bellmark.exact.graphs.transition_graph import Graph, distances_to
from bellmark.exact.monitor import SolverMonitor, SolverResult
from bellmark.exact.shortest_path.certificate import certify
from bellmark.exact.shortest_path.optimal_stopping import (
    StoppingProblem,
    near_optimal_policy,
    solve_stopping,
)
from bellmark.exact.topological.solver import solve_topologically
from bellmark.exact.total.infinite_values import find_infinite_values
from bellmark.exact.total.small_values import refine_small_values

METHODS = (
    "auto",
    "value-iteration",
    "gauss-seidel",
    "policy-iteration",
    "modified-policy-iteration",
)


def solve_total(mdp: MDP, objective: Total, method: str, monitor: SolverMonitor) -> Solution:
    """Try the quick methods that suit the model, and otherwise solve it as a whole."""
    check_method(method, "a total", METHODS)
    result = _solve_quickly(mdp, monitor) if method == "auto" else None
    if result is None:
        result = _solve_whole(mdp, mdp.rows, reward_errors(mdp), method, monitor)
    if method == "auto" and (precise := refine_small_values(mdp, result, monitor.tolerance)):
        monitor.record("rare-events", precise.error_bound, precise.values)
        result = precise
    return monitor.solution(mdp, objective, result)


def _solve_quickly(mdp: MDP, monitor: SolverMonitor) -> SolverResult | None:
    rows, tolerance = mdp.rows, monitor.tolerance
    result: SolverResult | None
    if _is_deterministic_with_costs(mdp):
        name, result = "shortest-paths", _solve_by_dijkstra(rows, reward_errors(mdp), tolerance)
    elif monitor.record_values:  # Components are solved once each, with no iterations to show.
        return None
    else:
        is_exact = not (mdp.reward_error or isinstance(mdp, DerivedMDP))
        errors = np.empty(0) if is_exact else reward_errors(mdp)
        name, result = "topological", solve_topologically(rows, errors, tolerance, _solve_component)
    if result is None:
        return None
    monitor.record(name, result.error_bound, result.values)
    if result.error_bound <= tolerance:
        return result
    # No method can prove more than the last digit.
    largest = np.abs(result.values).max(initial=0.0, where=np.isfinite(result.values))
    return result if result.error_bound <= EPSILON * largest else None


def _solve_component(rows: Rows, errors: Floats, tolerance: float) -> SolverResult | None:
    try:
        result = _solve_whole(None, rows, errors, "auto", SolverMonitor(tolerance))
    except BellmarkError:  # The whole model then gives the same error, with the states' names.
        return None
    return result if np.isfinite(result.values).all() else None


def _solve_whole(
    mdp: MDP | None, rows: Rows, errors: Floats, method: str, monitor: SolverMonitor
) -> SolverResult:
    """Find the infinite values by graph analysis, then solve the rest as a stopping problem."""
    plus_infinite, minus_infinite, pairs, allowed, zero_reward = find_infinite_values(
        mdp, Graph(rows), errors
    )
    infinite = np.where(plus_infinite, np.inf, np.where(minus_infinite, -np.inf, 0.0))

    def record(name: str, bound: float, values: Floats) -> None:
        monitor.record(name, bound, values + infinite if monitor.record_values else None)

    problem = StoppingProblem(rows, errors, allowed, zero_reward, np.zeros(zero_reward.size))
    solution = solve_stopping(problem, monitor.tolerance, method, record)
    if not monitor.history or monitor.history[-1].error_bound != solution.error_bound:
        record("final-proof", solution.error_bound, solution.values)
    finite_pairs = near_optimal_policy(Graph(rows), zero_reward, solution)
    pairs = np.where(plus_infinite | minus_infinite, pairs, finite_pairs)
    return SolverResult(solution.values + infinite, pairs, solution.error_bound)


def _is_deterministic_with_costs(mdp: MDP) -> bool:
    """Return whether every action is deterministic and has a positive cost."""
    rewards = mdp.rows.reward
    return bool(0 < len(rewards) == len(mdp.rows.next_state) and rewards.max() < -mdp.reward_error)


def _solve_by_dijkstra(rows: Rows, errors: Floats, tolerance: float) -> SolverResult:
    graph = Graph(rows)
    values = 0.0 - distances_to(graph.matrix(graph.every_pair(), -rows.reward), graph.terminal)
    certificate = certify(rows, values, advantages(rows, errors, values), tolerance)
    pairs = np.where(
        values == -np.inf, rows.first_pair[:-1], graph.first_pairs(certificate.near_optimal)
    )
    return SolverResult(values, pairs, certificate.error_bound)
