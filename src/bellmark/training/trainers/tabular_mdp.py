"""Tabular algorithms on an MDP, scored against its exact solution."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Snapshot
from bellmark.core.mdp import MDP
from bellmark.core.objective import Discounted, Objective, Total
from bellmark.core.results.run import Run
from bellmark.exact.chains.induced_chain import chain_of, flat_part
from bellmark.models.policies.stochastic import StochasticTablePolicy
from bellmark.tabular.algorithms.base import Prediction, TabularAlgorithm
from bellmark.tabular.drivers.base import TrainingTotals
from bellmark.tabular.drivers.on_model import ModelTraining
from bellmark.tabular.drivers.sampler import Sampler
from bellmark.tabular.initial import copy_table
from bellmark.tabular.learner import TabularTask
from bellmark.tabular.reductions import rewards_under
from bellmark.tabular.states.layout import task_from, task_metadata
from bellmark.training.initial import unsuitable_initial
from bellmark.training.mdp_task import MDPTask
from bellmark.training.options import SCORING_OPTIONS, TrainOptions
from bellmark.training.trainer import Row, Trainer, snapshot_of
from bellmark.training.trainers.base import TrainerFactory
from bellmark.training.trainers.tabular import TabularTrainer, check_policy_option

_STORED_FAMILY = "table on a model"


class TabularMDPTrainer(TabularTrainer):
    """The score is the greedy policy's exact value or, for prediction, the error of the values."""

    _driver: ModelTraining

    def __init__(
        self, driver: ModelTraining, row_start: TrainingTotals, model: MDPTask, given_policy: Any
    ) -> None:
        super().__init__(driver, row_start)
        self._model, self._given_policy, self._config = model, given_policy, driver.task.config
        self._predicts = isinstance(self._config, Prediction)
        self.objective, self.score_sign = model.objective, -1 if self._predicts else model.mdp.sign

    def metrics(self) -> Row:
        driver, model = self._driver, self._model
        if not self._predicts:
            return super().metrics() | {"regret": partial(model.regret, driver.greedy_pairs())}
        visited = ~model.sampled.is_terminal
        visited[visited] = driver.learner.table.visits[: np.count_nonzero(visited)] > 0
        values = np.where(visited, driver.state_values(), np.nan)
        return super().metrics() | {"error": partial(model.rms_error, values)}

    def exact_score(self, row: Row) -> float:
        return float(row["error"]()) if self._predicts else self._model.value(row["regret"]())

    def policy(self) -> Any:
        if self._given_policy is not None:
            return self._given_policy
        return self._model.policy(self._driver.greedy_pairs(), self._driver.logits())

    def estimates(self, policy: Any) -> Any:
        return self._model.estimates(self._config.name, self._driver.tables)

    def snapshot(self) -> Snapshot:
        driver = self._driver
        driver.task.check_finite(driver.learner)
        return Snapshot(
            family=_STORED_FAMILY,
            settings=self._config,
            train_state=driver.train_state,
            metadata=task_metadata(driver.task)
            | {"room": driver.capacity, "tally": (*self._row_start,)},
            row_step=self.row_step,
        )


class TabularMDPFactory(TrainerFactory):
    def __init__(self, mdp: MDP, options: TrainOptions) -> None:
        options.refuse("A tabular algorithm", "network", "cluster")
        options.refuse("An MDP", "features")
        options.refuse("An MDP is scored exactly, so it", *SCORING_OPTIONS)
        self.options, self._given_policy = options, None
        if options.policy is not None:
            from bellmark.store.policy_sources import policy_for

            if mdp.rates is not None:
                raise BellmarkError(
                    "A given policy's values are not learnt in continuous time. Use evaluate, "
                    "which is exact."
                )
            _check_predictable(options.objective or mdp.objective or Total())
            self._given_policy = policy_for(options.policy, mdp)
            mdp, choices = flat_part(mdp, StochasticTablePolicy.of(mdp, self._given_policy).choices)
            mdp = replace(chain_of(mdp, choices), outcome_reward=rewards_under(mdp, choices))
        self._model = model = MDPTask(mdp, options.objective, options.scoring)
        self._sampler = Sampler.of(model.sampled, options.episode_steps or model.objective.horizon)
        self._discount = model.discount

    def check(self, config: TabularAlgorithm) -> None:
        has_choices = bool((np.diff(self._model.mdp.first_pair) > 1).any())
        check_policy_option(config, self.options, has_choices)
        if isinstance(config, Prediction):
            _check_predictable(self._model.objective)

    def trainer(
        self, config: TabularAlgorithm, seed: int, earlier: Run | None, exits: ExitStack
    ) -> Trainer:
        driver = self._new(config, seed) if earlier is None else self._restore(config, earlier)
        row_start = driver.totals()
        if earlier is not None and self.options.resumes:
            row_start = TrainingTotals(*earlier.state.metadata["tally"])
        return TabularMDPTrainer(driver, row_start, self._model, self._given_policy)

    def _new(self, config: TabularAlgorithm, seed: int) -> ModelTraining:
        sampled, starts = self._model.sampled, self.options.exploring_starts
        # With the user's own step size or initial value, the updates are the textbook's.
        automatic = (
            config.step_size is None and config.initial_value == 0 and config.can_centre_rewards
        )
        is_continuing = self._discount < 1 and not sampled.is_terminal.any()
        task = TabularTask(
            config=config,
            discount=self._discount,
            sign=sampled.sign,
            exploring_starts=config.is_automatic() if starts is None else bool(starts),
            centre_rewards=self._model.objective.average or (is_continuing and automatic),
        )
        driver = ModelTraining.start(sampled, self._sampler, task, seed)
        if (initial := self.options.initial) is not None:
            if not (isinstance(initial, Run) and initial.state.family == _STORED_FAMILY):
                needed = "a whole run of a tabular algorithm on an MDP, which has the values"
                raise unsuitable_initial(initial, config.name, needed)
            trained = self._restore(initial.state.settings, initial)
            owners = np.repeat(np.arange(len(sampled.states)), np.diff(sampled.first_pair))
            copy_table(trained.task, trained.learner, task, driver.learner, owners)
        return driver

    def _restore(self, config: TabularAlgorithm, earlier: Run) -> ModelTraining:
        state, sampled = snapshot_of(earlier, _STORED_FAMILY, "on an MDP"), self._model.sampled
        self._check_same_table(earlier.estimates)
        if not self.options.resumes and self.options.initial is None:
            self.options.refuse("A continued run", "exploring_starts")
        task, entries = task_from(config, state.metadata), state.metadata["room"]
        return ModelTraining.restored(sampled, self._sampler, task, entries, state.arrays())

    def _check_same_table(self, learnt: Any) -> None:
        old, new, sampled = learnt.mdp, self._model.mdp, self._model.sampled
        if not (
            (new.states, new.minimize) == (old.states, old.minimize)
            and (self._given_policy is not None or new.actions == old.actions)
            and np.array_equal(sampled.first_pair, learnt.first_pair)
            and np.array_equal(sampled.pair_action, learnt.pair_action)
        ):
            raise BellmarkError(
                "A run can continue only in a problem with the same states and legal actions. "
                "Its probabilities, rewards and start may differ."
            )


def _check_predictable(objective: Objective) -> None:
    if not isinstance(objective, Discounted | Total):
        raise BellmarkError(
            "A given policy's values are learnt only for a discount, or 1 for the total. "
            "Give one, or use evaluate, which is exact for every objective."
        )
