"""A policy that was learnt in a partially observed model's environment, in the user's labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.core.controller import FiniteController, ObservationPolicy
from bellmark.core.labels import Label
from bellmark.core.policy import Carry, Policy
from bellmark.core.pomdp import POMDP
from bellmark.core.results.run import Estimates, Run
from bellmark.models.observing import observation_position, offers_every_action
from bellmark.models.policies.controllers import by_last_observation
from bellmark.pomdp.masked import masked_controller

if TYPE_CHECKING:
    import polars as pl


class LearntPolicy(ObservationPolicy):
    """Call it with the last observation, or with None before the first action."""

    def __init__(self, pomdp: POMDP, numbered: Policy) -> None:
        self.pomdp, self.numbered = pomdp, numbered
        self.needs_mask = numbered.needs_mask and not offers_every_action(pomdp)
        self.is_network = numbered.is_network
        self.is_stochastic = numbered.is_stochastic

    def initial_state(self, count: int) -> Carry:
        return self.numbered.initial_state(count)

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[list[Label], Carry]:
        seen = np.array([observation_position(self.pomdp, each) for each in observations])
        if mask is None and not self.needs_mask:
            mask = np.ones((len(seen), len(self.pomdp.actions)), bool)
        actions, carry = self.numbered.act(
            seen, carry, mask=mask if self.numbered.needs_mask else None
        )
        return list(map(self._labelled, actions)), carry

    def stochastic(self, rng: Any = None) -> "LearntPolicy":
        if not self.is_stochastic:
            return self
        kind = LearntPolicy if self.has_memory else SamplingLearntPolicy
        return kind(self.pomdp, self.numbered.stochastic(rng))

    def as_mapping(self) -> dict[Label, Label]:
        """Return the action for each last observation, for a policy without memory."""
        observations = list(dict.fromkeys([None, *self.pomdp.observations]))
        return dict(zip(observations, self.batch(observations), strict=True))

    def as_controller(self) -> FiniteController | None:
        """Return the same policy as a controller, or None if it has memory or is too large."""
        if self.has_memory:
            return None
        if self.needs_mask:
            return masked_controller(self.pomdp, self)
        return by_last_observation(self.pomdp, self.as_mapping())

    def table(self) -> "pl.DataFrame | None":
        """Return `as_mapping`, with an empty observation for the first step, or the controller."""
        import polars as pl

        from bellmark.core.results.dataframes import label_column

        if self.has_memory or self.needs_mask:
            controller = self.as_controller()
            return None if controller is None else controller.to_frame()
        pomdp, mapping = self.pomdp, self.as_mapping()
        seen = [-1, *map(pomdp.observations.index, list(mapping)[1:])]
        taken = list(map(pomdp.actions.index, mapping.values()))
        return pl.DataFrame(
            [
                label_column("observation", pomdp.observations, np.array(seen)),
                label_column("action", pomdp.actions, np.array(taken)),
            ]
        )

    def __repr__(self) -> str:
        return f"<policy over {len(self.pomdp.observations):,} observations>"

    def _labelled(self, action: Any) -> Any:
        return self.pomdp.actions[int(action)]


class SamplingLearntPolicy(LearntPolicy):
    """It answers with `{action: probability}`."""

    def as_controller(self) -> None:
        """A controller takes one action in each node."""

    def _labelled(self, action: Any) -> Any:
        return {self.pomdp.actions[at]: probability for at, probability in action.items()}


@dataclass(frozen=True)
class LearntEstimates:
    """The learnt values of observations, in the user's labels and rewards or costs."""

    pomdp: POMDP
    numbered: Estimates

    def q(self, observation: Label, /) -> dict[Label, float]:
        values = self.numbered.q(observation_position(self.pomdp, observation))
        return {self.pomdp.actions[at]: self.pomdp.mdp.sign * it for at, it in values.items()}

    def value(self, observation: Label, /, **inputs: Any) -> float:
        value = self.numbered.value(observation_position(self.pomdp, observation), **inputs)
        return self.pomdp.mdp.sign * value


def in_labels(run: Run) -> Run:
    """Give the policy and the values of a run in a partially observed model the user's labels."""
    run = in_positions(run)
    estimates = None if run.estimates is None else LearntEstimates(run.problem, run.estimates)
    best = run.best and run.best._replace(policy=LearntPolicy(run.problem, run.best.policy))
    policy = LearntPolicy(run.problem, run.policy)
    return replace(run, policy=policy, estimates=estimates, best=best)


def in_positions(run: Run) -> Run:
    """Undo `in_labels`."""
    if not isinstance(run.policy, LearntPolicy):
        return run
    estimates = run.estimates.numbered if isinstance(run.estimates, LearntEstimates) else None
    best = run.best and run.best._replace(policy=run.best.policy.numbered)
    return replace(run, policy=run.policy.numbered, estimates=estimates, best=best)
