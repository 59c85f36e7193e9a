"""Iterative refinement of one component, whose policy takes so long to leave that rounding adds up.

With the advantages under some values as rewards, the optimal total is the error of those values.
It is tiny, so its own rounding errors are tinier still.
"""

from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats
from bellmark.core.rows import Rows
from bellmark.exact.bellman.advantages import advantages, with_rewards
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.monitor import SolverResult

_ROUNDS = 3


def refine(
    rows: Rows,
    errors: Floats,
    values: Floats,
    can_stay: Bools,
    solve: Callable[[Rows, Floats], SolverResult | None],
) -> SolverResult | None:
    """Return proved values for a `Submodel.standalone`, or None.

    `can_stay` is for the component's own states. `solve` may give an infinite error bound, and its
    values then start another round.
    """
    size = len(can_stay)
    exit_pairs = slice(int(rows.first_pair[size]), None)
    for _ in range(_ROUNDS):
        # Staying for ever seems to cost no error at all. With this paid at the exits, no policy
        # stays. That is right only where the values show that leaving is better.
        offset = 64 * EPSILON * float(np.abs(values).max())
        if (values[:size][can_stay] < offset).any():
            return None
        rewards, reward_errors = _shifted_rewards(rows, errors, values)
        rewards[exit_pairs], reward_errors[exit_pairs] = offset, 0.0
        found = solve(with_rewards(rows, rewards), reward_errors)
        if found is None or not found.values[:size].all():
            return None
        corrections, values = found.values[:size] - offset, values.copy()
        values[:size] += corrections
        if found.error_bound < np.inf:
            rounding = EPSILON * float(np.abs(values).max() + np.abs(corrections).max())
            return SolverResult(values, found.pairs, found.error_bound + rounding)
    return None


def _shifted_rewards(rows: Rows, errors: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return the advantages and their errors, which are exactly 0 for level moves that are free."""
    low, high = advantages(rows, errors, values, precise=True)
    here = np.repeat(values[Graph(rows).owner], np.diff(rows.first_outcome))
    is_level = np.logical_and.reduceat(values[rows.next_state] == here, rows.first_outcome[:-1])
    is_free = is_level & (rows.reward == 0) & (errors == 0)
    return np.where(is_free, 0.0, (low + high) / 2), np.where(is_free, 0.0, high - low)
