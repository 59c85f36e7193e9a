"""Labels and other plain values as JSON, and back.

A JSON array is a tuple. A type that JSON lacks is an object whose one key names the type. The
types come from a fixed list, so decoding never runs code.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.records import Record, field_names, is_record, named_tuple, record_parts
from bellmark.store.encoding.placeholders import Member

_PLAIN = frozenset({type(None), bool, int, str})


def encode(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN or (kind is float and math.isfinite(value)):
        return value
    if kind is tuple:
        return value if _is_plain(value) else list(map(encode, value))
    if isinstance(value, Enum) and isinstance(value, int | str):  # It equals its value.
        return value.value
    for name, codec in _CODECS.items():
        if codec.accepts(value):
            return {name: codec.write(value)}
    bases: tuple[Any, ...] = int, str, tuple
    for base in bases:
        if isinstance(value, base):
            return encode(base(value))
    raise BellmarkError(
        f"{value!r:.80} cannot be saved, since loading would have to run code to rebuild a "
        f"{kind.__name__}. Label states and actions with text, numbers, dates, enums, or tuples "
        "or frozen dataclasses of those."
    )


def decode(data: Any) -> Any:
    if type(data) is list:
        return tuple(data if _PLAIN.issuperset(map(type, data)) else map(decode, data))
    if type(data) is dict:
        ((name, inner),) = data.items()
        return _CODECS[name].read(inner)
    return data


def encode_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: encode(value) for name, value in values.items()}


def decode_fields(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: decode(value) for name, value in data.items()}


def _is_plain(values: Sequence[Any]) -> bool:
    """Tell whether JSON can store these values unchanged, without a Python call for each."""
    kinds = set(map(type, values))
    if kinds == {tuple}:
        return _is_plain(list(chain.from_iterable(values)))
    return kinds <= _PLAIN or (kinds == {float} and all(map(math.isfinite, values)))


class _Codec(NamedTuple):
    accepts: Callable[[Any], bool]
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _instance_of(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kinds)


def _text(kind: Any) -> _Codec:
    return _Codec(_instance_of(kind), str, kind)


def _iso(kind: Any) -> _Codec:
    return _Codec(_instance_of(kind), lambda value: value.isoformat(), kind.fromisoformat)


def _parts(kind: Any, *names: str) -> _Codec:
    return _Codec(
        _instance_of(kind),
        lambda value: encode(tuple(getattr(value, name) for name in names)),
        lambda data: kind(*decode(data)),
    )


def _collection(kind: Any, order: Callable[[Any], Iterable[Any]] = iter) -> _Codec:
    return _Codec(
        _instance_of(kind),
        lambda items: encode(tuple(order(items))),
        lambda data: kind(decode(data)),
    )


def _sorted(items: Iterable[Any]) -> list[Any]:
    return sorted(items, key=repr)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufcmM"


def _write_array(array: Any) -> dict[str, Any]:
    shape = array.shape if isinstance(array, np.ndarray) else None
    return {"type": array.dtype.str, "shape": shape, "bytes": b64encode(array.tobytes()).decode()}


def _read_array(data: dict[str, Any]) -> Any:
    flat = np.frombuffer(b64decode(data["bytes"]), data["type"]).copy()
    return flat[0] if data["shape"] is None else flat.reshape(data["shape"])


def _is_record(value: Any) -> bool:
    if isinstance(value, Record):
        return True
    if not is_record(value) or type(value).__hash__ is None:
        return False
    return hash(Record(*record_parts(value))) == hash(value)  # It may have a hash of its own.


def _write_named(kind: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {"name": kind, "fields": encode_fields(values)}


def _is_space(value: Any) -> bool:
    return any(base.__module__.startswith("gymnasium.spaces") for base in type(value).__mro__)


def _write_space(space: Any) -> dict[str, Any]:
    from bellmark.envs.spaces import describe_space

    return encode_fields(describe_space(space))


def _read_space(data: dict[str, Any]) -> Any:
    from bellmark.envs.spaces import make_space

    return make_space(decode_fields(data))


# A value is written by the first codec that accepts it.
_CODECS = {
    "array": _Codec(_is_array, _write_array, _read_array),
    "named_tuple": _Codec(
        lambda value: isinstance(value, tuple) and field_names(value) is not None,
        lambda value: _write_named(type(value).__name__, value._asdict()),
        lambda data: named_tuple(data["name"], tuple(data["fields"]))(
            *map(decode, data["fields"].values())
        ),
    ),
    "list": _collection(list),
    "dict": _collection(dict, dict.items),
    "member": _Codec(
        _instance_of(Enum, Member),
        lambda member: encode(tuple(vars(Member.of(member)).values())),
        lambda data: Member(*decode(data)),
    ),
    "float": _text(float),
    "complex": _text(complex),
    "decimal": _text(Decimal),
    "fraction": _parts(Fraction, "numerator", "denominator"),
    "uuid": _text(UUID),
    "path": _Codec(_instance_of(PurePath), str, Path),
    "bytes": _Codec(_instance_of(bytes), lambda value: b64encode(value).decode(), b64decode),
    "datetime": _iso(datetime),
    "date": _iso(date),
    "time": _iso(time),
    "timedelta": _parts(timedelta, "days", "seconds", "microseconds"),
    "range": _parts(range, "start", "stop", "step"),
    "frozenset": _collection(frozenset, _sorted),
    "set": _collection(set, _sorted),
    "space": _Codec(_is_space, _write_space, _read_space),
    "record": _Codec(
        _is_record,
        lambda record: _write_named(*record_parts(record)),
        lambda data: Record(data["name"], decode_fields(data["fields"])),
    ),
}
