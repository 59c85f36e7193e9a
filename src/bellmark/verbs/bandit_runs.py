"""`learn` and `compare` on a bandit problem."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from bellmark.bandits.algorithms import BanditAlgorithm, bandit_algorithm
from bellmark.bandits.policy import BanditPolicy
from bellmark.bandits.problem import BanditProblem
from bellmark.bandits.simulation import Players, new_players, simulate
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label
from bellmark.core.run import Columns, Run
from bellmark.verbs.request import Report, Request

_NUMBERS_AT_ONCE = 10_000_000  # in the memories of the runs that are played together


class _State(NamedTuple):
    shape: tuple[list[Label], int]  # the problem's arms, and the length of its contexts
    players: Players


class BanditRuns:
    def __init__(self, problem: BanditProblem, request: Request) -> None:
        request.refuse("a bandit")
        self._problem, self._checkpoints = problem, request.checkpoints

    def configure(self, algorithm: object) -> BanditAlgorithm:
        problem = self._problem
        if algorithm is None:
            rates = problem.first_arm_outside(0, 1) is None
            algorithm = (
                "linucb" if problem.features else "thompson" if rates else "gaussian-thompson"
            )
        config = bandit_algorithm(algorithm)
        low, high = config.reward_range
        if (arm := problem.first_arm_outside(low, high)) is not None:
            raise BellmarkError(
                f"{config.name} needs rewards from {low:g} to {high:g}, but arm "
                f"{problem.arms[arm]!r} can pay outside that. Use gaussian-thompson."
            )
        return config

    def run(self, config: Any, seed: int, report: Report, earlier: Run | None = None) -> Run:
        problem = self._problem
        state = _State((list(problem.arms), problem.features), new_players(problem, config, [seed]))
        if earlier is not None:
            if not isinstance(earlier.state, _State) or earlier.state.shape != state.shape:
                raise BellmarkError("A run carries on only with the same arms and features.")
            state = deepcopy(earlier.state)
        sums = np.zeros((2, 1, len(self._checkpoints)))
        simulate(problem, config, state.players, self._checkpoints, report, *sums)
        columns: Columns = {"step": self._checkpoints, **self._measures(*sums[:, 0])}
        if earlier is not None:
            columns = _joined(earlier.columns, columns)
        policy = BanditPolicy(problem.arms, config, state.players.memory(0, problem.features))
        return Run(
            algorithm=config,
            objective=None,
            seed=seed,
            steps=int(columns["step"][-1]),
            policy=policy,
            measure=lambda: columns,
            estimates=policy,
            state=state,
        )

    def results(self, config: Any, seeds: Sequence[int], report: Report) -> dict[str, Floats]:
        problem = self._problem
        size = _NUMBERS_AT_ONCE // (len(config.new_arm(problem.features)) * len(problem.arms)) + 1
        sums = np.zeros((2, len(seeds), len(self._checkpoints)))
        for first in range(0, len(seeds), size):
            players = new_players(problem, config, seeds[first : first + size])
            batch = sums[:, first : first + size]
            simulate(problem, config, players, self._checkpoints, report, *batch)
        return self._measures(*sums)

    def _measures(self, rewards: Floats, regrets: Floats) -> dict[str, Floats]:
        pulls, total_regret = np.diff(self._checkpoints, prepend=0.0), regrets.cumsum(axis=-1)
        rewards /= pulls
        regrets /= pulls
        return {"mean_reward": rewards, "regret": regrets, "total_regret": total_regret}


def _joined(earlier: Columns, later: Columns) -> Columns:
    later = later | {name: later[name] + earlier[name][-1] for name in ("step", "total_regret")}
    return {name: np.concatenate([earlier[name], later[name]]) for name in later}
