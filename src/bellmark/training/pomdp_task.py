"""Scoring the policies along a run in a partially observed model."""

import math
from functools import cache, partial

import numpy as np

from bellmark.core.controller import FiniteController
from bellmark.core.errors import ModelError
from bellmark.core.objective import Objective
from bellmark.core.policy import Policy
from bellmark.core.pomdp import POMDP
from bellmark.pomdp.evaluation.regret import simulated_regret
from bellmark.pomdp.evaluation.results import evaluate_exactly
from bellmark.pomdp.learnt import LearntPolicy
from bellmark.training.trainer import Row

_MAX_OBSERVATIONS = 10_000  # The policy is called for each, at every evaluation point.


class POMDPTask:
    def __init__(self, pomdp: POMDP, objective: Objective) -> None:
        self._pomdp, self._objective = pomdp, objective
        self._bounds: dict[bytes, float] = {}  # by controller, since each save needs them all

    def metrics(self, policy: Policy) -> Row:
        """Return the most that the policy loses. It is proved, unless the policy has memory."""
        if self._objective.discount == 1 or len(self._pomdp.observations) > _MAX_OBSERVATIONS:
            return {}
        learnt = LearntPolicy(self._pomdp, policy)
        if learnt.has_memory:
            return {"regret_bound": cache(partial(self._simulated_bound, learnt))}
        controller = learnt.as_controller()
        bound = math.nan if controller is None else partial(self._regret_bound, controller)
        return {"regret_bound": bound}

    def _simulated_bound(self, policy: LearntPolicy) -> float:
        try:
            return simulated_regret(self._pomdp, policy, self._objective)
        except ModelError:
            return math.nan

    def _regret_bound(self, controller: FiniteController) -> float:
        if (key := np.concatenate(controller.graph).tobytes()) not in self._bounds:
            found = evaluate_exactly(self._pomdp, controller, self._objective)
            try:
                self._bounds[key] = math.nan if found is None else found.regret
            except ModelError:  # The solver refuses the model, but the run must still be saved.
                self._bounds[key] = math.nan
        return self._bounds[key]
