"""Restoring a copied state into a fresh object of the same kind."""

import logging
from collections import deque
from collections.abc import Callable
from copy import copy
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from bellmark.core.learning.stored_names import loaded_fields, stored_class_name
from bellmark.envs.snapshots.copying import outcome_checksum, state_checksum
from bellmark.envs.snapshots.parts import (
    CODE,
    COLLECTIONS,
    CONSTANTS,
    ORIGIN,
    UNSAVED_TEXT,
    OpaqueError,
    Origin,
    Part,
    checksum_of,
    constant_name,
    is_plain,
    rng_setter,
    state_attributes,
)
from bellmark.envs.snapshots.private_values import Places, constants_of
from bellmark.envs.snapshots.recorder import EpisodeRecorder

_MISSING = object()


class Restorer:
    """Takes each value's class from the fresh object, so that no class is looked up by name."""

    def __init__(self) -> None:
        self.changes: list[Callable[[], object]] = []  # applied once every part has been checked
        self.unchecked: set[str] = set()  # attributes that a replay may not have rebuilt
        self._built: list[Any] = []
        self._claimed: set[int] = set()
        self._origin: Origin | None = None  # of the environment that is being restored
        self._classes: set[type] = set()
        self._private: Places = {}

    def value(self, part: Part, fresh: Any) -> Any:
        if not isinstance(part, tuple):
            return part
        match part:
            case "from", *places if known := [it for it in places if it in self._private]:
                return self._private[known[0]]
            case "number", zero, place:
                return type(zero)(self.value(place, None))
            case "logger", _ if isinstance(fresh, logging.Logger):
                return fresh
            case "unchecked", names, episode:
                self.unchecked.update(names)
                return self.value(episode, fresh)
            case ("text",) if isinstance(fresh, str | bytes):
                return fresh
            case "private", checksum:  # as bellmark 0.1 saved text
                return {checksum_of(it)[:12]: it for it in self._private.values()}[checksum]
            case "replayed", numbers, episode, checksum, state if type(fresh) is EpisodeRecorder:
                vars(fresh.unwrapped).update(state_attributes(fresh.unwrapped, numbers))
                fresh.replay(*episode)
                if outcome_checksum(fresh) != checksum:
                    raise OpaqueError
                self.value(state, fresh.env)
                return fresh
            case "object", *_ if type(fresh) is EpisodeRecorder:
                self.value(part, fresh.env)
                self.changes.append(fresh.forget)
                return fresh
            case "member", kind, name if isinstance(fresh, Enum) and _is_a(fresh, kind):
                return type(fresh)[name]
            case "constant", name if isinstance(fresh, CONSTANTS) and _is_named(fresh, name):
                return fresh
            case "path", text if isinstance(fresh, PurePath):
                return type(fresh)(self.value(text, str(fresh)))
            case "path", text:
                return Path(self.value(text, None))
            case "slice", limits:
                return slice(*self.value(limits, None))
            case "tuple", "tuple", parts:
                return tuple(self._values(parts, fresh))
            case "tuple", kind, parts if hasattr(fresh, "_make") and _is_a(fresh, kind):
                return fresh._make(self._values(parts, fresh))
            case "same", number if self._built[number] is not _MISSING:
                return self._built[number]
        number = len(self._built)
        self._built.append(fresh if part[0] == "object" else _MISSING)  # Objects may form cycles.
        self._built[number] = built = self._mutable(part, fresh)
        return built

    def _mutable(self, part: Part, fresh: Any) -> Any:
        match part:
            case "array", array:
                return array.copy()
            case "patched", array, entries:
                array = array.copy()
                for position, entry in entries:
                    array.flat[position] = self.value(entry, None)
                return array
            case "letters", kind, shape, data:
                data = self.value(data, fresh.tobytes() if type(fresh) is np.ndarray else None)
                return np.frombuffer(data, kind).reshape(shape).copy()
            case "deque", longest, parts:
                return deque(self._values(parts, fresh), longest)
            case (("list" | "set" | "frozenset") as kind, _, parts):
                return COLLECTIONS[kind](self._values(parts, fresh))
            case "dict", kind, items if kind in ("dict", type(fresh).__name__):
                return self._dict(items, fresh, {} if kind == "dict" else copy(fresh))
            case "generator" | "random_state" | "random", _:
                return self._rng(part, fresh)
            case "episode", *episode, checksum if type(fresh) is EpisodeRecorder:
                fresh.replay(*episode)
                # The checksums of bellmark 0.1 included text.
                if all(state_checksum(fresh, hide)[0] != checksum for hide in (True, False)):
                    raise OpaqueError  # It depends on earlier episodes, or on an unknown RNG.
                return fresh
            case "object", kind, items if _is_a(fresh, kind) and is_plain(fresh):
                return self._object(loaded_fields(type(fresh), dict(items)), fresh)
        raise OpaqueError

    def _object(self, parts: dict[Part, Part], fresh: Any) -> Any:
        outer, own = self._origin, state_attributes(fresh)
        if outer is None and (origin := vars(fresh).get(ORIGIN)):
            self._origin = origin
            self._private |= origin.private
        if type(fresh) not in self._classes:
            self._classes.add(type(fresh))
            self._private |= constants_of(type(fresh))
        parts = {self.value(name, None): part for name, part in parts.items()}
        values = {name: self.value(part, own.get(name)) for name, part in parts.items()}
        self._origin = outer
        return self._schedule(fresh, partial(vars(fresh).update, state_attributes(fresh, values)))

    def _values(self, parts: tuple[Part, ...], fresh: Any) -> list[Any]:
        own = list(fresh) if isinstance(fresh, tuple | list | deque | set | frozenset) else []
        return [self.value(part, _template(part, own, index)) for index, part in enumerate(parts)]

    def _dict(self, items: Any, fresh: Any, built: dict[Any, Any]) -> dict[Any, Any]:
        own = fresh if isinstance(fresh, dict) else {}
        keys = list(own)
        built.clear()
        for index, (key_part, part) in enumerate(items):
            key = self.value(key_part, _template(key_part, keys, index))
            built[key] = self.value(part, own.get(key))
        return built

    def _rng(self, part: Part, fresh: Any) -> Any:
        is_usable = type(fresh) is np.random.Generator and id(fresh) not in self._claimed
        if part[0] == "generator" and not is_usable:
            fresh = np.random.default_rng(0)
        if (set_state := rng_setter(part, fresh)) is None:
            raise OpaqueError
        return self._schedule(fresh, set_state)

    def _schedule(self, fresh: Any, change: Callable[[], object]) -> Any:
        if id(fresh) in self._claimed:  # One object cannot stand for two.
            raise OpaqueError
        self._claimed.add(id(fresh))
        self.changes.append(change)
        return fresh


def _template(part: Part, own: list[Any], index: int) -> Any:
    """Return the fresh item to use as a template. Only the same position can supply text."""
    if index < len(own):
        return own[index]
    return own[-1] if own and not _lacks_text(part) else None


def _lacks_text(part: Part) -> bool:
    if not isinstance(part, tuple):
        return False
    return (len(part) == 1 and type(part[0]) is str and part == UNSAVED_TEXT) or any(
        map(_lacks_text, part)
    )


def _is_a(fresh: object, name: str) -> bool:
    return stored_class_name(type(fresh)) == name


def _is_named(constant: Any, name: str) -> bool:
    """Compare a constant's name. Any name matches bellmark's functions, so they can be renamed."""
    is_ours = isinstance(constant, CODE) and str(getattr(constant, "__module__", "")).startswith(
        "bellmark."
    )
    return is_ours or constant_name(constant) == name
