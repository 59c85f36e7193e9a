"""The training loop that every algorithm shares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from bellmark.core.results.run import MAIN_COLUMNS, Columns, Run, Stage
from bellmark.training.options import TrainOptions
from bellmark.training.trainer import Row, Trainer


class Hook:
    """Watches a run between its chunks. A hook never changes what is learnt."""

    def before_run(self, runner: "Runner") -> None:
        """Called before the first chunk."""

    def after_chunk(self, runner: "Runner") -> None:
        """Called many times a second, whenever the run could be saved."""

    def after_evaluation(self, runner: "Runner") -> bool:
        """Called with a new last row in `runner.rows`. Return True to stop the run."""
        return False

    def after_run(self, run: Run) -> None:
        """Called with the finished run."""


class Runner:
    """Advances a trainer from one evaluation point to the next, and builds the `Run`."""

    def __init__(
        self,
        trainer: Trainer,
        start: Run,
        options: TrainOptions,
        hooks: Sequence[Hook],
        diagnostics: bool = True,
    ) -> None:
        """`start` is the run before this call. It has no state if nothing has been learnt."""
        self.trainer, self._start, self._options, self._hooks = trainer, start, options, hooks
        self._curve = partial(_curve, cache(start.compute_columns), trainer.row_step)
        self._has_diagnostics = diagnostics
        self.rows: list[Row] = []
        self.best = start.best

    def run(self) -> Run:
        for hook in self._hooks:
            hook.before_run(self)
        self.train()
        run = self._build(self.rows, "finished")
        for hook in self._hooks:
            hook.after_run(run)
        return run

    def train(self) -> None:
        trainer = self.trainer
        for eval_step in (self._start.spec.first + self._options.eval_steps).tolist():
            if eval_step <= trainer.row_step:  # It was passed before resuming, or by a long round.
                continue
            while (remaining := eval_step - trainer.steps) > 0:
                trainer.advance(remaining)
                for hook in self._hooks:
                    hook.after_chunk(self)
            self.rows.append(self._completed(trainer.evaluate(), clear=True))
            stops = [hook.after_evaluation(self) for hook in self._hooks]  # Each sees every row.
            if any(stops):
                return

    def current_run(self) -> Run:
        """Return the run in progress. Its curve ends with the incomplete row, if there is one."""
        row = self.trainer.metrics()
        return self._build(self.rows + ([] if row is None else [self._completed(row)]), "running")

    def _completed(self, row: Row, clear: bool = False) -> Row:
        if self._options.needs_score and "score" not in row:
            row = row | {"score": self.trainer.exact_score(row)}
        return row | self.trainer.diagnostics(clear) if self._has_diagnostics else row

    def _build(self, rows: list[Row], stage: Stage) -> Run:
        start, trainer = self._start, self.trainer
        policy = trainer.policy()
        return Run(
            algorithm=start.algorithm,
            objective=trainer.objective,
            seed=start.seed,
            steps=trainer.steps,
            policy=policy,
            compute_columns=partial(self._curve, rows),
            estimates=trainer.estimates(policy),
            state=trainer.snapshot(),
            problem=start.problem,
            best=self.best,
            spec=replace(start.spec, stage=stage),
        )


def columns_of(rows: Sequence[Row]) -> Columns:
    """Return rows as columns, computing any deferred values."""
    if not rows:
        return {"step": np.zeros(0, np.int64)}
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.array([_computed(row.get(name, np.nan)) for row in rows]) for name in names}


def _computed(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_computed, value))
    return value() if callable(value) else value


def _curve(earlier: Callable[[], Columns], row_step: int, rows: list[Row]) -> Columns:
    """Join an earlier run's complete rows to these, with the main columns that both have.

    A diagnostic is NaN in the rows that lack it.
    """
    new = columns_of(rows)
    if not row_step:
        return new
    old = earlier()
    old = {name: column[old["step"] <= row_step] for name, column in old.items()}
    if not rows:
        return old
    return {
        name: np.concatenate([it.get(name, np.full(len(it["step"]), np.nan)) for it in (old, new)])
        for name in old | new
        if name not in MAIN_COLUMNS or name in old.keys() & new
    }
