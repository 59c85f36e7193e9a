"""Functions that Numba compiles on first use, without importing Numba before then."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import bellmark.jit.source  # noqa: F401  (It notes the time, before any kernel is defined.)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_interpreting = ContextVar("interpreting", default=False)
abandoned_threads: set[int | None] = set()  # Each ends at its next call of a kernel.


def exit_if_abandoned() -> None:
    if threading.get_ident() in abandoned_threads:
        raise SystemExit


class Kernel:
    """A function in Numba's subset, callable from Python and from other kernels."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self._options = options

    def __call__(self, *arguments: Any) -> Any:
        if abandoned_threads:
            exit_if_abandoned()
        return (self.py_func if _interpreting.get() else self.dispatcher)(*arguments)

    def __reduce__(self) -> Any:
        """Pickle by name where possible, since a user's update rule takes kernels to workers."""
        module, name = self.py_func.__module__, self.py_func.__name__
        if module.startswith("bellmark.") and vars(sys.modules[module]).get(name) is self:
            return name
        return super().__reduce__()

    @cached_property
    def dispatcher(self) -> Any:
        from bellmark.jit.cache import cached_dispatcher

        return cached_dispatcher(self.py_func, **self._options)

    @property
    def _numba_type_(self) -> Any:
        callee = self._bare if "forceinline" in self._options else self.dispatcher
        return callee._numba_type_

    @cached_property
    def _bare(self) -> Any:
        """The kernel with no entry from Python, which takes longer to compile than a small body."""
        from bellmark.jit.cache import cached_dispatcher

        return cached_dispatcher(self.py_func, no_cpython_wrapper=True, **self._options)


def compiled(function: _Function) -> _Function:
    """Compile a function, keep its machine code on disk, and let it run without the GIL.

    Arithmetic is done exactly as written, and division follows NumPy: it never raises.
    """
    return cast(_Function, Kernel(function, fastmath=False))


def lean(function: _Function) -> _Function:
    """Like `compiled`, for a hot loop that neither allocates nor returns an array.

    In return it counts no references, which for records of arrays costs more than the arithmetic.
    """
    return cast(_Function, Kernel(function, fastmath=False, _nrt=False))


def subroutine(function: _Function) -> _Function:
    """Like `lean`, for a large function that other kernels call. It compiles faster."""
    return cast(_Function, Kernel(function, fastmath=False, _nrt=False, forceinline=False))


def inlined(function: _Function) -> _Function:
    """Like `lean`, for a small function whose body belongs inside its callers' loops."""
    return cast(_Function, Kernel(function, fastmath=False, _nrt=False, forceinline=True))


def vectorised(function: _Function) -> _Function:
    """Like `inlined`, but sums may be reordered and fused, so as to use vector instructions."""
    reordering = {"reassoc", "contract", "nsz"}
    return cast(_Function, Kernel(function, fastmath=reordering, _nrt=False, forceinline=True))


@contextmanager
def interpreted() -> Iterator[None]:
    """Run kernels as plain Python, for a one-off job that takes less time than loading Numba."""
    token = _interpreting.set(True)
    try:
        yield
    finally:
        _interpreting.reset(token)


def is_interpreting() -> bool:
    return _interpreting.get()
