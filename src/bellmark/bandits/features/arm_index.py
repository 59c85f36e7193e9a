"""Finding the numbers of the arms on offer, in a time that does not grow with the catalogue.

A large dict waits for memory several times for each arm, one after another. A table of the names'
hashes is read for all the arms at once.
"""

from itertools import repeat

import numpy as np

from bellmark.bandits.features.table import WIDTH, SparseTable
from bellmark.core.arrays import Integers
from bellmark.core.labels import Label

_CACHED_ARMS = 10_000  # A dict of this size is quicker.
_MISSING = repeat(-1)


class ArmIndex:
    """Once two known arms share a hash it uses the dict, so it never confuses those."""

    def __init__(self) -> None:
        self._table, self._count = SparseTable(), 0

    def find(self, arms: list[Label], known: list[Label], numbers: dict[Label, int]) -> Integers:
        """Return each arm's position in `known`, which only grows, or -1. `numbers` inverts it."""
        if _CACHED_ARMS < len(known) > self._count:
            rows = np.zeros((len(known) - self._count, WIDTH))
            rows[:, 0] = np.arange(self._count, len(known)) + 1
            self._table.put(_keys(known[self._count :]), rows)
            self._count = len(known)
        if self._table.size < len(known):
            return np.array([*map(numbers.get, arms, _MISSING)], np.int64)
        return self._table.get(_keys(arms))[:, 0].astype(np.int64) - 1


def _keys(arms: list[Label]) -> Integers:
    return 2 * np.fromiter(map(hash, arms), np.int64, len(arms)) + 1
