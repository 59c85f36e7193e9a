"""Sampling steps from the user's own functions, in states that need not be at nodes."""

import math
import pickle
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bellmark.core.arrays import SUM_TOLERANCE
from bellmark.core.errors import ModelError
from bellmark.core.grid.dynamics import Dynamics
from bellmark.core.grid.nodes import GridStates, Point
from bellmark.core.labels import Label
from bellmark.core.learning.rewards import reward_or_nan
from bellmark.core.mdp import MDP
from bellmark.models.grids.options import block
from bellmark.models.options import start_distribution, start_probabilities
from bellmark.models.reachability.description import Description


@dataclass(frozen=True, eq=False, repr=False)
class FunctionDynamics(Dynamics):
    states: GridStates
    description: Description
    start: Mapping[Label, float] | None  # None for any state of the model, each as likely

    def draw_start(self, rng: np.random.Generator, start: Label | None = None) -> Label:
        given = self.start if start is None else start_probabilities(start)
        if given is None:
            return self.states[int(rng.integers(len(self.states)))]
        state = list(given)[_draw(list(given.values()), rng)]
        if (point := self.states.grid.point(self.states.as_state(state))) is None:
            raise ModelError(f"The start {state!r} is not a state. {self.states.grid.shape_rule}")
        return self._state_at(point)

    def actions(self, state: Label, time: int) -> Sequence[Label]:
        return self.description.legal_actions(state, time)

    def draw_step(
        self, state: Label, action: Label, time: int, rng: np.random.Generator
    ) -> tuple[Label, float]:
        source, reward = [state, action], 0.0
        if self.description.post_decision is not None:
            post, reward = self.description.checked_decision(state, action, time)[:2]
            source = [post]
        outcomes = self.description.checked_outcomes(source, time)
        probabilities = [float(outcome[0]) for outcome in outcomes]
        if not (abs(sum(probabilities) - 1) <= SUM_TOLERANCE and min(probabilities) >= 0):
            raise ModelError(
                f"The probabilities for state {state!r}, action {action!r} are {probabilities}. "
                "Each must be from 0 to 1, and they must sum to 1, between nodes as well."
            )
        _, next_state, later = outcomes[_draw(probabilities, rng)][:3]
        reward, point = (
            reward_or_nan(reward) + reward_or_nan(later),
            self.states.grid.point(next_state),
        )
        if not all(map(math.isfinite, (reward, *(point.numbers if point else ())))):
            raise ModelError(
                f"State {state!r}, action {action!r} leads to {next_state!r} and pays {reward}. "
                "The numbers must be finite, between nodes as well."
            )
        return next_state if point is None else self._state_at(point), reward

    def _state_at(self, point: Point) -> Label:
        """Return a state of the class that the functions are given at the nodes."""
        numbers = [[number] for number in point.numbers]
        return block(self.states.grid, point.labels, self.states[0], numbers)[0]

    def __deepcopy__(self, memo: object) -> "FunctionDynamics":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a model be pickled whatever its functions are, if need be without them."""
        import cloudpickle

        with suppress(Exception):
            parts = self.states, replace(self.description), self.start
            return _unpickled, (cloudpickle.dumps(parts),)
        return type(None), ()


def with_start(mdp: MDP, start: Any) -> MDP:
    """Return the model with another start, from which its episodes off a grid begin too."""
    if start is None:
        return mdp
    mdp = replace(mdp, start=start_distribution(mdp.states, start))
    if isinstance(mdp.dynamics, FunctionDynamics):
        return replace(mdp, dynamics=replace(mdp.dynamics, start=start_probabilities(start)))
    return mdp


def _unpickled(parts: bytes) -> FunctionDynamics:
    return FunctionDynamics(*pickle.loads(parts))


def _draw(probabilities: Sequence[float], rng: np.random.Generator) -> int:
    sums = np.cumsum(probabilities)
    return int(sums.searchsorted(rng.random() * sums[-1], "right"))
