"""Policy iteration for stochastic shortest path problems, and when to certify its result.

The assumptions are those of Bertsekas and Tsitsiklis (1991): a proper policy exists, and every
improper policy has an infinite cost from some state.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.bellman.advantages import (
    advantages,
    best_by_state,
    policy_advantages,
    with_rewards,
)
from bellmark.exact.bellman.gauss_seidel import sweep
from bellmark.exact.bellman.undiscounted_iteration import UndiscountedIteration, max_norm
from bellmark.exact.graphs.quotient import quotient
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.linalg.elimination import Elimination
from bellmark.exact.shortest_path.certificate import Certificate, certify

# Called with each iteration's method, error bound and values.
IterationCallback = Callable[[str, float, Floats], None]


def ignore(*_: object) -> None:
    """Do nothing: the callback for solves that are not part of the history."""


class ShortestPathIteration(UndiscountedIteration):
    """Iteration over the proper policies, which terminate with probability 1."""

    leak = 1e-9
    repair_is_a_stall = True

    def __init__(self, rows: Rows, pairs: Indices) -> None:
        super().__init__(rows, pairs, np.zeros(rows.state_count))

    def bellman_errors(self, advantages: Floats) -> Floats:
        return advantages

    def repair(self, pairs: Indices, advantages: Floats) -> Indices:
        trapped = self.graph.trapped_states(pairs, self.graph.terminal)
        return np.where(trapped, self.pairs, pairs) if trapped.any() else pairs

    def sweep(self, backward: Sequence[bool]) -> None:
        for direction in backward:
            sweep(self.rows, 1.0, 0.0, self.values, direction)

    def step(self, advantages: Floats) -> None:
        self.values += advantages

    def jump(self) -> None:
        """Route all worse states towards the most improved one, and keep the changes that help.

        Where moves can slip back, an improvement decays as it propagates, and is soon lost in
        rounding error. Policy iteration alone would then never find it.
        """
        pair = self.pairs[policy_advantages(self.rows, self.pairs, self.values).argmax()]
        if pair == NO_PAIR:
            return
        successors = self.rows.next_state[slice(*self.rows.first_outcome[pair : pair + 2])]
        goal = np.arange(len(self.values)) == successors[self.values[successors].argmax()]
        allowed = self.graph.pairs_in(self.values < self.values[goal])
        routes = self.graph.descent_policy(self.graph.steps_to(goal, allowed), allowed)
        old_pairs, old_values = self.pairs, self.values.copy()
        self.pairs = self.repair(np.where(routes == NO_PAIR, old_pairs, routes), old_values)
        advantages = policy_advantages(self.rows, self.pairs, self.values)
        self.evaluate(advantages, 1e-3 * self.residual)
        tried, self.pairs = self.pairs, old_pairs
        self.pairs = self.repair(np.where(self.values > old_values, tried, old_pairs), advantages)
        self.values = np.maximum(self.values, old_values)

    def eliminate(self, system: Elimination) -> None:
        values = system.solve(_rewards_of(self.rows.reward, self.pairs))
        if np.isfinite(values).all():
            self.values = values


def converge(
    iteration: ShortestPathIteration,
    errors: Floats,
    method: str,
    tolerance: float,
    record: IterationCallback = ignore,
) -> Certificate:
    """Iterate, and try to certify the values whenever the residual is small enough."""
    least_cost = -float(iteration.rows.reward.max())
    most_error = float(errors.max())
    target = math.inf if least_cost > 0 else tolerance / 100
    for name in iteration.iterations(method):
        bound, promising = math.inf, iteration.residual <= target
        if least_cost > 0:
            spread = 2 * (iteration.residual + 4 * iteration.rounding + most_error)
            longest = -float(iteration.values.min())
            if spread < least_cost and longest > 0:
                bound = spread * longest / (least_cost - spread / 2)
            promising &= 2 * iteration.residual * longest <= tolerance * least_cost
        if not promising:
            record(name, bound, iteration.values)
            continue
        certificate = _certify_iterate(iteration, errors, tolerance)
        record(name, certificate.error_bound, iteration.values)
        if certificate.error_bound <= tolerance or iteration.residual <= iteration.rounding:
            return certificate
        target = iteration.residual * max(tolerance / certificate.error_bound / 2, 1e-4)
    return _certify_iterate(iteration, errors, tolerance)


def _certify_iterate(
    iteration: ShortestPathIteration, errors: Floats, tolerance: float
) -> Certificate:
    rows, values = iteration.rows, iteration.values.copy()
    advantage_bounds = advantages(rows, errors, values)
    certificates = []
    if rows.reward.max() < 0:
        certificates.append(certify(rows, values, advantage_bounds, tolerance))
    # A bound that only lacks a few digits is left to iterative refinement.
    if not certificates or certificates[0].error_bound > max(tolerance, 1e-8 * max_norm(values)):
        direction = _ranking_function(rows, iteration.pairs, *advantage_bounds)
        certificates.append(certify(rows, values, advantage_bounds, tolerance, direction))
    certificate = min(certificates, key=lambda certificate: certificate.error_bound)
    if certificate.error_bound == math.inf:
        return Certificate(values, iteration.graph.pair_mask(iteration.pairs), math.inf, math.inf)
    return certificate


def _ranking_function(rows: Rows, pairs: Indices, low: Floats, high: Floats) -> Floats:
    """Estimate the maximal expected time to termination, over the near-optimal pairs."""
    best = best_by_state(rows, high)
    noise = 4 * max(max_norm(best), max_norm(best_by_state(rows, low)), 1e-300)
    rewards = np.repeat(best, np.diff(rows.first_pair))
    rewards -= high
    np.minimum(rewards, 1e30 * noise, out=rewards)
    rewards /= -noise
    rewards += 1  # A step counts 1, minus its pair's suboptimality in units of `noise`.
    rows, states = with_rewards(rows, rewards), np.arange(len(pairs), dtype=np.uint32)
    own = Graph(rows).pair_mask(pairs)
    for horizon in (1e6, math.inf):  # No pair that loses more than the most steps can matter.
        near = (rewards > -horizon) | own
        part, _, source = quotient(rows, np.zeros(len(near)), near, states)
        iteration = ShortestPathIteration(part, Graph(part).first_pairs(own[source]))
        iteration.target_residual = 0.1
        for _name in iteration.iterations("auto"):
            if iteration.residual <= 0.2:
                break
        if iteration.values.max() < horizon / 2:
            break
    return iteration.values


def _rewards_of(rewards: Floats, pairs: Indices) -> Floats:
    return np.where(pairs == NO_PAIR, 0.0, rewards.take(pairs, mode="clip"))
