"""What the trainers have in common."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.objective import Objective
from bellmark.core.policy import Policy
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Problem
from bellmark.core.results.run import Columns, Run
from bellmark.training.hooks.progress import ProgressHook, StepCounter
from bellmark.training.options import TrainOptions
from bellmark.training.runner import Runner
from bellmark.training.trainer import Row, Trainer

_NOT_COMPARED = "step", "episodes", "unfinished"
_SHORT_CHUNK_SECONDS = 0.05


def policy_scorer(problem: Problem, objective: Objective) -> Callable[[Policy], Row] | None:
    """Return what gives a policy's exact columns in the curve. A plain environment has none."""
    if (pomdp := problem.view(POMDP)) is None:
        return None
    from bellmark.training.pomdp_task import POMDPTask

    return POMDPTask(pomdp, objective).metrics


class TrainerFactory(ABC):
    """One family of algorithms, set up for one problem. It holds what their runs can share."""

    options: TrainOptions

    def check(self, config: Any) -> None:  # noqa: B027
        """Raise an error if the algorithm does not suit the problem."""

    @abstractmethod
    def trainer(self, config: Any, seed: int, earlier: Run | None, exits: ExitStack) -> Trainer:
        """Return a new trainer, or one that continues `earlier`. `exits` closes what it opens."""

    def curves(self, config: Any, seeds: Sequence[int], counter: StepCounter) -> dict[str, Floats]:
        """Train once for each seed, and return each metric as [seeds, evaluation points]."""
        curves = []
        for columns in self._run_each(config, list(seeds), counter):
            # Evaluation points that fall in one round share its row.
            rows = np.searchsorted(columns["step"], self.options.eval_steps)
            curves.append({name: it[rows] for name, it in columns.items()})
        names = [name for name in curves[0] if name not in _NOT_COMPARED]
        return {name: np.array([curve[name] for curve in curves]) for name in names}

    def _run_each(self, config: Any, seeds: list[int], counter: StepCounter) -> Iterator[Columns]:
        for seed in seeds:
            with ExitStack() as exits:
                trainer = self.trainer(config, seed, None, exits)
                start = Run.not_started(config, seed)
                hooks = [ProgressHook(counter)]
                yield Runner(trainer, start, self.options, hooks, diagnostics=False).run().columns


class ChunkSize:
    """Adapts the size of a chunk, so that the runner regains control several times a second."""

    def __init__(
        self,
        first: int = 16,
        growth: int = 4,
        long_seconds: float = _SHORT_CHUNK_SECONDS,
        largest: int = 2**18,  # Some update rules reserve an entry for each step of a chunk.
    ) -> None:
        self._size, self._growth, self._largest = first, growth, largest
        self._long_seconds = long_seconds

    @contextmanager
    def timed(self, remaining: int) -> Iterator[int]:
        """Provide the size of the next chunk, and time the work that is done on it."""
        size, began = min(self._size, remaining), time.perf_counter()
        yield size
        seconds = time.perf_counter() - began
        if seconds > self._long_seconds:
            self._size = max(self._size // 2, 1)
        elif size == self._size and seconds <= _SHORT_CHUNK_SECONDS:
            self._size = min(self._growth * size, self._largest)


def mean_or_nan(total: float, count: float) -> float:
    return float(total) / float(count) if count > 0 else math.nan
