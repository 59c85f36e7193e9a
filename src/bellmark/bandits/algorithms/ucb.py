"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002) and discounted UCB (Kocsis and Szepesvári, 2006)."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from bellmark.bandits.algorithms.base import (
    AUTO,
    SCALE_HELP,
    BanditAlgorithm,
    NumberOrAuto,
    number_or,
)
from bellmark.bandits.components.action_selection import (
    choose_highest_bound,
)
from bellmark.bandits.components.estimates import (
    ESTIMATE,
    SQUARES,
    error_size,
    record_error,
    reward_span,
    update_estimate,
    update_squares,
)
from bellmark.bandits.state import (
    AUTOMATIC,
    LARGEST,
    LOWEST,
    MEAN,
    PULLS,
    BanditRule,
    BanditState,
)
from bellmark.core.arrays import Floats
from bellmark.core.learning.settings import setting
from bellmark.jit.decorators import inlined

DISCOUNTED_PULLS = ESTIMATE + 1  # a column of discounted UCB


class UCB1Rule(NamedTuple):
    scale: float

    def score_arms(self, state: BanditState) -> None:
        _choose_by_ucb(state, MEAN, PULLS, self.scale, 1.0)

    def update_arm(self, state: BanditState, arm: int, reward: float) -> None:
        if self.scale == AUTOMATIC:
            _update_variance(state, arm, MEAN, PULLS, reward)


class UCB1(BanditAlgorithm, name="ucb1"):
    """Play the arm with the highest mean + scale * sqrt(2 ln(all pulls) / its pulls)."""

    scale: NumberOrAuto = setting(AUTO, SCALE_HELP, above=0, at_most=LARGEST)

    def update_rule(self) -> BanditRule:
        return UCB1Rule(number_or(self.scale))


class DiscountedUCBRule(NamedTuple):
    factor: float
    scale: float

    def score_arms(self, state: BanditState) -> None:
        _choose_by_ucb(state, ESTIMATE, DISCOUNTED_PULLS, self.scale, 0.25)

    def update_arm(self, state: BanditState, arm: int, reward: float) -> None:
        factor = _automatic_factor(state) if self.factor == AUTOMATIC else self.factor
        for row in state.arms:
            row[DISCOUNTED_PULLS] *= factor
            if self.scale == AUTOMATIC:
                row[SQUARES] *= factor
        row = state.arms[arm]
        if self.scale == AUTOMATIC:
            _update_variance(state, arm, ESTIMATE, DISCOUNTED_PULLS, reward)
        row[DISCOUNTED_PULLS] += 1
        update_estimate(row, reward, 1 / row[DISCOUNTED_PULLS])


class DiscountedUCB(BanditAlgorithm, name="discounted-ucb"):
    """UCB1 with discounted counts and means, for non-stationary rewards."""

    factor: NumberOrAuto = setting(
        AUTO,
        "The discount factor of past rewards. auto is 0.999, or more for rare payoffs.",
        above=0,
        at_most=1,
    )
    scale: NumberOrAuto = setting(AUTO, SCALE_HELP, above=0, at_most=LARGEST)

    updates_all_arms: ClassVar = True
    columns: ClassVar = {"discounted_pulls": DISCOUNTED_PULLS}

    def update_rule(self) -> BanditRule:
        return DiscountedUCBRule(number_or(self.factor), number_or(self.scale))

    def initial_statistics(self, features: int, others: Sequence[Floats]) -> Sequence[float]:
        return [0.0] * (3 if self.scale == AUTO else 2)


@inlined
def _choose_by_ucb(
    state: BanditState, mean: int, pulls: int, scale: float, log_weight: float
) -> None:
    """Choose by the upper confidence bound, given the columns of each arm's mean and pulls.

    Like UCB-V's, the automatic bound has a term for the arm's variance, whose logarithm is
    multiplied by `log_weight`, and a term for large rewards that have not been seen yet.
    """
    total = unseen = 0.0
    for row in state.arms:
        total += row[pulls]
    log_term = 2 * math.log(max(total, 1.0))
    if scale == AUTOMATIC:
        unseen = (error_size(state) * max(log_term / 3, 2.0)) ** 2
        log_term *= log_weight
    for arm, row in enumerate(state.arms):
        state.scores[arm] = row[mean]
        if not row[pulls]:
            state.margins[arm] = math.inf
        elif scale == AUTOMATIC:
            state.margins[arm] = math.sqrt(log_term * row[SQUARES] + unseen) / row[pulls]
        else:
            state.margins[arm] = scale * math.sqrt(log_term / row[pulls])
    choose_highest_bound(state)


@inlined
def _update_variance(state: BanditState, arm: int, mean: int, pulls: int, reward: float) -> None:
    row = state.arms[arm]
    if row[PULLS]:
        record_error(state, reward - row[mean])
        update_squares(row, mean, pulls, reward)


@inlined
def _automatic_factor(state: BanditState) -> float:
    """Aim at a window of 1,000 rewards, or up to 100,000 so as to hold about 500 rare payoffs."""
    rate = (state.overall[MEAN] - state.overall[LOWEST]) / reward_span(state)
    return float(1 - 0.001 * min(max(2 * rate, 0.01), 1.0))
