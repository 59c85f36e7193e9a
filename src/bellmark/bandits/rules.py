"""The rule of each bandit algorithm. `algorithms` holds their settings and describes them."""

import math
from typing import NamedTuple

from bellmark.bandits.draws import gamma, normal
from bellmark.bandits.memory import HIGHEST, LOWEST, MEAN, OWN, PULLS, REFERENCE, Memory
from bellmark.bandits.ridge import add_observation, predict_all
from bellmark.core.arrays import Floats
from bellmark.core.jit import inlined

# What each rule keeps in the first of its own columns, or the first two.
ESTIMATE = PREFERENCE = SQUARES = SUCCESSES = OWN
DISCOUNTED_PULLS = FAILURES = OWN + 1


class GreedyBanditRule(NamedTuple):
    exploration_rate: float
    step_size: float  # 0 for a plain average

    def weigh(self, memory: Memory) -> None:
        _score_by(memory, ESTIMATE)
        _favour_best(memory.scores, memory.chances, self.exploration_rate)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        _move_estimate(memory.arms[arm], reward, self.step_size)


class SoftmaxBanditRule(NamedTuple):
    temperature: float
    step_size: float

    def weigh(self, memory: Memory) -> None:
        # Any fixed guess for an untried arm would, on some scale of rewards, shut it out for good.
        untried = memory.overall[HIGHEST] if memory.overall[PULLS] else 0.0
        for arm, row in enumerate(memory.arms):
            memory.scores[arm] = row[ESTIMATE] if row[PULLS] else untried
        _soften(memory, self.temperature)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        row = memory.arms[arm]
        _move_estimate(row, reward, self.step_size if row[PULLS] else 1.0)


class UCB1Rule(NamedTuple):
    scale: float

    def weigh(self, memory: Memory) -> None:
        _favour_highest_bound(memory, MEAN, PULLS, self.scale)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        pass


class DiscountedUCBRule(NamedTuple):
    factor: float
    scale: float

    def weigh(self, memory: Memory) -> None:
        _favour_highest_bound(memory, ESTIMATE, DISCOUNTED_PULLS, self.scale)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        for row in memory.arms:
            row[DISCOUNTED_PULLS] *= self.factor
        row = memory.arms[arm]
        row[DISCOUNTED_PULLS] += 1
        _move_estimate(row, reward, 1 / row[DISCOUNTED_PULLS])


class BetaThompsonRule(NamedTuple):
    prior_successes: float
    prior_failures: float

    def weigh(self, memory: Memory) -> None:
        for arm, row in enumerate(memory.arms):
            won, lost = row[SUCCESSES] + self.prior_successes, row[FAILURES] + self.prior_failures
            mean = memory.scores[arm] = won / (won + lost)
            memory.margins[arm] = math.sqrt(mean * (1 - mean) / (won + lost + 1))
            # The odds rank the arms as the rates would, and do not round to 1.
            memory.chances[arm] = gamma(memory.stream, won) / gamma(memory.stream, lost)
        _favour_best(memory.chances, memory.chances, 0.0)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        memory.arms[arm, SUCCESSES] += reward
        memory.arms[arm, FAILURES] += 1 - reward


class GaussianThompsonRule(NamedTuple):
    noise: float  # 0 where it is to be estimated

    def weigh(self, memory: Memory) -> None:
        span = memory.overall[HIGHEST] - memory.overall[LOWEST]
        span = span if span > 0 else abs(memory.overall[MEAN]) or 1.0
        for arm, row in enumerate(memory.arms):
            if not row[PULLS]:
                score, margin = memory.overall[MEAN], max(span, self.noise)
            elif self.noise:
                score, margin = row[MEAN], self.noise / math.sqrt(row[PULLS])
            else:
                # One imagined deviation as wide as all rewards, so a run of equal ones is no proof.
                score, margin = row[MEAN], math.hypot(math.sqrt(row[SQUARES]), span) / row[PULLS]
            memory.scores[arm], memory.margins[arm] = score, margin
        _favour_best_sample(memory)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        row = memory.arms[arm]
        row[SQUARES] += (reward - row[MEAN]) ** 2 * row[PULLS] / (row[PULLS] + 1)


class ComparisonBanditRule(NamedTuple):
    step_size: float
    reference_step_size: float

    def weigh(self, memory: Memory) -> None:
        _score_by(memory, PREFERENCE)
        _soften(memory, 1.0)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        reference = memory.overall[REFERENCE] if memory.overall[PULLS] else reward
        memory.arms[arm, PREFERENCE] += self.step_size * (reward - reference)
        memory.overall[REFERENCE] = reference + self.reference_step_size * (reward - reference)


class GradientBanditRule(NamedTuple):
    step_size: float

    def weigh(self, memory: Memory) -> None:
        _score_by(memory, PREFERENCE)
        _soften(memory, 1.0)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        if memory.overall[PULLS]:  # The first reward is its own baseline.
            self.weigh(memory)
            push = self.step_size * (reward - memory.overall[MEAN])
            for other, row in enumerate(memory.arms):
                row[PREFERENCE] += push * ((other == arm) - memory.chances[other])


class LinUCBRule(NamedTuple):
    scale: float
    intercept: float  # the constant feature: 1, or 0 for none

    def weigh(self, memory: Memory) -> None:
        predict_all(memory, self.intercept, self.scale)
        _favour_best_bound(memory)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        add_observation(memory, arm, self.intercept, reward)


class LinearThompsonRule(NamedTuple):
    scale: float
    intercept: float

    def weigh(self, memory: Memory) -> None:
        # Sampled weights matter only through their prediction, which is one normal draw.
        predict_all(memory, self.intercept, self.scale)
        _favour_best_sample(memory)

    def absorb(self, memory: Memory, arm: int, reward: float) -> None:
        add_observation(memory, arm, self.intercept, reward)


@inlined
def _score_by(memory: Memory, column: int) -> None:
    for arm in range(len(memory.scores)):
        memory.scores[arm] = memory.arms[arm, column]


@inlined
def _move_estimate(row: Floats, reward: float, step_size: float) -> None:
    rate = step_size or 1 / (row[PULLS] + 1)
    row[ESTIMATE] = reward if rate == 1 else row[ESTIMATE] + rate * (reward - row[ESTIMATE])


@inlined
def _highest(values: Floats) -> float:
    best = -math.inf
    for arm in range(len(values)):
        best = max(best, values[arm])
    return best


@inlined
def _favour_best(values: Floats, chances: Floats, exploration_rate: float) -> None:
    """Share `exploration_rate` among all arms, and the rest among those tied for the best value."""
    best, ties = _highest(values), 0
    for arm in range(len(values)):
        ties += values[arm] == best
    exploring, exploiting = exploration_rate / len(values), (1 - exploration_rate) / ties
    for arm in range(len(values)):
        chances[arm] = exploring + (exploiting if values[arm] == best else 0.0)


@inlined
def _soften(memory: Memory, temperature: float) -> None:
    best, total = _highest(memory.scores), 0.0
    for arm, score in enumerate(memory.scores):
        memory.chances[arm] = math.exp((score - best) / temperature)
        total += memory.chances[arm]
    for arm in range(len(memory.chances)):
        memory.chances[arm] /= total


@inlined
def _favour_highest_bound(memory: Memory, mean: int, pulls: int, scale: float) -> None:
    """Apply UCB1's bound to the columns that hold each arm's mean and pulls."""
    total = 0.0
    for row in memory.arms:
        total += row[pulls]
    doubt = 2 * math.log(max(total, 1.0))
    for arm, row in enumerate(memory.arms):
        memory.scores[arm] = row[mean]
        memory.margins[arm] = scale * math.sqrt(doubt / row[pulls]) if row[pulls] else math.inf
    _favour_best_bound(memory)


@inlined
def _favour_best_bound(memory: Memory) -> None:
    for arm in range(len(memory.chances)):
        memory.chances[arm] = memory.scores[arm] + memory.margins[arm]
    _favour_best(memory.chances, memory.chances, 0.0)


@inlined
def _favour_best_sample(memory: Memory) -> None:
    for arm in range(len(memory.chances)):
        memory.chances[arm] = memory.scores[arm] + memory.margins[arm] * normal(memory.stream)
    _favour_best(memory.chances, memory.chances, 0.0)
