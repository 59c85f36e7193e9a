"""The gradient bandit (Sutton and Barto, 2018) and reinforcement comparison (1998)."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from bellmark.bandits.algorithms.base import AUTO, BanditAlgorithm, NumberOrAuto, number_or
from bellmark.bandits.components.action_selection import copy_scores, softmax
from bellmark.bandits.components.estimates import record_error
from bellmark.bandits.state import (
    AUTOMATIC,
    CUSTOM,
    ERROR_SIZE,
    MEAN,
    PULLS,
    REFERENCE,
    BanditRule,
    BanditState,
)
from bellmark.core.arrays import Floats
from bellmark.core.learning.settings import setting
from bellmark.jit.decorators import inlined

PREFERENCE = CUSTOM  # the column of an arm's preference


class _PreferenceBandit(BanditAlgorithm):
    step_size: NumberOrAuto = setting(
        AUTO,
        "The learning rate of the preferences. auto scales it to the rewards' spread.",
        above=0,
        at_most=1e9,
    )

    def initial_statistics(self, features: int, others: Sequence[Floats]) -> Sequence[float]:
        # Preferences drift apart without limit, so a new arm at 0 might never be tried.
        return [max((row[PREFERENCE] for row in others), default=0.0)]


class GradientBanditRule(NamedTuple):
    step_size: float

    def score_arms(self, state: BanditState) -> None:
        copy_scores(state, PREFERENCE)
        softmax(state, 1.0)

    def update_arm(self, state: BanditState, arm: int, reward: float) -> None:
        if state.overall[PULLS]:  # The first reward is its own baseline.
            self.score_arms(state)
            step = _preference_step(state, reward - state.overall[MEAN], self.step_size)
            for other, row in enumerate(state.arms):
                row[PREFERENCE] += step * ((other == arm) - state.probabilities[other])


class GradientBandit(_PreferenceBandit, name="gradient-bandit"):
    """Gradient ascent on softmax preferences, with the mean reward as the baseline."""

    updates_all_arms: ClassVar = True

    def update_rule(self) -> BanditRule:
        return GradientBanditRule(number_or(self.step_size))


class ReinforcementComparisonRule(NamedTuple):
    step_size: float
    reference_step_size: float

    def score_arms(self, state: BanditState) -> None:
        copy_scores(state, PREFERENCE)
        softmax(state, 1.0)

    def update_arm(self, state: BanditState, arm: int, reward: float) -> None:
        reference = state.overall[REFERENCE] if state.overall[PULLS] else reward
        step = _preference_step(state, reward - reference, self.step_size)
        state.arms[arm, PREFERENCE] += step
        state.overall[REFERENCE] = reference + self.reference_step_size * (reward - reference)


class ReinforcementComparison(_PreferenceBandit, name="reinforcement-comparison"):
    """Prefer an arm more when it pays above a running reference reward, and less when below."""

    reference_step_size: float = setting(
        0.1, "The learning rate of the reference reward.", above=0, at_most=1
    )

    def update_rule(self) -> BanditRule:
        return ReinforcementComparisonRule(number_or(self.step_size), self.reference_step_size)


@inlined
def _preference_step(state: BanditState, error: float, step_size: float) -> float:
    """Return the step for a reward that is `error` above its baseline."""
    if step_size != AUTOMATIC:
        return step_size * error
    record_error(state, error)
    size: float = state.overall[ERROR_SIZE]
    return 0.15 * error / size if size else 0.0
