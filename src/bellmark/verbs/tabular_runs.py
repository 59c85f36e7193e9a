"""Tabular learners on an MDP, scored against its exact solution."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.run import Columns, Run
from bellmark.core.settings import configured
from bellmark.exact.chain import chain_of
from bellmark.models.policies import choices_of
from bellmark.tabular.algorithms import TABULAR
from bellmark.tabular.config import Prediction, Tabular
from bellmark.tabular.learner import Task
from bellmark.tabular.on_model import ModelEstimates, ModelTraining
from bellmark.tabular.recast import rewards_under
from bellmark.tabular.training import experience, train
from bellmark.tabular.world import World
from bellmark.verbs.evaluate import policy_for
from bellmark.verbs.learnt_model import LearntModel
from bellmark.verbs.request import Report, Request, continuing, stacked


class TabularOnModel:
    def __init__(self, mdp: MDP, request: Request) -> None:
        request.refuse("an MDP", "features")
        self._request, self._given = request, None
        if request.policy is not None:
            _check_predictable(request.objective or mdp.objective or Objective())
            self._given = policy_for(request.policy, mdp)
            choices = choices_of(mdp, self._given)
            mdp = replace(chain_of(mdp, choices), outcome_reward=rewards_under(mdp, choices))
        self._model = model = LearntModel(mdp, request.objective)
        self._world = World.of(model.sampled, request.episode_steps or model.objective.horizon)
        self._discount = model.discount

    def configure(self, algorithm: object) -> Tabular:
        has_choices = bool((np.diff(self._model.mdp.rows.first_pair) > 1).any())
        config = tabular_config(algorithm, self._request, has_choices)
        if isinstance(config, Prediction):
            _check_predictable(self._model.objective)
        return config

    def run(self, config: Tabular, seed: int, report: Report, earlier: Run | None = None) -> Run:
        model, training = self._model, self._training(config, seed, earlier)
        predicts = isinstance(config, Prediction)
        tallies, snapshots = [training.tally()], list[Any]()
        for tally in train(training, self._request.checkpoints, report):
            tallies.append(tally)
            snapshots.append(training.state_values() if predicts else training.greedy_pairs())
        training.task.check_finite(training.learner)

        def measure() -> Columns:
            if predicts:
                return experience(tallies) | {"error": self._errors(training, snapshots)}
            return experience(tallies) | {"regret": model.regrets(snapshots)}

        return Run(
            algorithm=config,
            objective=model.objective,
            seed=seed,
            steps=tallies[-1].steps,
            policy=model.policy(training.greedy_pairs()) if self._given is None else self._given,
            measure=continuing(earlier, measure),
            estimates=ModelEstimates(training, model.mdp, model.position),
            state=training,
        )

    def results(self, config: Any, seeds: Sequence[int], report: Report) -> dict[str, Floats]:
        return stacked([self.run(config, seed, report).columns for seed in seeds])

    def _training(self, config: Tabular, seed: int, earlier: Run | None) -> ModelTraining:
        sampled, roams = self._model.sampled, self._request.exploring_starts
        if earlier is not None:
            if not isinstance(earlier.state, ModelTraining):
                raise BellmarkError("This run was not learnt on an MDP, so it cannot go on in one.")
            self._request.refuse("on from an earlier run", "exploring_starts")
            return earlier.state.moved_to(sampled, self._world)
        # With a step size or a start of the user's choosing, the updates are the textbook's.
        automatic = config.step_size is None and config.initial_value == 0 and config.can_centre
        endless = self._discount < 1 and not sampled.is_terminal.any()
        task = Task(
            config=config,
            discount=self._discount,
            sign=sampled.sign,
            excursions=config.is_automatic() if roams is None else bool(roams),
            centres=self._model.objective.average or (endless and automatic),
        )
        return ModelTraining.start(sampled, self._world, task, seed)

    def _errors(self, training: ModelTraining, estimates: Sequence[Floats]) -> Floats:
        """Return the root mean square errors over the states that the run has been in."""
        truth, met = self._model.best.values, ~self._model.sampled.is_terminal
        met[met] = training.learner.table.visits[: np.count_nonzero(met)] > 0
        return np.array([np.sqrt(np.mean((values - truth)[met] ** 2)) for values in estimates])


def tabular_config(algorithm: object, request: Request, has_choices: bool) -> Tabular:
    usual = "q-learning" if request.policy is None else "td"
    config = configured(usual if algorithm is None else algorithm, TABULAR)
    if request.policy is not None and not isinstance(config, Prediction):
        predictors = [known.name for known in TABULAR if issubclass(known, Prediction)]
        raise BellmarkError(
            f"{config.name} finds a policy of its own, so it takes none. "
            f"To learn the values of yours, use {', '.join(predictors)}."
        )
    if request.policy is None and isinstance(config, Prediction) and has_choices:
        raise BellmarkError(
            f"{config.name} learns the values of a given policy, and this problem has choices. "
            "Pass policy=, or --policy on the command line."
        )
    return config


def _check_predictable(objective: Objective) -> None:
    if objective.average or objective.horizon is not None:
        raise BellmarkError(
            "A given policy's values are learnt only for a discount, or 1 for the total. "
            "Give one, or use evaluate, which is exact for every objective."
        )
