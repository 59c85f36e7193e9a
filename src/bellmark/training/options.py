"""The keywords that `learn` and `compare` share, validated."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, fields
from inspect import signature
from typing import Any, TypedDict

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.learning.settings import checked_count, checked_number
from bellmark.core.mdp import MDP
from bellmark.core.objective import Discounted, Objective
from bellmark.core.pomdp import POMDP
from bellmark.core.problem import Environments, Problem
from bellmark.core.results.run import DEFAULT_DISCOUNT, MAX_STEPS, Checkpoint, Run, RunSpec
from bellmark.core.simulator import Simulator

DEFAULT_EVALUATION_EPISODES = 20
SCORING_OPTIONS = "evaluation_episodes", "evaluation_environment"
_DEFAULT_EVAL_POINTS, _MIN_EVAL_POINTS, _MAX_EVAL_POINTS = 50, 5, 100_000
_STEPS_PER_STATE = 20  # Evaluating a policy takes about as long as this many steps for each state.


class LearningOptions(TypedDict, total=False):
    """The keywords as the user gives them. `learn` describes them."""

    discount: float | None
    horizon: int | None
    average: bool
    checkpoints: int | None
    episode_steps: int | None
    exploring_starts: bool | None
    features: Any
    policy: Any
    target: float | None
    evaluation_episodes: int | None
    callback: Callable[[Checkpoint], object] | None
    network: Any
    records: Any
    cluster: str | None
    initial: Any
    dataset: Any
    keep_best: bool | None
    evaluation_environment: Any


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The validated keywords. Each is None unless it was given."""

    eval_steps: Integers  # the evaluation points, counted from `run.spec.first`
    objective: Objective | None = None
    scoring: Objective | None = None  # for regret, where a comparison learns with other discounts
    policy: Any = None
    features: Any = None
    episode_steps: int | None = None
    exploring_starts: bool | None = None
    target: float | None = None
    evaluation_episodes: int | None = None
    callback: Callable[[Checkpoint], object] | None = None
    network: Any = None
    records: Any = None
    cluster: str | None = None
    initial: Any = None
    dataset: Any = None
    keep_best: bool | None = None
    evaluation_environment: Problem | None = None
    # The earlier run continues in its own problem, episode and row, as if it had never stopped.
    resumes: bool = False
    is_saved: bool = False  # in a folder, as it goes

    def refuse(self, subject: str, *names: str) -> None:
        """Raise an error if any of these options was given, since it would be ignored."""
        for name in names:
            if getattr(self, name) is not None:
                shown = "discount, horizon or average" if name == "objective" else name
                raise BellmarkError(f"{subject} takes no {shown}. Leave it out.")

    def allow_only(self, subject: str, *names: str) -> None:
        """Refuse every option but these, and those that every algorithm takes."""
        allowed = {"eval_steps", "resumes", "is_saved", "target", "callback", "keep_best", *names}
        self.refuse(subject, *(it.name for it in fields(self) if it.name not in allowed))

    def episodes_to_score(self) -> int:
        """Return how many episodes or games to play at each evaluation point."""
        return self.evaluation_episodes or DEFAULT_EVALUATION_EPISODES * self.needs_score

    @property
    def needs_score(self) -> bool:
        return self.target is not None or bool(self.keep_best or self.evaluation_environment)


def train_options(
    problem: Problem, steps: int, given: LearningOptions, earlier: Run | None = None
) -> TrainOptions:
    steps = checked_count("steps", steps, at_least=1, at_most=MAX_STEPS)
    objective = Objective.given(
        given.get("discount"), given.get("horizon"), given.get("average", False)
    )
    if earlier is not None:
        if objective not in (None, earlier.objective):
            raise BellmarkError(f"A run continues with its own objective: {earlier.objective}.")
        objective = earlier.objective
    episode_steps, target = given.get("episode_steps"), given.get("target")
    if problem.view(POMDP) is not None:
        default_steps = _hidden_episode_steps(objective or problem.objective)
        episode_steps = default_steps if episode_steps is None else episode_steps
    if episode_steps is not None:
        episode_steps = checked_count("episode_steps", episode_steps, at_least=1, at_most=MAX_STEPS)
    episodes, callback = given.get("evaluation_episodes"), given.get("callback")
    if episodes is not None:
        episodes = checked_count("evaluation_episodes", episodes, at_least=1, at_most=10**6)
    if not (callback is None or _takes_one_argument(callback)):
        raise BellmarkError(f"The callback is {callback!r}. It must be a function of a checkpoint.")
    if not isinstance(keep_best := given.get("keep_best"), bool | None):
        raise BellmarkError(f"keep_best is {keep_best!r}. It must be True or False.")
    return TrainOptions(
        eval_steps=_eval_steps(problem, steps, given.get("checkpoints")),
        objective=objective,
        policy=given.get("policy"),
        features=given.get("features"),
        episode_steps=episode_steps,
        exploring_starts=given.get("exploring_starts"),
        target=None if target is None else checked_number("The target", target),
        evaluation_episodes=episodes,
        callback=callback,
        network=given.get("network"),
        records=given.get("records"),
        cluster=given.get("cluster"),
        initial=given.get("initial"),
        dataset=given.get("dataset"),
        keep_best=keep_best,
        evaluation_environment=given.get("evaluation_environment"),
    )


def _hidden_episode_steps(objective: Objective | None) -> int:
    """Return when to truncate an episode of a POMDP, so that its start is seen often enough."""
    objective = objective or Discounted(DEFAULT_DISCOUNT)
    if objective.horizon is not None:
        raise BellmarkError(
            "Learning with hidden state takes a discount, not a horizon, since an observation does "
            "not show the time. Give discount=, and episode_steps= to truncate the episodes."
        )
    return round(5 / max(1 - objective.discount, 0.001))


def read_policy_file(problem: Problem, given: LearningOptions) -> None:
    """Replace a policy file for an MDP with the policy in it, which is saved with the run."""
    if (mdp := problem.view(MDP)) is not None and given.get("policy") is not None:
        from bellmark.store.policy_sources import policy_for

        given["policy"] = policy_for(given["policy"], mdp)


def run_spec(problem: Problem, given: LearningOptions, first: int, steps: int) -> RunSpec:
    return RunSpec(
        name=problem.name,
        parameters=problem.parameters,
        settings=_settings_of(problem) | evaluation_settings(given),
        first=first,
        total=first + steps,
        options=dict(given),
        stage="starting",
    )


def evaluation_settings(given: LearningOptions) -> dict[str, str]:
    """Describe the evaluation environment, so that a resumed run's scores can be compared."""
    if (scored := given.get("evaluation_environment")) is None:
        return {}
    from bellmark.envs.snapshots.state import settings_of_source

    settings = settings_of_source(scored.require(Environments, "an environment").source)
    return {f"evaluation environment's {name}": it for name, it in settings.items()}


def _settings_of(problem: Problem) -> dict[str, str]:
    if problem.view(Game) is None and problem.view(Simulator) is None:  # Spare the import below.
        return {}
    from bellmark.envs.snapshots.problem_settings import settings_of_rules

    return settings_of_rules(problem.source)


def checked_interval(seconds: float | None) -> float | None:
    return None if seconds is None else checked_number("save_every", seconds, at_least=0)


def default_objective() -> Objective:
    log = logging.getLogger("bellmark")
    log.warning(
        "The problem has no objective, so learning uses a discount of %s.", DEFAULT_DISCOUNT
    )
    return Discounted(DEFAULT_DISCOUNT)


def _eval_steps(problem: Problem, steps: int, count: int | None) -> Integers:
    """Return evenly spaced step counts that end at `steps`."""
    if count is None:
        count = _DEFAULT_EVAL_POINTS
        if (mdp := problem.view(MDP)) is not None:
            affordable = steps // (_STEPS_PER_STATE * len(mdp.states))
            count = min(max(affordable, _MIN_EVAL_POINTS), count)
    count = min(checked_count("checkpoints", count, at_least=1, at_most=_MAX_EVAL_POINTS), steps)
    return np.array([steps * (index + 1) // count for index in range(count)])


def _takes_one_argument(function: Any) -> bool:
    try:
        signature(function).bind(None)
    except (TypeError, ValueError) as error:
        return isinstance(error, ValueError)  # Some built-in functions have no signature.
    return True
