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

    A node also gives way to one that has all its edges and more, which are for observations that
    cannot follow it. The result is numbered breadth first.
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
    stand_in = _stand_ins(graph.action.tolist(), edges, group)
    kept, number, rows = [stand_in[0]], {stand_in[0]: 0}, []
    for source, node in enumerate(kept):  # It grows as nodes are found.
        for observation, target in edges[node]:
            if stand_in[target] not in number:
                number[stand_in[target]] = len(kept)
                kept.append(stand_in[target])
            rows.append((source, observation, number[stand_in[target]]))
    return Graph(graph.action[kept], *np.array(rows, np.int64).reshape(-1, 3).T)


def _stand_ins(action: list[int], edges: Edges, group: list[int]) -> list[int]:
    """Return for each node the one with most edges among those that do all that it does."""
    rules = [{(seen, group[to]) for seen, to in out} for out in edges]
    fullest_first = sorted(range(len(rules)), key=lambda node: -len(rules[node]))

    def covers(other: int, node: int) -> bool:
        if not rules[node]:  # It ends a horizon, and must still refuse to go on.
            return group[other] == group[node]
        return action[other] == action[node] and rules[other] >= rules[node]

    return [next(it for it in fullest_first if covers(it, node)) for node in range(len(rules))]
