"""Compiles a game's methods, treating `self` and the globals that they use as constants."""

import inspect
from collections.abc import Iterator, Mapping
from enum import Enum, EnumType
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from bellmark.core.records import field_names
from bellmark.jit.user_code import declared_signatures, jit_options

_LIBRARIES = ("builtins", "math", "cmath", "operator", "numpy", "numba")


def with_unique_name(function: Any, key: str) -> Any:
    """Put a game's key into the name of a function that is compiled for it.

    Numba finds machine code by name and serial number. Two games that were cached by different
    processes can share both, and once loaded together the second would play by the first's rules.
    """
    function.__qualname__ += f"_{key[:16]}"
    return function


class ConstantNamespace(ModuleType):
    """Replaces `self`. It is a module because Numba treats a module's attributes as constants."""

    def __init__(self, game: object, key: str) -> None:
        super().__init__(type(game).__name__)
        self._frozen_game, self._frozen_key = game, key
        self._frozen_functions: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_numba", "_frozen")):
            raise AttributeError(name)
        found = getattr(self._frozen_game, name)
        if inspect.ismethod(found):
            method = self._constant(found.__func__)
            bound = with_unique_name(lambda *arguments: method(self, *arguments), self._frozen_key)
            value = numba.njit(bound, inline="never")
        else:
            value = self._constant(found)
        setattr(self, name, value)
        return value

    def _constant(self, value: Any) -> Any:
        if type(value) in (list, tuple, range):  # Numba has no constant lists.
            return tuple(map(self._constant, value))
        if type(value) is ModuleType and any(map(is_jitted, vars(value).values())):
            return ConstantNamespace(value, self._frozen_key)
        function = value.py_func if is_jitted(value) else value
        if not _is_users_function(function):
            return value
        if value not in self._frozen_functions:
            self._frozen_copy(value, function)
        return self._frozen_functions[value]

    def _frozen_copy(self, given: Any, function: Any) -> None:
        """Copy a function under a unique name, keeping the options of any Numba decorator."""
        # Loading cached code imports its module by name, and the user's may have no file.
        names = function.__globals__ | {"__name__": __name__}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
        options = {"nopython": True, "boundscheck": True}
        if is_jitted(given):
            options = jit_options(given)
        frozen = numba.jit(with_unique_name(copy, self._frozen_key), **options)
        self._frozen_functions[given] = frozen
        for name in names.keys() & set(_names(function.__code__)):
            names[name] = self._constant(names[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._constant(original.cell_contents)
        if is_jitted(given) and (signatures := declared_signatures(given)):
            for signature in signatures:
                frozen.compile(signature)
            frozen.disable_compile()


def fingerprint(game: object, methods: list[str]) -> str | None:
    """Return a cache key for the code and constants that these methods reach, or None if unsure."""
    described: list[object] = []
    names, holders, seen = set(methods), [game], set()

    def describe(value: Any) -> None:
        value = value.__func__ if inspect.ismethod(value) else value
        if is_jitted(value):
            described.append(sorted(map(repr, jit_options(value).items())))
            described.append(declared_signatures(value))
            value = value.py_func
        if _is_users_function(value):
            described.append((value.__module__, value.__qualname__))
            if value not in seen:
                seen.add(value)
                named = sorted(set(_names(value.__code__)))
                names.update(named)
                describe(value.__code__)
                describe(value.__defaults__)
                describe([cell.cell_contents for cell in value.__closure__ or ()])
                describe([(it, value.__globals__[it]) for it in named if it in value.__globals__])
        elif isinstance(value, CodeType):
            described.append((value.co_code, value.co_names, value.co_varnames, value.co_argcount))
            describe(value.co_consts)
        elif isinstance(value, list | tuple):
            described.append((field_names(value), len(value)))
            for part in value:
                describe(part)
        elif isinstance(value, np.ndarray):
            described.append((value.dtype, value.shape, value.tobytes()))
        elif isinstance(value, ModuleType) and not _is_library(value.__name__):
            holders.extend([value] * (value not in holders))
        elif isinstance(value, EnumType):
            members: Mapping[str, Enum] = value.__members__
            describe([(name, it.value) for name, it in members.items()])
        elif isinstance(value, Enum):
            describe((value.name, type(value)))
        elif isinstance(value, type) and field_names(value):
            described.append((value._fields, value._field_defaults))  # type: ignore[attr-defined]
        elif isinstance(value, ModuleType) or (callable(value) and _is_library(_home(value))):
            described.append((_home(value), getattr(value, "__name__", None)))
        elif value is None or isinstance(value, int | float | str | range | frozenset | np.generic):
            described.append((type(value), value))
        else:
            raise LookupError

    # Any name in the code may be an attribute of the game or of one of the user's modules.
    done: set[tuple[int, str]] = set()
    try:
        while waiting := sorted({(at, it) for at in range(len(holders)) for it in names} - done):
            for at, name in waiting:
                done.add((at, name))
                try:
                    attribute = getattr(holders[at], name)
                except AttributeError:
                    continue
                describe((name, attribute))
    except LookupError:
        return None
    return repr((described, np.__version__))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _home(value: Any) -> str:
    return str(getattr(value, "__module__", None) or type(value).__module__)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _is_users_function(value: Any) -> bool:
    return inspect.isfunction(value) and not _is_library(_home(value))
