"""The best average reward per step, its gain, and the bias that goes with it."""

import math

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR
from bellmark.exact.advantages import advantages, reward_errors, with_rewards
from bellmark.exact.answer import Answer, Monitor
from bellmark.exact.components import Components, end_components
from bellmark.exact.gains import Gains, best_gains
from bellmark.exact.graph import Graph, policy_rows
from bellmark.exact.search import check_method
from bellmark.exact.stopping import Stopped, Stopping, first_good_policy, solve_stopping

METHODS = ("auto", "value-iteration", "policy-iteration", "modified-policy-iteration")


def solve_average(mdp: MDP, method: str, monitor: Monitor) -> Answer:
    """Bound each end component's gain, choose where to settle, then choose how to get there."""
    check_method(method, "an average", METHODS)
    graph = Graph(mdp.rows)
    components, gains, stopped = _settle(graph, reward_errors(mdp), method, monitor)
    if not monitor.history or monitor.history[-1].error_bound != stopped.error_bound:
        monitor.record("reachability", stopped.error_bound, stopped.values)
    biases, pairs = _best_bias(graph, components, gains, stopped, monitor.tolerance)
    return Answer(stopped.values, pairs, stopped.error_bound, biases)


def long_run_gains(graph: Graph, errors: Floats, monitor: Monitor) -> tuple[Floats, float]:
    """Return the best gain of each state, and a bound on their error."""
    stopped = _settle(graph, errors, "auto", monitor)[2]
    return stopped.values, stopped.error_bound


def _settle(
    graph: Graph, errors: Floats, method: str, monitor: Monitor
) -> tuple[Components, Gains, Stopped]:
    components = end_components(graph, graph.every_pair())
    gains, floor = _component_gains(graph, errors, components, method, monitor)
    matters = gains.high >= floor
    ends = [0.0] * bool(graph.terminal.any())
    width = _width(gains.low[matters], gains.high[matters])
    lowest = float(np.min([*ends, gains.low[matters].min(initial=math.inf)]))
    highest = float(np.max([*ends, gains.high[matters].max(initial=-math.inf)]))
    span = _width(np.array([lowest]), np.array([highest]))

    middle = np.where(graph.terminal, 0.0, lowest + (highest - lowest) / 2)
    anywhere = Stopped(middle, graph.every_pair(), matters, span)
    if span <= min(2 * width, monitor.tolerance) or span <= width:
        return components, gains, anywhere
    nothing = np.zeros(len(errors))
    payoffs = np.where(matters, gains.middle, lowest - span)
    problem = Stopping(
        with_rewards(graph.rows, nothing.copy()), nothing, graph.every_pair(), components, payoffs
    )
    share = max(min(monitor.tolerance - width, span / 4), width / 100)
    stopped = solve_stopping(problem, "auto", share)
    if (stopped.settles & ~matters).any():
        return components, gains, anywhere
    bound = min(stopped.error_bound + width, span) * (1 + 2 * EPSILON)
    values = np.clip(stopped.values, lowest, highest)
    return components, gains, stopped._replace(values=values, error_bound=bound)


def _component_gains(
    graph: Graph, errors: Floats, components: Components, method: str, monitor: Monitor
) -> tuple[Gains, float]:
    """Return the gains, and a floor that every state can attain.

    Every state can get to a component without exits, or end. So a component that is shown to be
    worse than all of those will be left, and its own gain is not needed.
    """
    rows, exits = graph.rows, ~components.inside
    has_exit = components.holding(graph, exits)
    low, high = np.full(components.size, -np.inf), np.full(components.size, -np.inf)
    values, pairs = np.zeros(graph.state_count), np.full(graph.state_count, NO_PAIR)
    is_whole = not exits.any() and not graph.terminal.any()
    share = monitor.tolerance / (1 if components.size == 1 and is_whole else 2)
    floor = -math.inf

    def judge(name: str, low: Floats, high: Floats) -> bool:
        matters = high >= floor
        width = _width(low[matters], high[matters])
        shown = ((low + high) / 2)[components.label] if is_whole and monitor.record_values else None
        monitor.record(name, width if is_whole else math.inf, shown)
        return width <= share

    for chosen in (~has_exit, has_exit):
        if chosen is has_exit:
            floor = float(low[~has_exit].min(initial=0.0 if graph.terminal.any() else math.inf))
            floor -= monitor.tolerance
            chosen = (
                has_exit & components.holding(graph, ~exits & (rows.reward + errors >= floor))
                if has_exit.any()
                else has_exit
            )
        if chosen.any():
            part = components if chosen.all() else components.only(graph, chosen)
            found = best_gains(rows, errors, part, method, judge)
            low[chosen], high[chosen] = found.low, found.high
            values, pairs = values + found.values, np.minimum(pairs, found.pairs)
    return Gains(low, high, values, pairs), floor


def _width(low: Floats, high: Floats) -> float:
    """Return the widest of these intervals, with room for rounding their middles."""
    return float((high - low + 2 * EPSILON * np.maximum(-low, high)).max(initial=0.0))


def _best_bias(
    graph: Graph, components: Components, gains: Gains, stopped: Stopped, tolerance: float
) -> tuple[Floats, Indices]:
    """Among the policies that attain the gain, find one that earns most on the way to settling.

    It settles only in closed classes of the components' own policies, so their bounds still hold.
    """
    rows, settled = graph.rows, components.states_of(stopped.settles)
    own = np.where(settled, gains.pairs, NO_PAIR)
    relative = np.where(settled, gains.values, 0.0)
    classes, means = _class_means(graph, own, relative, tolerance)

    home = np.empty(classes.size, np.int64)
    home[classes.label[classes.members]] = components.label[classes.members]
    exits = stopped.good & ~components.inside & graph.pairs_in(settled)
    is_final = np.bincount(home, minlength=components.size) == 1
    is_final[components.label[graph.owner[exits]]] = False
    offsets = np.zeros(components.size + 1)
    offsets[home] = means
    relative -= offsets[components.label]
    final = components.states_of(is_final) | graph.terminal
    if final.all():
        return relative, own

    taken = ~graph.every_pair()
    taken[own[settled]] = True
    low, high = advantages(rows, np.zeros(len(taken)), relative)
    rewards = (low + high) / 2 - stopped.values[graph.owner]
    # What a component's other pairs seem to gain on its own is error, and would make a loop pay.
    within = components.inside & graph.pairs_in(settled)
    margin = 1e-12 * (np.abs(rows.reward).max() + np.abs(relative).max()) + 1e-300
    rewards[within] = np.where(taken[within], 0.0, np.minimum(rewards[within], -margin))

    classes = Components(classes.label, taken & graph.pairs_in(classes.members), classes.size)
    open_classes = ~is_final[home]
    classes = classes.only(graph, open_classes)
    problem = Stopping(
        with_rewards(rows, rewards),
        np.zeros(len(taken)),
        stopped.good & graph.pairs_in(~final),
        classes,
        (offsets[home] - means)[open_classes],
    )
    way = solve_stopping(problem, "auto", max(tolerance, margin))
    pairs = first_good_policy(graph, classes, way)
    kept = final | classes.states_of(way.settles)
    return relative + way.values, np.where(kept, own, pairs)


def _class_means(
    graph: Graph, pairs: Indices, numbers: Floats, tolerance: float
) -> tuple[Components, Floats]:
    """Return a policy's closed classes, and the long-run mean of the states' numbers in each."""
    chain = Graph(with_rewards(policy_rows(graph.rows, pairs), numbers[pairs != NO_PAIR]))
    classes = end_components(chain, chain.every_pair())
    enough = max(tolerance, 1e-9 * float(np.abs(numbers).max()))
    means = best_gains(
        chain.rows,
        np.zeros(len(chain.rows.reward)),
        classes,
        "auto",
        lambda _, low, high: bool((high - low).max() <= enough),
    )
    return classes, means.middle
