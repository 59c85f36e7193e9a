"""The solver for the discounted objective: an iterative method, stopped by MacQueen's bounds."""

import math

from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Discounted
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.results.solution import Solution
from bellmark.core.rows import Rows
from bellmark.exact.bellman.advantages import reward_errors
from bellmark.exact.discounted.methods import METHODS, Iterations, has_many_actions
from bellmark.exact.discounted.shared_rows import SHARED_METHODS, has_costly_pairs
from bellmark.exact.discounted.value_bounds import ValueBounds
from bellmark.exact.monitor import SolverMonitor, SolverResult

_MAX_APPROXIMATE_BACKUPS = 40
_PATIENCE = 20  # iterations without a better bound, once rounding could be the cause


def solve_discounted(
    mdp: MDP, objective: Discounted, method: str, monitor: SolverMonitor
) -> Solution:
    return monitor.solution(mdp, objective, iterate(mdp, objective.discount, method, monitor))


def iterate(mdp: MDP, discount: float, method: str, monitor: SolverMonitor) -> SolverResult:
    """Run a method until the error bound is within the tolerance, or rounding stops it."""
    rows = mdp.shared if isinstance(mdp, PostDecisionMDP) else mdp.rows
    methods = METHODS if isinstance(rows, Rows) else SHARED_METHODS
    bounds = ValueBounds(rows, discount, mdp.reward_error)
    if mdp.reward_error > monitor.tolerance * (1 - discount) / 8:  # as with a huge penalty
        bounds.use_pair_errors(reward_errors(mdp))
    if method == "auto" and isinstance(rows, Rows):
        bounds.approximate_backups_left = _MAX_APPROXIMATE_BACKUPS * has_many_actions(rows)
    elif method == "auto" and has_costly_pairs(bounds.shared):
        bounds.approximate_backups_left = 1
    steps = methods[method](bounds, monitor.tolerance)
    name = "value-iteration" if method == "auto" else method
    best_bound, stalled = math.inf, 0
    while (bound := _back_up_and_bound(bounds, name, monitor)) > monitor.tolerance:
        best_bound, stalled = (bound, 0) if bound < best_bound else (best_bound, stalled + 1)
        if bound < math.inf and _is_limited_by_rounding(bounds, stalled):
            return _polish(bounds, methods["policy-iteration"](bounds, monitor.tolerance), monitor)
        name = next(steps)
    return _result(bounds)


def _back_up_and_bound(bounds: ValueBounds, name: str, monitor: SolverMonitor) -> float:
    bounds.back_up()
    if bounds.overflows():
        raise BellmarkError(
            f"With rewards this large and a discount of {bounds.discount}, values would overflow "
            "float64. State the rewards in a larger unit."
        )
    bound = bounds.error_bound()
    monitor.record(name, bound, bounds.values() if monitor.record_values else None)
    return bound


def _result(bounds: ValueBounds) -> SolverResult:
    return SolverResult(bounds.midpoint_values(), bounds.pairs(), bounds.error_bound())


def _is_limited_by_rounding(bounds: ValueBounds, stalled: int) -> bool:
    rounding = bounds.residual.rounding
    if bounds.span <= rounding:
        return True
    # Rounding errors decay only by the discount, so this much can accumulate.
    return stalled >= _PATIENCE and bounds.span <= 4 * rounding / (1 - bounds.discount)


def _polish(bounds: ValueBounds, steps: Iterations, monitor: SolverMonitor) -> SolverResult:
    """Finish by policy iteration with compensated sums, and return the best result."""
    best, stalled = _result(bounds), 0
    bounds.backup.compensated = True
    while True:
        bound = _back_up_and_bound(bounds, "policy-iteration", monitor)
        stalled = 0 if bound < 0.9 * best.error_bound else stalled + 1
        if bound < best.error_bound:
            best = _result(bounds)
        # An improvement may have to propagate through every state before the bound falls.
        improving = bounds.residual.switches and bounds.span > 100 * bounds.residual.rounding
        patience = _PATIENCE + len(bounds.relative) if improving else 3
        if bound <= monitor.tolerance or bounds.span == 0 or stalled >= patience:
            return best
        next(steps)
