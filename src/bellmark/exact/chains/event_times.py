"""Sampling a continuous-time model: its jump chain first, and then the time between events."""

from dataclasses import replace

import numpy as np

from bellmark.core.arrays import Floats, Integers, frozen, owners
from bellmark.core.labels import Labels
from bellmark.core.mdp import MDP
from bellmark.core.rates import accrued
from bellmark.core.rows import Rows
from bellmark.core.sparse_policy import SparsePolicy
from bellmark.exact.chains.bound_policy import BoundPolicy


class EventTimes:
    """A policy's jump chain, and the rates at which each state is left and pays under it.

    A policy that mixes actions shares the time among them, so their rates are averaged.
    """

    def __init__(self, policy: BoundPolicy, seed: int) -> None:
        mdp, (first, pairs, weights) = policy.mdp, policy.choices()
        assert mdp.rates is not None
        count = len(mdp.states)
        owner = owners(first)
        leaving = weights * mdp.rates.totals(mdp.rows)[pairs]
        self._leaving = np.bincount(owner, leaving, count)
        paying = mdp.sign * weights * mdp.rates.reward_rate[pairs]
        self._paying = np.bincount(owner, paying, count).astype(np.float64)
        self._rng = np.random.default_rng([seed, 1])
        # An action causes the next event in proportion to its rate.
        totals = self._leaving[owner]
        shares = np.divide(leaving, totals, out=weights.copy(), where=totals > 0)
        possible = shares > 0
        counts = np.bincount(owner[possible], minlength=count + 1)
        choices = SparsePolicy.of(counts, pairs[possible], shares[possible])
        self.jumps = BoundPolicy(_jump_chain(mdp), choices)

    def draw(self, states: Integers) -> tuple[Floats, Floats]:
        """Return the length of a stay in each of these states, and what is earned during it."""
        leaving, durations = self._leaving[states], np.full(len(states), np.inf)
        np.divide(
            self._rng.standard_exponential(len(states)), leaving, durations, where=leaving > 0
        )
        return durations, accrued(self._paying[states], durations)


def _jump_chain(mdp: MDP) -> MDP:
    """Return a step for each event. A pair that has none leads to an added terminal state."""
    assert mdp.rates is not None
    rows, count = mdp.rows, len(mdp.states)
    next_state = np.where(mdp.rates.event_rate > 0, rows.next_state, count)
    first_pair = frozen(np.append(rows.first_pair, rows.first_pair[-1]))
    jumps = Rows.of(first_pair, rows.first_outcome, next_state, rows.probability, rows.reward)
    states = Labels("state", range(count + 1))
    return replace(mdp, states=states, rows=jumps, rates=None, measures={})
