"""The best test for dividing some decision points between two of several subtrees."""

import numpy as np

from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.trees.nodes import Test
from bellmark.exact.trees.points import Points
from bellmark.jit.decorators import lean


def best_split(
    points: Points, among: Integers, gains: Floats, allowed: Bools
) -> tuple[float, Test, int, int] | None:
    """Return the total gain, the test, and the options on its two sides. None if there is no test.

    Args:
        points: All decision points.
        among: Those to divide.
        gains: [options, among].
        allowed: [options, options]: which may be taken on the "yes" side with which on the other.
    """
    widest = max(map(len, points.values))
    sums, sizes = np.empty((widest, len(gains))), np.empty(widest, np.int64)
    sides, found = np.zeros(widest, bool), np.full(4, -1)
    firsts, seconds = np.nonzero(allowed)
    counts = np.array(list(map(len, points.values)))
    work = sums, sizes, gains.sum(axis=1), sides, found
    total = _scan(points.codes, counts, points.is_text, among, gains, firsts, seconds, *work)
    part, cut, yes, no = found.tolist()
    if part < 0:
        return None
    values = points.values[part]
    if points.is_text[part]:
        return total, Test(part, frozenset(map(int, values[sides[: len(values)]]))), yes, no
    return total, Test(part, float(values[cut])), yes, no


@lean
def _scan(
    codes: Integers,
    counts: Integers,
    is_text: Bools,
    among: Integers,
    gains: Floats,
    firsts: Integers,
    seconds: Integers,
    sums: Floats,
    sizes: Integers,
    totals: Floats,
    sides: Bools,
    found: Integers,
) -> float:
    """Try every test on a histogram of each part. Put (part, cut, yes, no) in `found`."""
    best = -np.inf
    for part in range(len(counts)):
        for code in range(counts[part]):
            sizes[code] = 0
            for option in range(len(gains)):
                sums[code, option] = 0.0
        for at in range(len(among)):
            code = codes[part, among[at]]
            sizes[code] += 1
            for option in range(len(gains)):
                sums[code, option] += gains[option, at]
        if is_text[part]:
            for choice in range(len(firsts)):
                yes, no, total, passed = firsts[choice], seconds[choice], 0.0, 0
                for code in range(counts[part]):
                    total += max(sums[code, yes], sums[code, no])
                    passed += sizes[code] * (sums[code, yes] > sums[code, no])
                if total > best and 0 < passed < len(among):
                    best, found[0], found[2], found[3] = total, part, yes, no
                    for code in range(counts[part]):
                        sides[code] = sums[code, yes] > sums[code, no]
            continue
        passed = 0
        for code in range(counts[part] - 1):
            passed += sizes[code]
            if sizes[code] and passed < len(among):
                for choice in range(len(firsts)):
                    yes, no = firsts[choice], seconds[choice]
                    total = sums[code, yes] + totals[no] - sums[code, no]
                    if total > best:
                        best, found[0], found[1], found[2], found[3] = total, part, code, yes, no
            for option in range(len(gains)):
                sums[code + 1, option] += sums[code, option]
    return best
