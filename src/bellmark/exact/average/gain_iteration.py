"""Relative value iteration and policy iteration on a disjoint union of end components."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.arrays import EPSILON, Floats, Indices, Integers
from bellmark.core.rows import Rows
from bellmark.exact.bellman.advantages import policy_advantages, with_rewards
from bellmark.exact.bellman.gauss_seidel import sweep
from bellmark.exact.bellman.undiscounted_iteration import UndiscountedIteration, max_norm
from bellmark.exact.graphs.end_components import end_components
from bellmark.exact.graphs.transition_graph import Graph, policy_rows
from bellmark.exact.linalg.elimination import Elimination
from bellmark.exact.linalg.partial_evaluation import PartialEvaluation

_REFINEMENTS = 4
_MAX_SWEEP_GROWTH = 1000  # A sweep that multiplies the best residual by more is the last.
# The aperiodicity transformation: a partial step damps periodic oscillation.
_DAMPING = 0.75
_SLOW_RATE = 0.93  # With slower convergence per product, solving each policy's system is faster.


class GainIteration(UndiscountedIteration):
    """Iterates on all components at once. Each is a range of states, beginning at `starts`."""

    leak = 1e-8
    repair_is_a_stall = False
    max_growth = 1e40

    def __init__(self, rows: Rows, starts: Indices, pairs: Indices, values: Floats) -> None:
        super().__init__(rows, pairs, values)
        self.starts = starts
        self._sizes = np.diff(starts, append=len(values))
        self._sweeps_diverge, self._least_residual = False, math.inf

    def bounds(self, error: float) -> tuple[Floats, Floats]:
        """Return a lower bound on the greedy policy's gain, and an upper bound on any policy's."""
        low, high = self._extremes(self.backup.backed_up - self.values)
        slack = self.rounding + error + 2 * EPSILON * np.maximum(-low, high)
        return low - slack, high + slack

    def argmax(self, scores: Floats, numbers: Integers) -> Integers:
        """Return for each component the number of a state with its best score."""
        is_best = scores == self._broadcast(self._extremes(scores)[1])
        return self._extremes(np.where(is_best, numbers, 0))[1]

    def iterate_modified(self) -> Iterator[str]:
        """Run modified policy iteration, for as long as it converges quickly."""
        partial = PartialEvaluation(self.rows, 1.0)
        advantages, reduction = self.back_up(), 0.1 if self.has_choices else 0.0
        yield "value-iteration"
        best_residual, since_best = math.inf, 0
        while partial.rate <= _SLOW_RATE and since_best < 4 and self.residual > self.rounding:
            residuals, span, pairs = (
                self.bellman_errors(advantages),
                2 * self.residual,
                self.backup.pairs,
            )
            self.shift(partial.correction(pairs, residuals, span, reduction, _SLOW_RATE))
            previous, advantages = pairs.copy(), self.back_up()
            yield "modified-policy-iteration"
            reduction = min(np.count_nonzero(self.backup.pairs != previous) / len(pairs), 0.1)
            best_residual, since_best = (
                (self.residual, 0)
                if self.residual < best_residual / 2
                else (best_residual, since_best + 1)
            )

    def bellman_errors(self, advantages: Floats) -> Floats:
        low, high = self._extremes(advantages)
        middle: Floats = self._broadcast((low + high) / 2)
        return advantages - middle

    def repair(self, pairs: Indices, advantages: Floats) -> Indices:
        """Make the policy unichain in each component, by routing to its best recurrent class."""
        if not self.has_choices:
            return pairs
        chain = Graph(policy_rows(self.rows, pairs))
        classes = end_components(chain, chain.every_pair())
        if classes.size == len(self.starts):
            return pairs
        label = classes.label + 1
        score = np.bincount(label, advantages) / np.maximum(np.bincount(label), 1)
        score[0] = -np.inf
        targets = label == self._broadcast(self.argmax(score[label], label))
        return self.graph.redirect(pairs, targets, self.graph.every_pair())

    def sweep(self, backward: Sequence[bool]) -> None:
        if self._sweeps_diverge:
            return
        own = policy_advantages(self.rows, self.pairs, self.values)
        gains = np.add.reduceat(own, self.starts) / self._sizes
        pair_counts = np.diff(self.rows.first_pair[self.starts], append=len(self.rows.reward))
        centred = with_rewards(self.rows, self.rows.reward - np.repeat(gains, pair_counts))
        before = self.values.copy()
        for direction in backward:
            sweep(centred, 1.0, 0.0, self.values, direction)
        # The gain is a guess, and a state that is rarely left multiplies its error.
        swept = policy_advantages(self.rows, self.pairs, self.values)
        self._least_residual = least = min(self._least_residual, self.residual)
        usual = max(max_norm(self.rows.reward[self.pairs]), least if least < math.inf else 0)
        if not max_norm(self.bellman_errors(swept)) <= _MAX_SWEEP_GROWTH * usual:
            self.values, self._sweeps_diverge = before, True

    def step(self, advantages: Floats) -> None:
        self.values += _DAMPING * self.bellman_errors(advantages)

    def eliminate(self, system: Elimination) -> None:
        """Use the largest leak whose effect is negligible: a smaller one only adds rounding."""
        self.values, leak = np.zeros(len(self.values)), 1e-9
        # A poor policy may have a trap that takes 10^100 steps to leave. Its true values would
        # swamp all others, so the leak stays until the policy has stopped improving.
        least_leak = leak if self.has_choices and not self._must_eliminate else 1e-40
        residuals = self.bellman_errors(self.rows.reward[self.pairs])
        for _ in range(_REFINEMENTS):
            change = system.solve(residuals, leak)
            while (
                leak * max_norm(self.bellman_errors(change)) > 1e-5 * max_norm(residuals)
                and leak > least_leak
            ):
                leak /= 1000
                change = system.solve(residuals, leak)
            self.shift(change)
            residuals = self.bellman_errors(policy_advantages(self.rows, self.pairs, self.values))
            if max_norm(residuals) <= EPSILON * max_norm(self.values):
                return

    def shift(self, change: Floats) -> None:
        """Keep the values centred, since only their differences count."""
        if np.isfinite(change).all():
            self.values = self.bellman_errors(self.values + self.bellman_errors(change))

    def _extremes(self, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        return np.minimum.reduceat(numbers, self.starts), np.maximum.reduceat(numbers, self.starts)

    def _broadcast(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """Repeat each component's number for each of its states."""
        return numbers if len(numbers) == 1 else np.repeat(numbers, self._sizes)
