"""The primal linear program of a discounted model, solved by HiGHS."""

from functools import partial

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.post_decision import SharedRows
from bellmark.core.rows import Rows
from bellmark.core.two_stage import two_stage_rows
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.linalg.policy_system import pair_matrix

# HiGHS ignores Ctrl-C, so a solve that is longer or larger than this runs in a process of its own.
_SECONDS_HERE = 0.5
_MAX_ENTRIES_HERE = 200_000  # HiGHS does not watch the clock while it reads a program.
_LIMIT_REACHED = 1


def optimal_values(rows: Rows | SharedRows, discount: float) -> Floats | None:
    """Minimise the sum of v subject to v >= r + discount * P v. Return None if HiGHS fails."""
    from scipy import sparse
    from scipy.optimize import linprog

    if isinstance(rows, SharedRows):
        values = optimal_values(two_stage_rows(rows), discount**0.5)
        return None if values is None else values[: rows.state_count]
    graph = Graph(rows)
    owners = sparse.eye_array(rows.state_count, format="csr")[graph.owner]
    matrix = discount * pair_matrix(rows) - owners
    scale = np.abs(rows.reward).max()  # HiGHS's tolerances are absolute.
    bounds = np.where(graph.terminal[:, None], 0.0, [-np.inf, np.inf])
    solve = partial(linprog, np.ones(rows.state_count), matrix, -rows.reward / scale, bounds=bounds)
    is_small = matrix.nnz <= _MAX_ENTRIES_HERE
    result = solve(options={"time_limit": _SECONDS_HERE}) if is_small else None
    if result is None or result.status == _LIMIT_REACHED:
        from bellmark.core.system.subprocess_call import call_in_new_process

        result = call_in_new_process(solve, "the linear program may be too large for the memory.")
    return scale * result.x if result.success else None
