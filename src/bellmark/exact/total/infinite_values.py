"""Finding the states whose optimal total reward is infinite or undefined.

Graph analysis decides this, except in end components with rewards of both signs, where the sign of
the optimal gain decides.
"""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Bools, Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.rows import NO_PAIR
from bellmark.core.two_stage import TwoStageMDP
from bellmark.exact.average.gains import optimal_gains
from bellmark.exact.average.solver import long_run_gains
from bellmark.exact.graphs.end_components import EndComponents, almost_sure_reach, end_components
from bellmark.exact.graphs.quotient import quotient
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.monitor import SolverMonitor

_NAMES_SHOWN = 5
# A cycle with rewards 0.1, 0.2 and -0.3 has a positive sum in float64, which the user did not mean.
_DECIMAL_ROUNDING = 32 * EPSILON


class InfiniteValues(NamedTuple):
    plus_infinite: Bools  # [states]
    minus_infinite: Bools  # [states]
    pairs: Indices  # [states]: a policy that attains those values, and elsewhere NO_PAIR
    allowed: Bools  # [pairs]: those that stay among the states with finite values
    zero_reward: EndComponents  # the maximal end components of those pairs with zero reward


def find_infinite_values(mdp: MDP | None, graph: Graph, errors: Floats) -> InfiniteValues:
    """Classify the states by their optimal total, or raise an error if one is undefined.

    `mdp` gives the states' names. It is None for a part of a model.
    """
    zero_reward = end_components(graph, graph.rows.reward == 0)
    pairs, undecided = _positive_gain_policy(graph, errors, zero_reward)
    gaining = pairs != NO_PAIR
    safe = almost_sure_reach(graph, graph.terminal | zero_reward.members | gaining)
    allowed = graph.every_pair() if safe.all() else graph.pairs_in(safe) & ~graph.pairs_into(~safe)
    plus_infinite = graph.can_reach(gaining, allowed) if gaining.any() else gaining
    _refuse(
        mdp,
        undecided & ~plus_infinite,
        "can loop for ever through rewards of both signs whose average is zero, or too near zero "
        "to tell, so the total oscillates and does not converge",
    )
    if gaining.any():
        _refuse(
            mdp,
            _undefined_states(graph, errors, plus_infinite, ~safe),
            "can earn an infinite reward only by risking an infinite loss, so the best total is "
            "undefined",
        )
        onward = allowed & graph.pairs_into(plus_infinite)
        pairs = graph.redirect(np.where(gaining, pairs, graph.first_pairs(onward)), gaining, onward)
        allowed &= graph.pairs_in(~plus_infinite)
        zero_reward = zero_reward.select(graph, zero_reward.containing(graph, allowed))
    pairs = np.where(safe, pairs, graph.rows.first_pair[:-1])
    return InfiniteValues(plus_infinite, ~safe, pairs, allowed, zero_reward)


def _positive_gain_policy(
    graph: Graph, errors: Floats, zero_reward: EndComponents
) -> tuple[Indices, Bools]:
    """Return a policy for end components of positive gain, and the states where it may be 0."""
    rewards = graph.rows.reward
    pairs, undecided = np.full(graph.state_count, NO_PAIR), np.zeros(graph.state_count, np.bool_)
    maybe_positive = (rewards >= -errors) & (rewards != 0)
    if not maybe_positive.any():
        return pairs, undecided
    loops = end_components(graph, graph.every_pair())
    loops = loops.select(graph, loops.containing(graph, maybe_positive & loops.inside))
    if not loops.size:
        return pairs, undecided

    positive = rewards > errors
    non_negative = end_components(graph, loops.inside & (positive | (rewards == 0)))
    non_negative = non_negative.select(
        graph, non_negative.containing(graph, positive & non_negative.inside)
    )
    pairs = _policy_through(graph, positive & non_negative.inside, non_negative.inside)
    mixed = loops.select(graph, ~loops.containing(graph, non_negative.inside))
    if mixed.size:
        chosen, undecided = _classify_by_gain(graph, errors, mixed, zero_reward)
        pairs = np.minimum(pairs, _policy_through(graph, chosen, zero_reward.inside))
    return pairs, undecided


def _classify_by_gain(
    graph: Graph, errors: Floats, mixed: EndComponents, zero_reward: EndComponents
) -> tuple[Bools, Bools]:
    """Return the best pairs of components with positive gain, and the states of undecided ones.

    Zero-reward end components are collapsed first, since their gain of 0 says nothing about the
    other cycles.
    """
    node, count = zero_reward.collapse()
    errors = errors + _DECIMAL_ROUNDING * np.abs(graph.rows.reward)
    merged = quotient(graph.rows, errors, mixed.inside & ~zero_reward.inside, node)
    label = np.empty(count, np.int64)
    label[node] = mixed.label
    components = EndComponents(label, np.ones(len(merged.source), np.bool_), mixed.size)
    gains = optimal_gains(
        merged.rows,
        merged.errors,
        components,
        "auto",
        lambda _, low, high: bool(((low > 0) | (high < 0)).all()),
    )
    chosen = graph.pair_mask(merged.source[gains.pairs[components.states_of(gains.low > 0)]])
    return chosen, mixed.states_of(~((gains.low > 0) | (gains.high < 0)))


def _policy_through(graph: Graph, wanted: Bools, between: Bools) -> Indices:
    """Return a policy that takes the `wanted` pairs, and reaches them by the pairs `between`."""
    pairs = graph.first_pairs(wanted)
    arrived = pairs != NO_PAIR
    if not arrived.any():
        return pairs
    routes = np.where(graph.can_reach(arrived, between), graph.first_pairs(between), NO_PAIR)
    return graph.redirect(np.where(arrived, pairs, routes), arrived, between)


def _undefined_states(graph: Graph, errors: Floats, plus_infinite: Bools, unsafe: Bools) -> Bools:
    """Mark the states whose optimal policy can reach both plus and minus infinity.

    Where a safe policy exists, a risky pair is ruled out only if its expected gain is negative.
    """
    may_gain = graph.can_reach(plus_infinite, graph.every_pair()) & ~plus_infinite
    if not may_gain.any() or (may_gain & unsafe).any():
        return may_gain & unsafe
    risky = graph.pairs_in(may_gain) & graph.pairs_into(plus_infinite)
    gains, bound = long_run_gains(
        graph, errors, SolverMonitor(1e-9 * np.abs(graph.rows.reward).max())
    )
    rows = graph.rows
    after = np.add.reduceat(rows.probability * gains[rows.next_state], rows.first_outcome[:-1])
    return graph.states_with(risky & (after + 2 * bound >= 0))


def _refuse(mdp: MDP | None, states: Bools, reason: str) -> None:
    if not states.any():
        return
    if mdp is None:
        raise BellmarkError(f"Some states {reason}.")
    found = np.flatnonzero(states[: mdp.own_states] if isinstance(mdp, TwoStageMDP) else states)
    names = ", ".join(repr(mdp.states[int(state)]) for state in found[:_NAMES_SHOWN])
    more = f" and {len(found) - _NAMES_SHOWN:,} more" if len(found) > _NAMES_SHOWN else ""
    raise BellmarkError(
        f"{'States' if len(found) > 1 else 'State'} {names}{more} {reason}. "
        "Use average=True (--average) for the long-run average per step, "
        "or give a discount below 1 or a horizon."
    )
