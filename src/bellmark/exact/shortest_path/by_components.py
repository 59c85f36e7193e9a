"""A certificate from solving one strongly connected component at a time."""

import numpy as np

from bellmark.core.arrays import EPSILON, Floats
from bellmark.core.rows import Rows
from bellmark.exact.bellman.advantages import advantages, best_by_state, with_rewards
from bellmark.exact.graphs.quotient import quotient
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.monitor import SolverResult
from bellmark.exact.shortest_path.certificate import Certificate
from bellmark.exact.topological.solver import solve_topologically

_MIN_STATES = 2000  # On fewer, the time saved is not worth compiling another solver.


def certify_by_components(rows: Rows, errors: Floats, tolerance: float) -> Certificate | None:
    """Return None if the model is better solved as a whole. No cycle may have a reward of zero."""
    best = _solve(rows, errors, tolerance / 4) if rows.state_count >= _MIN_STATES else None
    if best is None:
        return None
    graph, values, bound = Graph(rows), best.values, best.error_bound
    low, high = advantages(rows, errors, values)
    tied = high >= (best_by_state(rows, low) - 64 * EPSILON * abs(values))[graph.owner]
    own = graph.pair_mask(best.pairs)
    if not (tied & ~own).any():
        return Certificate(values, own, bound, 0.0)

    # Callers may choose among ties, so bound the worst way of doing that.
    tied |= own
    ties = quotient(rows, errors, tied, np.arange(rows.state_count, dtype=np.uint32))
    worst = _solve(with_rewards(ties.rows, -ties.rows.reward), ties.errors, tolerance / 4)
    if worst is None:
        return None
    below = max(float((values + worst.values).max()) + worst.error_bound, 0.0)
    certificate = Certificate(values, tied, bound, below)
    return certificate if certificate.error_bound <= tolerance else None


def _solve(rows: Rows, errors: Floats, tolerance: float) -> SolverResult | None:
    found = solve_topologically(rows, errors, tolerance, lambda *_: None)
    if found is None or not np.isfinite(found.values).all():
        return None
    return found if found.error_bound <= tolerance else None
