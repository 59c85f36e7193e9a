"""The user's labels for states and actions, and the lookup from a label to its index."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.records import names_of, parts_of, tuple_with_names

Label = Any  # Anything hashable.


class Labels(Sequence[Label]):
    """Distinct labels in the user's order.

    They are held as a range, a tuple, or an integer array with one row per label that stands for
    tuples, so that a million states need no million Python objects. `names` gives names to the
    parts of plain tuples, and with `tuple_type` they are handed out as that named tuple.
    """

    def __init__(
        self,
        kind: str,
        items: Sequence[Label] | NDArray[np.integer],
        names: Sequence[str] = (),
        tuple_type: Any = None,
    ) -> None:
        self.kind = kind  # "state" or "action", for messages
        self.items = items if isinstance(items, range | np.ndarray) else tuple(items)
        self.given_names, self.tuple_type = tuple(names), tuple_type

    def named(self, names: Sequence[str]) -> "Labels":
        """Return the same labels as tuples that show these names. Plain tuples still find them."""
        return Labels(self.kind, self.items, names, tuple_with_names(tuple(names)))

    def with_items(self, items: Sequence[Label] | NDArray[np.integer]) -> "Labels":
        """Return other labels of the same form."""
        return Labels(self.kind, items, self.given_names, self.tuple_type)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the labels' parts: those given, or the first that a label has."""
        if self.given_names or self.tuple_type or not isinstance(self.items, tuple):
            return self.given_names or names_of(self.tuple_type)
        examples = dict(zip(map(type, self.items[::-1]), self.items[::-1], strict=True))
        named = [label for label in examples.values() if names_of(label)]
        return names_of(min(named, key=self.items.index)) if named else ()

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Label:
        if isinstance(index, slice):
            return tuple(self.with_items(self.items[index]))
        item = self.items[index]
        return self._typed(tuple(item.tolist()) if isinstance(self.items, np.ndarray) else item)

    def __iter__(self) -> Iterator[Label]:
        return self._plain() if self.tuple_type is None else map(self._typed, self._plain())

    def _plain(self) -> Iterator[Label]:
        if isinstance(self.items, np.ndarray):
            return zip(*self.items.T.tolist(), strict=True)
        return iter(self.items)

    def _typed(self, label: Label) -> Label:
        is_plain = self.tuple_type is not None and type(label) is tuple
        return tuple.__new__(self.tuple_type, label) if is_plain else label

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        shown = ", ".join(repr(it.item() if isinstance(it, np.generic) else it) for it in self[:10])
        return f"[{shown}]" if len(self) <= 10 else f"[{shown}, ... {len(self):,} in all]"

    def find(self, label: Label) -> int | None:
        """Return a label's position, or None.

        Files and the command hold labels as text, so failing an exact match, 3 finds "3" and
        "(1, 2)" finds (1, 2). Where parts have names, so do {"x": 1, "y": 2} and "x=1,y=2".
        """
        if isinstance(label, np.ndarray | np.generic):
            label = label.tolist()
        if isinstance(label, list):
            label = tuple(label)
        if isinstance(self.items, range) and isinstance(label, int):
            return self.items.index(label) if label in self.items else None
        try:
            found = self._positions.get(label)
        except TypeError:  # It cannot be hashed.
            found = None
        if found is None and self.names and (parts := self._part_texts(label)):
            found = self._positions.get(parts)
            if found is None:
                found = self._positions_by_parts.get(tuple(map(_number_or_text, parts)))
        return self._positions_by_text.get(str(label)) if found is None else found

    def _part_texts(self, label: Label) -> tuple[str, ...] | None:
        """Return the text of each part that was asked for, in the order of `names`."""
        if isinstance(label, str):
            pieces = [piece.partition("=") for piece in label.strip(" ()").split(",")]
            if all(equals for _, equals, _ in pieces):
                label = {name.strip(): value.strip(" '\"") for name, _, value in pieces}
            else:
                label = tuple("".join(piece).strip(" '\"") for piece in pieces)
        if isinstance(label, Mapping) and label.keys() == set(self.names):
            label = tuple(label[name] for name in self.names)
        fits = isinstance(label, tuple) and len(label) == len(self.names)
        return tuple(map(str, label)) if fits else None

    def index(self, label: Label) -> int:  # type: ignore[override]
        """Return a label's position, or raise an error that suggests the nearest label."""
        found = self.find(label)
        if found is None:
            hint = suggestion(label, self) or f" The {self.kind}s are {self!r}."
            raise BellmarkError(f"There is no {self.kind} {label!r}.{hint}")
        return found

    def shares(self, label: Label) -> list[tuple[int, float]]:
        """Return the positions that stand for a label, with weights. Only a grid has several."""
        return [(self.index(label), 1.0)]

    def interpolate(self, values: NDArray[np.float64], label: Label) -> float:
        """Return a label's number, given one for each position."""
        first, *others = (weight * float(values[at]) for at, weight in self.shares(label))
        return sum(others, first)

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {label: position for position, label in enumerate(self._plain())}

    @cached_property
    def _positions_by_parts(self) -> dict[tuple[Decimal | str, ...], int]:
        rows = enumerate(map(parts_of, self._plain()))
        return {tuple(map(_number_or_text, parts)): at for at, parts in rows if parts}

    @cached_property
    def _positions_by_text(self) -> dict[str, int]:
        return {str(label): position for position, label in enumerate(self)}


def _number_or_text(part: object) -> Decimal | str:
    """Return a key by which 1.5 finds the "1.50" of a file."""
    with suppress(InvalidOperation):
        if (number := Decimal(str(part))).is_finite():
            return number
    return str(part)


def list_labels(given: Iterable[Label], what: str, limit: int) -> list[Label]:
    """Return at most `limit` labels, in an order that is the same in every process."""
    if isinstance(given, set | frozenset):
        given = sorted(given, key=repr)
        with suppress(TypeError):
            given = sorted(given)
    known_too_many = isinstance(given, Sized) and len(given) > limit
    if known_too_many or len(labels := list(islice(given, limit + 1))) > limit:
        raise BellmarkError(f"There are more than {limit:,} {what}, which is the limit. Use fewer.")
    return labels


def as_label(value: Any) -> Label:
    """Return a value if it is hashable, or else its contents as tuples."""
    if isinstance(value, np.ndarray):
        return as_label(value.tolist()) if value.ndim != 1 else tuple(value.tolist())
    try:
        hash(value)
    except TypeError:
        if isinstance(value, Mapping):
            return tuple((name, as_label(value[name])) for name in sorted(value, key=str))
        if isinstance(value, set):
            return frozenset(value)
        if isinstance(value, list | tuple):
            return tuple(map(as_label, value))
        raise BellmarkError(
            f"{value!r} cannot name a state or an action, as it is not hashable. Use a tuple."
        ) from None
    return value
