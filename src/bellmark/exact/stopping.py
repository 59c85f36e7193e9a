"""The best total where a policy may settle in certain end components, each for a payoff."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.advantages import advantages, with_rewards
from bellmark.exact.certificate import Proof, best_ending
from bellmark.exact.components import Components, members_by_node
from bellmark.exact.ending import EndingSearch, Note, converge, eliminated, ignore
from bellmark.exact.graph import Graph, distances_to, strong_labels
from bellmark.exact.quotient import END, Quotient, quotient

_LARGEST_TO_REFINE = 1e290  # Exact products overflow beyond this.


class Stopping(NamedTuple):
    """A problem in which moving within a component is free, and no other loop is worth staying in.

    A state with no allowed pair is worth 0, and every state can be sure to reach one or to settle.
    """

    rows: Rows
    errors: Floats  # [pairs]: how far each reward may be from the true one
    allowed: Bools  # [pairs]
    components: Components
    payoffs: Floats  # [components]
    is_capped: bool = False  # whether it is itself the upper bound of another

    @property
    def exits(self) -> Bools:
        return self.allowed & ~self.components.inside


class Stopped(NamedTuple):
    """Any policy of `good` pairs that ends or settles is within the bound of the optimum."""

    values: Floats
    good: Bools  # [pairs], those inside components among them
    settles: Bools  # [components]
    error_bound: float


class _Nodes(NamedTuple):
    """The states once components are merged. Whatever is sure to be worth 0 is the node END."""

    of_state: Indices
    of_component: Indices
    distances: Floats  # [nodes]: roughly how far each is from the end


def solve_stopping(
    problem: Stopping, tolerance: float, method: str = "auto", note: Note = ignore
) -> Stopped:
    """Merge each component into a node that may stop, and solve the model that results."""
    components = problem.components
    nodes = _number_nodes(problem)
    good, settles = components.inside.copy(), np.ones(components.size, np.bool_)
    if not nodes.of_state.any():
        return Stopped(np.zeros(len(nodes.of_state)), good, settles, 0.0)

    def lifted_note(name: str, bound: float, values: Floats) -> None:
        note(name, bound, values[nodes.of_state])

    # A named method keeps its textbook steps.
    merged = _merge(problem, nodes, skip_waiting=method in ("auto", "policy-iteration"))
    search = EndingSearch(merged.rows, _first_policy(Graph(merged.rows), nodes.distances))
    proofs = [converge(search, merged.errors, method, tolerance, lifted_note)]
    if proofs[-1].error_bound > tolerance:
        proofs += _refined(problem, nodes, search, tolerance)
    if proofs[-1].error_bound > tolerance and not search.has_choices:
        proofs += eliminated(search, merged.errors)
    elif proofs[-1].error_bound > max(tolerance, 1000 * search.rounding) and not problem.is_capped:
        proofs += _capped(search, merged.errors, tolerance)
    proof = min(proofs, key=lambda proof: proof.error_bound)

    good[merged.source[proof.good & (merged.source != NO_PAIR)]] = True
    settles = (nodes.of_component == END) | proof.good[merged.rows.first_pair[nodes.of_component]]
    return Stopped(proof.values[nodes.of_state], good, settles, proof.error_bound)


def first_good_policy(graph: Graph, components: Components, stopped: Stopped) -> Indices:
    """Take each state's first good pair, unless that would roam a component that must be left."""
    pairs = graph.first_pairs(stopped.good)
    if stopped.settles.all():
        return pairs
    targets = (pairs == NO_PAIR) | components.states_of(stopped.settles)
    return graph.steered(pairs, targets, stopped.good)


def _merge(problem: Stopping, nodes: _Nodes, *, skip_waiting: bool = True) -> Quotient:
    stops = np.full(len(nodes.distances), np.nan)
    stops[nodes.of_component], stops[END] = problem.payoffs, np.nan
    return quotient(
        problem.rows,
        problem.errors,
        problem.exits,
        nodes.of_state,
        stops,
        skip_waiting=skip_waiting,
    )


def _refined(
    problem: Stopping, nodes: _Nodes, search: EndingSearch, tolerance: float
) -> list[Proof]:
    """Solve for what the values still lack, which doubles the digits to work with.

    The total of the advantages is exactly that. It is found once for their upper bounds and once
    for their lower, so each pair's error counts only as often as that pair is taken.
    """
    values = search.values
    largest = float(np.abs(values).max())
    if not largest < _LARGEST_TO_REFINE:
        return []
    sides = advantages(problem.rows, problem.errors, values[nodes.of_state], precise=True)
    payoffs, exact = problem.payoffs - values[nodes.of_component], np.zeros(len(problem.errors))

    def solved(rewards: Floats, outward: float) -> Proof:
        rows, stops = with_rewards(problem.rows, rewards), payoffs + outward * np.abs(payoffs)
        merged = _merge(problem._replace(rows=rows, errors=exact, payoffs=stops), nodes)
        again = EndingSearch(merged.rows, search.pairs)
        return converge(again, merged.errors, "auto", max(tolerance, EPSILON * largest) / 4)

    lower, upper = solved(sides[0], -2 * EPSILON), solved(sides[1], 2 * EPSILON)
    gap = float(np.abs(upper.values - lower.values).max())
    rounding = EPSILON / 2 * (largest + float(np.abs(lower.values).max()))
    above, below = gap + upper.above + rounding, lower.below + rounding
    return [Proof(values + lower.values, lower.good, above, below)]


def _capped(search: EndingSearch, errors: Floats, tolerance: float) -> list[Proof]:
    """Bound the optimum by letting the states that all but attain the ceiling stop there.

    Among those, such as states all but sure to win, ties can trap a policy for aeons.
    """
    rows, graph, ceiling = search.rows, search.graph, best_ending(search.rows, errors)
    share = max(tolerance / 8, search.rounding)
    top = (search.values >= ceiling - share) & ~graph.terminal
    if not top.any():
        return []
    nowhere, own = Components.none(graph), graph.marked(search.pairs)
    merged = nowhere._replace(label=np.where(top, 0, nowhere.label), size=1)
    capped = Stopping(rows, errors, graph.pairs_in(~top), merged, np.array([ceiling]), True)
    upper = solve_stopping(capped, share)
    lower = solve_stopping(Stopping(rows, errors, own, nowhere, np.empty(0)), share)
    above = float((upper.values - lower.values).max()) + upper.error_bound
    return [Proof(lower.values, own, max(above, 0.0), lower.error_bound)]


def _number_nodes(problem: Stopping) -> _Nodes:
    """Number the nodes so that a sweep meets each after those on which it mostly depends."""
    rows, components, payoffs, exits = (
        problem.rows,
        problem.components,
        problem.payoffs,
        problem.exits,
    )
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
    of_component = (np.cumsum(busy) * busy).astype(np.uint32)
    of_state = np.append(of_component, np.uint32(END))[components.label]
    of_state[states] = np.arange(first_alone, first_alone + len(states))
    distances = np.concatenate([[-1.0], np.zeros(first_alone - 1), distances[states]])
    return _Nodes(of_state, of_component, distances)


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
