"""Iterating towards the optimum without a discount. Nothing here is trusted: proofs come after."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.rows import Rows
from bellmark.exact.advantages import policy_advantages
from bellmark.exact.backup import Backup
from bellmark.exact.elimination import Elimination
from bellmark.exact.linear import LinearSolver

_HALVING_SWEEPS = 2000  # Sweeps that take longer to halve the residual give way to policies.
_POLICY_STEPS = 8
_MOST_SETBACKS = 4


def check_method(method: str, objective: str, offered: tuple[str, ...]) -> None:
    if method not in offered:
        raise BellmarkError(
            f"The method {method!r} does not solve for {objective}. Use {', '.join(offered)}."
        )


class Search(ABC):
    """Values and a policy, improved round by round. Subclasses say what the objective changes."""

    def __init__(self, rows: Rows, pairs: Indices, values: Floats) -> None:
        self.rows, self.pairs, self.values = rows, pairs, values
        self.backup = Backup(rows, 1.0)
        self.residual = math.inf
        self.rounding = 0.0  # of the latest backup, which is always of `values`
        # Policies are valued as if each step had this chance of ending at the present values.
        # That keeps the system regular for one that all but never ends, or has no end.
        self.leak = 1e-9
        self._linear: LinearSolver | None = None
        self._insist = False  # Iteration has failed, so eliminate even where that is slow.

    @abstractmethod
    def excess(self, advantages: Floats) -> Floats:
        """Return what separates these advantages from those at the optimum."""

    @abstractmethod
    def mend(self, pairs: Indices, advantages: Floats) -> Indices:
        """Return this policy, or a copy changed so that it can be valued."""

    @abstractmethod
    def sweep(self, backward: bool) -> None:
        """Update the values by one Gauss-Seidel sweep."""

    @abstractmethod
    def step(self, advantages: Floats) -> None:
        """Update the values as value iteration does."""

    def rounds(self, method: str) -> Iterator[str]:
        """Improve the values, and name the method after each round, until rounding forbids more."""
        if method in ("value-iteration", "gauss-seidel", "modified-policy-iteration"):
            yield from self.iterate_values(method, _HALVING_SWEEPS)
        yield from self.iterate_policies(exactly=method == "policy-iteration")

    def iterate_values(self, method: str, patience: int) -> Iterator[str]:
        """Go on for as long as the residual halves within `patience` rounds."""
        advantages = self._back_up()
        record, waited = math.inf, 0
        while waited < patience and (self.residual > self.rounding or record == math.inf):
            if method == "gauss-seidel":
                self.sweep(backward=False)
            else:
                self.step(advantages)
            for _ in range(_POLICY_STEPS * (method == "modified-policy-iteration")):
                self.step(policy_advantages(self.rows, self.backup.pairs, self.values))
            advantages = self._back_up()
            yield method
            waited += 1
            if self.residual <= record / 2:
                record, waited = self.residual, 0
        self.pairs = self.mend(self.backup.pairs.copy(), advantages)

    def iterate_policies(self, *, exactly: bool = False) -> Iterator[str]:
        """Value policies roughly, with sweeps between, and more carefully after any setback."""
        advantages = policy_advantages(self.rows, self.pairs, self.values)
        record, waited, setbacks = math.inf, 0, 0
        while setbacks < _MOST_SETBACKS and waited < 100 + len(self.values):
            careful = exactly or setbacks > 0
            accuracy = 1e-9 if careful else max(0.1 * 0.7 ** max(waited - 10, 0), 1e-9)
            before = _size(self.excess(advantages))
            is_direct = self._evaluate(advantages, accuracy * before)
            left = _size(self.excess(policy_advantages(self.rows, self.pairs, self.values)))
            if not (careful or is_direct):
                self.accelerate()
            advantages, switched, mended = self._improve()
            yield "policy-iteration"
            if self.residual == 0:
                return
            waited += 1
            if self.residual < 0.7 * record:
                record, waited, setbacks = self.residual, 0, 0
            elif self._leak_holds_back(left) and not switched:
                self.leak, self._linear = self.leak / 1000, None
            elif mended or not switched or left > max(before / 2, self.residual / 10):
                setbacks += 1
                self._insist |= left > 100 * self.rounding

    def accelerate(self) -> None:
        for backward in (False, True, False):
            self.sweep(backward)

    def eliminate(self, system: Elimination, excess: Floats) -> Floats:
        """Return the change of values that removes this excess."""
        return system.solve(excess, self.leak)

    def _evaluate(self, advantages: Floats, target: float) -> bool:
        """Move the values to those of the policy. Return whether that was done directly."""
        excess = self.excess(advantages)
        system = Elimination(self.rows, self.pairs)
        is_direct = system.is_quick or (self._insist and system.is_affordable)
        if is_direct:
            change = self.eliminate(system, excess)
        elif not target:
            change = np.zeros(len(excess))
        else:
            self._linear = self._linear or LinearSolver(self.rows, 1 - max(self.leak, 1e-15))
            change = self._linear.solve(self.pairs, excess, target)
        self._leaked = 0.0
        if np.isfinite(change).all():
            self._leaked = self.leak * _size(self.excess(change))
            self.shift(change)
        return is_direct

    def shift(self, change: Floats) -> None:
        self.values += change

    def _leak_holds_back(self, left: float) -> bool:
        return self._leaked > left / 2 > self.residual / 10 and self.leak > 1e-100

    def _back_up(self) -> Floats:
        self.rounding = self.backup(self.values).rounding
        advantages = self.backup.backed_up - self.values
        self.residual = _size(self.excess(advantages))
        return advantages

    def _improve(self) -> tuple[Floats, bool, bool]:
        """Return the next policy's advantages, whether it is new, and whether it needed mending."""
        best = self._back_up()
        advantages = policy_advantages(self.rows, self.pairs, self.values)
        # Rounding can make tied pairs swap for ever, so only a clear gain counts.
        better = best > advantages + 2 * self.rounding
        switched = mended = False
        if better.any():
            greedy = np.where(better, self.backup.pairs, self.pairs)
            advantages = policy_advantages(self.rows, greedy, self.values)
            pairs = self.mend(greedy, advantages)
            switched, mended = not np.array_equal(pairs, self.pairs), pairs is not greedy
            self.pairs = pairs
        self.residual = _size(self.excess(advantages))
        if mended:
            advantages = policy_advantages(self.rows, self.pairs, self.values)
        return advantages, switched, mended and self.mending_is_a_setback

    mending_is_a_setback = True


def _size(numbers: Floats) -> float:
    return float(max(numbers.max(), -numbers.min()))
