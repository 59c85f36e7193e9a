"""Value iteration and inexact policy iteration without a discount.

This is shared by the total and average objectives. It proves nothing: callers bound the error of
the result afterwards.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.rows import NO_PAIR, Rows
from bellmark.exact.bellman.advantages import policy_advantages
from bellmark.exact.bellman.backup import Backup
from bellmark.exact.graphs.transition_graph import Graph
from bellmark.exact.linalg.elimination import Elimination
from bellmark.exact.linalg.policy_system import LinearSolver

_HALVING_SWEEPS = 2000  # If halving the residual takes more sweeps, use policy iteration.
_POLICY_STEPS = 8
_MAX_STALLS = 4
_JUMP_INTERVAL = 6
_SMALL_LEAK = 1e-10
_MAX_RECENTRINGS = 12  # With the least leak, each gains only a digit.
_FEW_ACTIONS = 8  # With fewer actions per state, a sweep is cheaper than an evaluation.
_LOOSE_REDUCTION = 1e-3  # With a looser reduction, the remaining error swamps small rewards.
_TIGHT_REDUCTION = 1e-9  # The largest reduction of the residual that one solve aims for.


def check_method(method: str, objective: str, supported: tuple[str, ...]) -> None:
    if method not in supported:
        raise BellmarkError(
            f"The method {method!r} does not solve for {objective}. Use {', '.join(supported)}."
        )


class UndiscountedIteration(ABC):
    """Values and a policy that are improved iteratively. Subclasses supply the objective."""

    # A policy is evaluated as if each step ended at the current values with this probability, which
    # keeps the linear system non-singular. It is lowered whenever it limits convergence.
    leak: float
    # Whether a greedy policy that needs repair is a sign that the values are wrong.
    repair_is_a_stall: bool
    # Policy iteration has diverged if the residual grows by this factor.
    max_growth = math.inf

    def __init__(self, rows: Rows, pairs: Indices, values: Floats) -> None:
        self.rows, self.pairs, self.values = rows, pairs, values
        self.graph = Graph(rows)
        self.backup = Backup(rows, 1.0)  # Between iterations it holds the backup of `values`.
        self.rounding = 0.0  # of that backup
        self.residual = math.inf
        self.target_residual = 0.0  # A smaller residual than this is not needed.
        self.has_choices = len(rows.reward) > int(np.count_nonzero(pairs != NO_PAIR))
        self._linear: LinearSolver | None = None
        # The iterative solver failed, so eliminate even if that is slow.
        self._must_eliminate = False

    @abstractmethod
    def bellman_errors(self, advantages: Floats) -> Floats:
        """Return the Bellman errors: these advantages minus what they would be at the optimum."""

    @abstractmethod
    def repair(self, pairs: Indices, advantages: Floats) -> Indices:
        """Return this policy, or a copy that is changed so that it can be evaluated."""

    @abstractmethod
    def sweep(self, backward: Sequence[bool]) -> None:
        """Update the values by a Gauss-Seidel sweep in each of these directions."""

    @abstractmethod
    def step(self, advantages: Floats) -> None:
        """Update the values as value iteration does."""

    @abstractmethod
    def eliminate(self, system: Elimination) -> None:
        """Evaluate the policy from scratch: over very many steps, rounding swamps a correction."""

    def jump(self) -> None:  # noqa: B027
        """Try a larger change of policy, when it keeps changing and the residual does not fall."""

    def shift(self, change: Floats) -> None:
        if np.isfinite(change).all():
            self.values += change

    def iterations(self, method: str) -> Iterator[str]:
        """Improve the values until rounding stops progress. Yield the method's name each time."""
        if method not in ("auto", "policy-iteration"):
            yield from self._iterate_values(method)
        yield from self.iterate_policies(exactly=method == "policy-iteration")

    def back_up(self) -> Floats:
        """Return the best advantage in each state."""
        self.rounding = self.backup(self.values).rounding
        advantages = self.backup.backed_up - self.values
        self.residual = max_norm(self.bellman_errors(advantages))
        return advantages

    def _iterate_values(self, method: str) -> Iterator[str]:
        advantages = self.back_up()
        best_residual, since_best = math.inf, 0
        while since_best < _HALVING_SWEEPS and (
            self.residual > self.rounding or best_residual == math.inf
        ):
            if method == "gauss-seidel":
                self.sweep([False])
            else:
                self.step(advantages)
            if method == "modified-policy-iteration":
                for _ in range(_POLICY_STEPS):
                    self.step(policy_advantages(self.rows, self.backup.pairs, self.values))
            advantages = self.back_up()
            yield method
            since_best += 1
            if self.residual <= best_residual / 2:
                best_residual, since_best = self.residual, 0
        self.pairs = self.repair(self.backup.pairs.copy(), advantages)

    def iterate_policies(self, *, exactly: bool = False) -> Iterator[str]:
        """Run inexact policy iteration with Gauss-Seidel sweeps, and exact solves after a stall.

        The residual need not fall in every iteration. A stall is an iteration that does not improve
        on the best residual although the policy is unchanged or could not be evaluated. After
        several stalls, rounding is the limit, and the iteration ends.
        """
        advantages = policy_advantages(self.rows, self.pairs, self.values)
        sweeps_are_cheap = len(self.rows.reward) <= _FEW_ACTIONS * len(self.values)
        best_residual, since_best, stalls, switched = math.inf, 0, 0, self.has_choices
        while stalls < _MAX_STALLS and since_best < 100 + len(self.values):
            is_jump_due = since_best % _JUMP_INTERVAL == _JUMP_INTERVAL - 1
            if switched and not (exactly or stalls) and is_jump_due:
                self.jump()
                advantages = policy_advantages(self.rows, self.pairs, self.values)
            is_exact = exactly or stalls > 0
            before = max_norm(self.bellman_errors(advantages))
            # The solves become exact in the limit, so inexact ones cannot cause cycling.
            is_loose = switched and not is_exact
            reduction = _LOOSE_REDUCTION * 0.5**since_best if is_loose else _TIGHT_REDUCTION
            floor = 0.0 if is_exact else self.target_residual
            target = max(reduction * min(before, best_residual), floor)
            leaked = self.evaluate(advantages, max(target, _TIGHT_REDUCTION * before))
            advantages = policy_advantages(self.rows, self.pairs, self.values)
            remaining = max_norm(self.bellman_errors(advantages))
            if is_loose and (since_best or (sweeps_are_cheap and self._linear)):
                # Policy iteration alone propagates an improvement by only one state at a time.
                self.sweep([False, True, False])
                advantages = policy_advantages(self.rows, self.pairs, self.values)
            advantages, switched, repaired = self._improve(advantages)
            yield "policy-iteration"

            since_best += 1
            is_leaking = leaked > remaining / 3 and self.leak > 1e-15
            if is_leaking:
                self.leak /= 30
                self._linear = self._linear and self._linear.with_discount(self._discount)
            if not switched and self.residual <= self.rounding / 8:
                return
            if self.residual > self.max_growth * best_residual:
                return
            if self.residual < 0.7 * best_residual:
                best_residual, since_best, stalls = self.residual, 0, 0
            elif not switched and self.residual <= self.rounding:
                return
            elif not is_leaking and (
                repaired or not switched or remaining > max(before / 2, self.residual / 10)
            ):
                stalls += 1
                self._must_eliminate |= remaining > 100 * self.rounding

    def evaluate(self, advantages: Floats, target: float) -> float:
        """Update the values to those of the policy. Return the residual that the leak causes."""
        if self._must_eliminate or not self._linear:
            system = Elimination(self.rows, self.pairs)
            if system.is_affordable if self._must_eliminate else system.is_quick:
                self.eliminate(system)
                return 0.0
        if not target:
            return 0.0
        self._linear = self._linear or LinearSolver(self.rows, self._discount)
        residuals = self.bellman_errors(advantages)
        change = self._linear.solve(self.pairs, residuals, target)
        # For an average, the change includes the residuals' stationary mean divided by the leak.
        # If the rounding error of that offset matters, solve again without the mean.
        for _ in range(_MAX_RECENTRINGS if self.leak < _SMALL_LEAK else 0):
            offset = change - self.bellman_errors(change)
            if not max_norm(offset) > 100 * max_norm(change - offset):
                break
            residuals = residuals - (1 - self._discount) * offset
            change = self._linear.solve(self.pairs, residuals, target)
        self.shift(change)
        return self.leak * max_norm(self.bellman_errors(change))

    @property
    def _discount(self) -> float:
        return 1 - max(self.leak, 1e-15)

    def _improve(self, advantages: Floats) -> tuple[Floats, bool, bool]:
        """Improve the policy. Return its advantages, whether it changed, and whether it stalled."""
        # Rounding can make tied pairs swap for ever, so only a clear gain counts.
        better = self.back_up() > advantages + 2 * self.rounding
        if not better.any():
            self.residual = max_norm(self.bellman_errors(advantages))
            return advantages, False, False
        greedy = np.where(better, self.backup.pairs, self.pairs)
        advantages = policy_advantages(self.rows, greedy, self.values)
        self.residual = max_norm(self.bellman_errors(advantages))
        previous, self.pairs = self.pairs, self.repair(greedy, advantages)
        if self.pairs is not greedy:
            advantages = policy_advantages(self.rows, self.pairs, self.values)
        switched = not np.array_equal(self.pairs, previous)
        return advantages, switched, self.pairs is not greedy and self.repair_is_a_stall


def max_norm(numbers: Floats) -> float:
    return float(max(numbers.max(), -numbers.min()))
