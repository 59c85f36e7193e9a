"""The best values and pairs at every time up to a horizon, in modest memory."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.rows import Rows
from bellmark.core.threads import in_parallel
from bellmark.exact.induction import (
    Ceilings,
    Segment,
    Swept,
    Tally,
    Terms,
    close_step,
    sweep_states,
    take_steps,
)
from bellmark.exact.shares import share_states

_MOST_KEPT = 1_000_000  # states times steps
_OVERFLOWING = 1e270  # Values that round by this much are near the end of float64's range.
_OUTCOMES_A_CALL = 20_000_000  # Between calls, Python can see Ctrl-C.


class Timeline:
    """Backward induction from the `final` values.

    A short timeline is kept whole. A long one keeps one step in every sqrt(horizon) and works out
    the others again on request, so that reading it from end to end costs one more solve.
    """

    def __init__(
        self, rules: Rows | Callable[[int], Rows], final: Floats, horizon: int, terms: Terms
    ) -> None:
        self.horizon = horizon
        self.settled_at = 0  # Every earlier time is the same as this one.
        self.error = 0.0  # The most that rounding has moved any value.
        self._rules = rules
        self._terms = terms
        self._length = horizon if horizon * len(final) <= _MOST_KEPT else math.isqrt(horizon)
        self._checkpoints = [(final, 0.0)]
        self._held = (0, self._new_segment())

    def compute(self) -> Iterator[tuple[int, Indices]]:
        """Work back from the horizon. Yield each time reached, and the pairs on the way there."""
        segment = self._held[1]
        tally, ceilings = self._begin(segment, 0)
        for number, done in enumerate(range(0, self.horizon, self._length)):
            if number:
                self._checkpoints.append((segment.values[-1].copy(), segment.offsets[-1]))
                segment.values[0], segment.offsets[0] = self._checkpoints[-1]
                self._held = (number, segment)
            row, stop = 1, min(self._length, self.horizon - done) + 1
            while row < stop:
                first = row
                tally, row = self._advance(tally, segment, ceilings, done, row, stop)
                self.error = tally.worst_error
                if not self.error < _OVERFLOWING:
                    raise BellmarkError("The values are too large for float64. Use larger units.")
                time = self.horizon - done - row + 1
                yield time, segment.pairs[first:row]
                if tally.settled and isinstance(self._rules, Rows):
                    self._settle(time, tally, segment, row - 1)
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
            tally, ceilings = self._begin(segment, number)
            done = number * self._length
            row, stop = 1, min(self._length, self.horizon - done) + 1
            while row < stop:
                tally, row = self._advance(tally, segment, ceilings, done, row, stop)
            self._held = (number, segment)
        return segment, before + 1

    def _new_segment(self) -> Segment:
        shape = (self._length + 1, len(self._checkpoints[0][0]))
        return Segment(np.empty(shape), np.empty(shape[0]), np.empty(shape, np.uint32))

    def _begin(self, segment: Segment, checkpoint: int) -> tuple[Tally, Ceilings]:
        values, segment.offsets[0] = self._checkpoints[checkpoint]
        segment.values[0] = values
        low, high = float(values.min()), float(values.max())
        if isinstance(self._rules, Rows) and len(self._rules.reward) > len(values):
            return Tally(low, high, rest=0), Ceilings.unknown(len(self._rules.reward), len(values))
        return Tally(low, high, rest=self.horizon + 1), Ceilings.unknown(0, 0)

    def _advance(
        self, tally: Tally, segment: Segment, ceilings: Ceilings, done: int, row: int, stop: int
    ) -> tuple[Tally, int]:
        """Fill at least one row of a segment, and return the next to fill."""
        if isinstance(self._rules, Rows):
            rows = self._rules
            work = len(rows.next_state) + len(rows.first_pair)
            stop = min(stop, row + 1 + _OUTCOMES_A_CALL // work)
        else:
            rows, stop = self._rules(self.horizon - done - row), row + 1
        shares = share_states(rows.first_pair, len(rows.next_state))
        if len(shares) == 1:
            return take_steps(rows, self._terms, tally, segment, ceilings, row, stop)
        while row < stop:
            sweep = partial(sweep_states, rows, self._terms, tally, segment, ceilings, row)
            found = in_parallel(partial(_sweep_share, sweep), shares)
            lows, highs, leasts, mosts, reads = zip(*found, strict=True)
            swept = Swept(min(lows), max(highs), min(leasts), max(mosts), sum(reads))
            tally = close_step(rows, self._terms, tally, segment, row, swept)
            row += 1
            if tally.settled:
                break
        return tally, row

    def _settle(self, time: int, tally: Tally, segment: Segment, row: int) -> None:
        """Count the rounding of the steps left, which would each repeat the last."""
        self.settled_at = time
        still = Swept(tally.low, tally.high, 0.0, 0.0, 0)
        assert isinstance(self._rules, Rows)
        step = close_step(self._rules, self._terms, tally._replace(error=0.0), segment, row, still)
        self.error += step.error * discounted_steps(self._terms.discount, time)


def discounted_steps(discount: float, steps: int) -> float:
    """Return a bound on the sum of the first `steps` powers of the discount."""
    return steps if discount == 1 else min(steps, 1 / (1 - discount))


def _sweep_share(sweep: Callable[[int, int], Swept], share: tuple[int, int]) -> Swept:
    return sweep(*share)
