"""The best values and pairs at every time up to a horizon, in modest memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.rows import Rows
from bellmark.core.threads import in_parallel
from bellmark.exact.induction import (
    Segment,
    Shortcuts,
    Swept,
    Tally,
    Terms,
    close_step,
    sweep_states,
    take_steps,
)
from bellmark.exact.shares import share_states
from bellmark.exact.stencils import measure_runs

_MOST_KEPT = 1_000_000  # states times steps
_OVERFLOWING = 1e270  # Values that round by this much are near the end of float64's range.
_OUTCOMES_A_CALL = 20_000_000  # Between calls, Python can see Ctrl-C.
_MARGIN = 1 + 1e-6  # for the rounding of the bound itself


class _Step(NamedTuple):
    rows: Rows
    terms: Terms
    shares: list[tuple[int, int]]
    runs: Indices


class Timeline:
    """Backward induction from the `final` values.

    A short timeline is kept whole. A long one keeps one step in every sqrt(horizon) and works out
    the others again on request, so that reading it from end to end costs one more solve.
    """

    def __init__(
        self,
        rules: MDP | Callable[[int], MDP],
        final: Floats,
        objective: Objective,
        tolerance: float,
    ) -> None:
        assert objective.horizon is not None
        self.horizon = horizon = objective.horizon
        self.settled_at = 0  # Every earlier time is the same as this one.
        self.error = 0.0  # The most that rounding has moved any value.
        self._rules = rules
        self._discount = objective.discount
        self._tolerance = tolerance
        self._steady = None if callable(rules) else self._step(0)
        self._length = horizon if horizon * len(final) <= _MOST_KEPT else math.isqrt(horizon)
        self._checkpoints = [(final, 0.0)]
        self._held = (0, self._new_segment())

    def compute(self) -> Iterator[tuple[int, Indices]]:
        """Work back from the horizon. Yield each time reached, and the pairs on the way there."""
        segment = self._held[1]
        tally, shortcuts = self._begin(segment, 0)
        for number, done in enumerate(range(0, self.horizon, self._length)):
            if number:
                self._checkpoints.append((segment.values[-1].copy(), segment.offsets[-1]))
                segment.values[0], segment.offsets[0] = self._checkpoints[-1]
                self._held = (number, segment)
            row, stop = 1, min(self._length, self.horizon - done) + 1
            while row < stop:
                first = row
                tally, row = self._advance(tally, segment, shortcuts, done, row, stop)
                self.error = _MARGIN * float(tally.worst_error)
                if not self.error < _OVERFLOWING:
                    raise BellmarkError("The values are too large for float64. Use larger units.")
                time = self.horizon - done - row + 1
                yield time, segment.pairs[first:row]
                if tally.settled and self._steady is not None:
                    self._settle(self._steady, time, tally, segment, row - 1)
                    return

    def values(self, time: int) -> Floats:
        steps = self.horizon - max(time, self.settled_at)
        number, row = divmod(steps, self._length)
        if row == 0 and number < len(self._checkpoints):
            values, offset = self._checkpoints[number]
        else:
            segment, row = self._find(time)
            values, offset = segment.values[row], segment.offsets[row]
        return values + offset

    def pairs(self, time: int) -> Indices:
        segment, row = self._find(time)
        pairs: Indices = segment.pairs[row]
        return pairs

    def _find(self, time: int) -> tuple[Segment, int]:
        number, before = divmod(self.horizon - max(time, self.settled_at) - 1, self._length)
        held, segment = self._held
        if held != number:
            segment = self._new_segment()
            tally, shortcuts = self._begin(segment, number)
            done = number * self._length
            row, stop = 1, min(self._length, self.horizon - done) + 1
            while row < stop:
                tally, row = self._advance(tally, segment, shortcuts, done, row, stop)
            self._held = (number, segment)
        return segment, before + 1

    def _new_segment(self) -> Segment:
        shape = (self._length + 1, len(self._checkpoints[0][0]))
        return Segment(np.empty(shape), np.empty(shape[0]), np.empty(shape, np.uint32))

    def _begin(self, segment: Segment, checkpoint: int) -> tuple[Tally, Shortcuts]:
        values, segment.offsets[0] = self._checkpoints[checkpoint]
        segment.values[0] = values
        low, high = float(values.min()), float(values.max())
        step = self._steady
        if step is None or step.terms.break_even <= len(values):  # Each state reads one pair.
            runs = np.empty(0, np.uint32) if step is None else step.runs
            return Tally(low, high, rest=self.horizon + 1), Shortcuts.of(0, runs)
        return Tally(low, high, rest=0), Shortcuts.of(len(step.rows.reward), step.runs)

    def _advance(
        self, tally: Tally, segment: Segment, shortcuts: Shortcuts, done: int, row: int, stop: int
    ) -> tuple[Tally, int]:
        """Fill at least one row of a segment, and return the next to fill."""
        rows, terms, shares, _ = self._steady or self._step(self.horizon - done - row)
        work = len(rows.next_state) + len(rows.first_pair)
        stop = min(stop, row + 1 + (_OUTCOMES_A_CALL // work if self._steady else 0))
        if len(shares) == 1:
            return take_steps(rows, terms, tally, segment, shortcuts, row, stop)
        while row < stop:
            swept = _sweep_shares(shares, rows, terms, tally, segment, shortcuts, row)
            tally = close_step(terms, tally, segment, row, swept)
            row += 1
            if tally.settled:
                break
        return tally, row

    def _step(self, time: int) -> _Step:
        mdp = self._rules(time) if callable(self._rules) else self._rules
        rows = mdp.rows
        longest = int((rows.first_outcome[1:] - rows.first_outcome[:-1]).max(initial=0))
        # Half a unit for each term and for the discount, and a unit a term for the row's total.
        sum_error = (1.5 * longest + 1) * EPSILON
        drift = self._tolerance / (16 * (sum_error + 2 * EPSILON) * self._weight(self.horizon))
        runs = np.empty(0 if callable(self._rules) else rows.state_count, np.uint32)
        in_runs = measure_runs(rows, runs) / len(runs) if len(runs) else 0.0
        terms = Terms(
            self._discount, sum_error, mdp.reward_error, drift, _break_even(rows, in_runs)
        )
        return _Step(rows, terms, share_states(rows.first_pair, len(rows.next_state)), runs)

    def _settle(self, step: _Step, time: int, tally: Tally, segment: Segment, row: int) -> None:
        """Count the rounding of the steps left, which would each repeat the last."""
        self.settled_at = time
        still = Swept(tally.low, tally.high, 0.0, 0.0, 0)
        repeat = close_step(step.terms, tally._replace(error=0.0), segment, row, still)
        self.error += _MARGIN * float(repeat.error) * self._weight(time)

    def _weight(self, steps: int) -> float:
        """Return a bound on the sum of the first `steps` powers of the discount."""
        return steps if self._discount == 1 else min(steps, 1 / (1 - self._discount))


def _break_even(rows: Rows, in_runs: float) -> float:
    """Return how many pairs, picked out one by one, take as long to read as all do in order."""
    pairs, outcomes = len(rows.reward), len(rows.next_state)
    # In units of one outcome: a pair costs 2 more in order and 8 more out of it.
    return (outcomes + 2 * pairs) * (1 - 0.7 * in_runs) / (outcomes / max(pairs, 1) + 8)


def _sweep_shares(shares: list[tuple[int, int]], *arguments: Any) -> Swept:
    found = in_parallel(lambda share: sweep_states(*arguments, *share), shares)
    lows, highs, leasts, mosts, reads = zip(*found, strict=True)
    return Swept(min(lows), max(highs), min(leasts), max(mosts), sum(reads))
