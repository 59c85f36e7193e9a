"""The distribution of an episode's return, and its quantile and CVaR at the bad end."""

import math
from typing import NamedTuple, Self

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.learning.settings import checked_number
from bellmark.core.results.resampling import in_model

_SMALLEST_TAIL = 1e-9
_ROUNDING = 1e-11  # A cumulative probability this near to p, relatively, has reached it.
_FEW_IN_TAIL = 10  # Fewer episodes than this say too little about the mean of a tail.


class TailValue(float):
    """A quantile or a CVaR: a float that also says whether it is exact or simulated.

    Attributes:
        interval: A 95% confidence interval or, if it is exact, the value twice.
        episodes: The number that were simulated, or None if it is exact.
        origin: Describes the log that the model was estimated from, if any.
    """

    interval: tuple[float, float]
    episodes: int | None
    origin: str

    def __new__(
        cls,
        value: float,
        interval: tuple[float, float] | None = None,
        episodes: int | None = None,
        origin: str = "",
    ) -> Self:
        self = super().__new__(cls, value)
        self.interval = interval or (float(value), float(value))
        self.episodes, self.origin = episodes, origin
        return self

    @property
    def exact(self) -> bool:
        return self.episodes is None

    def __repr__(self) -> str:
        if self.exact:
            return f"{self:.10g} (exact{in_model(self.origin)})"
        low, high = self.interval
        return (
            f"{self:.6g} (simulated{in_model(self.origin)}: 95% interval {low:.6g} to {high:.6g}, "
            f"{self.episodes:,} episodes)"
        )


def checked_tail(p: object) -> float:
    return checked_number(
        "p, the probability of the bad tail,", p, at_least=_SMALLEST_TAIL, at_most=1
    )


class Returns(NamedTuple):
    """A discrete distribution: an exact one, or that of equally likely simulated episodes."""

    gains: Floats  # in rising order, with costs negated, so that the bad end comes first
    probability: Floats
    sign: float  # turns a gain into the user's reward or cost
    episodes: int | None = None
    origin: str = ""

    @classmethod
    def of_sample(cls, returns: Floats, sign: float, origin: str = "") -> "Returns":
        count = len(returns)
        return cls(np.sort(sign * returns), np.full(count, 1 / count), sign, count, origin)

    def quantile(self, p: float) -> TailValue:
        value = self.gains[self._last_in_tail(p)]
        return self._result(value, self._quantile_interval(p) if self.episodes else None)

    def cvar(self, p: float) -> TailValue:
        last = self._last_in_tail(p)
        if self.gains[0] == -math.inf:
            return self._result(-math.inf, None)
        if self.gains[last] == math.inf:
            return self._result(math.inf, (-math.inf, math.inf) if self.episodes else None)
        shortfalls = np.maximum(self.gains[last] - self.gains, 0.0) / p
        value = self.gains[last] - self.probability @ shortfalls
        if self.episodes is None:
            return self._result(value, None)
        if last + 1 < _FEW_IN_TAIL:
            return self._result(value, (-math.inf, self._quantile_interval(p)[1]))
        below, above = _margins(shortfalls, last)
        return self._result(value, (value - below, value + above))

    def _last_in_tail(self, p: float) -> int:
        reached = p * (1 - _ROUNDING)
        if self.episodes:
            return math.ceil(reached * self.episodes) - 1
        last = len(self.gains) - 1
        return last if p == 1 else min(int(self.probability.cumsum().searchsorted(reached)), last)

    def _quantile_interval(self, p: float) -> tuple[float, float]:
        """Return two order statistics that enclose the quantile, whatever the distribution."""
        from scipy.special import bdtr

        count = len(self.gains)
        low, high = bdtr(np.arange(count + 1), count, p).searchsorted([0.025, 0.975])
        padded = np.concatenate([[-np.inf], self.gains, [np.inf]])
        return padded[low], padded[high + 1]

    def _result(self, gain: float, interval: tuple[float, float] | None) -> TailValue:
        low, high = sorted(float(self.sign * end) + 0.0 for end in interval or (gain, gain))
        return TailValue(self.sign * gain + 0.0, (low, high), self.episodes, self.origin)


def _margins(shortfalls: Floats, freedom: int) -> tuple[float, float]:
    """Return how far a 95% interval for a CVaR reaches below and above the estimate.

    Shortfalls are skewed, so Student's t alone misses on the bad side. That side gets the
    Cornish-Fisher correction, doubled because a sample understates its own skewness.
    """
    from scipy.special import stdtrit

    if not (deviation := float(shortfalls.std(ddof=1))):
        return 0.0, 0.0
    t, root = float(stdtrit(freedom, 0.975)), math.sqrt(len(shortfalls))
    skewness = float((((shortfalls - shortfalls.mean()) / deviation) ** 3).mean())
    correction = skewness * (2 * t**2 + 1) / (3 * root)
    error = deviation / root
    return (t + max(correction, 0)) * error, (t - min(correction, 0)) * error
