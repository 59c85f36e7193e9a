"""The primal linear program of a discounted model, solved by HiGHS."""

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import Rows
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.linalg.policy_system import pair_matrix


def optimal_values(rows: Rows, discount: float) -> Floats | None:
    """Minimise the sum of v subject to v >= r + discount * P v. Return None if HiGHS fails."""
    from scipy import sparse

    from bellmark.exact.linalg.highs import linear_program

    graph = Graph(rows)
    owners = sparse.eye_array(rows.state_count, format="csr")[graph.owner]
    scale = np.abs(rows.reward).max()  # HiGHS's tolerances are absolute.
    result = linear_program(
        np.ones(rows.state_count),
        A_ub=discount * pair_matrix(rows) - owners,
        b_ub=-rows.reward / scale,
        bounds=np.where(graph.terminal[:, None], 0.0, [-np.inf, np.inf]),
    )
    return scale * result.x if result.success else None
