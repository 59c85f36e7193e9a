"""A policy bound to an MDP: its actions at each time, and the Markov chain that they induce."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Bools, Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import ModelPolicy, Policy
from bellmark.core.post_decision import PostDecisionMDP
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.core.table_policy import TablePolicy, TimeIndexedPolicy
from bellmark.exact.chains.induced_chain import chain_of, step_forward
from bellmark.exact.chains.two_stage import two_stage_chain
from bellmark.models.policies.adapters import as_policy
from bellmark.models.policies.forms import check_repeatable, choices_of

_MAX_CACHED_ENTRIES = 10_000_000


class TablesByTime(NamedTuple):
    """A policy that is a table at each time."""

    at: Callable[[int], TablePolicy | SparsePolicy]


class PairPolicy(ModelPolicy):
    """A policy that holds the pairs of its own model, where it need not be asked state by state."""

    mdp: MDP

    @abstractmethod
    def pairs_at(self, time: int) -> SparsePolicy: ...

    def fits(self, mdp: MDP) -> bool:
        own = self.mdp
        return (
            mdp.pair_action is own.pair_action
            and mdp.states is own.states
            and mdp.stages is own.stages
        )


class BoundPolicy:
    """A checked policy and its model. Either may change with time, if there is a horizon."""

    def __init__(self, mdp: MDP, policy: Any, horizon: int | None = None) -> None:
        self.given = policy
        if isinstance(policy, TimeIndexedPolicy):
            is_stationary = mdp.stages is None and policy.is_stationary
            policy = policy.at(0) if is_stationary else TablesByTime(policy.at)
        elif isinstance(policy, PairPolicy) and policy.fits(mdp):
            policy = TablesByTime(policy.pairs_at) if policy.needs_time else policy.pairs_at(0)
        elif callable(policy):
            policy = as_policy(policy)
        self.mdp = mdp
        self.horizon = horizon
        self._policy = policy
        self._needs_time = isinstance(policy, TablesByTime) or (
            isinstance(policy, Policy) and policy.needs_time
        )
        # The keys are times, or stages if the policy ignores the time.
        self._cache: dict[int, SparsePolicy] = {}
        self._cache_space = _MAX_CACHED_ENTRIES
        self._latest: SparsePolicy | None = None
        self._last_chain: tuple[MDP, SparsePolicy, MDP] | None = None
        if self._needs_time and horizon is None:
            raise BellmarkError("The policy depends on `time`, so it needs a horizon. Give one.")
        if isinstance(policy, Policy) and not isinstance(policy, TablePolicy):
            check_repeatable(mdp, policy, mdp.covers(0))

    @property
    def is_stationary(self) -> bool:
        return not self._needs_time and self.mdp.stages is None

    def choices(self, time: int = 0) -> SparsePolicy:
        """Return the policy's pairs among those of `mdp.at(time)`.

        Results are cached up to a size limit, so that the user's function is not called twice.
        """
        stages = self.mdp.stages
        key = time if self._needs_time else 0 if stages is None else int(stages.schedule[time])
        if key in self._cache:
            return self._cache[key]
        covered_at = time
        if stages is not None and not self._needs_time:
            # What is known at a stage's last use includes all that was known before.
            covered_at = int(np.flatnonzero(stages.schedule[: self.horizon] == key)[-1])
        policy = self._policy.at(time) if isinstance(self._policy, TablesByTime) else self._policy
        if isinstance(policy, SparsePolicy):
            choices = policy
        else:
            choices = choices_of(self.mdp.at(time), policy, self.mdp.covers(covered_at), time)
        if self._latest is not None and choices.equals(self._latest):
            choices = self._latest
        elif self._latest is not None:
            self._cache_space -= len(choices.pairs)
        if self._cache_space > 0:
            self._cache[key] = choices
        self._latest = choices
        return choices

    def chain(self, time: int = 0) -> MDP:
        """Return the Markov chain that the policy induces in `mdp.at(time)`."""
        return chain_of(self.mdp.at(time), self.choices(time))

    def compact_chain(self, time: int = 0) -> MDP:
        """Return `chain`, but as a `TwoStageMDP` if the model has post-decision states."""
        model, choices = self.mdp.at(time), self.choices(time)
        if self.is_stationary:
            return _compact_chain(model, choices)
        last = self._last_chain
        if last is None or last[0] is not model or last[1] is not choices:
            last = self._last_chain = (model, choices, _compact_chain(model, choices))
        return last[2]

    def ends_at(self, time: int) -> Bools:
        """Mark the states that are terminal after `time` steps."""
        stages = self.mdp.stages
        if stages is None or time < (self.horizon or len(stages.schedule)):
            return self.mdp.at(time).is_terminal
        return stages.terminal

    def distributions(self, start: Floats, steps: int) -> Iterator[tuple[Floats, Floats]]:
        """Yield the state distributions of running and of ended episodes, at times 0 to `steps`.

        It stops early once every episode has ended.
        """
        live, ended = start, np.zeros(len(start))
        for time in range(steps + 1):
            ending = live * self.ends_at(time)
            live, ended = live - ending, ended + ending
            yield live, ended
            if time == steps or not live.any():
                return
            live = step_forward(self.mdp.at(time), self.choices(time), live)


def bind_by_time(mdp: MDP, objective: Objective, choices: SparsePolicy) -> BoundPolicy:
    """Bind a policy that lists the states once or, with a horizon, once for each time."""
    count = len(mdp.states)
    by_time = TablesByTime(lambda time: choices.part(time * count, (time + 1) * count))
    policy = choices.part(0, count) if objective.horizon is None else by_time
    return BoundPolicy(mdp, policy, objective.horizon)


def _compact_chain(mdp: MDP, choices: SparsePolicy) -> MDP:
    if isinstance(mdp, PostDecisionMDP):
        return two_stage_chain(mdp, choices)
    return chain_of(mdp, choices)
