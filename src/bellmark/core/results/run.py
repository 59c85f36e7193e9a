"""What `learn` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.learning.registry import Algorithm
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.results.resampling import Resampling, in_model

if TYPE_CHECKING:
    import polars as pl

Columns = dict[str, NDArray[Any]]  # The first is "step". NaN stands for no value.
Stage = Literal["starting", "running", "finished"]
# The columns that count and score. The others are diagnostics.
MAIN_COLUMNS = frozenset(
    {"step", "episodes", "unfinished", "mean_reward", "mean_return", "score", "error"}
    | {"regret", "regret_bound", "total_regret"}
)
DEFAULT_DISCOUNT = 0.99
MAX_STEPS = 10**15


class Estimates(Protocol):
    """The learnt values, in the user's rewards or costs."""

    def q(self, state: Label, /) -> dict[Label, float]: ...

    def value(self, state: Label, /) -> float: ...


class Checkpoint(NamedTuple):
    """An evaluation point, as a callback receives it and as `run.best` keeps it.

    Attributes:
        step: The steps taken so far.
        policy: The greedy policy, which further learning does not change.
        mean_return: The mean return of the training episodes since the last point, or NaN if none
            ended.
        score: What `target` is compared with. None if it needs episodes and none are played.
    """

    step: int
    policy: Any
    mean_return: float
    score: float | None


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """What a run was asked to do, so that it can be resumed."""

    name: str = ""  # of the problem
    parameters: Mapping[str, Any] | None = None  # None unless the name and these make the problem
    settings: Mapping[str, str] = field(default_factory=dict)  # of a simulator or a game
    first: int = 0  # the steps of an earlier run from which this one continued
    total: int = 0  # the steps that it is to reach
    options: Mapping[str, Any] = field(default_factory=dict)  # of `learn`
    needs: tuple[str, ...] = ()  # options that were the user's code, and so were not saved
    stage: Stage = "finished"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Run:
    """A learnt policy, with its learning curve and the state that training can continue from.

    Attributes:
        algorithm: The algorithm's config.
        objective: The objective that it learnt for, if the problem has one.
        seed: The seed that was given or drawn.
        steps: The steps taken, with those of any run that it continued.
        policy: The greedy `Policy`. Call it with a state, or call `batch` with many.
        state: All that the learner needs to continue, as a `Snapshot`.
        problem: The `MDP`, `POMDP` or bandit problem. None for a problem that is code.
        best: The evaluation point with the best score, if the run was scored.
    """

    algorithm: Algorithm
    objective: Objective | None
    seed: int
    steps: int
    policy: Any
    # Regret needs the exact solution, so the curve is computed only when it is asked for.
    compute_columns: Callable[[], Columns]
    estimates: Estimates | None = None
    state: Any = None
    problem: Any = None
    best: Checkpoint | None = None
    spec: RunSpec = field(default_factory=RunSpec)
    resampler: Callable[["Run"], Resampling | None] | None = None  # for an estimated model

    @classmethod
    def not_started(
        cls, algorithm: Algorithm, seed: int, objective: Objective | None = None
    ) -> "Run":
        return cls(
            algorithm=algorithm,
            objective=objective,
            seed=seed,
            steps=0,
            policy=None,
            compute_columns=dict,
        )

    @property
    def origin(self) -> str:
        """The data behind a model that was estimated from a log, or else an empty string."""
        model = self.problem.mdp if isinstance(self.problem, POMDP) else self.problem
        return model.origin if isinstance(model, MDP) else ""

    @cached_property
    def resampling(self) -> Resampling | None:
        """The bootstrap estimate of the policy's value, if the model was estimated from a log."""
        return None if self.resampler is None else self.resampler(self)

    @property
    def finished(self) -> bool:
        """False for a checkpoint of a run that is in progress, or that was interrupted."""
        return self.spec.stage == "finished"

    @cached_property
    def columns(self) -> Columns:
        return self.compute_columns()

    @cached_property
    def curve(self) -> "pl.DataFrame":
        """The learning curve, with a row for each evaluation point."""
        import polars as pl

        return pl.DataFrame(self.columns, nan_to_null=True)

    def q(self, state: Label = None, **when: Any) -> dict[Label, float]:
        """Return the learnt value of each legal action. With a horizon it takes `time=0`."""
        return self._estimates().q(state, **when)

    def value(self, state: Label = None, **when: Any) -> float:
        """Return the learnt value of a state. With a horizon it takes `time=0`."""
        return self._estimates().value(state, **when)

    def _estimates(self) -> Estimates:
        if self.estimates is None:
            raise BellmarkError(f"{self.algorithm.name} learns no values. Use the run's policy.")
        return self.estimates

    def __repr__(self) -> str:
        objective = f", {self.objective}" if self.objective else ""
        steps = f"{self.steps:,}" if self.finished else f"{self.steps:,} of {self.spec.total:,}"
        support = in_model(self.resampling or self.origin)
        return f"<Run{support}: {self.algorithm}, {steps} steps{objective}, seed {self.seed}>"
