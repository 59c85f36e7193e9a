"""The base class of the bandit algorithms' configs."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import ClassVar, Literal

import numpy as np

from bellmark.bandits.features.regression import FeatureModel, Regression
from bellmark.bandits.state import (
    AUTOMATIC,
    LARGEST,
    BanditRule,
    BanditState,
)
from bellmark.core.arrays import Floats
from bellmark.core.learning.registry import Algorithm

STEP_SIZE_HELP = "The learning rate of the reward estimates. None uses the sample mean."
SCALE_HELP = "The exploration constant, in units of reward. auto estimates it for each arm."

AUTO: Literal["auto"] = "auto"
NumberOrAuto = float | Literal["auto"]  # "auto" estimates the setting from the data.


def number_or(value: NumberOrAuto, auto: float = AUTOMATIC) -> float:
    """Return a setting as the number that an update rule holds."""
    return auto if value == "auto" else value


class BanditAlgorithm(Algorithm):
    """The config of a bandit algorithm."""

    family = "bandit"

    contextual: ClassVar[bool] = False  # The update rule reads `state.context`.
    has_rule: ClassVar[bool] = True  # False if it has only the model that all arms share.
    updates_all_arms: ClassVar[bool] = False  # A reward changes the rows of other arms too.
    reward_range: ClassVar[tuple[float, float]] = (-LARGEST, LARGEST)
    columns: ClassVar[dict[str, int]] = {}  # custom columns that `Bandit.to_frame` shows

    def update_rule(self) -> BanditRule:
        """Return the update rule for these settings."""
        raise NotImplementedError

    def new_arm(self, features: int, others: Sequence[Floats] = ()) -> Floats:
        """Return the row of an untried arm that joins these others."""
        return np.array([0.0, 0.0, *self.initial_statistics(features, others)])

    def new_overall(self) -> Floats:
        """Return `BanditState.overall` before any reward."""
        errors = [0.0, 0.0] if AUTO in astuple(self) else []
        return np.array([0.0, 0.0, np.inf, -np.inf, 0.0, *errors])

    def probabilities(self, state: BanditState) -> Floats:
        """Return each arm's probability of being chosen, after the rule's `score_arms`."""
        return state.probabilities

    def initial_statistics(
        self, features: int, others: Sequence[Floats]
    ) -> Sequence[float] | Floats:
        """Return the custom columns of an untried arm, given the rows of the other arms."""
        return [0.0]


class FeatureAlgorithm(BanditAlgorithm):
    """An algorithm that can learn one model for all arms, from named features."""

    contextual: ClassVar = True

    def regression(self) -> Regression:
        raise NotImplementedError

    def margin_per_deviation(self, model: FeatureModel, overall: Floats) -> float:
        """Return an arm's margin for each of the model's deviations."""
        raise NotImplementedError

    def explore(self, scores: Floats, margins: Floats) -> Floats:
        """Return each arm's probability of being chosen."""
        raise NotImplementedError
