"""A policy at work in a model: what it chooses at each time, and where that leads."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats
from bellmark.core.choices import Choices
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.policy import TablePolicy
from bellmark.core.stages import takes_time
from bellmark.exact.chain import step_forward
from bellmark.exact.horizon_results import HorizonPolicy
from bellmark.models.policies import check_repeatable, choices_of


class TablesByTime(NamedTuple):
    """A policy that is a table at each time."""

    at: Callable[[int], TablePolicy]


class Conduct:
    """A checked policy and its model. Either may change with time, if there is a horizon."""

    def __init__(self, mdp: MDP, policy: Any, horizon: int | None = None) -> None:
        if isinstance(policy, HorizonPolicy):
            policy = TablesByTime(policy.at) if mdp.stages or policy.varies.any() else policy.at(0)
        self.mdp = mdp
        self.horizon = horizon
        self._policy = policy
        self._follows_time = isinstance(policy, TablesByTime) or (
            callable(policy) and takes_time(policy)
        )
        self._by_stage: dict[int, Choices] = {}
        if self._follows_time and horizon is None:
            raise BellmarkError("The policy depends on `time`, so it needs a horizon. Give one.")
        if callable(policy) and not isinstance(policy, TablePolicy):
            check_repeatable(mdp, self._policy_at(0), mdp.covers(0))

    @property
    def is_steady(self) -> bool:
        return not self._follows_time and self.mdp.stages is None

    def choices(self, time: int = 0) -> Choices:
        """Return the policy's pairs among those of `mdp.at(time)`."""
        mdp, stages = self.mdp, self.mdp.stages
        if self._follows_time:
            return choices_of(mdp.at(time), self._policy_at(time), mdp.covers(time))
        stage = 0 if stages is None else int(stages.schedule[time])
        if stage not in self._by_stage:
            asked = None
            if stages is not None:  # What is known at a stage's last use includes all before.
                asked = mdp.covers(
                    int(np.flatnonzero(stages.schedule[: self.horizon] == stage)[-1])
                )
            self._by_stage[stage] = choices_of(mdp.at(time), self._policy, asked)
        return self._by_stage[stage]

    def ends_at(self, time: int) -> Bools:
        """Mark the states in which an episode that is there after `time` steps has ended."""
        stages = self.mdp.stages
        if stages is None or time < len(stages.schedule):
            return self.mdp.at(time).is_terminal
        return stages.terminal

    def spread(self, start: Floats, steps: int) -> Iterator[tuple[Floats, Floats]]:
        """Yield, for times 0 to `steps`, the chances of being under way and of having ended.

        It stops early once every episode has ended.
        """
        live, ended = start, np.zeros(len(start))
        for time in range(steps + 1):
            ending = live * self.ends_at(time)
            live, ended = live - ending, ended + ending
            yield live, ended
            if time == steps or not live.any():
                return
            before, live = live, np.zeros(len(live))
            step_forward(self.mdp.at(time).rows, self.choices(time), before, live)

    def _policy_at(self, time: int) -> Any:
        if isinstance(self._policy, TablesByTime):
            return self._policy.at(time)
        return partial(self._policy, time=time) if self._follows_time else self._policy
