"""Ctrl-C during compiled code. Python sees a signal only between calls, in the main thread."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

from bellmark.jit.decorators import abandoned_threads

_Result = TypeVar("_Result")

_LARGE = 500_000  # transitions. One compiled call on fewer takes a small part of a second.
_POLL_SECONDS = 0.1


def interruptibly(job: Callable[[], _Result], transitions: int) -> _Result:
    """Run a large job in a thread of its own, so that Ctrl-C is raised here at once.

    The job itself ends at its next compiled call, and does not delay Python's exit. It is not sent
    an exception, as Numba crashes on one that arrives while it converts a named tuple.
    """
    if transitions < _LARGE or threading.current_thread() is not threading.main_thread():
        return job()
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        abandoned_threads.discard(threading.get_ident())

    thread = threading.Thread(target=copy_context().run, args=[run], name="bellmark", daemon=True)
    try:
        thread.start()
        while not future.done():
            wait([future], _POLL_SECONDS)
    except BaseException:
        abandoned_threads.add(thread.ident)
        if future.done():  # Another thread may be given the same number.
            abandoned_threads.discard(thread.ident)
        raise
    return future.result()
