"""LinUCB (Li and others, 2010) and linear Thompson sampling (Agrawal and Goyal, 2013)."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from bellmark.bandits.algorithms.base import (
    AUTO,
    SCALE_HELP,
    FeatureAlgorithm,
    NumberOrAuto,
    number_or,
)
from bellmark.bandits.algorithms.thompson import NormalPosterior
from bellmark.bandits.components.action_selection import (
    choose_highest_bound,
    choose_highest_sample,
    epsilon_greedy,
)
from bellmark.bandits.components.best_arm import normal_probabilities
from bellmark.bandits.components.ridge import (
    Ridge,
    add_observation,
    initial_regression,
    predict_all,
)
from bellmark.bandits.features.regression import FeatureModel, Regression
from bellmark.bandits.state import HIGHEST, LARGEST, LOWEST, BanditRule, BanditState
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import setting


class _LinearBandit(FeatureAlgorithm):
    scale: NumberOrAuto = setting(AUTO, SCALE_HELP, at_least=0, at_most=LARGEST)
    penalty: NumberOrAuto = setting(
        AUTO,
        "The ridge penalty on weights. auto scales it to each feature's units.",
        at_least=1e-12,
    )
    intercept: bool = setting(True, "Whether each arm's regression has an intercept.")

    _errors: ClassVar[float]  # the automatic margin of the shared model, in standard errors

    def regression(self) -> Regression:
        if not self.intercept:
            raise BellmarkError("A model of named features needs its intercept. Leave it True.")
        return Regression(False, 0.0 if self.penalty == "auto" else 1 / self.penalty)

    def margin_per_deviation(self, model: FeatureModel, overall: Floats) -> float:
        if self.scale == "auto":
            span = overall.item(HIGHEST) - overall.item(LOWEST)
            return self._errors * model.noise(span if span > 0 else 1.0)
        return self.scale

    def initial_statistics(self, features: int, others: Sequence[Floats]) -> Floats:
        return initial_regression(features, self._ridge())

    def _ridge(self) -> Ridge:
        return Ridge(number_or(self.scale), number_or(self.penalty), float(self.intercept))


class LinUCBRule(NamedTuple):
    ridge: Ridge

    def score_arms(self, state: BanditState) -> None:
        predict_all(state, self.ridge, 2.0, 3.0)
        choose_highest_bound(state)

    def update_arm(self, state: BanditState, arm: int, reward: float) -> None:
        add_observation(state, self.ridge, arm, reward)


class LinUCB(_LinearBandit, name="linucb"):
    """Fit a ridge regression for each arm, and play the highest upper confidence bound."""

    _errors: ClassVar = 1.0

    def explore(self, scores: Floats, margins: Floats) -> Floats:
        probabilities = scores + margins
        epsilon_greedy(probabilities, probabilities, 0.0)
        return probabilities

    def update_rule(self) -> BanditRule:
        return LinUCBRule(self._ridge())


class LinearThompsonRule(NamedTuple):
    ridge: Ridge

    def score_arms(self, state: BanditState) -> None:
        # Sampled weights matter only through their prediction, which is one normal draw.
        predict_all(state, self.ridge, 1.0, 1.0)
        choose_highest_sample(state)

    def update_arm(self, state: BanditState, arm: int, reward: float) -> None:
        add_observation(state, self.ridge, arm, reward)


class LinearThompson(_LinearBandit, NormalPosterior, name="linear-thompson"):
    """Thompson sampling from a Bayesian linear regression for each arm."""

    _errors: ClassVar = 0.5

    def explore(self, scores: Floats, margins: Floats) -> Floats:
        return normal_probabilities(scores, margins)

    def update_rule(self) -> BanditRule:
        return LinearThompsonRule(self._ridge())
