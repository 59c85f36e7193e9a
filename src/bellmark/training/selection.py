"""Choosing the algorithm and the trainer for a problem."""

from dataclasses import replace
from typing import Any

from bellmark.bandits.problem import BanditProblem
from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.learning.registry import Algorithm, algorithm_config, find_algorithm
from bellmark.core.learning.settings import name_in
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import policy_of
from bellmark.core.problem import Environments, FixedLog, Problem
from bellmark.core.simulator import Simulator
from bellmark.core.system.extras import from_extra
from bellmark.training.initial import initial_algorithm
from bellmark.training.options import TrainOptions
from bellmark.training.trainers.base import TrainerFactory


class TrainingSetup:
    """A problem and its options. A family of algorithms is imported only when it is used."""

    def __init__(self, problem: Problem, options: TrainOptions) -> None:
        self.problem, self.options = problem, options
        self._factories: dict[str, TrainerFactory] = {}
        self._by_discount: dict[float, TrainingSetup] = {}
        self._families: tuple[str, ...] = "tabular", "deep"
        if problem.view(Environments) is None or problem.view(MDP) is not None:
            options.refuse("A problem that is not an environment", "dataset")
        if problem.view(Game) is not None:
            self._families = ("self-play",)
            return
        options.refuse("A problem that is not a game", "records")
        _check_labels(problem, options)
        if problem.view(BanditProblem) is not None:
            self._families = ("bandit",)
        elif problem.view(FixedLog) is not None:
            self._families = ("offline",)
        elif options.dataset is not None:
            self._families = ("deep",)

    def configure(self, algorithm: object) -> Algorithm:
        """Return the config for a name, a config or None, if it suits the problem."""
        config = self.config_of(algorithm)
        self.factory(config).check(config)
        return config

    def config_of(self, algorithm: object) -> Algorithm:
        """Like `configure`, but check only that the algorithm is of a suitable family."""
        chosen = self._default_algorithm() if algorithm is None else algorithm
        self._check_offline(chosen)
        config: Algorithm = algorithm_config(chosen, *self._families)
        return config

    def factory(self, config: Algorithm) -> TrainerFactory:
        if config.family not in self._factories:
            self._factories[config.family] = _factory(config.family, self.problem, self.options)
        return self._factories[config.family]

    def with_discount(self, discount: float | None) -> "TrainingSetup":
        """Return the setup that learns with another discount, and is scored as this one is."""
        if discount is None:
            return self
        if discount not in self._by_discount:
            scoring = self.options.objective or self.problem.objective
            objective = Objective.given(discount, scoring.horizon if scoring else None)
            options = replace(self.options, objective=objective, scoring=scoring)
            self._by_discount[discount] = TrainingSetup(self.problem, options)
        return self._by_discount[discount]

    def _check_offline(self, algorithm: object) -> None:
        """Explain an offline algorithm without a dataset, or an online one with only that."""
        if (found := find_algorithm(name_in(algorithm))) is None or found.family in self._families:
            return
        if found.family == "offline":
            raise BellmarkError(
                f"{found.name} learns from a fixed log, and {self.problem.name} is "
                f"{self.problem.description}. Give a Dataset in its place, such as one from "
                "Dataset.record. To go on learning online, give the trained run as initial=."
            )
        if self._families == ("offline",):
            raise BellmarkError(
                f"{found.name} must act to learn, and a dataset cannot be acted in. Use iql or bc, "
                "or learn in an environment and give the log as dataset=."
            )

    def _default_algorithm(self) -> str:
        if self.problem.view(Game) is not None:
            return "alphazero"
        if (arms := self.problem.view(BanditProblem)) is not None:
            from bellmark.training.trainers.bandit import default_algorithm

            return default_algorithm(arms)
        name = initial_algorithm(self.options.initial)
        is_offline = getattr(find_algorithm(name or ""), "family", None) == "offline"
        if self.problem.view(FixedLog) is not None:
            return name if name and is_offline else "iql"
        if self.options.dataset is not None:
            from bellmark.envs.spaces import Discrete

            return "dqn" if isinstance(self.options.dataset.action_space, Discrete) else "sac"
        if name is not None:
            return "ppo" if is_offline else name
        if self.options.policy is not None:
            return "td"
        if self._suits_a_table():
            return "q-learning"
        from_extra("deep", "jax", "The default algorithm for this problem, PPO,")
        return "ppo"

    def _suits_a_table(self) -> bool:
        environments = self.problem.view(Environments)
        if environments is None or self.options.features is not None:
            return True
        if environments.is_vector or self.problem.view(Simulator) is not None:
            return False
        from bellmark.envs.multi_agent import is_multi_agent
        from bellmark.envs.opening import open_environment
        from bellmark.tabular.suitability import suits_a_table

        with open_environment(environments.source) as env:
            return not is_multi_agent(env) and suits_a_table(env)


def _check_labels(problem: Problem, options: TrainOptions) -> None:
    """A network sees only the positions of a table's labels, so all inputs must agree on them."""
    inputs = [("initial policy", policy_of(options.initial)), ("dataset", options.dataset)]
    for subject, given in inputs:
        if (schema := getattr(given, "schema", None)) is not None:
            from bellmark.datasets.schema import check_same_numbering

            check_same_numbering(subject, schema, _schema_of(problem))
    scored = options.evaluation_environment
    if scored is not None and (log := problem.view(FixedLog)) and log.schema:
        from bellmark.datasets.schema import check_same_numbering

        check_same_numbering("evaluation environment", _schema_of(scored), log.schema)


def _schema_of(problem: Problem) -> Any:
    from bellmark.datasets.schema import Schema

    if (mdp := problem.view(MDP)) is not None:
        return Schema.of_labels(mdp.states, mdp.actions, mdp.minimize)
    return getattr(problem.view(FixedLog), "schema", None)


def _factory(family: str, problem: Problem, options: TrainOptions) -> TrainerFactory:
    match family, problem.view(MDP):
        case "self-play", _:
            from bellmark.training.trainers.self_play import SelfPlayFactory

            return SelfPlayFactory(problem.require(Game, "a game"), options)
        case "bandit", _:
            from bellmark.training.trainers.bandit import BanditFactory

            return BanditFactory(problem.require(BanditProblem, "a bandit problem"), options)
        case "offline", _:
            from bellmark.datasets.dataset import Dataset
            from bellmark.training.trainers.deep_offline import OfflineFactory

            return OfflineFactory(problem.require(Dataset, "a dataset"), options)
        case "tabular", MDP() as mdp:
            from bellmark.training.trainers.tabular_mdp import TabularMDPFactory

            return TabularMDPFactory(mdp, options)
        case "tabular", _:
            from bellmark.training.trainers.tabular_env import TabularEnvFactory

            return TabularEnvFactory(problem, options)
        case _, MDP() as mdp:
            from bellmark.training.trainers.deep_mdp import DeepMDPFactory

            return DeepMDPFactory(mdp, options)
        case _:
            from bellmark.training.trainers.deep_env import DeepEnvFactory

            return DeepEnvFactory(problem, options)
