"""The interface between the runner and each family of algorithms."""

import logging
from abc import ABC, abstractmethod
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Snapshot
from bellmark.core.objective import Objective
from bellmark.core.results.run import Run

# One row of a learning curve, starting with "step". A value that is expensive to compute, such as
# exact regret, may be a function of no arguments, which is called only if the curve is needed.
Row = dict[str, Any]


class Trainer(ABC):
    """One algorithm learning one problem. How the steps are split into chunks has no effect."""

    objective: Objective | None = None
    row_step: int  # the step of the last evaluation point
    score_sign = 1.0  # -1 if a lower score is better
    run_count = 1  # Several seeds may train in parallel. Each value in a row is then a list.
    note = ""  # for the progress bar

    @property
    @abstractmethod
    def steps(self) -> int:
        """The number of steps taken so far, including those of an earlier run."""

    @abstractmethod
    def advance(self, steps: int) -> None:
        """Train for a fraction of a second, toward this many more steps.

        An algorithm that trains in whole rounds may take more steps, or none while in a round.
        """

    @abstractmethod
    def metrics(self) -> Row | None:
        """Return the row since the last evaluation point, if any, without changing any state."""

    @abstractmethod
    def evaluate(self) -> Row:
        """Make this step an evaluation point: return the completed row, and start the next."""

    @abstractmethod
    def policy(self) -> Any:
        """Return the greedy policy. It may share arrays that further training changes."""

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """Return everything that is needed to continue from this step."""

    def diagnostics(self, clear: bool = False) -> Row:
        """Return the means of losses and the like since they were last cleared."""
        return {}

    def frozen_policy(self) -> Any:
        """Return the greedy policy in a form that further training does not change."""
        return self.policy()

    def estimates(self, policy: Any) -> Any:
        """Return what answers `run.q` and `run.value`, given the result of `policy()`."""
        return policy

    def exact_score(self, row: Row) -> float | None:
        """Return the score for the latest row, if it can be computed without playing episodes."""
        return None

    def mean_return(self, row: Row) -> float:
        """Return the mean return of a row's training episodes."""
        return float(row["mean_return"])


def snapshot_of(earlier: Run, family: str, learnt_where: str) -> Snapshot:
    """Return the state of a run that is to continue, if this family of trainers can read it."""
    snapshot: Snapshot = earlier.state
    if snapshot.family != family:
        raise BellmarkError(
            f"This run was not trained {learnt_where}, so it cannot continue in one."
        )
    return snapshot


def warn_episode_restarted(step: int, lost: str = "environment's state") -> None:
    logging.getLogger("bellmark").warning(
        "The %s could not be saved and restored, so its episode restarts at step %s. "
        "All that was learnt is kept, but the run may differ from an uninterrupted one.",
        lost,
        f"{step:,}",
    )
