"""The best total where a policy may settle in certain end components, each for a payoff."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.components import Components, members_by_node
from bellmark.exact.ending import Note, ignore, solve_ending
from bellmark.exact.graph import Graph, distances_to, strong_labels
from bellmark.exact.quotient import END, quotient


class Stopping(NamedTuple):
    """A problem in which moving within a component is free, and no other loop is worth staying in.

    A state with no allowed pair is worth 0, and every state can be sure to reach one or to settle.
    """

    rows: Rows
    errors: Floats  # [pairs]: how far each reward may be from the true one
    allowed: Bools  # [pairs]
    components: Components
    payoffs: Floats  # [components]


class Stopped(NamedTuple):
    """Any policy of `good` pairs that ends or settles is within the bound of the optimum."""

    values: Floats
    good: Bools  # [pairs], those inside components among them
    settles: Bools  # [components]
    error_bound: float


def solve_stopping(
    problem: Stopping, tolerance: float, method: str = "auto", note: Note = ignore
) -> Stopped:
    """Merge each component into a node that may stop, and solve the model that results."""
    rows, errors, allowed, components, payoffs = problem
    exits = allowed & ~components.inside
    node, distances = _number_nodes(problem, exits)
    good, settles = components.inside.copy(), np.ones(components.size, np.bool_)
    if not node.any():
        return Stopped(np.zeros(len(node)), good, settles, 0.0)

    members = components.members
    nodes = np.empty(components.size, np.uint32)
    nodes[components.label[members]] = node[members]
    stops = np.full(len(distances), np.nan)
    stops[nodes], stops[END] = payoffs, np.nan
    # A named method keeps its textbook steps.
    skip_waiting = method in ("auto", "policy-iteration")
    merged = quotient(rows, errors, exits, node, stops, skip_waiting=skip_waiting)
    proof = solve_ending(
        merged.rows,
        merged.errors,
        _first_policy(Graph(merged.rows), distances),
        method,
        tolerance,
        ignore if note is ignore else lambda name, bound, values: note(name, bound, values[node]),
    )
    good[merged.source[proof.good & (merged.source != NO_PAIR)]] = True
    settles = (nodes == END) | proof.good[merged.rows.first_pair[nodes]]
    return Stopped(proof.values[node], good, settles, proof.error_bound)


def first_good_policy(graph: Graph, components: Components, stopped: Stopped) -> Indices:
    """Take each state's first good pair, unless that would roam a component that must be left."""
    pairs = graph.first_pairs(stopped.good)
    if stopped.settles.all():
        return pairs
    targets = (pairs == NO_PAIR) | components.states_of(stopped.settles)
    return graph.steered(pairs, targets, stopped.good)


def _number_nodes(problem: Stopping, exits: Bools) -> tuple[Indices, Floats]:
    """Return each state's node, and each node's distance from the end.

    Nodes are numbered so that a sweep meets each after those on which it mostly depends.
    """
    rows, _, _, components, payoffs = problem
    graph = Graph(rows)
    busy = (payoffs != 0) | components.holding(graph, exits)
    alone = ~components.members & graph.offering(exits)
    matrix = graph.matrix(exits, _lengths(rows.reward, exits))
    distances = distances_to(matrix, ~alone)
    states = np.flatnonzero(alone)
    states = states[np.argsort(distances[states], kind="stable")]
    # SciPy numbers a strong component after those that it leads to.
    states = states[members_by_node(strong_labels(matrix)[states], len(alone))[1]]

    first_alone = 1 + int(busy.sum())
    node = np.append(np.cumsum(busy) * busy, END)[components.label].astype(np.uint32)
    node[states] = np.arange(first_alone, first_alone + len(states))
    return node, np.concatenate([[-1.0], np.zeros(first_alone - 1), distances[states]])


def _lengths(rewards: Floats, exits: Bools) -> Floats | None:
    """Return each pair's cost, kept above zero, unless there are hardly any costs to go by."""
    dearest = -float(rewards.min(where=exits, initial=0.0))
    if dearest <= rewards.max(where=exits, initial=0.0):
        return None
    lengths: Floats = np.maximum(rewards / -dearest, 1e-9)
    return lengths


def _first_policy(graph: Graph, distances: Floats) -> Indices:
    """Return a policy that heads for the end."""
    every_pair = graph.every_pair()
    pairs = graph.downhill(distances, every_pair)
    lost = (pairs == NO_PAIR) & ~graph.terminal  # Rounding can hide a step of a long way.
    if lost.any():
        pairs[lost] = graph.rows.first_pair[:-1][lost]
        return graph.steered(pairs, graph.terminal, every_pair)
    return pairs
