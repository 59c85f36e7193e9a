"""Tables or networks, for the problems that both can learn."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.run import Run
from bellmark.core.settings import Settings, configured, name_in
from bellmark.core.simulator import Simulator
from bellmark.verbs.request import Family, Offer, Report, Request, decline

# Known by name, so that neither family is imported for the other's sake.
DEEP_NAMES = ("dqn", "a2c", "ppo", "trpo", "ddpg", "td3", "d4pg", "sac")


class EitherFamily:
    def __init__(self, problem: Any, request: Request) -> None:
        self._problem, self._request = problem, request

    def configure(self, algorithm: object) -> Any:
        family = self.chosen_for(algorithm)
        try:
            return family.configure(algorithm)
        except BellmarkError:
            if algorithm is not None:  # A misspelt name may be of either family.
                from bellmark.deep.algorithms import DEEP
                from bellmark.tabular.algorithms import TABULAR

                configured(algorithm, [*TABULAR, *DEEP])
            raise

    def run(
        self,
        config: Any,
        seed: int,
        report: Report,
        earlier: Run | None = None,
        offer: Offer = decline,
    ) -> Run:
        return self.chosen_for(config).run(config, seed, report, earlier, offer)

    def results(self, config: Settings, seeds: Sequence[int], report: Report) -> dict[str, Floats]:
        return self.chosen_for(config).results(config, seeds, report)

    def chosen_for(self, algorithm: object) -> Family:
        if algorithm is None:
            is_deep = isinstance(self._problem, Simulator) or hasattr(self._problem, "num_envs")
        else:
            is_deep = name_in(algorithm) in DEEP_NAMES
        return self._deep if is_deep else self._tabular

    @cached_property
    def _deep(self) -> Family:
        if isinstance(self._problem, MDP):
            from bellmark.verbs.deep_model_runs import DeepOnModel

            return DeepOnModel(self._problem, self._request)
        from bellmark.verbs.deep_runs import DeepOnEnvironment

        return DeepOnEnvironment(self._problem, self._request)

    @cached_property
    def _tabular(self) -> Family:
        self._request.refuse(
            "with a table", "target", "callback", "evaluation_episodes", "network", "cluster"
        )
        if isinstance(self._problem, MDP):
            from bellmark.verbs.tabular_runs import TabularOnModel

            return TabularOnModel(self._problem, self._request)
        from bellmark.verbs.environment_runs import TabularOnEnvironment

        return TabularOnEnvironment(self._problem, self._request)
