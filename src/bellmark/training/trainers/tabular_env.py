"""Tabular algorithms on a Gymnasium environment."""

import math
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.labels import as_label
from bellmark.core.learning.rewards import checked_reward
from bellmark.core.learning.snapshot import Snapshot
from bellmark.core.learning.stored_names import loaded_fields, stored_fields
from bellmark.core.objective import Objective
from bellmark.core.problem import Environments, Problem
from bellmark.core.results.run import Run
from bellmark.envs.acting import actor_for
from bellmark.envs.enumeration import list_actions
from bellmark.envs.info_means import InfoMeans
from bellmark.envs.matching import check_same_spaces
from bellmark.envs.multi_agent import refuse_multi_agent
from bellmark.envs.opening import Environment, name_of, open_environment, time_limit
from bellmark.envs.snapshots.state import make_resumable, stop_recording_if_copyable
from bellmark.store.policy_sources import policy_for
from bellmark.tabular.algorithms.base import Prediction, TabularAlgorithm
from bellmark.tabular.drivers.base import TrainingTotals
from bellmark.tabular.drivers.on_environment import EnvironmentTraining, EpisodeProgress
from bellmark.tabular.initial import table_like
from bellmark.tabular.learner import TabularTask
from bellmark.tabular.policy import GreedyPolicy
from bellmark.tabular.states.growing_table import GrowingTable
from bellmark.tabular.states.layout import layout_of, restore_table
from bellmark.tabular.states.spaces import coder_for
from bellmark.tabular.suitability import check_observations
from bellmark.training.initial import initial_policy
from bellmark.training.options import TrainOptions, default_objective
from bellmark.training.trainer import Row, Trainer, snapshot_of, warn_episode_restarted
from bellmark.training.trainers.base import TrainerFactory, policy_scorer
from bellmark.training.trainers.tabular import TabularTrainer, check_policy_option

_RECORDED_STEPS = 1_000  # before deciding whether a run that is not being saved needs its recorder
_STORED_FAMILY = "table on an environment"
_MAX_EVALUATION_STEPS = 10_000  # in an episode with no time limit
_EVALUATION_STREAM = 1


class TabularEnvFactory(TrainerFactory):
    def __init__(self, problem: Problem, options: TrainOptions) -> None:
        options.refuse("A tabular algorithm", "network", "cluster")
        if options.exploring_starts:
            options.refuse("An environment", "exploring_starts")
        self.options, self.environments = options, problem.require(Environments, "an environment")
        if self.environments.is_vector:
            raise BellmarkError(
                "A tabular learner follows one episode at a time, so it cannot take a vector "
                "environment. Pass a single environment, its id or a function that makes one."
            )
        self.objective: Objective = options.objective or problem.objective or default_objective()
        if self.objective.horizon is not None:
            raise BellmarkError(
                "Learning in an environment takes a discount or an average, not a horizon. To "
                "truncate its episodes, pass episode_steps. For a policy that depends on the time "
                "left, pass from_gymnasium(environment) as the problem."
            )
        self.score_policy = policy_scorer(problem, options.scoring or self.objective)

    def check(self, config: TabularAlgorithm) -> None:
        check_policy_option(config, self.options, has_choices=False)
        if isinstance(config, Prediction) and self.objective.average:
            self.options.refuse("Predicting an average reward", "target", "evaluation_episodes")

    def trainer(
        self, config: TabularAlgorithm, seed: int, earlier: Run | None, exits: ExitStack
    ) -> Trainer:
        return TabularEnvTrainer(self, config, seed, earlier, exits)


class TabularEnvTrainer(TabularTrainer):
    """The score is the greedy policy's mean return or, for prediction, the start value's error."""

    _driver: EnvironmentTraining
    objective: Objective

    def __init__(
        self,
        factory: TabularEnvFactory,
        config: TabularAlgorithm,
        seed: int,
        earlier: Run | None,
        exits: ExitStack,
    ) -> None:
        self._options = options = factory.options
        self._config, self._seed, self.objective = config, seed, factory.objective
        self._predicts = isinstance(config, Prediction)
        self._score_policy = None if self._predicts else factory.score_policy
        self.score_sign = -1 if self._predicts else 1
        self._env = env = exits.enter_context(open_environment(factory.environments.source))
        refuse_multi_agent(env)
        self._actions = [None] if options.policy is not None else list_actions(env.action_space)
        check_policy_option(config, options, has_choices=len(self._actions) > 1)
        self._given_policy = None if options.policy is None else policy_for(options.policy, env)
        self._eval_env = None
        if options.evaluation_environment is not None:
            self._eval_env = _evaluation_environment(options.evaluation_environment, env, exits)
        elif options.episodes_to_score():
            self._eval_env = _second_environment(factory.environments, env, exits)
        self._table = self._new_table() if earlier is None else self._restore_table(earlier)
        rng = np.random.default_rng([seed, earlier.steps if earlier else 0])
        position = earlier.state.metadata["position"] if earlier else {}
        self._resumable_env = make_resumable(env)
        driver = EnvironmentTraining(
            self._resumable_env,
            self._table,
            self._actions if options.policy is None else actor_for(env, self._given_policy, rng),
            EpisodeProgress(**loaded_fields(EpisodeProgress, position)),
            rng,
            options.episode_steps,
        )
        super().__init__(driver, _resume_episode(driver, earlier if options.resumes else None))
        self._recorded_until = math.inf if options.is_saved else self.steps + _RECORDED_STEPS

    def advance(self, steps: int) -> None:
        if self.steps >= self._recorded_until:
            stop_recording_if_copyable(self._resumable_env)
            self._recorded_until = math.inf
        super().advance(steps)

    def metrics(self) -> Row:
        unscored = {} if self._eval_env is None else {"score": math.nan, "unfinished": 0}
        # In mid-episode the greedy policy is a copy of the table, so it is made only if needed.
        exact = self._score_policy(self._greedy()) if self._score_policy else {}
        return super().metrics() | exact | unscored

    def evaluate(self) -> Row:
        row = super().evaluate()
        return row if self._eval_env is None else row | self._score(self._eval_env)

    def diagnostics(self, clear: bool = False) -> Row:
        return self._driver.info_means.columns(clear)

    def policy(self) -> Any:
        return self._greedy() if self._given_policy is None else self._given_policy

    def frozen_policy(self) -> Any:
        if self._given_policy is not None:
            return self._given_policy
        return GreedyPolicy(deepcopy(self._driver.learnt()), self._actions)

    def estimates(self, policy: Any) -> GreedyPolicy:
        greedy: GreedyPolicy = policy if self._given_policy is None else self._greedy()
        self._table.task.check_finite(greedy.growing_table.learner)
        return greedy

    def snapshot(self) -> Snapshot:
        driver, env = self._driver, self._env
        metadata = layout_of(self._table) | {
            "spaces": (env.observation_space, env.action_space),
            "position": stored_fields(EpisodeProgress, vars(driver.position)),
            "tally": (*self._row_start,),
            "environment": driver.env_state(),
            "infos": driver.info_means.totals(),
        }
        return Snapshot(
            family=_STORED_FAMILY,
            settings=self._config,
            train_state=self._table.learner,
            metadata=metadata,
            row_step=self.row_step,
        )

    def _greedy(self) -> GreedyPolicy:
        return GreedyPolicy(self._driver.learnt(), self._actions)

    def _new_table(self) -> GrowingTable:
        initial = None if self._options.initial is None else self._initial_table()
        space, features = self._env.observation_space, self._options.features
        indexer = coder_for(space, features) if initial is None else initial.indexer
        task = TabularTask(
            config=self._config,
            discount=self.objective.discount,
            centre_rewards=self.objective.average,
            tilings=indexer.tilings,
        )
        if initial is not None:
            return table_like(initial, task, self._seed)
        return GrowingTable(task, indexer, self._seed)

    def _initial_table(self) -> GrowingTable:
        self._options.refuse("A run that starts from a table", "features")
        needed = "a policy or a run of a tabular algorithm in an environment"
        policy = initial_policy(self._options.initial, GreedyPolicy, self._config.name, needed)
        if [*map(as_label, policy.actions)] != [*map(as_label, self._actions)]:
            raise BellmarkError(
                f"The initial policy's actions are not those of {self._env.action_space}. Wrap the "
                "environment so that they match, or leave out initial."
            )
        check_observations(policy.growing_table, self._env.observation_space)
        return policy.growing_table

    def _restore_table(self, earlier: Run) -> GrowingTable:
        if not self._options.resumes:
            self._options.refuse("A continued run", "features")
        state = snapshot_of(earlier, _STORED_FAMILY, "in an environment")
        if state.metadata["spaces"] != (self._env.observation_space, self._env.action_space):
            raise BellmarkError(
                "A run can continue only in an environment with the spaces that it was learnt in."
            )
        held = state.metadata["position"]["held"]
        step = None if held is None else (*held[:2], held[3])
        return restore_table(self._config, state.metadata, state.arrays(), step)

    def _score(self, env: Environment) -> Row:
        """Play evaluation episodes, with random numbers that training does not use."""
        rng = np.random.default_rng([self._seed, self.steps, _EVALUATION_STREAM])
        greedy, episodes = self._greedy(), self._options.episodes_to_score()
        policy = greedy if self._given_policy is None else self._given_policy
        discount = self.objective.discount if self._predicts else 1.0
        limit = self._options.episode_steps or time_limit(env)
        total, unfinished = 0.0, 0
        for seed in rng.integers(2**31, size=episodes).tolist():
            act, (observation, info) = actor_for(env, policy, rng), env.reset(seed=seed)
            if self._predicts:
                total -= greedy.value(observation)
            for time in range(limit or _MAX_EVALUATION_STEPS):
                action = act(observation, info, time)
                observation, reward, terminated, truncated, info = env.step(action)
                total += discount**time * checked_reward(reward)
                if terminated or truncated:
                    break
            else:
                unfinished += limit is None
        mean = total / episodes
        return {"score": abs(mean) if self._predicts else mean, "unfinished": unfinished}


def _resume_episode(driver: EnvironmentTraining, earlier: Run | None) -> TrainingTotals:
    """Continue an earlier run's episode or start anew. Return the totals at the row's start."""
    if earlier is None:
        driver.restart()
        return driver.totals()
    totals = TrainingTotals(*earlier.state.metadata["tally"])
    driver.info_means = InfoMeans(earlier.state.metadata.get("infos", ()))  # Older folders lack it.
    if driver.restore_env_state(earlier.state.metadata["environment"]):
        return totals
    lost = "policy's memory" if driver.has_memory else "environment's state"
    warn_episode_restarted(earlier.steps, lost)
    totals = totals._replace(current=totals.current - driver.position.current)
    driver.restart()
    return totals


def _evaluation_environment(problem: Problem, env: Environment, exits: ExitStack) -> Environment:
    source = problem.require(Environments, "an environment")
    other = exits.enter_context(open_environment(source.source))
    spaces = [(it.observation_space, it.action_space) for it in (other, env)]
    check_same_spaces("evaluation environment", *spaces)
    return _second_environment(source, env, exits) if other.unwrapped is env.unwrapped else other


def _second_environment(source: Environments, env: Environment, exits: ExitStack) -> Environment:
    """Return an environment for evaluation, so that the training episode is not interrupted."""
    remedy = "Pass its id, or a function that makes a new one each time."
    if not source.is_instance:
        second = exits.enter_context(open_environment(source.source))
        if second.unwrapped is env.unwrapped:
            raise BellmarkError(f"The function gave the same environment twice. {remedy}")
        return second
    try:
        return deepcopy(env)
    except Exception as error:
        raise BellmarkError(
            f"Evaluation needs a second {name_of(env)}, and this one cannot be copied ({error}). "
            f"{remedy}"
        ) from error
