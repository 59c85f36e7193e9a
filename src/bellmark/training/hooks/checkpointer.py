"""Saving a run or a comparison while it is in progress."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from bellmark.core.results.comparison_state import ComparisonState
from bellmark.core.results.run import Checkpoint, Run
from bellmark.core.system.paths import PathLike
from bellmark.store.dispatch import pack
from bellmark.store.kinds import comparisons, runs
from bellmark.store.kinds.run_specs import fixed_files
from bellmark.store.writer import Contents, Writer, create_folder
from bellmark.training.hooks.signals import Signals
from bellmark.training.hooks.throttle import Throttle
from bellmark.training.runner import Hook, Runner

_MIN_INTERVAL, _MAX_INTERVAL = 1.0, 300.0  # seconds
_RECHECK_INTERVAL = 0.1  # for a run that has not moved since it was saved
_SHARE_AT_RISK = 0.1  # of the time so far, that a crash may lose


class Checkpointer(Hook):
    """Saves a run when a checkpoint is due, when the process is told to stop, and at the end."""

    def __init__(self, writer: Writer, signals: Signals, save_every: float | None) -> None:
        self._writer, self._signals, self._save_every = writer, signals, save_every
        self._start_time, self._last_packing = time.perf_counter(), 0.0
        self._throttle = Throttle(_MIN_INTERVAL if save_every is None else save_every)
        self._pending: Contents | None = None
        self._saved_best: Checkpoint | None = None
        self.has_trained = False

    def commit_when_training(self, contents: Contents) -> None:
        """Commit this after the first chunk, when the run's arguments are known to be valid."""
        self._pending = contents

    def after_chunk(self, runner: Runner) -> None:
        began, self.has_trained = time.perf_counter(), True
        if self._pending is not None:
            self._writer.commit(self._pending)
            self._pending = None
        if not (self._throttle.is_due or self._signals.caught):
            return
        run, last = runner.current_run(), self._writer.manifest
        if last is None or (last["stage"], last["steps"]) != ("running", run.steps):
            writing = self.save(run)
            self._schedule_next(time.perf_counter() - began - writing, writing)
        elif self._save_every is None:
            self._throttle.wait(_RECHECK_INTERVAL)
        if self._signals.caught:
            logging.getLogger("bellmark").warning(
                "Stopped at step %s, and saved in %s. Continue it with resume.",
                f"{run.steps:,}",
                self._writer.path,
            )
            self._signals.interrupt()

    def after_run(self, run: Run) -> None:
        self.save(run)

    def save(self, run: Run) -> float:
        """Write a checkpoint, and return the seconds spent writing it."""
        contents = _next_contents(self._writer)
        runs.pack(replace(run, best=None) if run.best is self._saved_best else run, contents)
        self._saved_best = run.best
        began = time.perf_counter()
        self._writer.commit(contents, optional=not (run.finished or self._signals.caught))
        return time.perf_counter() - began

    def _schedule_next(self, packing: float, writing: float) -> None:
        if self._save_every is not None:
            self._throttle.wait(self._save_every)
            return
        # One slow packing, such as the first with its imports, does not predict the next.
        cost, self._last_packing = writing + min(packing, self._last_packing), packing
        at_risk = _SHARE_AT_RISK * (time.perf_counter() - self._start_time)
        self._throttle.wait(min(max(at_risk, _MIN_INTERVAL), _MAX_INTERVAL), cost=cost)


class ComparisonCheckpointer:
    """A context that saves a comparison's finished runs as they come, and on any exit."""

    def __init__(self, state: ComparisonState, writer: Writer) -> None:
        self._state, self._writer, self._throttle = state, writer, Throttle(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._state.parts:
            return
        self._save(optional=False)
        if left := self._state.runs_left():
            logging.getLogger("bellmark").warning(
                "Stopped with %s runs to go, and saved in %s. Continue it with resume.",
                f"{left:,}",
                self._writer.path,
            )

    def after_job(self) -> None:
        if self._throttle.is_due:
            began = time.perf_counter()
            self._save(optional=True)
            self._throttle.wait(0, cost=time.perf_counter() - began)

    def _save(self, optional: bool) -> None:
        contents = _next_contents(self._writer)
        comparisons.pack(self._state, contents)
        self._writer.commit(contents, optional=optional)


@contextmanager
def new_run_folder(out: PathLike, start: Run, save_every: float | None) -> Iterator[Checkpointer]:
    with (
        Signals() as signals,
        create_folder(out, pack(start), has_worked=lambda: checkpointer.has_trained) as writer,
    ):
        checkpointer: Checkpointer = Checkpointer(writer, signals, save_every)
        yield checkpointer


@contextmanager
def new_comparison_folder(
    out: PathLike, state: ComparisonState
) -> Iterator[ComparisonCheckpointer]:
    with (
        Signals(deferred=False),
        create_folder(out, pack(state), has_worked=lambda: bool(state.parts)) as writer,
        ComparisonCheckpointer(state, writer) as checkpointer,
    ):
        yield checkpointer


def _next_contents(writer: Writer) -> Contents:
    """Start a checkpoint that keeps the files which never change, such as the model."""
    assert writer.manifest is not None
    return Contents(writer.manifest["kind"], kept=fixed_files(writer.manifest["files"]))
