"""Timing a job that has a time limit, which compiling must not use up."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Give a function that returns the seconds elapsed, less those that Numba spent compiling."""
    compiling, began = event.TimingListener(), time.perf_counter()
    with event.install_listener("numba:compile", compiling):
        yield lambda: time.perf_counter() - began - (compiling.duration if compiling.done else 0.0)
