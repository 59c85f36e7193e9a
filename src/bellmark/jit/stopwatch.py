"""Timing a job that has a time limit, which compiling must not use up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from numba.core import event


class Stopwatch(event.Listener):  # type: ignore[misc]
    """A clock that pauses while Numba compiles or loads a kernel. Any thread may read it."""

    def __init__(self, limit: float) -> None:
        self.limit, self._is_late = limit, False
        self._lock = Lock()
        # The depth of compiling, the seconds counted, and when. One tuple is read all at once.
        self._state = 0, 0.0, time.perf_counter()

    def elapsed(self) -> float:
        depth, counted, since = self._state
        return counted if depth else counted + time.perf_counter() - since

    def is_late(self) -> bool:
        """Return whether the job must end. Once it is true, it stays true."""
        if self.elapsed() >= self.limit:
            self.stop()
        return self._is_late

    def stop(self) -> None:
        self._is_late = True

    def on_start(self, _: event.Event) -> None:
        self._change_depth(1)

    def on_end(self, _: event.Event) -> None:
        self._change_depth(-1)

    def _change_depth(self, step: int) -> None:
        with self._lock:
            self._state = max(self._state[0] + step, 0), self.elapsed(), time.perf_counter()


@contextmanager
def stopwatch(limit: float) -> Iterator[Stopwatch]:
    """Time a job. However it ends, any of its threads that are still at work are then late."""
    watch = Stopwatch(limit)
    try:
        with event.install_listener("numba:compiler_lock", watch):
            yield watch
    finally:
        watch.stop()
