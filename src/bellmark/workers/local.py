"""The cores of this machine as an executor."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from bellmark.core.system.executors import SerialExecutor

_DELAY_SECONDS = 0.2  # Work that ends sooner than this starts no process.
_START_SECONDS = 1.0  # The cost of starting a helper process.

_Entry = tuple[int, Any]  # a position, and its item or result


@dataclass(frozen=True)
class LocalExecutor:
    """Threads of this process, and helper processes for work that holds the GIL.

    Helpers only add speed. One thread here works while they start, and runs again any item that
    fails in a helper, so every error is raised in this process with its traceback.

    With several threads as well as helpers, a thread hands over to a helper once it measures that
    waiting for the GIL costs more than starting a process.
    """

    threads: int = 1
    helpers: int = 0

    def map_unordered(
        self, work: Callable[[Any], Any], items: Sequence[Any]
    ) -> Generator[tuple[int, Any], None, None]:
        size = min(max(self.threads, self.helpers + 1), len(items))
        if size <= 1:
            yield from SerialExecutor().map_unordered(work, items)
            return
        pool = _WorkerPool(work, items, size)
        with ExitStack() as exits:
            exits.callback(pool.shut_down)
            if self.threads == 1:
                from threadpoolctl import threadpool_limits

                # Between small products, idle BLAS threads spin on the helpers' cores.
                exits.enter_context(threadpool_limits(1, "blas"))
            for worker in range(size):
                task: Callable[[int], None] = pool.work_here
                if 0 < worker <= self.helpers:
                    task = pool.work_until_contended if self.threads > 1 else pool.drive_helper
                threading.Thread(target=task, args=(worker,), name="bellmark").start()
            for _ in items:
                yield pool.next_result()


class _WorkStealingQueue:
    """A block of items for each worker. One whose block is empty takes from the longest.

    Neighbouring items tend to share compiled code, which each process must load for itself.
    """

    def __init__(self, items: Sequence[Any], workers: int) -> None:
        self._blocks = [deque[_Entry]() for _ in range(workers)]
        self._changed, self.closed = threading.Condition(), threading.Event()
        for position, item in enumerate(items):
            self._blocks[position * workers // len(items)].append((position, item))

    def __len__(self) -> int:
        return sum(map(len, self._blocks))

    def take(self, worker: int) -> _Entry | None:
        """Wait for an item, since one may yet be put back. Return None once closed."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed.is_set() or any(self._blocks))
            if self.closed.is_set():
                return None
            own = self._blocks[worker]
            return own.popleft() if own else max(self._blocks, key=len).pop()

    def put_back(self, worker: int, entry: _Entry) -> None:
        with self._changed:
            self._blocks[worker].appendleft(entry)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self._changed.notify_all()


class _WorkerPool:
    """Threads that share a queue. Each works itself, or drives a helper."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any], size: int) -> None:
        self._work, self._size, self._waiting = work, size, _WorkStealingQueue(items, size)
        self._done: SimpleQueue[_Entry | BaseException] = SimpleQueue()
        self._starting = threading.Lock()
        self._helpers: list[Any] = []
        self._package: bytes | None = None
        self._has_warned = False

    def work_here(self, worker: int) -> None:
        while self._run_one(worker):
            pass

    def work_until_contended(self, worker: int) -> None:
        self._run_one(worker)  # The first item loads code, so its time is not typical.
        began, used, waiting = time.perf_counter(), time.process_time(), len(self._waiting)
        while self._run_one(worker):
            elapsed, left = time.perf_counter() - began, len(self._waiting)
            idle = elapsed - (time.process_time() - used) / self._size
            if elapsed > _DELAY_SECONDS and idle * left > _START_SECONDS * (waiting - left):
                self.drive_helper(worker, delay=0)
                break
        self.work_here(worker)

    def drive_helper(self, worker: int, delay: float = _DELAY_SECONDS) -> None:
        from bellmark.workers.packing import pack_work
        from bellmark.workers.process import WorkerProcess

        entry, closed = None, self._waiting.closed
        closed.wait(delay)
        try:
            with self._starting:
                if closed.is_set() or not self._waiting:
                    return
                self._package = self._package or pack_work(self._work)
                self._helpers.append(helper := WorkerProcess())
            helper.ask(self._package)
            while (entry := self._waiting.take(worker)) is not None:
                self._done.put((entry[0], helper.ask(entry[1])))
        except Exception as error:  # Pickling runs the user's code, which may raise anything.
            if not (closed.is_set() or self._has_warned):
                self._has_warned = True
                logging.getLogger("bellmark").warning(
                    "Another process could not share the work, so this one does it: %s", error
                )
            if entry is not None:
                self._waiting.put_back(worker, entry)

    def next_result(self) -> _Entry:
        outcome = self._done.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def shut_down(self) -> None:
        self._waiting.close()
        with self._starting:
            for helper in self._helpers:
                helper.stop()

    def _run_one(self, worker: int) -> bool:
        if (entry := self._waiting.take(worker)) is None:
            return False
        try:
            self._done.put((entry[0], self._work(entry[1])))
        except BaseException as error:
            self._done.put(error)
            self._waiting.close()  # The caller will raise it, so no other item should start.
        return True
