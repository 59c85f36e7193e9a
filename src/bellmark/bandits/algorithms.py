"""The bandit algorithms: each one's settings, and how its rule and a new arm start out."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from bellmark.bandits import rules
from bellmark.bandits.best_arm import beta_chances, normal_chances
from bellmark.bandits.memory import LARGEST, BanditRule, Memory
from bellmark.bandits.ridge import blank_triangle
from bellmark.core.arrays import Floats
from bellmark.core.settings import Settings, configured, setting

_STEP_SIZE = "How far an estimate moves toward each reward. None keeps a plain average."
_SCALE = "The width of the range of rewards. Less explores less."


class BanditAlgorithm(Settings):
    """What the algorithms have in common."""

    contextual: ClassVar[bool] = False
    reward_range: ClassVar[tuple[float, float]] = (-LARGEST, LARGEST)
    columns: ClassVar[dict[str, int]] = {}  # the rule's own numbers that are worth showing

    def rule(self) -> BanditRule:
        raise NotImplementedError

    def new_arm(self, features: int, others: Sequence[Floats] = ()) -> Floats:
        """Return the row of an untried arm that joins these others."""
        return np.array([0.0, 0.0, *self._own_start(features, others)])

    def chances(self, memory: Memory) -> Floats:
        """Return each arm's chance of being chosen, once the rule has weighed them."""
        return memory.chances

    def _own_start(self, features: int, others: Sequence[Floats]) -> Sequence[float] | Floats:
        return [0.0]


class EpsilonGreedyBandit(BanditAlgorithm, name="epsilon-greedy"):
    """Play the arm with the best estimate, except for a share of pulls made at random."""

    exploration_rate: float = setting(
        0.1, "The share of pulls made at random.", at_least=0, at_most=1
    )
    step_size: float | None = setting(None, _STEP_SIZE, above=0, at_most=1)

    def rule(self) -> BanditRule:
        return rules.GreedyBanditRule(self.exploration_rate, self.step_size or 0.0)


class OptimisticBandit(BanditAlgorithm, name="optimistic"):
    """Always play the best estimate, but start each so high that every arm gets its turn."""

    initial_value: float = setting(
        5.0, "The first estimate. Set it above any arm's mean.", at_least=-LARGEST, at_most=LARGEST
    )
    step_size: float | None = setting(0.1, _STEP_SIZE, above=0, at_most=1)

    def rule(self) -> BanditRule:
        return rules.GreedyBanditRule(0.0, self.step_size or 0.0)

    def _own_start(self, features: int, others: Sequence[Floats]) -> Sequence[float]:
        return [self.initial_value]


class SoftmaxBandit(BanditAlgorithm, name="softmax"):
    """Play each arm with a chance in proportion to exp(estimate / temperature)."""

    temperature: float = setting(0.2, "In units of reward. More explores more.", above=0)
    step_size: float | None = setting(None, _STEP_SIZE, above=0, at_most=1)

    def rule(self) -> BanditRule:
        return rules.SoftmaxBanditRule(self.temperature, self.step_size or 0.0)


class UCB1(BanditAlgorithm, name="ucb1"):
    """Play the arm with the highest mean + scale * sqrt(2 ln(all pulls) / its pulls)."""

    scale: float = setting(1.0, _SCALE, above=0, at_most=LARGEST)

    def rule(self) -> BanditRule:
        return rules.UCB1Rule(self.scale)


class DiscountedUCB(BanditAlgorithm, name="discounted-ucb"):
    """UCB1 with fading counts and means, for arms whose rewards change."""

    factor: float = setting(0.999, "What each reward multiplies the past by.", above=0, at_most=1)
    scale: float = setting(0.5, _SCALE, above=0, at_most=LARGEST)

    columns: ClassVar = {"discounted_pulls": rules.DISCOUNTED_PULLS}

    def rule(self) -> BanditRule:
        return rules.DiscountedUCBRule(self.factor, self.scale)

    def _own_start(self, features: int, others: Sequence[Floats]) -> Sequence[float]:
        return [0.0, 0.0]


class Thompson(BanditAlgorithm, name="thompson"):
    """Play each arm with the chance that its success rate is the best. Rewards are from 0 to 1."""

    prior_successes: float = setting(1.0, "Imagined for each arm.", at_least=0.1, at_most=1e9)
    prior_failures: float = setting(1.0, "Imagined for each arm.", at_least=0.1, at_most=1e9)

    reward_range: ClassVar = (0.0, 1.0)
    columns: ClassVar = {"successes": rules.SUCCESSES, "failures": rules.FAILURES}

    def rule(self) -> BanditRule:
        return rules.BetaThompsonRule(self.prior_successes, self.prior_failures)

    def chances(self, memory: Memory) -> Floats:
        successes, failures = memory.arms.T[[rules.SUCCESSES, rules.FAILURES]]
        return beta_chances(successes + self.prior_successes, failures + self.prior_failures)

    def _own_start(self, features: int, others: Sequence[Floats]) -> Sequence[float]:
        return [0.0, 0.0]


class _NormalSampling(BanditAlgorithm):
    def chances(self, memory: Memory) -> Floats:
        return normal_chances(memory.scores, memory.margins)


class GaussianThompson(_NormalSampling, name="gaussian-thompson"):
    """Play each arm with the chance that its mean is the best. Rewards may have any scale."""

    noise: float | None = setting(
        None, "The standard deviation of a reward. None estimates it.", above=0, at_most=LARGEST
    )

    def rule(self) -> BanditRule:
        return rules.GaussianThompsonRule(self.noise or 0.0)


class _Preferring(BanditAlgorithm):
    step_size: float = setting(0.1, "How far a surprise moves a preference.", above=0, at_most=1e9)

    def _own_start(self, features: int, others: Sequence[Floats]) -> Sequence[float]:
        # Preferences drift apart without limit, so a newcomer at 0 might never be tried.
        return [max((row[rules.PREFERENCE] for row in others), default=0.0)]


class ReinforcementComparison(_Preferring, name="reinforcement-comparison"):
    """Prefer an arm more when it pays above a running reference reward, and less when below."""

    reference_step_size: float = setting(
        0.1, "How far the reference moves toward each reward.", above=0, at_most=1
    )

    def rule(self) -> BanditRule:
        return rules.ComparisonBanditRule(self.step_size, self.reference_step_size)


class GradientBandit(_Preferring, name="gradient-bandit"):
    """Climb the gradient of the expected reward, with the mean reward so far as the baseline."""

    def rule(self) -> BanditRule:
        return rules.GradientBanditRule(self.step_size)


class _Linear(BanditAlgorithm):
    scale: float = setting(1.0, "About a reward's standard deviation.", at_least=0, at_most=LARGEST)
    penalty: float = setting(1.0, "The ridge penalty on weights.", at_least=1e-12)
    intercept: bool = setting(True, "Whether each arm also learns a constant.")

    contextual: ClassVar = True

    def _own_start(self, features: int, others: Sequence[Floats]) -> Floats:
        return blank_triangle(features, self.penalty)


class LinUCB(_Linear, name="linucb"):
    """Fit each arm's reward as a linear function of the context, and play the highest bound."""

    def rule(self) -> BanditRule:
        return rules.LinUCBRule(self.scale, float(self.intercept))


class LinearThompson(_Linear, _NormalSampling, name="linear-thompson"):
    """Fit as LinUCB does, and play each arm with the chance that its prediction is the best."""

    def rule(self) -> BanditRule:
        return rules.LinearThompsonRule(self.scale, float(self.intercept))


ALGORITHMS: tuple[type[BanditAlgorithm], ...] = (
    EpsilonGreedyBandit,
    OptimisticBandit,
    SoftmaxBandit,
    UCB1,
    DiscountedUCB,
    Thompson,
    GaussianThompson,
    ReinforcementComparison,
    GradientBandit,
    LinUCB,
    LinearThompson,
)


def bandit_algorithm(algorithm: object) -> BanditAlgorithm:
    """Return the config meant by a config or by its name on the command line."""
    return configured(algorithm, ALGORITHMS)
