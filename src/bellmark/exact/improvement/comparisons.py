"""Testing, in each state, whether the log shows that one action is better than another.

An action's logged returns are its rewards plus the values of the next states. The test is on the
difference of two mean returns. It supposes that the better action may yet have an outcome as far
below its mean as any in the whole log, and the worse action one as far above. For outcomes of two
kinds this is close to the Clopper-Pearson bound, and on long logs it tends to the z-test.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import erf

from bellmark.core.arrays import Bools, Floats, Integers, owners
from bellmark.core.mdp import MDP
from bellmark.exact.evaluation.bootstrap import Cells
from bellmark.exact.evaluation.resampling import OPTIMISM_PER_REGRET


class Returns(NamedTuple):
    """What the log shows of each pair's return."""

    mean: Floats  # [pairs]
    variance: Floats  # [pairs]: of the mean
    below: float  # the furthest that any logged return is below its pair's mean
    above: float

    @classmethod
    def of(cls, cells: Cells, next_values: Floats) -> "Returns":
        later, count = next_values[cells.next_state], cells.by_pair(cells.observed)
        mean = cells.by_pair(cells.observed * (cells.reward + later)) / count
        shift = later - mean[cells.pair]
        squares = cells.by_pair(cells.squares + cells.observed * (cells.reward + shift) ** 2)
        below, above = -(cells.lowest + shift).min(), (cells.highest + shift).max()
        return cls(mean, squares / (count * np.maximum(count - 1, 1)), below, above)


class Moves(NamedTuple):
    """The changes that one round of tests supports."""

    target: Integers  # [pairs]: the pair that takes each pair's place, which is itself if none does
    optimism: Floats  # [pairs]: how much of the estimated gain is expected to be luck
    # [pairs]: Stein's estimate of that luck, for the tests that failed. Where many tests are close
    # to the threshold, those that fail show how many of the others passed by chance.
    near_misses: Floats


class Comparisons:
    def __init__(self, mdp: MDP, is_fixed: Bools, tolerance: float) -> None:
        """No action changes in the states that are fixed, or for a gain within the tolerance."""
        self.owner = owners(mdp.first_pair)
        self._counts, self._tolerance = mdp.notes["counts"], tolerance
        self._is_open = ~is_fixed[self.owner]
        self._sizes = np.diff(mdp.first_pair)[~mdp.is_terminal]
        self._firsts = mdp.first_pair[:-1][~mdp.is_terminal]

    def count(self, weights: Floats) -> int:
        """Return how many ways there are to replace one of a policy's actions by another."""
        rivals = np.repeat(self._sizes - 1, self._sizes)
        return max(int(rivals[(weights > 0) & self._is_open].sum()), 1)

    def test(
        self, weights: Floats, returns: Returns, level: float, resampled: Callable[[], Floats]
    ) -> Moves:
        """Test each of a policy's pairs against the best supported pair of its state.

        Args:
            weights: Each pair's probability under the policy.
            returns: Under that policy.
            level: The significance level of one test.
            resampled: Gives the mean returns as [resamples, pairs], which also vary with the values
                of the next states. It is called only if some change is supported without that.
        """
        pairs, share = np.arange(len(weights)), 1 / (self._counts + 1)
        penalty = _margin(returns.variance, returns.below * share, level)
        best = self._best(returns.mean - penalty)
        gain = returns.mean[best] - returns.mean
        unseen = np.hypot(
            np.maximum(returns.below, gain) * share[best], np.maximum(returns.above, gain) * share
        )
        variance = returns.variance[best] + returns.variance
        margin = _margin(variance, unseen, level)
        is_tested = (weights > 0) & self._is_open & (gain > self._tolerance)
        is_moved = is_tested & (gain > margin)
        optimism = np.zeros(len(weights))
        if is_moved.any():
            draws = resampled()
            variance = np.maximum(variance, (draws[:, best] - draws).var(axis=0, ddof=1))
            margin = _margin(variance, unseen, level)
            is_moved &= gain > margin
            luck = _threshold_bias((gain - margin)[is_moved], np.sqrt(variance[is_moved]))
            scores = draws - draws.mean(axis=0) + returns.mean - penalty
            regret = (self._highest(scores) - scores[:, best]).mean(axis=0)
            luck += OPTIMISM_PER_REGRET * regret[is_moved]
            optimism[is_moved] = np.minimum(luck, margin[is_moved])
        scaled = (gain - margin) / np.maximum(np.sqrt(variance), self._tolerance)
        near_misses = np.sqrt(variance / math.pi) * np.exp(-(scaled**2) / 2)
        return Moves(
            np.where(is_moved, best, pairs), optimism, near_misses * (is_tested & ~is_moved)
        )

    def _highest(self, scores: Floats) -> Floats:
        return np.repeat(np.maximum.reduceat(scores, self._firsts, axis=-1), self._sizes, axis=-1)

    def _best(self, scores: Floats) -> Integers:
        """Return for each pair the first pair of its state that has the highest score."""
        tops = np.flatnonzero(scores == self._highest(scores))
        return np.repeat(tops[np.searchsorted(tops, self._firsts)], self._sizes)


def _margin(variance: Floats, unseen: Floats, level: float) -> Floats:
    """Return how far a mean may be overstated, if one more extreme row moves it by `unseen`."""
    half = -math.log(level) * unseen / 2
    margin: Floats = half + np.sqrt(NormalDist().inv_cdf(level) ** 2 * variance + half**2)
    return margin


def _threshold_bias(excess: Floats, deviation: Floats) -> Floats:
    """Approximate the bias of a normal estimate that is kept because it exceeds a threshold.

    This is the correction that conditional maximum likelihood makes: negligible from three
    standard deviations above the threshold. It is infinite at the threshold, so it is capped.
    """
    with np.errstate(divide="ignore", over="ignore"):
        scaled = excess / (deviation * math.sqrt(2))
        bias: Floats = math.sqrt(2 / math.pi) * np.exp(-(scaled**2)) / erf(scaled)
    return deviation * np.minimum(bias, 2.0)
