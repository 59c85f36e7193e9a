"""The solver for the long-run average reward (gain) and its bias, for multichain models.

It decomposes the model into maximal end components and bounds the optimal gain of each. Choosing
the component in which to stay is then an optimal stopping problem whose payoffs are those gains.
"""

import math

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats
from bellmark.core.mdp import MDP
from bellmark.core.objective import Average
from bellmark.core.results.solution import Solution
from bellmark.core.rows import NO_PAIR
from bellmark.exact.average.bias import optimise_bias
from bellmark.exact.average.gains import Gains, optimal_gains
from bellmark.exact.bellman.advantages import reward_errors, with_rewards
from bellmark.exact.bellman.undiscounted_iteration import check_method
from bellmark.exact.graphs.end_components import EndComponents, end_components
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.monitor import SolverMonitor, SolverResult
from bellmark.exact.shortest_path.optimal_stopping import (
    StoppingProblem,
    StoppingSolution,
    solve_stopping,
)

METHODS = ("auto", "value-iteration", "policy-iteration", "modified-policy-iteration")


def solve_average(mdp: MDP, objective: Average, method: str, monitor: SolverMonitor) -> Solution:
    """Find the optimal gains, then a policy with a high bias among those that attain them."""
    check_method(method, "an average", METHODS)
    graph = Graph(mdp.rows)
    components, gains, solution = _solve_gains(graph, reward_errors(mdp), method, monitor)
    if not monitor.history or monitor.history[-1].error_bound != solution.error_bound:
        monitor.record("final-proof", solution.error_bound, solution.values)
    biases, pairs = optimise_bias(graph, components, gains, solution, monitor.tolerance)
    result = SolverResult(solution.values, pairs, solution.error_bound, biases)
    return monitor.solution(mdp, objective, result)


def long_run_gains(graph: Graph, errors: Floats, monitor: SolverMonitor) -> tuple[Floats, float]:
    """Return each state's optimal gain, and a bound on their error."""
    solution = _solve_gains(graph, errors, "auto", monitor)[2]
    return solution.values, solution.error_bound


def _solve_gains(
    graph: Graph, errors: Floats, method: str, monitor: SolverMonitor
) -> tuple[EndComponents, Gains, StoppingSolution]:
    """Find the optimal gains, as a total whose only rewards are the end components' gains."""
    components = end_components(graph, graph.every_pair())
    gains, is_candidate = _component_gains(graph, errors, components, method, monitor)
    terminal_gain = [0.0] * bool(graph.terminal.any())
    low, high = (
        np.append(gains.low[is_candidate], terminal_gain),
        np.append(gains.high[is_candidate], terminal_gain),
    )
    width, span = _width(low, high), _width(low.min(keepdims=True), high.max(keepdims=True))

    middle = np.where(graph.terminal, 0.0, low.min() / 2 + high.max() / 2)
    # This solution is good enough if all the gains are about equal.
    solution = StoppingSolution(middle, graph.every_pair(), is_candidate, span)
    if span > max(width, min(2 * width, monitor.tolerance)):
        nothing = np.zeros(len(errors))
        payoffs = np.where(is_candidate, gains.middle, low.min() - span)
        rows = with_rewards(graph.rows, nothing.copy())
        target = max(min(monitor.tolerance - width, span / 4), width) / 2
        found = solve_stopping(
            StoppingProblem(
                rows, nothing, solution.near_optimal, components, payoffs, by_components=True
            ),
            target,
        )
        if not (found.stops & ~is_candidate).any():
            solution = found._replace(
                values=np.clip(found.values, low.min(), high.max()),
                error_bound=min((found.error_bound + width) * (1 + 2 * EPSILON), span),
            )
    return components, gains, solution


def _component_gains(
    graph: Graph, errors: Floats, components: EndComponents, method: str, monitor: SolverMonitor
) -> tuple[Gains, Bools]:
    """Return the gains, and a mask of the components in which staying may be optimal.

    Every state can reach a terminal state or a component without exits. An optimal policy leaves
    any component that is provably worse than all of those, so its exact gain is not needed.
    """
    can_end, has_exit = graph.terminal.any(), components.containing(graph, ~components.inside)
    is_whole = components.members.all() and not has_exit.any()
    target = monitor.tolerance / (1 if components.size == 1 and not can_end else 3)
    low, high = np.full((2, components.size), -np.inf)
    values, pairs = np.zeros(graph.state_count), np.full(graph.state_count, NO_PAIR)

    def tighten(chosen: Bools, floor: float) -> None:
        def should_stop(name: str, low: Floats, high: Floats) -> bool:
            width = _width(low[high >= floor], high[high >= floor])
            values_shown = (low / 2 + high / 2)[components.label] if is_whole else None
            monitor.record(name, width if is_whole else math.inf, values_shown)
            return width <= target

        part = components if chosen.all() else components.select(graph, chosen)
        found = optimal_gains(graph.rows, errors, part, method, should_stop)
        low[chosen], high[chosen] = found.low, found.high
        np.add(values, found.values, out=values)
        np.minimum(pairs, found.pairs, out=pairs)

    tighten(~has_exit, -math.inf)
    floor = low[~has_exit].min(initial=0.0 if can_end else math.inf) - monitor.tolerance
    if has_exit.any():
        promising = components.inside & (graph.rows.reward + errors >= floor)
        tighten(has_exit & components.containing(graph, promising), floor)
    return Gains(low, high, values, pairs), high >= floor


def _width(low: Floats, high: Floats) -> float:
    """Return the width of the widest interval, plus the rounding error of its midpoint."""
    return float((high - low + 2 * EPSILON * np.maximum(-low, high)).max(initial=0.0))
