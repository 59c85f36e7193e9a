"""A sparse table whose entries may have wildcards, and in which later entries override earlier."""

import math
from array import array
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bellmark.core.arrays import Floats, Integers

ANY = -1


class Entries:
    """Add all the entries, then read them. No wildcard is expanded unless its value is not 0."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        # The first entry makes every cell 0, at no line.
        self._indices = array("q", [ANY] * len(shape))
        self._values, self._lines = array("d", [0.0]), array("q", [0])
        self.cells_set = 0  # with a value that is not 0, counting a cell each time it is set

    def add(self, index: Sequence[int], value: float, line: int) -> None:
        """Set one cell, or all along each axis whose index is ANY or is left off the end."""
        index = [*index, *[ANY] * (len(self.shape) - len(index))]
        self._indices.extend(index)
        self._values.append(value)
        self._lines.append(line)
        self.cells_set += self._cells_spanned(index) if value else 0

    def add_all(
        self, index: Sequence[int], rest: Sequence[Integers], values: Floats, line: int
    ) -> None:
        """Set cells whose first indices are the same."""
        self._indices.frombytes(np.stack(np.broadcast_arrays(*index, *rest), axis=1).tobytes())
        self._values.frombytes(values.tobytes())
        self._lines.extend([line] * len(values))
        self.cells_set += self._cells_spanned(index) * len(values)

    def _cells_spanned(self, index: Sequence[int]) -> int:
        return math.prod(self.shape[axis] for axis, at in enumerate(index) if at == ANY)

    def varies_along(self, axis: int) -> bool:
        return bool((self._index[axis] != ANY).any())

    def nonzero(self) -> Integers:
        """Return [axes, cells]: the cells whose final value is not 0, in order."""
        keys, values = [np.empty(0, np.int64)], np.asarray(self._values)
        for is_named, entries in self._patterns:
            spanned = np.indices(np.where(is_named, 1, self.shape).tolist(), sparse=True)
            entries = entries[values[entries] != 0]
            if len(entries):
                offsets = np.ravel_multi_index(spanned, self.shape).ravel()
                keys.append(
                    (self._keys(self._index[:, entries], is_named)[:, None] + offsets).ravel()
                )
        cells = np.array(np.unravel_index(np.unique(np.concatenate(keys)), self.shape))
        return cells[:, self.at(cells)[0] != 0]

    def at(self, cells: Integers) -> tuple[Floats, Integers]:
        """Return the value of each cell, and the line that set it, or 0 for none."""
        latest = np.zeros(cells.shape[1], np.int64)
        for is_named, entries in self._patterns:
            keys, wanted = (
                self._keys(self._index[:, entries], is_named),
                self._keys(cells, is_named),
            )
            order = np.argsort(keys, kind="stable")
            found = order[np.searchsorted(keys[order], wanted, side="right") - 1]
            np.maximum(latest, entries[found] * (keys[found] == wanted), out=latest)
        return np.asarray(self._values)[latest], np.asarray(self._lines)[latest]

    @cached_property
    def _index(self) -> Integers:
        return np.asarray(self._indices).reshape(-1, len(self.shape)).T

    @cached_property
    def _patterns(self) -> list[tuple[Integers, Integers]]:
        """Group the entries by which of their axes are named, with a 1 for each that is."""
        bits = 1 << np.arange(len(self.shape))
        pattern = bits @ (self._index != ANY)
        return [
            (np.sign(each & bits), np.flatnonzero(pattern == each)) for each in np.unique(pattern)
        ]

    def _keys(self, cells: Integers, is_named: Integers) -> Integers:
        return np.asarray(np.ravel_multi_index(tuple(cells * is_named[:, None]), self.shape))
