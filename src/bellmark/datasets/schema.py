"""How a table's columns and labels map to the numbers that a learner sees."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Labels
from bellmark.core.records import names_of, tuple_with_names
from bellmark.core.system.dataframes import is_dataframe
from bellmark.datasets.arrays import Batch
from bellmark.envs import spaces
from bellmark.envs.spaces import Space
from bellmark.io.reading.header import heading_key


@runtime_checkable
class _HasKeys(Protocol):
    """A mapping, or a row of a pandas DataFrame."""

    def keys(self) -> Iterable[Any]: ...


class Column(NamedTuple):
    """A column of categories, of numbers, or of lists of numbers."""

    name: str
    labels: Labels | None = None  # for categories
    size: int | None = None  # for lists

    def encode(self, cells: Sequence[Any]) -> NDArray[Any]:
        """Return a category's positions, [rows], or numbers, [rows, size]."""
        if self.labels is not None:
            positions = list(map(self.labels.find, cells))
            if None in positions:
                raise BellmarkError(
                    f"The {self.name} is {cells[positions.index(None)]!r:.80}, which the log "
                    f"lacks. Give one of {self.labels!r:.200}."
                )
            return np.array(positions, np.int64)
        try:
            numbers = np.array(cells, float).reshape(len(cells), self.size or 1)
            if np.isfinite(numbers).all():
                return numbers
        except (TypeError, ValueError):
            pass
        if len(cells) > 1:
            return np.concatenate([self.encode([cell]) for cell in cells])
        needed = "a finite number" if self.size is None else f"{self.size} finite numbers"
        raise BellmarkError(f"The {self.name} is {cells[0]!r:.80}, but it must be {needed}.")

    def decode(self, array: NDArray[Any]) -> list[Any]:
        if self.labels is not None:
            return list(map(self.labels.__getitem__, array.tolist()))
        return list(array) if self.size is not None else list(array.ravel().tolist())


@dataclass(frozen=True)
class Columns:
    """The columns of an observation or of an action.

    The user's form of a value is its one cell, or a named tuple of several. The learner's form is
    a `Box` of the numbers, the positions of the categories, or a `Dict` of both.
    """

    columns: tuple[Column, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def __str__(self) -> str:
        return ", ".join(
            name if labels is None else f"{name} (one of {len(labels):,})"
            for name, labels, _ in self.columns
        )

    def listed(self) -> dict[str, list[Any] | None]:
        """Return each column's labels in the order of their positions, or None for numbers."""
        return {name: None if it is None else list(it) for name, it, _ in self.columns}

    def numbering(self) -> list[Any]:
        """Return the labels of the columns in which a label is not its own position."""
        return [it for it in self.listed().values() if it and it != list(range(len(it)))]

    def space(self) -> Space[Any]:
        sizes = [len(it.labels) for it in self.columns if it.labels is not None]
        width = sum(it.size or 1 for it in self.columns if it.labels is None)
        numbers = spaces.Box(-np.inf, np.inf, (width,), np.float64)
        if not sizes:
            return numbers
        categories = spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0])
        return spaces.Dict(categories=categories, numbers=numbers) if width else categories

    def join(self, arrays: Sequence[NDArray[Any]]) -> Batch:
        """Return the learner's batch, given each column as `Column.encode` returns it."""
        pairs = list(zip(self.columns, arrays, strict=True))
        codes = [array for column, array in pairs if column.labels is not None]
        numbers = [array for column, array in pairs if column.labels is None]
        if not codes:
            return np.hstack(numbers)
        categories = np.column_stack(codes) if codes[1:] else codes[0]
        return {"categories": categories, "numbers": np.hstack(numbers)} if numbers else categories

    def encode(self, rows: Any) -> Batch:
        """Return the learner's batch for a list of values, a DataFrame or a dict of columns."""
        if is_dataframe(rows) or isinstance(rows, Mapping):
            names = rows.keys() if isinstance(rows, Mapping) else rows.columns
            cells: Iterable[Any] = (list(rows[key]) for key in self._keys(names))
        else:
            cells = list(zip(*map(self._cells, rows), strict=True)) or [[]] * len(self.columns)
        return self.join(list(map(Column.encode, self.columns, cells)))

    def decode(self, batch: Batch) -> list[Any]:
        """Return each value of a learner's batch in the user's form."""
        parts = (batch["categories"], batch["numbers"]) if isinstance(batch, dict) else (batch,) * 2
        codes, numbers = (np.reshape(part, (len(part), -1)) for part in parts)
        cells = []
        for column in self.columns:
            if column.labels is None:
                array, numbers = np.split(numbers, [column.size or 1], axis=1)
            else:
                array, codes = codes[:, 0], codes[:, 1:]
            cells.append(column.decode(array))
        return list(map(tuple_with_names(self.names), *cells)) if cells[1:] else cells[0]

    def _cells(self, row: Any) -> Sequence[Any]:
        """Return a value's cell in each column."""
        first = self.columns[0]
        if is_dataframe(row):
            if len(row) != 1:
                raise BellmarkError(
                    f"The table has {len(row):,} rows. A policy takes one observation, and "
                    "policy.batch takes many."
                )
            return [next(iter(row[key])) for key in self._keys(row.columns)]
        if issubclass(type(row), _HasKeys):
            return [row[key] for key in self._keys(row.keys())]
        if len(self.columns) == 1:
            return [row[0] if first.labels is None and names_of(row) == self.names else row]
        if isinstance(row, tuple) and (names := names_of(row)) not in ((), self.names):
            return [row[names.index(key)] for key in self._keys(names)]
        if isinstance(row, list | tuple | np.ndarray) and len(row) == len(self.columns):
            return list(row)
        raise BellmarkError(
            f"{row!r:.80} is not a value for each of {', '.join(self.names)}. Give them by name "
            "in a dict, or in that order."
        )

    def _keys(self, given: Iterable[Any]) -> list[Any]:
        """Return the key of each column. As in a file's header, case and spaces do not matter."""
        keys = list(given)
        if set(self.names).issubset(keys):
            return list(self.names)
        known = {heading_key(key): key for key in keys}
        if missing := [name for name in self.names if heading_key(name) not in known]:
            raise BellmarkError(
                f"There is no {missing[0]!r} among {keys!r:.200}. Give {', '.join(self.names)}."
            )
        return [known[heading_key(name)] for name in self.names]


class Schema(NamedTuple):
    """The user's terms for a dataset's observations, actions and rewards."""

    observation: Columns
    action: Columns  # Discrete actions are one column, whose labels may be tuples.
    minimize: bool = False  # The user has costs, and the dataset's rewards are minus those.

    def __repr__(self) -> str:
        return f"<observation: {self.observation}; action: {self.action}>"

    @classmethod
    def of_labels(cls, states: Labels, actions: Labels, minimize: bool) -> "Schema":
        return cls(
            Columns((Column("state", states),)), Columns((Column("action", actions),)), minimize
        )


def check_same_numbering(subject: str, given: Schema | None, wanted: Schema | None) -> None:
    """Refuse spaces that may look alike, but whose numbers mean different things."""
    for kind in ("observation", "action"):
        both = [getattr(schema, kind, Columns(())) for schema in (given, wanted)]
        terms = [columns.numbering() for columns in both]
        if terms[0] == terms[1] and all(len(columns.names) > 1 for columns in both):
            terms = [list(map(heading_key, columns.names)) for columns in both]
        if terms[0] != terms[1]:
            old, new = (f"{it!r:.120}" if it else "plain numbers" for it in terms)
            raise BellmarkError(
                f"The {subject}'s {kind}s are {old}, but the problem's are {new}. Give both the "
                "same columns and labels. To match an environment, write them as its numbers, and "
                "read the table with its action_space=."
            )
