"""A logistic model of clicks, explored by inverse gap weighting (Abe and Long, 1999)."""

from typing import ClassVar

import numpy as np

from bellmark.bandits.algorithms.base import AUTO, FeatureAlgorithm, NumberOrAuto
from bellmark.bandits.features.regression import FeatureModel, Regression
from bellmark.bandits.state import LARGEST
from bellmark.core.arrays import Floats
from bellmark.core.learning.settings import setting
from bellmark.jit.decorators import lean

_WIDTH, _POWER = 0.25, 8  # The weight is (1 + z² / power) ** -power, for a gap of z widths.


class LogisticBandit(FeatureAlgorithm, name="logistic"):
    """Predict clicks from features, and play an arm less the more surely it is behind the best."""

    scale: float = setting(1.0, "How much to explore. 0 is greedy.", at_least=0, at_most=LARGEST)
    penalty: NumberOrAuto = setting(
        AUTO, "The prior precision of each weight. auto estimates it.", at_least=1e-6
    )

    exploration_rate: float = setting(
        0.0, "The share of the probability that is spread evenly.", at_least=0, at_most=1
    )

    reward_range: ClassVar = (0.0, 1.0)
    has_rule: ClassVar = False

    def regression(self) -> Regression:
        return Regression(True, 0.0 if self.penalty == "auto" else 1 / self.penalty)

    def margin_per_deviation(self, model: FeatureModel, overall: Floats) -> float:
        return self.scale

    def explore(self, scores: Floats, margins: Floats) -> Floats:
        probabilities = np.empty(len(scores))
        _inverse_gap_weights(scores, margins, probabilities, self.exploration_rate)
        return probabilities


@lean
def _inverse_gap_weights(
    scores: Floats, margins: Floats, probabilities: Floats, exploration_rate: float
) -> None:
    best, total = -np.inf, 0.0
    for arm in range(len(scores)):
        best = max(best, scores[arm])
    for arm in range(len(scores)):
        gap = best - scores[arm]
        widths = gap / (_WIDTH * margins[arm]) if gap else 0.0
        probabilities[arm] = 1 / (1 + widths * widths / _POWER) ** _POWER
        total += probabilities[arm]
    for arm in range(len(scores)):
        probabilities[arm] *= (1 - exploration_rate) / total
        probabilities[arm] += exploration_rate / len(scores)
