"""What is inside a running environment, as plain values that can be put back into a fresh one.

Gymnasium has no way to ask for this. Most environments keep all of it in Python attributes, which
are copied. One that holds an engine, such as Box2D's, is played back from its episode's start.
"""

import hashlib
import random
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import PassiveEnvChecker

from bellmark.core.mdp import MDP
from bellmark.core.simulator import Simulator
from bellmark.models.environments import Environment

_LONGEST, _MOST_BYTES = 10_000, 2**22  # More than this in one place is a data set, not a state.
_MOST_PARTS = 500_000
_MOST_ACTIONS = 1_000_000
_SHORTEST_SECRET = 6
_PRIVATE = "_bellmark_private"  # The attribute that holds an environment's text, and checksums.
_ATOMS = (type(None), bool, int, float, complex, range)
_CODE = (FunctionType, MethodType, BuiltinFunctionType, partial, type, ModuleType)
_CONSTANTS = (*_CODE, np.dtype, PurePath, slice, EnvSpec, MDP, Simulator)
# Gymnasium's own attributes that say how an environment was made and is shown.
_SETTINGS = frozenset(
    {"spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
    | {"metadata", "_metadata", "render_mode", "_np_random_seed", _PRIVATE}
)
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, set, frozenset, deque)}
_MISSING = object()

Part = Any  # An atom, or a tuple of its kind and contents.


class _OpaqueError(Exception):
    """Something cannot be copied, or put back."""


class _Plain:
    """A class of any other size keeps state outside its instances' `__dict__`."""


def captured(thing: object) -> Part | None:
    """Return the state of an object that holds environments, or None if it cannot be had."""
    try:
        return _Copier().part(thing)
    except (_OpaqueError, RecursionError):
        return None


def restore(thing: object, state: Part | None) -> bool:
    """Put a state into an object like the one that it came from, and tell whether that worked."""
    if state is None:
        return False
    try:
        restorer = _Restorer()
        restorer.value(state, thing)
        for change in restorer.changes:
            change()
    except (_OpaqueError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        return False
    return True


def resumable(env: Environment) -> Environment:
    """Return the environment, behind a recorder if its attributes do not tell its state."""
    is_opaque = captured(env) is None
    _quicken(env)
    if is_opaque:
        return _Recorded(env)
    keep_private(env)
    return env


def _quicken(env: Environment) -> None:
    """CPython reads an object's attributes slowly after `vars`, until its dict is filled afresh."""
    attributes = vars(env)
    held = list(attributes.items())
    attributes.clear()
    attributes.update(held)
    if isinstance(env, gymnasium.Wrapper):
        _quicken(env.env)


def keep_private(env: object) -> None:
    """Have the text that an environment now holds, such as a password, saved only as checksums.

    A fresh environment has the same text to put back.
    """
    if _PRIVATE not in vars(env):
        describer = _Describer()
        with suppress(RecursionError):
            describer.part(env)
        texts = (text for text in describer.texts if len(text) >= _SHORTEST_SECRET)
        vars(env)[_PRIVATE] = {text: _checksum(text)[:12] for text in texts}


class _Recorded(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps what determines an episode so far: its random stream at the start, and its actions."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._opening: tuple[int | None, Any] = None, None
        self._actions: list[Any] = []
        self._observation = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._opening = seed, self.np_random.bit_generator.state if seed is None else None
        self._actions = []
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> Any:
        if len(self._actions) < _MOST_ACTIONS:
            self._actions.append(action if type(action) is int else copy(action))
        result = self.env.step(action)
        self._observation = result[0]
        return result

    def episode(self) -> tuple[Any, ...]:
        if len(self._actions) == _MOST_ACTIONS:
            raise _OpaqueError
        are_arrays = self._actions and isinstance(self._actions[0], np.ndarray)
        actions = np.array(self._actions) if are_arrays else tuple(self._actions)
        return *self._opening, actions, self._digest()

    def play_back(self, seed: int | None, stream: Any, actions: Any, digest: str) -> None:
        if stream is not None:
            self.np_random.bit_generator.state = stream
        self.reset(seed=seed)
        for turn, action in enumerate(actions, 1):
            if any(self.step(copy(action))[2:4]) and turn < len(actions):
                raise _OpaqueError
        if self._digest() != digest:  # It remembers earlier episodes, or has luck of its own.
            raise _OpaqueError

    def _digest(self) -> str:
        return _checksum(_Describer().part((self._observation, self.env)))


class _Copier:
    def __init__(self) -> None:
        # What can change in place is numbered, so that what was shared stays shared.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._views: dict[int, list[Any]] = {}
        self._count = 0
        self._private: dict[str | bytes, str] = {}
        self.texts: set[str | bytes] = set()

    def part(self, value: Any) -> Part:
        self._count += 1
        kind = type(value)
        if kind in (str, bytes):
            self.texts.add(value)
            return ("private", self._private[value]) if value in self._private else value
        if kind in _ATOMS or isinstance(value, np.number | np.bool_ | np.str_):
            return value
        if isinstance(value, Enum):
            return "member", kind.__name__, value.name
        if isinstance(value, _CONSTANTS):
            return "constant", _name_of(value)
        is_long = isinstance(value, tuple | list | dict | set | deque) and len(value) > _LONGEST
        if is_long or self._count > _MOST_PARTS:
            raise _OpaqueError
        if isinstance(value, tuple):
            return "tuple", kind.__name__, tuple(map(self.part, value))
        if id(value) in self._seen:
            return "same", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._changeable(value)

    def _changeable(self, value: Any) -> Part:
        kind = type(value)
        if kind is np.ndarray and value.dtype.kind in "biufcmM" and value.nbytes <= _MOST_BYTES:
            return "array", self._array(value)
        if kind is np.ndarray and value.dtype.kind == "S" and value.nbytes <= _MOST_BYTES:
            return "letters", value.dtype.str, value.shape, value.tobytes()
        if kind in _COLLECTIONS.values():
            return kind.__name__, getattr(value, "maxlen", None), tuple(map(self.part, value))
        if isinstance(value, dict):
            items = tuple((self.part(key), self.part(item)) for key, item in value.items())
            return "dict", kind.__name__, items
        if kind is np.random.Generator:
            return "generator", value.bit_generator.state
        if kind is np.random.RandomState:
            return "random_state", value.get_state(legacy=False)
        if kind is random.Random:
            return "random", value.getstate()
        if kind is _Recorded:
            return "episode", *value.episode()
        if not _is_plain(value):
            raise _OpaqueError
        self._private |= vars(value).get(_PRIVATE, {})
        attributes = tuple((name, self.part(it)) for name, it in _attributes(value).items())
        return "object", kind.__name__, attributes

    def _array(self, array: Any) -> Any:
        fellows = self._views.setdefault(id(array if array.base is None else array.base), [])
        if any(np.shares_memory(array, other) for other in fellows[-64:]):
            raise _OpaqueError  # Their copies would no longer change together.
        fellows.append(array)
        return array.copy()


class _Describer(_Copier):
    """Passes over what cannot be copied."""

    def part(self, value: Any) -> Part:
        try:
            return super().part(value)
        except _OpaqueError:
            return None

    def _array(self, array: Any) -> Any:
        return array.tobytes()


class _Restorer:
    """Builds each value in the image of the fresh one, so that no class is looked up by name."""

    def __init__(self) -> None:
        self.changes: list[Callable[[], object]] = []  # made only once all are known to fit
        self._built: list[Any] = []
        self._claimed: set[int] = set()
        self._texts: dict[str, str | bytes] = {}  # by checksum

    def value(self, part: Part, fresh: Any) -> Any:
        if not isinstance(part, tuple):
            return part
        match part:
            case "private", checksum:
                return self._texts[checksum]
            case "member", kind, name if isinstance(fresh, Enum) and type(fresh).__name__ == kind:
                return type(fresh)[name]
            case "constant", name if isinstance(fresh, _CONSTANTS) and _name_of(fresh) == name:
                return fresh
            case "tuple", "tuple", parts:
                return tuple(self._values(parts, fresh))
            case "tuple", kind, parts if hasattr(fresh, "_make") and type(fresh).__name__ == kind:
                return fresh._make(self._values(parts, fresh))
            case "same", number if self._built[number] is not _MISSING:
                return self._built[number]
        number = len(self._built)
        self._built.append(fresh if part[0] == "object" else _MISSING)  # Objects may form cycles.
        self._built[number] = built = self._changeable(part, fresh)
        return built

    def _changeable(self, part: Part, fresh: Any) -> Any:
        match part:
            case "array", array:
                return array.copy()
            case "letters", kind, shape, data:
                return np.frombuffer(data, kind).reshape(shape).copy()
            case "deque", longest, parts:
                return deque(self._values(parts, fresh), longest)
            case (("list" | "set" | "frozenset") as kind, _, parts):
                return _COLLECTIONS[kind](self._values(parts, fresh))
            case "dict", kind, items if kind in ("dict", type(fresh).__name__):
                return self._dict(items, fresh, {} if kind == "dict" else copy(fresh))
            case "generator", state:
                return self._generator(state, fresh)
            case "random_state", state if type(fresh) is np.random.RandomState:
                return self._changed(fresh, partial(fresh.set_state, state))
            case "random", state if type(fresh) is random.Random:
                return self._changed(fresh, partial(fresh.setstate, state))
            case "episode", *episode if type(fresh) is _Recorded:
                fresh.play_back(*episode)
                return fresh
            case "object", kind, items if type(fresh).__name__ == kind and _is_plain(fresh):
                own = _attributes(fresh)
                self._texts |= {it: text for text, it in vars(fresh).get(_PRIVATE, {}).items()}
                values = {name: self.value(item, own.get(name)) for name, item in items}
                return self._changed(fresh, partial(vars(fresh).update, _attributes(fresh, values)))
        raise _OpaqueError

    def _values(self, parts: tuple[Part, ...], fresh: Any) -> list[Any]:
        own = list(fresh) if isinstance(fresh, tuple | list | deque | set | frozenset) else []
        return [
            self.value(part, own[min(index, len(own) - 1)] if own else None)
            for index, part in enumerate(parts)
        ]

    def _dict(self, items: Any, fresh: Any, built: dict[Any, Any]) -> dict[Any, Any]:
        own = fresh if isinstance(fresh, dict) else {}
        built.clear()
        for key_part, part in items:
            key = self.value(key_part, next(iter(own), None))
            built[key] = self.value(part, own.get(key))
        return built

    def _generator(self, state: Any, fresh: Any) -> Any:
        if type(fresh) is not np.random.Generator or id(fresh) in self._claimed:
            fresh = np.random.default_rng(0)
        if fresh.bit_generator.state["bit_generator"] != state["bit_generator"]:
            raise _OpaqueError
        return self._changed(fresh, partial(setattr, fresh.bit_generator, "state", state))

    def _changed(self, fresh: Any, change: Callable[[], object]) -> Any:
        if id(fresh) in self._claimed:  # One object cannot stand for two.
            raise _OpaqueError
        self._claimed.add(id(fresh))
        self.changes.append(change)
        return fresh


def _is_plain(thing: object) -> bool:
    """Tell whether an object is no code, and keeps all that it is in its attributes."""
    is_usual = type(thing).__basicsize__ == _Plain.__basicsize__ and hasattr(thing, "__dict__")
    return is_usual and not isinstance(thing, _CONSTANTS)


def _attributes(thing: Any, values: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return those of an object's attributes, or of these values for them, that are its state."""
    values = vars(thing) if values is None else values
    if isinstance(thing, gymnasium.Space):
        return {name: values[name] for name in ("_np_random", "spaces") if name in values}
    if isinstance(thing, PassiveEnvChecker):
        return {"env": values["env"]}
    if not isinstance(thing, gymnasium.Env | gymnasium.vector.VectorEnv):
        return dict(values)
    # The tables of Gymnasium's and bellmark's environments are large, and never change.
    has_table = type(thing).__module__.startswith(("gymnasium.", "bellmark."))
    left = _SETTINGS | {"P"} if has_table else _SETTINGS
    return {name: value for name, value in values.items() if name not in left}


def _checksum(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _name_of(constant: Any) -> str:
    return str(getattr(constant, "__qualname__", type(constant).__name__))
