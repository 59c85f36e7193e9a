"""Labels whose parts have names: named tuples and frozen dataclasses."""

import re
from collections import namedtuple
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any


class Record:
    """Stands for an instance of a frozen dataclass, with the fields by which it is compared."""

    __slots__ = ("__dict__", "_kind")

    def __init__(self, kind: str, values: dict[str, Any]) -> None:
        self._kind = kind
        vars(self).update(values)

    def __eq__(self, other: object) -> bool:
        if not is_record(other):
            return NotImplemented
        return record_parts(self) == record_parts(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{self._kind}({shown})"


def is_record(value: object) -> bool:
    return isinstance(value, Record) or (is_dataclass(value) and not isinstance(value, type))


def record_parts(record: Any) -> tuple[str, dict[str, Any]]:
    """Return the name of a dataclass, and an instance's fields."""
    if isinstance(record, Record):
        return record._kind, vars(record)
    compared = [member.name for member in fields(record) if member.compare]
    return type(record).__name__, {name: getattr(record, name) for name in compared}


def field_names(value: object) -> tuple[str, ...] | None:
    """Return the field names of a named tuple or its class, or None. They share no base class."""
    kind = value if isinstance(value, type) else type(value)
    return getattr(kind, "_fields", None) if issubclass(kind, tuple) else None


def names_of(label: object) -> tuple[str, ...]:
    """Return the names of a label's parts, if it has any."""
    return tuple(record_parts(label)[1]) if is_record(label) else field_names(label) or ()


def parts_of(label: object) -> tuple[Any, ...] | None:
    """Return the parts of a tuple or a dataclass, or None for any other label."""
    if isinstance(label, tuple):
        return label
    return tuple(record_parts(label)[1].values()) if is_record(label) else None


@cache
def named_tuple(name: str, names: tuple[str, ...]) -> Any:
    return namedtuple(name, names, rename=True)  # It refuses any name but an identifier.


@cache
def tuple_with_names(names: tuple[str, ...]) -> Any:
    """Return a named tuple class for any names, such as a table's headings.

    Its `repr` shows the names. Its `str` is a plain tuple's, as that is its text in files.
    """

    class Parts(named_tuple("Parts", tuple(re.sub(r"\W+", "_", name) for name in names))):  # type: ignore[misc]
        __slots__ = ()

        def __repr__(self) -> str:
            return f"({', '.join(map('{}={!r}'.format, names, self))})"

        def __str__(self) -> str:
            return str(tuple(self))

        def __reduce__(self) -> tuple[Any, ...]:
            return _with_names, (names, tuple(self))

    return Parts


def _with_names(names: tuple[str, ...], parts: tuple[Any, ...]) -> Any:
    return tuple_with_names(names)._make(parts)
