"""A bandit's state, the update rule protocol, and the steps that simulation and live use share."""

from typing import NamedTuple, Protocol

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.seeds import Stream, uniform
from bellmark.jit.decorators import inlined, lean
from bellmark.jit.records import compiled_for

# The first columns of each arm's row and of `overall`. An update rule's own start at CUSTOM.
PULLS, MEAN, CUSTOM = 0, 1, 2
LOWEST, HIGHEST, REFERENCE = 2, 3, 4  # in `overall`: the reward range and a reference reward
SQUARED_ERRORS, ERROR_SIZE = 5, 6  # in `overall`, only if a setting is "auto"
LARGEST = 1e100  # Squares of rewards and contexts, and their sums, must stay finite.
AUTOMATIC = -1.0  # How an update rule holds a setting that is "auto".


class BanditState(NamedTuple):
    """What has been learnt, the RNG, and the working arrays for one decision."""

    arms: Floats  # [arms, columns]
    overall: Floats  # [5 or 7]: statistics of the rewards of all arms together
    rng: Stream
    context: Floats  # [features]
    scores: Floats  # [arms]: each arm's estimate in this context
    margins: Floats  # [arms]: a UCB bonus or a posterior's standard deviation, or else 0
    probabilities: Floats  # [arms]
    scratch: Floats  # [features + 2]

    @classmethod
    def of(cls, arms: Floats, overall: Floats, rng: Stream, features: int) -> "BanditState":
        # The padding avoids false sharing of cache lines between threads.
        scores, margins, probabilities, context, scratch = (
            np.zeros(size + 32)[16 : 16 + size]
            for size in [*[len(arms)] * 3, features, features + 2]
        )
        return cls(arms, overall, rng, context, scores, margins, probabilities, scratch)

    def among(self, arms: Integers) -> "BanditState":
        """Return a state for choosing among copies of these rows, in the same context."""
        return self.with_rows(self.arms[arms])

    def with_rows(self, rows: Floats) -> "BanditState":
        scores, margins, probabilities = np.zeros((3, len(rows)))
        return self._replace(arms=rows, scores=scores, margins=margins, probabilities=probabilities)


class BanditRule(Protocol):
    """An update rule: a `NamedTuple` of settings, with methods in Numba's subset of Python."""

    def score_arms(self, state: BanditState) -> None:
        """Set `state.probabilities`, which the arm is drawn from, and `scores` and `margins`."""

    def update_arm(self, state: BanditState, arm: int, reward: float) -> None:
        """Learn from a reward. The PULLS and MEAN columns and `overall` do not include it yet."""


@inlined
def choose_arm(rule: BanditRule, state: BanditState) -> int:
    rule.score_arms(state)
    return draw_arm(state.probabilities, uniform(state.rng))


@inlined
def reward_arm(rule: BanditRule, state: BanditState, arm: int, reward: float) -> None:
    rule.update_arm(state, arm, reward)
    _count(state.arms[arm], state.overall, reward)


@compiled_for(BanditRule)
def choose_once(rule: BanditRule, state: BanditState) -> int:
    """`choose_arm`, for a call from Python."""
    return choose_arm(rule, state)


@compiled_for(BanditRule)
def reward_once(rule: BanditRule, state: BanditState, arm: int, reward: float) -> None:
    reward_arm(rule, state, arm, reward)


@lean
def count_once(row: Floats, overall: Floats, reward: float) -> None:
    """Count a reward that no update rule sees."""
    _count(row, overall, reward)


@lean
def draw_once(probabilities: Floats, rng: Stream) -> int:
    return draw_arm(probabilities, uniform(rng))


@inlined
def draw_arm(probabilities: Floats, draw: float) -> int:
    """Return the arm that a draw from [0, 1) selects: never one of probability 0."""
    chosen = 0
    for arm in range(len(probabilities)):
        if probabilities[arm] > 0:
            chosen = arm
            draw -= probabilities[arm]
            if draw < 0:
                break
    return chosen


@inlined
def _count(row: Floats, overall: Floats, reward: float) -> None:
    _count_reward(row, reward)
    _count_reward(overall, reward)
    overall[LOWEST] = min(overall[LOWEST], reward)
    overall[HIGHEST] = max(overall[HIGHEST], reward)


@inlined
def _count_reward(row: Floats, reward: float) -> None:
    row[PULLS] += 1
    row[MEAN] += (reward - row[MEAN]) / row[PULLS]
