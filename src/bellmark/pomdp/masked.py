"""A policy of the last observation and the actions on offer, as a finite controller.

The actions on offer depend only on which states the belief allows. So a node for each such set and
last observation is all the memory that the policy needs.
"""

from collections.abc import Iterator

import numpy as np

from bellmark.core.arrays import spans
from bellmark.core.controller import FiniteController, Graph, ObservationPolicy
from bellmark.core.labels import Label
from bellmark.core.pomdp import POMDP
from bellmark.core.rows import outcomes_of

_MAX_EDGES = 2_000

Support = tuple[int, ...]  # the states that a belief allows


def masked_controller(pomdp: POMDP, policy: ObservationPolicy) -> FiniteController | None:
    """Return the controller, or None if it is large or can be left with no action on offer."""
    nodes: list[tuple[Label, Support]] = [(None, tuple(pomdp.live_start.state.tolist()))]
    numbers, actions = {nodes[0]: 0}, []
    edges: list[tuple[int, int, int]] = []
    for source, (last, support) in enumerate(nodes):  # The list grows as nodes are found.
        mask = (pomdp.pair_table[list(support)] >= 0).all(axis=0)
        if not mask.any() or len(edges) > _MAX_EDGES:
            return None
        actions.append(pomdp.actions.index(policy.batch([last], mask=np.array([mask]))[0]))
        for seen, after in _successors(pomdp, support, actions[-1]):
            if (node := (pomdp.observations[seen], after)) not in numbers:
                numbers[node] = len(nodes)
                nodes.append(node)
            edges.append((source, seen, numbers[node]))
    graph = Graph(np.array(actions), *np.array(edges, np.int64).reshape(-1, 3).T)
    return FiniteController.of(graph, pomdp.actions, pomdp.observations)


def _successors(pomdp: POMDP, support: Support, action: int) -> Iterator[tuple[int, Support]]:
    """Yield each observation that can follow, and the states that it leaves possible."""
    rows, (first, observation, _) = pomdp.mdp.rows, pomdp.observation_rows
    pairs = pomdp.pairs_for(np.array(support), np.full(len(support), action))
    arrivals = np.unique(rows.next_state[outcomes_of(rows, pairs)[1]]).astype(np.int64)
    row = action * len(pomdp.states) + arrivals
    starts = first[row].astype(np.int64)
    lengths = first[row + 1] - starts
    state, seen = np.repeat(arrivals, lengths), observation[spans(starts, lengths)]
    for each in np.unique(seen).tolist():
        yield each, tuple(state[seen == each].tolist())
