"""Ctrl-C during compiled code. Python sees a signal only between calls, in the main thread."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

_Result = TypeVar("_Result")

_LARGE = 500_000  # transitions. One compiled call on fewer takes a small part of a second.
_POLL_SECONDS = 0.1


def interruptibly(job: Callable[[], _Result], transitions: int) -> _Result:
    """Run a large job in a thread of its own, so that Ctrl-C is raised here at once.

    The job itself ends when its current compiled call returns, and does not delay Python's exit.
    """
    if transitions < _LARGE or threading.current_thread() is not threading.main_thread():
        return job()
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            if not future.done():
                future.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=[run], name="bellmark", daemon=True)
    try:
        thread.start()
        while not future.done():
            wait([future], _POLL_SECONDS)
    except BaseException:
        if thread.ident is not None and not future.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
            )
        raise
    return future.result()
