"""Solving, and valuing a given policy, over a finite horizon."""

from collections.abc import Callable

import numpy as np

from bellmark.core.arrays import Floats, Indices, Integers
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.policy import NO_ACTION, TablePolicy
from bellmark.core.progress import Progress
from bellmark.exact.answer import Monitor
from bellmark.exact.horizon_results import (
    VARIES,
    HorizonSolution,
    HorizonValuation,
    pairs_at,
    values_at,
)
from bellmark.exact.timeline import Timeline

METHOD = "backward-induction"
_UNSEEN = min(NO_ACTION, VARIES) - 1


def solve_horizon(mdp: MDP, objective: Objective, monitor: Monitor) -> HorizonSolution:
    """Solve by backward induction, whose only error is rounding."""
    rules = mdp.at if mdp.changes_with_time else mdp
    timeline = Timeline(rules, _final_values(mdp), objective, monitor.tolerance)
    steady = _SteadyChoices(mdp)
    for time, pairs in timeline.compute():
        steady.see(time, pairs)
        monitor.update(1 - time / timeline.horizon, f"{time:,} steps to go")
    # The optimum and the policy's own values are each within `error` of the computed ones.
    error_bound = 2 * timeline.error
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
        error_bound=error_bound,
        tolerance=monitor.tolerance,
        history=tuple(monitor.history),
    )


def evaluate_horizon(
    mdp: MDP, objective: Objective, chain: MDP | Callable[[int], MDP], tolerance: float
) -> tuple[HorizonValuation, float]:
    """Return a policy's values and a bound on their error.

    `chain` is what the policy makes of the model, or a function that gives it for each time.
    """
    timeline = Timeline(chain, _final_values(mdp), objective, tolerance)
    with Progress("Evaluating") as progress:
        for time, _ in timeline.compute():
            progress.update(1 - time / timeline.horizon)
    values, later = (values_at(mdp, timeline, time) for time in (0, 1))
    valuation = HorizonValuation(
        mdp=mdp, objective=objective, values=values, later=later, timeline=timeline
    )
    return valuation, timeline.error


def _final_values(mdp: MDP) -> Floats:
    return np.zeros(len(mdp.states)) if mdp.final_reward is None else mdp.final_reward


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
