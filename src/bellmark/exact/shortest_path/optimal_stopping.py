"""Optimal stopping: the best total reward when a policy may stop in given end components.

Each component is collapsed to one state with a stop action, as in the end component quotient of
probabilistic model checking (de Alfaro, 1997). The result is a stochastic shortest path problem.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.bellman.advantages import advantages, with_rewards
from bellmark.exact.bellman.undiscounted_iteration import max_norm
from bellmark.exact.graphs.end_components import EndComponents, end_components, members_by_node
from bellmark.exact.graphs.quotient import END, quotient
from bellmark.exact.graphs.transition_graph import Graph, distances_to, label_sccs
from bellmark.exact.shortest_path.by_components import certify_by_components
from bellmark.exact.shortest_path.certificate import Certificate
from bellmark.exact.shortest_path.iteration import (
    IterationCallback,
    ShortestPathIteration,
    converge,
    ignore,
)
from bellmark.exact.shortest_path.rare_events import certify_rare_events

_LARGEST_TO_REFINE = 1e290  # Exact products overflow beyond this.
# As fractions of the largest reward: well above rounding error, far below the usual tolerance.
_STEP_COST = 1e-13
_LEVEL_WIDTHS = 1e-11, 1e-13, 1e-9


class StoppingProblem(NamedTuple):
    """A problem in which moves within a component are free, and every other cycle loses reward.

    A state with no allowed pair has value 0. From every state, some policy reaches such a state or
    stops with probability 1.
    """

    rows: Rows
    errors: Floats  # [pairs]: how far each reward may be from the true one
    allowed: Bools  # [pairs]
    components: EndComponents
    payoffs: Floats  # [components]
    by_components: bool = False  # whether to try one strongly connected component at a time
    is_relaxation: bool = False  # whether it is the relaxation of another problem
    relative_budget: float = 0.0  # the operations to spend on the relative error of small values


class StoppingSolution(NamedTuple):
    """Every policy of `near_optimal` pairs that ends or stops is within the error bound."""

    values: Floats
    near_optimal: Bools  # [pairs], including all those inside components
    stops: Bools  # [components]
    error_bound: float
    is_refined: bool = False  # whether it has more than float64's working precision already


def solve_stopping(
    problem: StoppingProblem,
    tolerance: float,
    method: str = "auto",
    record: IterationCallback = ignore,
) -> StoppingSolution:
    """Solve to within the tolerance, or return the best result that was proved."""
    found = _solve_quotient(problem, tolerance, method, record)
    needs_refining = found.error_bound > tolerance and not found.is_refined
    if needs_refining and np.abs(found.values).max() < _LARGEST_TO_REFINE:
        return min(found, _refine(problem, found, tolerance), key=lambda each: each.error_bound)
    return found


def near_optimal_policy(
    graph: Graph, components: EndComponents, solution: StoppingSolution
) -> Indices:
    """Take each state's first near-optimal pair, but leave a component by a short path."""
    pairs = graph.first_pairs(solution.near_optimal)
    if solution.stops.all():
        return pairs
    leaving, inside = components.states_of(~solution.stops), components.inside
    exits = graph.first_pairs(solution.near_optimal & ~inside)
    routes = graph.descent_policy(graph.steps_to(exits != NO_PAIR, inside), inside)
    return np.where(leaving, np.where(exits != NO_PAIR, exits, routes), pairs)


def _solve_quotient(
    problem: StoppingProblem,
    tolerance: float,
    method: str = "auto",
    record: IterationCallback = ignore,
) -> StoppingSolution:
    """Collapse each component to a node with a stop action, and solve the quotient."""
    components = problem.components
    exits = problem.allowed & ~components.inside
    node, component_nodes, distances = _number_nodes(problem, exits)
    near_optimal, stops = components.inside.copy(), np.ones(components.size, np.bool_)
    if not node.any():
        return StoppingSolution(np.zeros(len(node)), near_optimal, stops, 0.0)

    stop_rewards = np.full(len(distances), np.nan)
    stop_rewards[component_nodes], stop_rewards[END] = problem.payoffs, np.nan
    is_value_iteration = method not in ("auto", "policy-iteration")
    rows, errors, source = quotient(
        problem.rows,
        problem.errors,
        exits,
        node,
        stop_rewards,
        remove_self_loops=not is_value_iteration,
    )

    def record_lifted(name: str, bound: float, values: Floats) -> None:
        record(name, bound, values[node])

    certificate = certify_by_components(rows, errors, tolerance) if problem.by_components else None
    is_refined = False
    if certificate is None:
        iteration = ShortestPathIteration(rows, _first_policy(Graph(rows), distances))
        certificate, is_refined = _certify_whole(
            iteration, errors, tolerance, method, record_lifted, problem.is_relaxation
        )
        if problem.relative_budget and not is_refined:
            precise = certify_rare_events(rows, errors, iteration.pairs, problem.relative_budget)
            certificate, is_refined = precise or certificate, precise is not None

    near_optimal[source[certificate.near_optimal & (source != NO_PAIR)]] = True
    stops = (component_nodes == END) | certificate.near_optimal[rows.first_pair[component_nodes]]
    values, bound = certificate.values[node], certificate.error_bound
    return StoppingSolution(values, near_optimal, stops, bound, is_refined)


def _certify_whole(
    iteration: ShortestPathIteration,
    errors: Floats,
    tolerance: float,
    method: str,
    record: IterationCallback,
    is_relaxation: bool,
) -> tuple[Certificate, bool]:
    """Return the best certificate, and whether it is from fixed-point values."""
    rows, first = iteration.rows, iteration.pairs
    certificate = converge(iteration, errors, method, tolerance, record)
    if iteration.has_choices and _is_beyond_refining(certificate, tolerance):
        if is_relaxation:
            return certificate, False
        others = _bound_by_relaxation(rows, errors, first, tolerance)
        certificate = min([certificate, *others], key=lambda each: each.error_bound)
    if _is_beyond_refining(certificate, tolerance):
        refined = certify_rare_events(rows, errors, iteration.pairs)
        if refined is not None and refined.error_bound < certificate.error_bound:
            return refined, True
    return certificate, False


def _is_beyond_refining(certificate: Certificate, tolerance: float) -> bool:
    largest = np.abs(certificate.values).max(where=np.isfinite(certificate.values), initial=0.0)
    return bool(certificate.error_bound > max(tolerance, 1e-4 * largest))


def _refine(
    problem: StoppingProblem, found: StoppingSolution, tolerance: float
) -> StoppingSolution:
    """Do a step of iterative refinement, which doubles the working precision.

    With the advantages as rewards, the optimal total is exactly the error of the values. It is
    solved once for the advantages' upper bounds and once for their lower bounds, so each pair's
    rounding error counts only as often as that pair is taken.
    """
    components, largest = problem.components, float(np.abs(found.values).max())
    low, high = advantages(problem.rows, problem.errors, found.values, precise=True)
    # No best pair has a lower advantage, since the values are within the bound of the optimum.
    candidates = problem.allowed & (high >= -2 * found.error_bound)
    payoffs = problem.payoffs - components.per_component(found.values)

    def solve_with(rewards: Floats, outward: float) -> StoppingSolution:
        rows = with_rewards(problem.rows, rewards)
        stop_rewards = payoffs + outward * np.abs(payoffs)
        exact = np.zeros(len(rewards))
        side = problem._replace(rows=rows, errors=exact, allowed=candidates, payoffs=stop_rewards)
        return _solve_quotient(side, max(tolerance, EPSILON * largest) / 4)

    lower, upper = solve_with(low, -2 * EPSILON), solve_with(high, 2 * EPSILON)
    gap = float(np.abs(upper.values - lower.values).max()) + upper.error_bound + lower.error_bound
    bound = gap + EPSILON * (largest + float(np.abs(lower.values).max()) + 4 * gap)
    return lower._replace(values=found.values + lower.values, error_bound=bound)


def _bound_by_relaxation(
    rows: Rows, errors: Floats, first: Indices, tolerance: float
) -> Iterator[Certificate]:
    """Bound the optimum when tied actions can delay termination almost indefinitely.

    The lower bound is the value of a policy that is solved again, from `first`, with a small step
    cost to break the ties. The upper bound is from a relaxation in which states of nearly equal
    value are merged.
    """
    graph, scale = Graph(rows), max_norm(rows.reward)
    if ((rows.reward + errors > 0) & ~graph.pairs_into(graph.terminal)).any():
        return  # Merging states could then close a cycle with a positive reward.
    penalised = ShortestPathIteration(with_rewards(rows, rows.reward - _STEP_COST * scale), first)
    deque(penalised.iterations("auto"), maxlen=0)
    own, target = graph.pair_mask(penalised.pairs), tolerance / 4
    lower = solve_stopping(
        StoppingProblem(rows, errors, own, EndComponents.none(graph), np.empty(0)), target
    )
    order = 1 + np.argsort(lower.values[1:])  # END is left alone.
    gaps, level = np.diff(lower.values[order], prepend=-np.inf), np.zeros(len(first), np.uint32)
    for width in _LEVEL_WIDTHS:
        level[order] = np.cumsum(gaps > width * scale)
        merged, merged_errors, _ = quotient(rows, errors, graph.every_pair(), level)
        zero_reward = end_components(Graph(merged), merged.reward == 0)
        payoffs, allowed = np.full(zero_reward.size, lower.values.min()), Graph(merged).every_pair()
        upper = solve_stopping(
            StoppingProblem(
                merged, merged_errors, allowed, zero_reward, payoffs, is_relaxation=True
            ),
            target,
        )
        above = float((upper.values[level] - lower.values).max()) + upper.error_bound
        certificate = Certificate(lower.values, own, max(above, 0.0), lower.error_bound)
        yield certificate
        if certificate.error_bound <= tolerance:
            return


def _number_nodes(problem: StoppingProblem, exits: Bools) -> tuple[Indices, Indices, Floats]:
    """Return the node of each state and of each component, and each node's distance to END.

    Everything known to have value 0 becomes the node END. The other nodes are numbered so that a
    sweep visits each after those on which it mostly depends.
    """
    rows, components, payoffs = problem.rows, problem.components, problem.payoffs
    graph = Graph(rows)
    is_kept = (payoffs != 0) | components.containing(graph, exits)
    alone = ~components.members & graph.states_with(exits)
    matrix = graph.matrix(exits, _lengths(rows.reward, exits))
    distances = distances_to(matrix, ~alone)
    states = np.flatnonzero(alone)
    states = states[np.argsort(distances[states], kind="stable")]
    # Strongly connected components are numbered in reverse topological order.
    states = states[members_by_node(label_sccs(matrix)[states], len(alone))[1]]

    first_alone = 1 + int(is_kept.sum())
    of_component = (np.cumsum(is_kept) * is_kept).astype(np.uint32)
    of_state = np.append(of_component, np.uint32(END))[components.label]
    of_state[states] = np.arange(first_alone, first_alone + len(states))
    distances = np.concatenate([[-1.0], np.zeros(first_alone - 1), distances[states]])
    return of_state, of_component, distances


def _lengths(rewards: Floats, exits: Bools) -> Floats | None:
    """Return each pair's cost as a positive edge length, or None if rewards dominate the costs."""
    largest_cost = -float(rewards.min(where=exits, initial=0.0))
    if largest_cost <= rewards.max(where=exits, initial=0.0):
        return None
    lengths: Floats = np.maximum(rewards / -largest_cost, 1e-9)
    return lengths


def _first_policy(graph: Graph, distances: Floats) -> Indices:
    """Return a proper policy that follows short paths to END."""
    every_pair = graph.every_pair()
    pairs = graph.descent_policy(distances, every_pair)
    undecided = (pairs == NO_PAIR) & ~graph.terminal  # On a long path, rounding can hide a step.
    if undecided.any():
        pairs[undecided] = graph.rows.first_pair[:-1][undecided]
        return graph.redirect(pairs, graph.terminal, every_pair)
    return pairs
