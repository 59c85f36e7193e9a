"""Turning a continuous-time model into a discrete-time one with the same states and pairs.

Uniformisation lets a clock tick at a rate above that of all events. Each tick is one step, in
which an event happens with probability `rate / tick rate`, and otherwise the state stays.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import EPSILON, TINY, Floats, Indices, frozen
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.measure import Measure
from bellmark.core.objective import Average, Discounted, Objective, Total
from bellmark.core.rows import Rows
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.models.assemble.normalise import drop_impossible, mean_rewards

_ACCRUAL = 2.0**-10  # The probability of the added outcome that pays the reward rate.

_Added = tuple[Indices | np.uint32, Floats | float, Floats | float]


class Equivalent(NamedTuple):
    """A discrete-time model in which every policy has the values that it has in continuous time.

    Measures do too. The pairs are the same, so a policy's pairs and their weights carry over.
    """

    mdp: MDP  # It may have one more state, a terminal one, at the end.
    objective: Objective
    state_count: int  # of the original
    tick_rate: float = 1.0  # for an average

    def values(self, values: Floats) -> Floats:
        return values[: self.state_count]

    def biases(self, biases: Floats | None) -> Floats | None:
        return None if biases is None else biases / self.tick_rate

    def choices(self, choices: SparsePolicy) -> SparsePolicy:
        """Return a policy of the original as one of `mdp`."""
        added = len(self.mdp.states) - self.state_count
        return choices._replace(first=frozen(np.pad(choices.first, (0, added), "edge")))

    def target(self, tolerance: float) -> float:
        """Return the tolerance to solve to, which leaves room for what `error_bound` adds."""
        return tolerance / 2

    def error_bound(self, bound: float, values: Floats) -> float:
        """Add the rounding of the transformation to a bound that was proved in `mdp`.

        Only the discount rate, a logarithm, and the length of a tick are inexact. A relative
        error in either moves no value by more than that fraction of the largest.
        """
        largest = float(np.abs(values).max(initial=0.0, where=np.isfinite(values)))
        return bound + 4 * EPSILON * (largest + bound)


def discrete_equivalent(mdp: MDP, objective: Objective) -> Equivalent:
    """Return the form in which a continuous-time model is solved and evaluated.

    A discount becomes an event that ends the process, which leaves a total. A total does not
    depend on how long steps take, so each state gets its own clock, and slow states stay quick to
    solve beside fast ones. Tick rates are powers of two, so dividing by them is exact.
    """
    assert mdp.rates is not None
    count, owner = len(mdp.states), _owners(mdp)
    ending = discount_rate(objective)
    leaving = (mdp.rates.totals(mdp.rows) + ending) * (1 + 2 * _ACCRUAL)
    if objective.average:
        fastest = np.full(count, leaving.max(initial=0.0))
    else:
        np.maximum.at(fastest := np.zeros(count), owner, leaving)
    clocks = np.ldexp(1.0, np.frexp(fastest)[1])
    tick_rate = clocks[owner]
    scale = float(clocks[0]) if objective.average else 1.0  # So that a gain is per unit of time.
    moving = _event_probabilities(mdp, tick_rate)
    staying, remainder = _exact_complement(mdp.rows, moving, ending / tick_rate)
    added: list[_Added] = [
        (np.uint32(count), ending / tick_rate, 0.0),
        (owner, _ACCRUAL, mdp.rates.reward_rate * (scale / _ACCRUAL / tick_rate)),
        (owner, staying - _ACCRUAL, 0.0),
        (owner, remainder, 0.0),
    ]
    model = _with_outcomes(mdp, moving, scale * _lump_rewards(mdp), added, scale / tick_rate)
    if ending:
        first_pair = frozen(np.append(mdp.first_pair, mdp.first_pair[-1]))
        model = replace(
            model,
            states=Labels("state", range(count + 1)),
            rows=model.rows._replace(first_pair=first_pair),
            start=None if mdp.start is None else frozen(np.append(mdp.start, 0.0)),
        )
    discrete = Average() if objective.average else Total()
    return Equivalent(replace(model, objective=discrete), discrete, count, scale)


def uniformised(mdp: MDP, objective: Objective | None = None) -> MDP:
    """Return the model in steps of one tick, at `tick_rate(mdp)`, for sampling and for chains.

    Given an objective, the result has the objective and the rewards that keep every policy's
    values, to within rounding. Otherwise a step pays what is earned in it.
    """
    assert mdp.rates is not None
    rate, scale = tick_rate(mdp), 1.0
    discrete: Objective | None = None
    if objective is not None and objective.average:
        scale, discrete = rate, Average()
    elif objective is not None:
        scale = rate / (rate + discount_rate(objective))
        discrete = Total() if objective.discount == 1 else Discounted(min(scale, 1 - EPSILON))
    rates = np.full(len(mdp.pair_action), rate)
    accrual = mdp.rates.reward_rate / rate
    rewards = _lump_rewards(mdp) + np.repeat(accrual, np.diff(mdp.rows.first_outcome))
    staying = (_owners(mdp), 1 - mdp.rates.totals(mdp.rows) / rate, scale * accrual)
    moving = _event_probabilities(mdp, rates)
    model = _with_outcomes(mdp, moving, scale * rewards, [staying], scale / rates)
    return replace(model, objective=discrete)


def tick_rate(mdp: MDP) -> float:
    """Return the ticks per unit of time in `uniformised(mdp)`, or 1 in discrete time."""
    return 1.0 if mdp.rates is None else float(mdp.rates.totals(mdp.rows).max(initial=0)) or 1.0


def discount_rate(objective: Objective) -> float:
    return -math.log(objective.discount)


def _owners(mdp: MDP) -> Indices:
    return np.repeat(np.arange(len(mdp.states), dtype=np.uint32), np.diff(mdp.first_pair))


def _lump_rewards(mdp: MDP) -> Floats:
    if mdp.outcome_reward is not None:
        return mdp.outcome_reward
    return np.repeat(mdp.rows.reward, np.diff(mdp.rows.first_outcome))


def _event_probabilities(mdp: MDP, tick_rates: Floats) -> Floats:
    assert mdp.rates is not None
    rates = mdp.rates.event_rate
    probabilities = rates / np.repeat(tick_rates, np.diff(mdp.rows.first_outcome))
    return np.where(rates > 0, np.maximum(probabilities, TINY), 0.0)


def _exact_complement(rows: Rows, by_outcome: Floats, by_pair: Floats) -> tuple[Floats, Floats]:
    """Return two numbers for each pair that bring its sum to 1, to within about EPSILON**2."""
    outcomes_up, pairs_up = (np.ceil(part / EPSILON) * EPSILON for part in (by_outcome, by_pair))
    starts = rows.first_outcome[:-1]
    # Multiples of EPSILON add without rounding.
    complement = 1 - np.add.reduceat(outcomes_up, starts) - pairs_up
    return complement, np.add.reduceat(outcomes_up - by_outcome, starts) + (pairs_up - by_pair)


def _with_outcomes(
    mdp: MDP,
    probability: Floats,
    reward: Floats,
    added: Sequence[_Added],
    duration: Floats,
) -> MDP:
    """Return a discrete-time model with these outcomes, and more at the end of each row.

    Each of `added` is (next state, probability, reward), by pair. `duration` turns each pair's
    measures from amounts per unit of time into amounts per step.
    """
    rows, pairs = mdp.rows, len(mdp.pair_action)
    first_outcome = rows.first_outcome + len(added) * np.arange(pairs + 1, dtype=np.uint32)
    places = [first_outcome[1:] - back for back in range(len(added), 0, -1)]
    is_event = np.ones(first_outcome[-1], bool)
    for place in places:
        is_event[place] = False
    columns = []
    for events, *others in zip((rows.next_state, probability, reward), *added, strict=True):
        columns.append(column := np.empty(len(is_event), events.dtype))
        column[is_event] = events
        for place, other in zip(places, others, strict=True):
            column[place] = other
    drop_impossible(first_outcome, *columns)
    next_state, probability, reward = (column[: first_outcome[-1]] for column in columns)
    error, varies = mean_rewards(first_outcome, probability, reward, mean := np.empty(pairs))
    if not np.isfinite(mean).all():
        raise BellmarkError(
            "The rewards are too large for float64 at these rates. State them in a larger unit."
        )
    longest = float(duration.max(initial=0.0))
    return replace(
        mdp,
        rows=Rows.of(rows.first_pair, first_outcome, next_state, probability, mean),
        outcome_reward=frozen(reward) if varies else None,
        reward_error=float(error),
        measures={
            name: Measure(frozen(amount * duration), bound * longest)
            for name, (amount, bound) in mdp.measures.items()
        },
        rates=None,
    )
