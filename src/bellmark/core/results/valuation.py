"""The state values and action values of a policy."""

import math
from dataclasses import dataclass

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.grid_actions import interpolate_scores
from bellmark.core.labels import Label
from bellmark.core.mdp import MDP
from bellmark.core.objective import Objective
from bellmark.core.outcomes import expectations
from bellmark.core.rates import accrued
from bellmark.core.results.grid_accuracy import GridAccuracy, GridEnd

_GAIN_ACCURACY = 1e-6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Valuation:
    """The value of every state under some policy, in the user's rewards or costs."""

    mdp: MDP
    objective: Objective
    values: Floats  # in the order of `mdp.states`; gains, if the objective is an average
    biases: Floats | None = None  # for an average only
    grid_accuracy: GridAccuracy | None = None  # for a result on a grid only

    @property
    def grid_error(self) -> float | None:
        """An estimate, not a bound, of the largest error that the grid causes in any value."""
        return None if self.grid_accuracy is None else self.grid_accuracy.error

    @property
    def grid_ends(self) -> tuple[GridEnd, ...]:
        """For each end of the grid, the share of the policy's time that is spent at it."""
        return () if self.grid_accuracy is None else self.grid_accuracy.ends

    def value(self, state: Label) -> float:
        """Return a state's value. Between the nodes of a grid it is interpolated."""
        return self.mdp.states.interpolate(self.values, state)

    def bias(self, state: Label) -> float:
        """Return the expected total of reward minus gain, starting from this state."""
        if self.biases is None:
            raise BellmarkError("Only an average has a bias. Pass average=True.")
        return self.mdp.states.interpolate(self.biases, state)

    def q(self, state: Label) -> dict[Label, float]:
        """Return the value of taking each legal action once and then following the policy.

        In continuous time, an action is kept until the next event.
        """
        (index, _), *others = self.mdp.states.shares(state)
        if others:
            actions, q = interpolate_scores(
                self.mdp, state, lambda at: self.pair_values(at, at + 1)
            )
            return dict(zip(actions, q.tolist(), strict=True))
        values = self.pair_values(index, index + 1).tolist()
        return dict(zip(self.mdp.legal_actions(state), values, strict=True))

    def pair_values(self, first: int, stop: int) -> Floats:
        """Return `q` for every pair of the states at positions `first` up to `stop`.

        For an average these are relative values: the best action's is the state's bias.
        """
        pairs = self.mdp.first_pair[first : stop + 1]
        span = slice(pairs[0], pairs[-1])
        next_values = self.values if self.biases is None else self.biases
        if self.mdp.rates is not None:
            gains = np.repeat(self.values[first:stop], np.diff(pairs))
            return self._until_next_event(span, next_values, gains)
        values: Floats = self.mdp.sign * self.mdp.pair_reward[span]
        values += self.objective.discount * expectations(self.mdp, next_values, span)
        if self.biases is not None:
            values -= np.repeat(self.values[first:stop], np.diff(pairs))
        return values

    def _until_next_event(self, pairs: slice, next_values: Floats, gains: Floats) -> Floats:
        """Return `pair_values` in continuous time."""
        mdp, rates = self.mdp, self.mdp.rates
        assert rates is not None
        totals = rates.totals(mdp.rows, pairs)
        earning = mdp.sign * rates.rewards_per_time(mdp.rows, pairs)
        if self.biases is not None:
            earning -= gains
            # A gain is inexact, and with no event any difference from it adds up for ever.
            noise = _GAIN_ACCURACY * np.abs(rates.reward_rate).max(initial=0.0)
            earning[(totals == 0) & (np.abs(earning) <= noise)] = 0.0
        earning += accrued(totals, expectations(mdp, next_values, pairs))
        leaving = totals - math.log(self.objective.discount)
        return np.divide(earning, leaving, out=accrued(earning, np.inf), where=leaving > 0)
