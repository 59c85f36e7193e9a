"""Numba's disk cache, keyed on the whole of the package's source.

Numba alone notices edits only to the file that holds the function, so it would run stale code
after an upgrade. Code from outside the package is not cached, since its sources are unknown.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from bellmark.jit.signals import protect_interrupts
from bellmark.jit.source import PACKAGE, changed_since_import, source_digest

protect_interrupts()


def cached_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    options |= dict(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    dispatcher = numba.njit(function, **options)
    try:
        dispatcher._cache = SourceKeyedCache(function, options)
    except RuntimeError:
        _announce("Compiling. Set NUMBA_CACHE_DIR to a writable folder, and later runs skip this.")
    return dispatcher


class _FilePerKey(IndexDataCacheFile):  # type: ignore[misc]
    """Names each file for its key.

    Numba numbers them in an index, so two processes that compile at once can take the same number
    and later run each other's code.
    """

    def save(self, key: str, data: Any) -> None:
        if _prepare_to_save(Path(self._cache_path)):
            self._save_data(self._name_for(key), data)

    def load(self, key: str) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):  # A power cut can leave a file short.
            return self._load_data(self._name_for(key))

    def _name_for(self, key: str) -> str:
        function = self._index_name.removesuffix(".nbi")
        return f"{function}.{_short_hash(key)}{_current_suffix()}"


def _current_suffix() -> str:
    return f".{_short_hash(numba.__version__ + source_digest())}.nbc"


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _prepare_to_save(folder: Path) -> bool:
    """Delete other versions' code and half-written files, unless this process is out of date."""
    if changed_since_import():
        return False
    current = _current_suffix()
    for file in folder.glob("*.nbc*"):
        if not file.name.endswith(current):
            with suppress(OSError):
                file.unlink()
    return True


class SourceKeyedCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], option_names: Iterable[str] = ()) -> None:
        super().__init__(function)
        self._option_names = sorted(option_names)
        self._cache_file = _FilePerKey(self.cache_path, self._impl.filename_base, None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would import its whole compiler here, half a second that loading does not need.
        rtsys.initialize(context)
        loaded = self._load_overload(signature, context)
        if loaded is None:
            _announce("Compiling for this machine. Later runs skip this.")
        return loaded

    def save_overload(self, signature: Any, result: Any) -> None:
        arguments = getattr(signature, "args", signature)
        modules = [self._py_func.__module__, *_record_modules(arguments)]
        if all(module.partition(".")[0] == PACKAGE.name for module in modules):
            with suppress(OSError):  # A full disk costs the next run time, not this run its answer.
                super().save_overload(signature, result)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # Numba's own key names a record's class without its module.
        modules = [*_record_modules(signature)]
        return repr((super()._index_key(signature, codegen), modules, self._option_names))


@cache
def _announce(notice: str) -> None:
    logging.getLogger("bellmark").warning(notice)


def _record_modules(types: Any) -> Iterator[str]:
    """Name the modules that define the named tuples among these Numba types, at any depth."""
    for member in types:
        if isinstance(member, numba.types.BaseNamedTuple):
            yield member.instance_class.__module__
        if isinstance(member, numba.types.BaseTuple):
            yield from _record_modules(member.types)
