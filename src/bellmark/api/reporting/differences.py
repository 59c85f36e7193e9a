"""Splitting a policy's regret among the states in which it differs from the best.

By the performance difference lemma, the regret is the sum over states of how often the policy
is there, times what its action loses there against the optimal values.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.objective import Discounted
from bellmark.core.results.solution import Solution
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.constrained.occupancy import visits_of
from bellmark.exact.evaluation.regret import start_of
from bellmark.exact.evaluation.result import ExactEvaluation
from bellmark.exact.horizon.results import HorizonSolution
from bellmark.models.uniformisation import tick_rate

_MAX_STEPS = 2_000
_ACCURACY = 1e-3


class Differences(NamedTuple):
    """For each state: its part of the regret, and the time at which that part is largest."""

    amounts: Floats
    times: Integers
    adds_up: bool  # If not, `amounts` is the whole regret from each state where the actions differ.


def differences(evaluation: ExactEvaluation) -> Differences:
    count, regret = len(evaluation.values), evaluation.regret
    amounts, peaks, times = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    if 0 < regret < math.inf and (evaluation.objective.horizon or 0) <= _MAX_STEPS:
        with np.errstate(invalid="ignore"):
            for time, (visits, losses) in enumerate(_visits_and_losses(evaluation)):
                part = np.where(visits > 1e-50, visits * losses, 0.0)
                times[part > peaks] = time
                peaks, amounts = np.maximum(peaks, part), amounts + part
        # The lemma fails where a policy ends in the wrong recurrent class.
        if math.isclose(amounts.sum(), regret, rel_tol=_ACCURACY):
            return Differences(amounts, times, True)
    differs = evaluation.policy.choices != evaluation.best.policy.choices
    differs[evaluation.choices.mixed()] = True
    return Differences(np.where(differs, evaluation.regrets, 0.0), np.zeros_like(times), False)


def _visits_and_losses(evaluation: ExactEvaluation) -> Iterator[tuple[Floats, Floats]]:
    """Yield each state's discounted visits and its loss per visit: once, or for each time."""
    mdp, objective, best = evaluation.mdp, evaluation.objective, evaluation.best
    policy, start = evaluation.bound_policy, start_of(mdp)
    if isinstance(best, HorizonSolution):
        for time, (live, _) in enumerate(policy.distributions(start, (objective.horizon or 1) - 1)):
            yield objective.discount**time * live, _losses(best.at(time), policy.choices(time))
        return
    ticks = tick_rate(mdp)
    if mdp.rates is not None and objective.discount < 1:
        ticks -= math.log(objective.discount)
        objective = Discounted(tick_rate(mdp) / ticks)
    visits = visits_of(mdp, policy.choices(), start, objective, None).weights
    yield visits / (1 if objective.average else ticks), _losses(best, policy.choices())


def _losses(best: Solution, choices: SparsePolicy) -> Floats:
    """Return what the choices lose in each state in one step, or in one unit of continuous time."""
    mdp, count = best.mdp, len(best.values)
    states = np.repeat(np.arange(count), np.diff(choices.first))
    baseline = best.values if best.biases is None else best.biases
    losses = mdp.sign * (baseline[states] - best.pair_values(0, count)[choices.pairs])
    losses[(losses <= 2 * best.error_bound) | (choices.pairs == best.pairs[states])] = 0.0
    if mdp.rates is not None:
        leaving = mdp.rates.totals(mdp.rows, slice(0, len(mdp.pair_action)))[choices.pairs]
        losses *= leaving - math.log(best.objective.discount)
    return np.bincount(states, choices.weights * losses, count).astype(float)
