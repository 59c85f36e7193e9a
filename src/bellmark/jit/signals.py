"""Ctrl-C while Numba compiles.

LLVM calls back into Python after each long stage, which is where a waiting signal is handled. An
exception there is printed and lost, so the signal is sent again a moment later.
"""

import _thread
import signal
import threading
import traceback
from types import FrameType
from typing import Any

from numba.core import event

_DELAY_SECONDS = 0.02


class _CompilerListener(event.Listener):  # type: ignore[misc]
    """Replaces Python's default handler for as long as the main thread compiles."""

    def __init__(self) -> None:
        self._depth = 0

    def on_start(self, _: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth += 1
            _replace_handler(signal.default_int_handler, _interrupt)

    def on_end(self, _: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth -= 1
            if not self._depth:
                _replace_handler(_interrupt, signal.default_int_handler)


def protect_interrupts() -> None:
    event.register("numba:compile", _CompilerListener())


def _replace_handler(old: Any, new: Any) -> None:
    if signal.getsignal(signal.SIGINT) is old:
        signal.signal(signal.SIGINT, new)


def _interrupt(number: int, frame: FrameType | None) -> None:
    callers = (caller.f_code.co_name for caller, _ in traceback.walk_stack(frame))
    if not any(name.startswith(("_raw_object_cache", "__del__")) for name in callers):
        raise KeyboardInterrupt
    threading.Timer(_DELAY_SECONDS, _thread.interrupt_main).start()
