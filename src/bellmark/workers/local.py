"""The cores of this machine as an executor."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from bellmark.core.executors import Here

_PATIENCE_SECONDS = 0.2  # Work that is over by then starts no process.


@dataclass(frozen=True)
class Local:
    """Threads of this process, for work that releases the GIL, and helper processes for the rest.

    Helpers only hasten things. One thread here works while they start, and does again any item
    that a helper fails at, so an error that is raised is raised here, with its traceback.
    """

    threads: int = 1
    helpers: int = 0

    def finished(
        self, work: Callable[[Any], Any], items: Sequence[Any]
    ) -> Iterator[tuple[int, Any]]:
        threads, helpers = min(self.threads, len(items)), min(self.helpers, len(items) - 1)
        if threads + helpers <= 1:
            yield from Here().finished(work, items)
            return
        crew = _Crew(items)
        try:
            if helpers:
                crew.hire(work, helpers)
            for _ in range(threads):
                crew.begin(crew.work_here, work)
            for _ in items:
                yield crew.next_result()
        finally:
            crew.dismiss()


class _Crew:
    """Threads that take items from one queue. Each works itself, or drives a helper."""

    def __init__(self, items: Sequence[Any]) -> None:
        self._waiting: SimpleQueue[tuple[int, Any] | None] = SimpleQueue()
        self._done: SimpleQueue[tuple[int, Any] | BaseException] = SimpleQueue()
        self._over, self._hiring = threading.Event(), threading.Lock()
        self._helpers: list[Any] = []
        self._size = 0
        for entry in enumerate(items):
            self._waiting.put(entry)

    def begin(self, task: Callable[[Any], None], argument: Any) -> None:
        self._size += 1
        threading.Thread(target=task, args=(argument,), name="bellmark").start()

    def hire(self, work: Callable[[Any], Any], count: int) -> None:
        from bellmark.workers.packing import packed

        try:
            package = packed(work)
        except Exception as error:  # Pickling runs the user's code, which may raise anything.
            _note(f"the problem cannot be copied to another process ({error})")
            return
        for _ in range(count):
            self.begin(self._drive_helper, package)

    def work_here(self, work: Callable[[Any], Any]) -> None:
        try:
            while (entry := self._take()) is not None:
                self._done.put((entry[0], work(entry[1])))
        except BaseException as error:
            self._done.put(error)

    def next_result(self) -> tuple[int, Any]:
        outcome = self._done.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def dismiss(self) -> None:
        with self._hiring:
            self._over.set()
        for _ in range(self._size):
            self._waiting.put(None)
        for helper in self._helpers:
            helper.stop()

    def _take(self) -> tuple[int, Any] | None:
        entry = self._waiting.get()
        return None if self._over.is_set() else entry

    def _drive_helper(self, package: bytes) -> None:
        from bellmark.workers.helper import Helper

        entry = None
        self._over.wait(_PATIENCE_SECONDS)
        try:
            with self._hiring:
                if self._over.is_set() or self._waiting.empty():
                    return
                self._helpers.append(helper := Helper())
            helper.ask(package)
            while (entry := self._take()) is not None:
                self._done.put((entry[0], helper.ask(entry[1])))
        except Exception as error:
            if entry is not None:
                self._waiting.put(entry)
            if not self._over.is_set():
                _note(f"a helper failed, and its work is done here instead ({error})")


def _note(reason: str) -> None:
    logging.getLogger("bellmark").warning("Using fewer cores: %s.", reason)
