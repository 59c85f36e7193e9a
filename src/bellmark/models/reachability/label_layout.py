"""How the labels of a compiled model are held as rows of 64-bit words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numba import types

from bellmark.core.arrays import Integers
from bellmark.core.labels import Label, Labels
from bellmark.core.records import field_names
from bellmark.jit.words import row_accessors, to_words, tuple_like

_MISMATCH = "{found} is not shaped like {expected}"
_FLOAT = (float, np.floating)
_UNEVEN = "the states are not all numbers, or tuples of numbers with one length"


class NotCompilableError(Exception):
    """The functions or their labels cannot be used in the compiled loop."""


@dataclass(frozen=True)
class LabelLayout:
    """The shape of labels that are numbers or tuples of them. Each number takes one word."""

    type: Any  # in Numba
    example: Label = field(compare=False)

    @classmethod
    def of_type(cls, numba_type: Any) -> "LabelLayout":
        example = _example(numba_type)
        return cls(numba.typeof(example), example)

    @classmethod
    def of_states(cls, states: Labels) -> "LabelLayout":
        """A part is a float if it is one in any of these states, and otherwise an integer."""
        first = states[0]
        items = states.items if isinstance(states.items, tuple) else [first]
        try:
            columns = list(zip(*items, strict=True)) if isinstance(first, tuple) else [items]
        except (TypeError, ValueError):
            raise NotCompilableError(_UNEVEN) from None
        kinds = (set(map(type, column)) for column in columns)
        parts = [0.0 if any(issubclass(it, _FLOAT) for it in kind) else 0 for kind in kinds]
        if not parts:
            raise NotCompilableError(_UNEVEN)
        example = tuple_like(first, parts) if isinstance(first, tuple) else parts[0]
        return cls(numba.typeof(example), example)

    @cached_property
    def width(self) -> int:
        return len(to_words(self.example))

    def accessors(self) -> tuple[Any, Any]:
        """Return the compiled functions `load(rows, row)` and `store(rows, row, label)`."""
        return row_accessors(self.example, _MISMATCH)

    def empty(self, count: int = 0) -> Integers:
        return np.empty((count, self.width), np.int64)

    def rows(self, states: Any) -> Integers:
        """Return the words of a sequence of states, or of `Labels.items`."""
        rows = self.empty(len(states))
        if not len(states):
            return rows
        matrix, is_tuple = _matrix(states), isinstance(self.example, tuple)
        if matrix.shape != rows.shape or np.ndim(states[0]) != is_tuple:
            raise NotCompilableError(_UNEVEN)
        for index, part in enumerate(self.example if is_tuple else [self.example]):
            if isinstance(part, float):
                rows[:, index] = (matrix[:, index] + 0.0).view(np.int64)
            elif matrix.dtype.kind == "i":
                rows[:, index] = matrix[:, index]
            else:  # Reading the part again spares a large integer from rounding.
                column = np.array([state[index] for state in states] if is_tuple else states)
                if column.dtype.kind not in "ib":
                    raise NotCompilableError(_UNEVEN)
                rows[:, index] = column
        return rows

    def labels(self, kind: str, rows: Integers) -> Labels:
        example = self.example
        if not (isinstance(example, tuple) and all(type(part) is int for part in example)):
            return Labels(kind, _decoded(iter(rows.T), example))
        return Labels(kind, rows.copy(), tuple_type=type(example) if field_names(example) else None)


def _example(kind: Any) -> Label:
    if isinstance(kind, types.BaseTuple) and len(kind):
        parts = map(_example, kind)
        is_named = isinstance(kind, types.BaseNamedTuple)
        return kind.instance_class(*parts) if is_named else tuple(parts)
    for number, example in ((types.Boolean, False), (types.Integer, 0), (types.Float, 0.0)):
        if isinstance(kind, number):
            return example
    raise NotCompilableError(f"{kind} is neither a number nor a tuple of numbers")


def _matrix(states: Any) -> Any:
    try:
        matrix = np.asarray(states)
    except ValueError:
        raise NotCompilableError(_UNEVEN) from None
    if matrix.dtype.kind not in "if" or matrix.ndim > 2 or not matrix.size:
        raise NotCompilableError(_UNEVEN)
    return matrix.reshape(len(states), -1).astype(matrix.dtype.kind + "8", copy=False)


def _decoded(columns: Iterator[Integers], example: Label) -> Sequence[Label]:
    if isinstance(example, tuple):
        labels = zip(*[_decoded(columns, part) for part in example], strict=True)
        return [tuple_like(example, it) for it in labels] if field_names(example) else list(labels)
    words = next(columns)
    numbers = words.view(np.float64) if isinstance(example, float) else words.astype(type(example))
    decoded: list[Label] = numbers.tolist()
    return decoded
