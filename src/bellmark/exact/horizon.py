"""Solving, and valuing a given policy, over a finite horizon."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bellmark.core.arrays import EPSILON, Floats, Indices, Integers
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import NO_ACTION, TablePolicy
from bellmark.core.progress import Progress
from bellmark.core.rows import Rows
from bellmark.exact.answer import Monitor
from bellmark.exact.horizon_results import (
    VARIES,
    HorizonSolution,
    HorizonValuation,
    pairs_at,
    values_at,
)
from bellmark.exact.induction import Terms
from bellmark.exact.timeline import Timeline, discounted_steps

METHOD = "backward-induction"
_UNSEEN = min(NO_ACTION, VARIES) - 1


def solve_horizon(mdp: MDP, objective: Objective, monitor: Monitor) -> HorizonSolution:
    """Solve by backward induction, whose only error is rounding."""
    horizon = objective.horizon
    assert horizon is not None
    rules = partial(_rows_at, mdp) if mdp.changes_with_time else mdp.rows
    terms = _terms(mdp, objective.discount, horizon, monitor.tolerance)
    timeline = Timeline(rules, _final_values(mdp), horizon, terms)
    steady = _SteadyChoices(mdp)
    for time, pairs in timeline.compute():
        steady.see(time, pairs)
        monitor.update(1 - time / horizon, f"{time:,} steps to go")
    # The optimum and the policy's own values are each within `error` of the computed ones. The
    # last factor covers the rounding of the bound itself.
    error_bound = 2 * timeline.error * (1 + 1e-6)
    values = values_at(mdp, timeline, 0)
    monitor.record(METHOD, error_bound, values)
    return HorizonSolution(
        mdp=mdp,
        objective=objective,
        values=values,
        later=values_at(mdp, timeline, 1),
        timeline=timeline,
        pairs=pairs_at(mdp, timeline, 0).copy(),
        steady_choices=steady.choices(),
        error_bound=float(error_bound),
        tolerance=monitor.tolerance,
        history=tuple(monitor.history),
    )


def evaluate_horizon(
    mdp: MDP, objective: Objective, chain: Rows | Callable[[int], Rows]
) -> HorizonValuation:
    """Value a policy, given the rows that it makes of the model, or of `mdp.at(time)`."""
    horizon = objective.horizon
    assert horizon is not None
    terms = Terms(objective.discount, 0.0, 0.0, math.inf)
    timeline = Timeline(chain, _final_values(mdp), horizon, terms)
    with Progress("Evaluating") as progress:
        for time, _ in timeline.compute():
            progress.update(1 - time / horizon)
    return HorizonValuation(
        mdp=mdp,
        objective=objective,
        values=values_at(mdp, timeline, 0),
        later=values_at(mdp, timeline, 1),
        timeline=timeline,
    )


def _rows_at(mdp: MDP, time: int) -> Rows:
    return mdp.at(time).rows


def _final_values(mdp: MDP) -> Floats:
    return np.zeros(len(mdp.states)) if mdp.final_reward is None else mdp.final_reward


def _terms(mdp: MDP, discount: float, horizon: int, tolerance: float) -> Terms:
    models = (mdp,) if mdp.stages is None else mdp.stages.models
    longest = max(int(np.diff(model.rows.first_outcome).max(initial=0)) for model in models)
    # Half a unit for each term and for the discount, and a unit a term for the row's total.
    sum_error = (1.5 * longest + 1) * EPSILON
    drift = tolerance / (16 * (sum_error + 2 * EPSILON) * discounted_steps(discount, horizon))
    return Terms(discount, sum_error, max(model.reward_error for model in models), drift)


class _SteadyChoices:
    """Finds the states whose action is the same at every time at which they are known."""

    def __init__(self, mdp: MDP) -> None:
        self._mdp = mdp
        self._choices = np.full(len(mdp.states), _UNSEEN)
        self._pairs: Indices | None = None

    def see(self, time: int, pairs: Indices) -> None:
        """Take in the pairs of successive steps, the last of which is at this time."""
        if self._mdp.stages is None:
            # The rows never change, so pairs can be compared as they are.
            if self._pairs is None:
                self._pairs = pairs[0].copy()
                self._choices = TablePolicy.from_pairs(self._mdp, pairs[0]).choices
            self._choices[(pairs != self._pairs).any(axis=0)] = VARIES
            return
        for moment, chosen in enumerate(pairs[::-1], time):
            choices = TablePolicy.from_pairs(self._mdp.at(moment), chosen).choices
            differs = (choices != self._choices) & self._mdp.covers(moment)
            self._choices[differs] = np.where(self._choices == _UNSEEN, choices, VARIES)[differs]

    def choices(self) -> Integers:
        return np.where(self._choices == _UNSEEN, NO_ACTION, self._choices)
