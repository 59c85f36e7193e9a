"""The cores of this machine as an executor."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from bellmark.core.executors import Here

_PATIENCE_SECONDS = 0.2  # Work that is over by then starts no process.
_START_SECONDS = 1.0  # What starting helpers adds to the whole job.


@dataclass(frozen=True)
class Local:
    """Threads of this process, and helper processes for work that holds the GIL.

    Helpers only hasten things. One thread here works while they start, and does again any item
    that a helper fails at, so an error that is raised is raised here, with its traceback.

    With both more threads than one and helpers, a thread gives way to a helper once it has seen
    that waiting for the GIL would cost more than starting one.
    """

    threads: int = 1
    helpers: int = 0

    def finished(
        self, work: Callable[[Any], Any], items: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        size = min(max(self.threads, self.helpers + 1), len(items))
        if size <= 1:
            yield from Here().finished(work, items)
            return
        crew = _Crew(work, items, size)
        with ExitStack() as exits:
            exits.callback(crew.dismiss)
            if self.threads == 1:
                from threadpoolctl import threadpool_limits

                # Between small products, idle BLAS threads spin on the helpers' cores.
                exits.enter_context(threadpool_limits(1, "blas"))
            for place in range(size):
                task = crew.work_here
                if 0 < place <= self.helpers:
                    task = crew.work_until_hindered if self.threads > 1 else crew.drive_helper
                threading.Thread(target=task, name="bellmark").start()
            for _ in items:
                yield crew.next_result()


class _Crew:
    """Threads that take items from one queue. Each works itself, or drives a helper."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any], size: int) -> None:
        self._work, self._size = work, size
        self._waiting: SimpleQueue[tuple[int, Any] | None] = SimpleQueue()
        self._done: SimpleQueue[tuple[int, Any] | BaseException] = SimpleQueue()
        self._over, self._hiring = threading.Event(), threading.Lock()
        self._helpers: list[Any] = []
        self._package: bytes | None = None
        self._has_complained = False
        for entry in enumerate(items):
            self._waiting.put(entry)

    def work_here(self) -> None:
        while self._do_one():
            pass

    def work_until_hindered(self) -> None:
        if not self._do_one():  # The first item loads code, so it says nothing of the rest.
            return
        began, used, waiting = time.perf_counter(), time.process_time(), self._waiting.qsize()
        while self._do_one():
            elapsed, left = time.perf_counter() - began, self._waiting.qsize()
            idle = elapsed - (time.process_time() - used) / self._size
            if elapsed > _PATIENCE_SECONDS and idle * left > _START_SECONDS * (waiting - left):
                self.drive_helper(patience=0)
                break
        self.work_here()

    def drive_helper(self, patience: float = _PATIENCE_SECONDS) -> None:
        from bellmark.workers.helper import Helper
        from bellmark.workers.packing import packed

        entry = None
        self._over.wait(patience)
        try:
            with self._hiring:
                if self._over.is_set() or self._waiting.empty():
                    return
                self._package = self._package or packed(self._work)
                self._helpers.append(helper := Helper())
            helper.ask(self._package)
            while (entry := self._take()) is not None:
                self._done.put((entry[0], helper.ask(entry[1])))
        except Exception as error:  # Pickling runs the user's code, which may raise anything.
            if not (self._over.is_set() or self._has_complained):
                self._has_complained = True
                logging.getLogger("bellmark").warning(
                    "Another process could not share the work, so this one does it: %s", error
                )
            if entry is not None:
                self._waiting.put(entry)

    def next_result(self) -> tuple[int, Any]:
        outcome = self._done.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def dismiss(self) -> None:
        self._over.set()
        for _ in range(self._size):
            self._waiting.put(None)
        with self._hiring:
            for helper in self._helpers:
                helper.stop()

    def _take(self) -> tuple[int, Any] | None:
        entry = None if self._over.is_set() else self._waiting.get()
        return None if self._over.is_set() else entry

    def _do_one(self) -> bool:
        if (entry := self._take()) is None:
            return False
        try:
            self._done.put((entry[0], self._work(entry[1])))
        except BaseException as error:
            self._done.put(error)
            self._over.set()  # The caller will raise it, so nobody need begin another item.
            return False
        return True
