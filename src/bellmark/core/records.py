"""Labels whose parts have names: named tuples and frozen dataclasses."""

import copyreg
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
    kind = label if isinstance(label, type) else type(label)
    if isinstance(kind, _MadeFromNames):
        return kind._names
    return tuple(record_parts(label)[1]) if is_record(label) else field_names(label) or ()


def named_text(label: object) -> str:
    """Return a label as text for a reader, with the names of its parts."""
    return repr(label) if field_names(label) else str(label)


def parts_of(label: object) -> tuple[Any, ...] | None:
    """Return the parts of a tuple or a dataclass, or None for any other label."""
    if isinstance(label, tuple):
        return label
    return tuple(record_parts(label)[1].values()) if is_record(label) else None


@cache
def named_tuple(name: str, names: tuple[str, ...]) -> Any:
    return namedtuple(name, names, rename=True)  # It refuses any name but an identifier.


class _MadeFromNames(type):
    """A class that no module holds, so it is sent to other processes as its names."""

    _names: tuple[str, ...]


@cache
def tuple_with_names(names: tuple[str, ...]) -> Any:
    """Return a named tuple class for any names, such as a table's headings.

    Its `repr` shows the names. Its `str` is a plain tuple's, as that is its text in files.
    """

    base = named_tuple("Parts", tuple(re.sub(r"\W+", "_", name) for name in names))
    members = {
        "__slots__": (),
        "__repr__": lambda self: f"({', '.join(map('{}={!r}'.format, names, self))})",
        "__str__": lambda self: str(tuple(self)),
        "_names": names,
    }
    return _MadeFromNames("Parts", (base,), members)


copyreg.pickle(_MadeFromNames, lambda kind: (tuple_with_names, (kind._names,)))
