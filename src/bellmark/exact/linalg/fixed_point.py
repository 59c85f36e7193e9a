"""Values in fixed point of any precision, for when float64 cannot hold their differences.

If a chain takes 1e50 steps to end, neighbouring states' values can agree in their first 50 digits.
Only the values need that precision: their differences are then ordinary floats.
"""

import math
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.exact.linalg.sparse_elimination import Factors
from bellmark.jit.decorators import inlined, lean

_BITS = 50  # in each word, which leaves room to add a few words exactly


class FixedPoint(NamedTuple):
    """Each value is the exact sum of its words.

    A word is a whole multiple of its unit, and at most half of the unit before it in magnitude.
    """

    words: Floats  # [states, words]
    units: Floats  # [words]: falling powers of two

    @classmethod
    def zeros(cls, count: int, largest: float, resolution: float) -> "FixedPoint":
        exponents = np.arange(math.frexp(resolution)[1] - 1, math.frexp(largest)[1] + 2, _BITS)
        return cls(np.zeros((count, len(exponents))), np.ldexp(1.0, exponents[::-1]))

    def rounded(self) -> Floats:
        return np.asarray(self.words[:, ::-1].cumsum(axis=1)[:, -1])

    def plus_totals(self, factors: Factors, rhs: Floats) -> "FixedPoint":
        """Return these values plus `factors.solve(rhs)`, with accurate differences."""
        totals = FixedPoint(np.zeros((len(rhs) + 1, len(self.units))), self.units)
        _substitute_back(factors, factors.forward(rhs), totals)
        result = FixedPoint(self.words + factors.restore(totals.words[:-1]), self.units)
        _carry_all(result)
        return result


@inlined
def difference(values: FixedPoint, left: int, right: int) -> float:
    """Return one value minus another, with a relative error of at most 2 * EPSILON.

    The partial sums are exact until they are so large that only the next word matters.
    """
    total = 0.0
    for word in range(len(values.units)):
        total += values.words[left, word] - values.words[right, word]
        if abs(total) > 2.0**54 * values.units[word]:
            break
    return total


@lean
def _substitute_back(factors: Factors, forward: Floats, totals: FixedPoint) -> None:
    """Find each total as a step from that of the likeliest later state. The last row stays 0."""
    upper, end = factors.upper, len(forward)
    for state in range(end - 1, -1, -1):
        entries = range(upper.first[state], upper.first[state + 1])
        base, likeliest = end, factors.leak[state]
        for entry in entries:
            if upper.weight[entry] > likeliest:
                base, likeliest = int(upper.column[entry]), upper.weight[entry]
        step = forward[state] + factors.leak[state] * difference(totals, end, base)
        for entry in entries:
            step += upper.weight[entry] * difference(totals, int(upper.column[entry]), base)
        for word, unit in enumerate(totals.units):
            part = np.rint(step / unit) * unit
            totals.words[state, word] = totals.words[base, word] + part
            step -= part
        _carry(totals, state)


@inlined
def _carry(values: FixedPoint, state: int) -> None:
    for word in range(len(values.units) - 1, 0, -1):
        unit = values.units[word - 1]
        carried = np.rint(values.words[state, word] / unit) * unit
        values.words[state, word] -= carried
        values.words[state, word - 1] += carried


@lean
def _carry_all(values: FixedPoint) -> None:
    for state in range(len(values.words)):
        _carry(values, state)
