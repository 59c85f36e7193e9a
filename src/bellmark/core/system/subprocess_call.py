"""Calling a function in a new Python process. Arguments and results may be Polars DataFrames."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import Any, TypeVar

import cloudpickle
import polars as pl

from bellmark.core.errors import BellmarkError
from bellmark.core.system.processes import python_command
from bellmark.jit.decorators import exit_if_abandoned

_Result = TypeVar("_Result")

_POLL_SECONDS = 0.1


def call_in_new_process(function: Callable[[], _Result], advice: str) -> _Result:
    """Return the function's result, or raise its error. `advice` is shown if the process fails."""
    request = _dumps(function)
    try:
        reply = _run(request)
    except (OSError, subprocess.CalledProcessError) as error:
        raise BellmarkError(f"A helper process failed, and {advice}") from error
    result: _Result
    result, failure = pickle.loads(reply)
    if failure is not None:
        raise failure
    return result


def _run(request: bytes) -> bytes:
    """Return the process's reply. If the wait is interrupted, the process is ended."""
    command, pipe = python_command(serve_one_call), subprocess.PIPE
    # Ctrl-C is for the caller, which may want to finish saving, so the session is a new one.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as process:
        try:
            assert process.stdin is not None
            process.stdin.write(request)
            reply = None
            while reply is None:
                exit_if_abandoned()
                with suppress(subprocess.TimeoutExpired):
                    reply, _ = process.communicate(timeout=_POLL_SECONDS)
        finally:
            process.kill()
            process.wait()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return reply


def serve_one_call() -> None:
    reply: tuple[Any, Exception | None]
    try:
        reply = pickle.load(sys.stdin.buffer)(), None
    except Exception as error:
        reply = None, error
    sys.stdout.buffer.write(_dumps(reply))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        # Polars itself would need its threads to pickle a column that is in several chunks.
        if isinstance(thing, pl.DataFrame):
            return pl.DataFrame, (thing.get_columns(),)
        if isinstance(thing, pl.Series) and thing.dtype == pl.Object:
            return pl.Series, (thing.name, thing.to_list(), pl.Object)
        if isinstance(thing, pl.Series) and thing.n_chunks() > 1:
            return thing.rechunk().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(thing)


def _dumps(thing: Any) -> bytes:
    _Pickler(buffer := BytesIO()).dump(thing)
    return buffer.getvalue()
