"""Deep algorithms on a Gymnasium environment or a simulator."""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Snapshot
from bellmark.core.objective import Objective
from bellmark.core.problem import Environments, Problem
from bellmark.core.seeds import new_stream
from bellmark.core.simulator import Simulator
from bellmark.deep.algorithms.base import Deep
from bellmark.deep.algorithms.off_policy import OffPolicy
from bellmark.deep.drivers.actors import RemoteEnvBatch
from bellmark.deep.drivers.agent_batch import AgentBatch
from bellmark.deep.drivers.base import Driver
from bellmark.deep.drivers.env_batch import EnvBatch
from bellmark.deep.drivers.env_source import EnvSource
from bellmark.deep.drivers.evaluation import score
from bellmark.deep.drivers.fused import FusedDriver, SimulatorSpec, fits_float32, parallel_seeds
from bellmark.deep.drivers.stepped import SteppedDriver
from bellmark.deep.policy import NetworkPolicy
from bellmark.envs.matching import check_same_spaces
from bellmark.training.options import TrainOptions, default_objective
from bellmark.training.trainer import Row
from bellmark.training.trainers.base import policy_scorer
from bellmark.training.trainers.deep import DeepFactory, DeepTrainer, learning_discount

_MAX_EVALUATION_ENVS = 20
_EVALUATION_STREAM = 9


class DeepEnvTrainer(DeepTrainer):
    """The score is the greedy policy's mean return over evaluation episodes."""

    def __init__(
        self,
        driver: Driver,
        seeds: list[int],
        objective: Objective,
        source: EnvSource,
        episodes: int,
        score_policy: Callable[[NetworkPolicy], Row] | None = None,
    ) -> None:
        super().__init__(driver, seeds, objective)
        self._source, self._episodes, self._score_policy = source, episodes, score_policy
        self._eval_envs: EnvBatch | None = None

    def diagnostics(self, clear: bool = False) -> Row:
        own = super().diagnostics(clear)
        if not isinstance(self.driver, SteppedDriver):  # A simulator gives no info.
            return own
        return own | self.driver.info_means.columns(clear, taken=own)

    def _policy_metrics(self, policy: NetworkPolicy) -> Row:
        unscored = {"score": math.nan, "unfinished": 0} if self._episodes else {}
        return (self._score_policy(policy) if self._score_policy else {}) | unscored

    def _evaluate_policy(self, policy: NetworkPolicy, seed: int) -> Row:
        row = self._policy_metrics(policy)
        if not self._episodes:
            return row
        if self._eval_envs is None:
            self._eval_envs = self._make_eval_envs()
        stream = new_stream(seed, _EVALUATION_STREAM, self.driver.iterations)
        result = score(self._eval_envs, policy, self._episodes, int(stream[0] >> np.uint64(34)))
        if isinstance(self.driver, SteppedDriver) and self.driver.envs is self._eval_envs:
            self.driver.restart()  # Evaluation has used the training environment.
        return row | {"score": result.mean, "unfinished": result.unfinished}

    def _make_eval_envs(self) -> EnvBatch:
        return self._source.make_batch(min(self._episodes, _MAX_EVALUATION_ENVS))


class DeepEnvFactory(DeepFactory):
    def __init__(self, problem: Problem, options: TrainOptions) -> None:
        options.refuse("An environment", "exploring_starts")
        super().__init__(options)
        self._objective = options.objective or problem.objective or default_objective()
        if self._objective.horizon is not None:
            raise BellmarkError(
                "Learning in an environment takes a discount, not a horizon. To truncate its "
                "episodes, pass episode_steps."
            )
        self._source = problem.require(Environments, "an environment").source
        self._simulator = problem.view(Simulator)
        self._discount = learning_discount(self._objective)
        self._score_policy = policy_scorer(problem, options.scoring or self._objective)

    def parallel_trainer(
        self, config: Deep, seeds: list[int], earlier: Snapshot | None, exits: ExitStack
    ) -> DeepTrainer:
        simulator, limit = self._simulator, self.options.episode_steps
        source = EnvSource(self._source, limit, exits)
        task, arrays = source.task(self._discount), None if earlier is None else earlier.arrays()
        settings = config if earlier is None else earlier.settings
        if isinstance(settings, OffPolicy) and settings.hindsight and simulator is None:
            task = replace(task, goals=source.goal_rules())
        driver: Driver
        if simulator is not None and _is_compiled(source, earlier):
            self.options.refuse("A simulator is compiled with the learner, so it", "cluster")
            learner = self._learner(config, replace(task, compiled=True), earlier)
            limits = [steps for steps in (limit, simulator.max_steps) if steps]
            spec = SimulatorSpec(lambda _: simulator, None, min(limits, default=None))
            driver = FusedDriver(learner, spec, parallel_seeds(learner, seeds), arrays)
        else:
            copies = source.example.count if source.is_instance else None
            if isinstance(source.example, AgentBatch):
                self.options.refuse("A PettingZoo environment", "cluster")
                if copies is None and earlier is None:  # Each environment has all its agents.
                    wanted: int = config.resolve(task).copies  # type: ignore[assignment]
                    config = replace(config, copies=wanted + -wanted % source.example.count)
            learner = self._learner(config, task, earlier, copies)
            envs = self._training_envs(source, learner.copies, exits)
            if task.goals is not None and task.goals.info_shapes:
                self.options.refuse("A compute_reward that reads info", "cluster")
                envs.info_shapes = task.goals.info_shapes
            driver = SteppedDriver(learner, envs, seeds[0], arrays)
        episodes = self.options.episodes_to_score()
        scored = self._evaluation_source(source, exits)
        return DeepEnvTrainer(driver, seeds, self._objective, scored, episodes, self._score_policy)

    def _evaluation_source(self, training: EnvSource, exits: ExitStack) -> EnvSource:
        if (problem := self.options.evaluation_environment) is None:
            return training
        view = problem.require(Environments, "an environment")
        if view.source is self._source:
            return training
        source = EnvSource(
            view.source, None if view.is_vector else self.options.episode_steps, exits
        )
        spaces = [(it.example.encoder.space, it.example.actions.space) for it in (source, training)]
        check_same_spaces("evaluation environment", *spaces)
        return source

    def _training_envs(self, source: EnvSource, count: int, exits: ExitStack) -> EnvBatch:
        if (address := self.options.cluster) is None:
            return source.make_batch(count)
        if source.is_instance:
            raise BellmarkError(
                "A vector environment, or one that is already made, cannot be shared among a "
                "cluster's actors. Pass an id, or a function that makes a single environment."
            )
        if native := source.make_native_batch(count):
            logging.getLogger("bellmark").warning(
                "%s steps all its copies in one call, so they stay on this machine. To have the "
                "cluster run them, pass a function that makes one.",
                self._source,
            )
            return native
        from bellmark.workers.cluster import connect_cluster

        return RemoteEnvBatch(source, count, exits.enter_context(connect_cluster(address)))


def _is_compiled(source: EnvSource, earlier: Snapshot | None) -> bool:
    """A simulator that needs 64 bits is stepped in NumPy, unless the run began compiled."""
    if earlier is not None and earlier.metadata["problem"][-1]:
        return True
    return fits_float32(source.example)
