"""Offline algorithms on a dataset."""

import math
from contextlib import ExitStack
from typing import Any

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Snapshot
from bellmark.core.problem import Environments
from bellmark.core.results.run import Run
from bellmark.datasets.dataset import Dataset
from bellmark.datasets.schema import Schema, check_same_numbering
from bellmark.deep.algorithms.base import Deep
from bellmark.deep.drivers.env_batch import EnvBatch
from bellmark.deep.drivers.env_source import EnvSource
from bellmark.deep.drivers.offline import OfflineDriver
from bellmark.deep.labelled_policy import network_policy
from bellmark.deep.replay.from_dataset import dataset_task, encode_dataset
from bellmark.envs.matching import check_same_spaces, covers
from bellmark.training.options import SCORING_OPTIONS, TrainOptions, default_objective
from bellmark.training.trainer import Row
from bellmark.training.trainers.deep import DeepFactory, DeepTrainer, learning_discount
from bellmark.training.trainers.deep_env import DeepEnvTrainer


class OfflineTrainer(DeepEnvTrainer):
    """A step is an update. There are no training episodes, and a score needs an environment."""

    schema: Schema | None = None

    def policy(self) -> Any:
        learner, state = super().policy().parts()
        return network_policy(learner, state, self.schema)

    def continue_from(self, earlier: Run, resumes: bool) -> None:
        check_same_numbering("earlier run", getattr(earlier.policy, "schema", None), self.schema)
        super().continue_from(earlier, resumes)

    def mean_return(self, row: Row) -> float:
        return math.nan

    def _training_metrics(self, totals: Any) -> Row:
        return {"step": self.steps}

    def _make_eval_envs(self) -> EnvBatch:
        envs = super()._make_eval_envs()
        envs.actions = self.driver.learner.actions  # The dataset's may be only a part of theirs.
        return envs


class OfflineFactory(DeepFactory):
    def __init__(self, dataset: Dataset, options: TrainOptions) -> None:
        allowed = "objective", "scoring", "network", "initial", "episode_steps", *SCORING_OPTIONS
        options.allow_only("Learning from a dataset", *allowed)
        super().__init__(options)
        if options.evaluation_environment is None and (
            options.episodes_to_score() or options.episode_steps
        ):
            raise BellmarkError(
                "A dataset has no episodes to play, so the run has no score. Give "
                "evaluation_environment=, or leave out target, keep_best, evaluation_episodes and "
                "episode_steps."
            )
        self._objective = options.objective or default_objective()
        if self._objective.horizon is not None:
            raise BellmarkError("Learning from a dataset takes a discount, not a horizon.")
        self._task = dataset_task(dataset, learning_discount(self._objective))
        self._dataset = dataset

    def check(self, config: Deep) -> None:
        config.check_actions(self._task.actions)

    def parallel_trainer(
        self, config: Deep, seeds: list[int], earlier: Snapshot | None, exits: ExitStack
    ) -> DeepTrainer:
        learner: Any = self._learner(config, self._task, earlier)
        arrays = None if earlier is None else earlier.arrays()
        driver = OfflineDriver(learner, encode_dataset(self._dataset, self._task), seeds[0], arrays)
        source: Any = self._evaluation_source(exits)
        episodes = self.options.episodes_to_score()
        trainer = OfflineTrainer(driver, seeds, self._objective, source, episodes)
        trainer.schema = self._dataset.schema
        return trainer

    def _evaluation_source(self, exits: ExitStack) -> EnvSource | None:
        if (problem := self.options.evaluation_environment) is None:
            return None
        view = problem.require(Environments, "an environment")
        source = EnvSource(view.source, self.options.episode_steps, exits)
        observations, actions = source.example.encoder.space, source.example.actions.space
        logged = self._task.encoder.space, self._task.actions.space
        given = observations, logged[1] if covers(actions, logged[1]) else actions
        check_same_spaces("evaluation environment", given, logged)
        return source
