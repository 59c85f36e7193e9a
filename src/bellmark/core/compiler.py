"""Numba's disk cache, keyed on all the source that a compiled function can reach.

Numba alone notices edits only to the file that holds the function, so it would run stale code
after an upgrade, or after an edit to a rule that is passed in from another file.
"""

import hashlib
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_IMPORT_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (bellmark[\w.]*) import", re.MULTILINE)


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
        self._save_data(self._name_for(key), data)

    def load(self, key: str) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):  # A power cut can leave a file short.
            return self._load_data(self._name_for(key))

    def _name_for(self, key: str) -> str:
        digest = hashlib.sha256((numba.__version__ + key).encode()).hexdigest()
        return str(self._data_name(int(digest[:16], 16)))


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
        with suppress(OSError):  # A full disk costs the next run time, not this run its answer.
            super().save_overload(signature, result)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        modules = [self._py_func.__module__, *_record_modules(signature)]
        files = [getattr(sys.modules.get(module), "__file__", None) for module in modules]
        digests = tuple(source_digest(Path(file)) for file in files if file)
        return repr((super()._index_key(signature, codegen), digests, self._option_names))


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


@cache
def source_digest(path: Path) -> str:
    """Hash a file together with every bellmark module that it imports, however indirectly."""
    sources: dict[Path, bytes] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file not in sources and file.is_file():
            sources[file] = file.read_bytes()
            for module in _OWN_IMPORT.findall(sources[file]):
                waiting.append(_IMPORT_ROOT / f"{module.decode().replace('.', '/')}.py")
    return hashlib.sha256(b"".join(sources.values())).hexdigest()
