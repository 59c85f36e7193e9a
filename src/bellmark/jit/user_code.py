"""Inspecting and compiling users' functions, where Numba has no public way to do so."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numba
from numba.core.ccallback import CFunc

from bellmark.jit.cache import SourceKeyedCache


def jit_options(dispatcher: Any) -> dict[str, Any]:
    """Return the options with which `numba.jit` makes such a dispatcher, without a disk cache."""
    return {**dispatcher.targetoptions, "locals": dispatcher.locals}


def declared_signatures(dispatcher: Any) -> list[Any]:
    """Return the signatures given to the decorator. There are none if it compiles on demand."""
    return [] if dispatcher._can_compile else list(dispatcher.nopython_signatures)


@lru_cache(maxsize=64)
def return_type(dispatcher: Any, *types: Any, **keyword_types: Any) -> Any:
    """Compile a function for arguments of these types, and return the type of its result."""
    context = dispatcher.typingctx
    signature = context.resolve_function_type(numba.typeof(dispatcher), types, keyword_types)
    if signature is None:
        raise numba.TypingError(f"{dispatcher.__name__} does not take {types}")
    return signature.return_type


def callable_from_kernels(dispatcher: Any) -> Any:
    """Return the function, or a copy if it is a cached generator, which kernels cannot call."""
    if inspect.isgeneratorfunction(dispatcher.py_func) and dispatcher.stats.cache_path:
        return numba.jit(dispatcher.py_func, **jit_options(dispatcher))
    return dispatcher


def compile_callback(function: Callable[[int], int], cache_key: str | None) -> Any:
    """Compile the C function `int64 f(int64)`. Its `address` is valid while the result lives.

    With a key, which must cover all the code and constants it uses, it is cached on disk.
    """
    callback: Any = CFunc(function, ((numba.int64,), numba.int64), {}, {})
    if cache_key is not None:
        with suppress(RuntimeError):  # No cache folder is writable.
            callback._cache = _CallbackCache(function, cache_key)
    callback.compile()
    return callback


class _CallbackCache(SourceKeyedCache):
    def __init__(self, function: Any, key: str) -> None:
        super().__init__(function)
        self._key = key

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return repr((self._key, codegen.magic_tuple()))
