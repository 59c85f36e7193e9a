"""Turning the solver's controller into a small policy graph."""

import numpy as np

from bellmark.core.arrays import spans
from bellmark.core.controller import Graph
from bellmark.pomdp.search import SearchResult

_MOST_MERGED = 500  # nodes. Merging can take a pass over the edges for each node.

Edges = list[list[tuple[int, int]]]  # for each node: (observation, next node)


def policy_graph(result: SearchResult) -> Graph:
    """Return the controller with its start first, and if it is small, equivalent nodes merged."""
    model, controller, start, _ = result
    counts = np.diff(controller.first_edge)
    choice = controller.block * model.offered.shape[1] + controller.action
    observation = model.branch_observation[spans(model.first_branch[choice], counts)]
    # Swapping two numbers is its own inverse.
    swapped = np.arange(len(counts))
    swapped[[0, start]] = start, 0
    graph = Graph(
        controller.action[swapped],
        np.repeat(swapped, counts),
        observation.astype(np.int64),
        swapped[controller.edges],
    )
    return merged(graph) if len(counts) <= _MOST_MERGED else graph


def merged(graph: Graph) -> Graph:
    """Merge the nodes that act alike on every sequence of observations (Moore's algorithm).

    The result is numbered breadth first.
    """
    edges: Edges = [[] for _ in graph.action]
    for source, observation, target in sorted(np.column_stack(graph[1:]).tolist()):
        edges[source].append((observation, target))
    group, count = graph.action.tolist(), 0
    while count < (count := len(set(group))):
        numbers: dict[object, int] = {}
        group = [
            numbers.setdefault((own, *((seen, group[to]) for seen, to in out)), len(numbers))
            for own, out in zip(group, edges, strict=True)
        ]
    kept, number, rows = [0], {group[0]: 0}, []
    for source, node in enumerate(kept):  # It grows as nodes are found.
        for observation, target in edges[node]:
            if group[target] not in number:
                number[group[target]] = len(kept)
                kept.append(target)
            rows.append((source, observation, number[group[target]]))
    return Graph(graph.action[kept], *np.array(rows, np.int64).reshape(-1, 3).T)
