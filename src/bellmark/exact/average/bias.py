"""The bias: among gain-optimal policies, one that earns the most before its recurrent class."""

import numpy as np

from bellmark.core.arrays import Bools, Floats, Indices
from bellmark.core.rows import NO_PAIR
from bellmark.exact.average.gains import Gains, optimal_gains
from bellmark.exact.bellman.advantages import advantages, with_rewards
from bellmark.exact.graphs.end_components import EndComponents, end_components
from bellmark.exact.graphs.transition_graph import Graph, policy_rows
from bellmark.exact.shortest_path.optimal_stopping import (
    StoppingProblem,
    StoppingSolution,
    near_optimal_policy,
    solve_stopping,
)


def optimise_bias(
    graph: Graph,
    components: EndComponents,
    gains: Gains,
    solution: StoppingSolution,
    tolerance: float,
) -> tuple[Floats, Indices]:
    """Return the biases and the policy.

    The policy takes only pairs that preserve the gain, and its recurrent classes are those of the
    components' own policies. So the bound on the gain holds however inexact the bias is.
    """
    staying = components.states_of(solution.stops)
    own, relative = np.where(staying, gains.pairs, NO_PAIR), np.where(staying, gains.values, 0.0)
    classes, means = _class_means(graph, own, relative, tolerance)
    component_of = classes.per_component(components.label)
    offsets = np.zeros(components.size + 1)
    offsets[component_of] = means
    relative -= offsets[components.label]

    # A component with one recurrent class and no near-optimal exit needs no decision.
    is_final = np.bincount(component_of, minlength=components.size) == 1
    is_final &= ~components.containing(graph, solution.near_optimal & ~components.inside)
    final = components.states_of(is_final) | graph.terminal
    if final.all():
        return relative, own

    taken = graph.pair_mask(own)
    within = components.inside & graph.pairs_in(staying)
    margin = 1e-12 * (np.abs(graph.rows.reward).max() + np.abs(relative).max()) + 1e-300
    rewards = _extra_rewards(graph, relative, solution.values, within & ~taken, margin)
    rewards[taken] = 0.0
    classes = classes._replace(inside=taken).select(graph, ~is_final[component_of])
    problem = StoppingProblem(
        with_rewards(graph.rows, rewards),
        np.zeros(len(rewards)),
        solution.near_optimal & graph.pairs_in(~final),
        classes,
        (offsets[component_of] - means)[~is_final[component_of]],
        by_components=True,
    )
    transient = solve_stopping(problem, max(tolerance, margin))
    stays = final | classes.states_of(transient.stops)
    return relative + transient.values, np.where(
        stays, own, near_optimal_policy(graph, classes, transient)
    )


def _extra_rewards(
    graph: Graph, relative: Floats, gains: Floats, alternatives: Bools, margin: float
) -> Floats:
    """Return each pair's advantage under the relative values, minus the gain.

    For the `alternatives` to a component's own pairs, a positive result can only be numerical
    error, and would create a cycle with a positive reward. It is clipped below zero.
    """
    low, high = advantages(graph.rows, np.zeros(len(alternatives)), relative)
    rewards: Floats = (low + high) / 2 - gains[graph.owner]
    return np.minimum(rewards, -margin, out=rewards, where=alternatives)


def _class_means(
    graph: Graph, pairs: Indices, numbers: Floats, tolerance: float
) -> tuple[EndComponents, Floats]:
    """Return a policy's recurrent classes, and the stationary mean of `numbers` in each."""
    chain = Graph(with_rewards(policy_rows(graph.rows, pairs), numbers[pairs != NO_PAIR]))
    classes = end_components(chain, chain.every_pair())
    largest = float(np.abs(numbers).max())

    def is_enough(method: str, low: Floats, high: Floats) -> bool:
        # What follows refinement is slow, and the bias has no error bound to meet.
        fraction = 1e-5 if method == "refinement" else 1e-10
        return bool((high - low).max() <= max(tolerance, fraction * largest))

    means = optimal_gains(chain.rows, np.zeros(len(chain.rows.reward)), classes, "auto", is_enough)
    return classes, means.middle
