"""Tabular learners on a Gymnasium environment."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.objective import Objective
from bellmark.core.run import Run
from bellmark.core.simulator import Simulator
from bellmark.models.environment_policies import actor_for
from bellmark.models.environments import Environment, opened
from bellmark.tabular.config import Tabular
from bellmark.tabular.discovery import Discovery
from bellmark.tabular.greedy import GreedyPolicy
from bellmark.tabular.learner import Task
from bellmark.tabular.on_environment import EnvironmentTraining
from bellmark.tabular.spaces import actions_in, coder_for
from bellmark.tabular.training import experience, train
from bellmark.verbs.evaluate import policy_for
from bellmark.verbs.request import Report, Request, continuing, default_objective, stacked
from bellmark.verbs.tabular_runs import tabular_config


class TabularOnEnvironment:
    def __init__(self, source: Any, request: Request) -> None:
        if request.exploring_starts:
            request.refuse("an environment", "exploring_starts")
        if isinstance(source, gymnasium.vector.VectorEnv):
            raise BellmarkError(
                "A tabular learner follows one episode at a time, so it cannot take a vector "
                "environment. Pass a single environment, its id or a function that makes one."
            )
        self._source, self._request = source, request
        own = source.objective if isinstance(source, Simulator) else None
        self._objective: Objective = request.objective or own or default_objective()
        if self._objective.horizon is not None:
            raise BellmarkError(
                "An environment is learnt for a discount or an average, not a horizon. To cut its "
                "episodes short, pass episode_steps. For a policy that heeds the time left, learn "
                "from_gymnasium(environment)."
            )

    def configure(self, algorithm: object) -> Tabular:
        return tabular_config(algorithm, self._request, has_choices=False)

    def run(self, config: Tabular, seed: int, report: Report, earlier: Run | None = None) -> Run:
        request = self._request
        with opened(self._source) as env:
            actions = [None] if request.policy is not None else actions_in(env.action_space)
            tabular_config(config, request, has_choices=len(actions) > 1)
            given = None if request.policy is None else policy_for(request.policy, env)
            discovery = self._discovery(env, config, seed, earlier)
            taken = int(discovery.learner.table.steps[0])
            luck = np.random.default_rng([seed, taken])
            training = EnvironmentTraining(
                env,
                discovery,
                actions if given is None else actor_for(env, given, luck),
                seed=int(luck.integers(2**31)),
                steps=int(request.checkpoints[-1]),
                episode_steps=request.episode_steps,
                episodes=int(earlier.columns["episodes"][-1]) if earlier else 0,
            )
            tallies = [training.tally(), *train(training, request.checkpoints, report)]
        discovery.task.check_finite(discovery.learner)
        greedy = GreedyPolicy(discovery, actions)
        return Run(
            algorithm=config,
            objective=self._objective,
            seed=seed,
            steps=tallies[-1].steps,
            policy=greedy if given is None else given,
            measure=continuing(earlier, lambda: experience(tallies)),
            estimates=greedy,
            state=(discovery, env.observation_space, env.action_space),
        )

    def results(self, config: Any, seeds: Sequence[int], report: Report) -> dict[str, Floats]:
        return stacked([self.run(config, seed, report).columns for seed in seeds])

    def _discovery(
        self, env: Environment, config: Tabular, seed: int, earlier: Run | None
    ) -> Discovery:
        if earlier is None:
            coder = coder_for(env.observation_space, self._request.features)
            objective = self._objective
            task = Task(
                config=config,
                discount=objective.discount,
                centres=objective.average,
                tilings=coder.tilings,
            )
            return Discovery(task, coder, seed)
        self._request.refuse("on from an earlier run", "features")
        spaces = env.observation_space, env.action_space
        if not isinstance(earlier.state, tuple) or earlier.state[1:] != spaces:
            raise BellmarkError(
                "A run can carry on only in an environment with the spaces that it was learnt in."
            )
        discovery: Discovery = deepcopy(earlier.state[0])
        return discovery
