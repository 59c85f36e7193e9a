"""Off-policy estimators: inverse propensity scoring, its self-normalised form, doubly robust."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from bellmark.bandits.live.bandit import Bandit
from bellmark.bandits.offline.confidence_bounds import lower_bound, upper_bound
from bellmark.bandits.offline.logs import BanditLog, read_log
from bellmark.bandits.offline.reward_model import cross_fit
from bellmark.bandits.offline.targets import target_probabilities
from bellmark.bandits.requests.policy import FeaturePolicy
from bellmark.core.arrays import Floats
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.settings import checked_number
from bellmark.core.results.run import Run
from bellmark.io.reading.table import Source

if TYPE_CHECKING:
    import polars as pl

_ESTIMATORS = ("inverse_propensity", "self_normalised", "doubly_robust")
_FALLBACK_SHARE = 0.1  # of alpha, spent on the interval that needs no bound on the weights
_SUPPORT_ALPHA = 0.001  # the significance level of the test that the log has full support


class Estimate(NamedTuple):
    """A policy's estimated mean reward per decision, and its confidence interval."""

    mean: float
    interval: tuple[float, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class LogEvaluation:
    """Three estimates of a policy's value. `mean` and `interval` are the doubly robust ones.

    Attributes:
        inverse_propensity: The mean of importance weight × reward (IPS).
        self_normalised: The weighted mean of the rewards (SNIPS).
        doubly_robust: A model's prediction, corrected by its weighted errors.
        confidence: The level of the intervals.
        rows: The number of decisions that were used.
        effective_sample_size: The number of on-policy rows that would be as precise.
        supported: False where the policy often plays arms with no logging probability.
        notes: The file's sheet, or its encoding if that is not UTF-8.
    """

    inverse_propensity: Estimate
    self_normalised: Estimate
    doubly_robust: Estimate
    confidence: float
    rows: int
    effective_sample_size: float
    supported: bool
    notes: Mapping[str, str]

    @property
    def mean(self) -> float:
        """The estimated mean reward per decision."""
        return self.doubly_robust.mean

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval for `mean`."""
        return self.doubly_robust.interval

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each of the three estimates, with its interval."""
        import polars as pl

        estimates = {name: getattr(self, name) for name in _ESTIMATORS}
        rows = [(name, mean, *interval) for name, (mean, interval) in estimates.items()]
        return pl.DataFrame(rows, ["estimator", "mean", "low", "high"], orient="row")

    def __repr__(self) -> str:
        low, high = self.interval
        caveat = "" if self.supported else "the log never tries some of what the policy plays; "
        return (
            f"<LogEvaluation: {caveat}{self.mean:.4g}, {100 * self.confidence:g}% interval "
            f"{low:.4g} to {high:.4g}, {self.rows:,} rows "
            f"worth {self.effective_sample_size:,.0f}"
            f"{''.join(f', {name} {used}' for name, used in self.notes.items())}>"
        )


def evaluate_logs(
    logs: Source,
    policy: Any,
    *,
    context: str | Sequence[str] | None = None,
    arms: Any = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    confidence: float = 0.95,
    reward_range: tuple[float, float] | None = None,
) -> LogEvaluation:
    """Estimate a bandit policy's mean reward from decisions that another policy made.

    `logs` is a `Bandit`, or a file or DataFrame with the columns arm, reward and probability;
    `columns` gives your own headings for those. `policy` is an arm, `{arm: probability}`, a
    function from a context to either, or a `Bandit`. A context is the value of the column that
    `context` names, or a tuple if it lists several; a `Bandit`'s log has its own contexts.
    `arms` lists the arms on offer, maps each to its features, or is a table of those. In a log of
    rankings, the policy may give a list with a choice for each position.
    `reward_range` is the lowest and highest possible reward, by default the range in the log.
    `sheet` and `encoding` are as for `from_table`.
    """
    alpha = (1 - checked_number("confidence", confidence, at_least=0.5, at_most=0.999999)) / 2
    policy = policy.policy if isinstance(policy, Run) else policy
    known = policy.context_names if isinstance(policy, Bandit | FeaturePolicy) else None
    log = read_log(logs, context, arms, columns, sheet, encoding, usual_context=known or ())
    low, high = _reward_range(log.reward, reward_range)
    log, probabilities = target_probabilities(policy, log)
    sample = _WeightedLog(log, probabilities, low, high, alpha)
    weights = sample.weights
    normalised = np.full(len(weights), weights @ log.reward / weights.sum())
    nothing = np.zeros(len(weights))
    return LogEvaluation(
        inverse_propensity=sample.estimate(nothing, nothing),
        self_normalised=sample.estimate(normalised, normalised),
        doubly_robust=sample.estimate(*cross_fit(log, probabilities, low, high)),
        confidence=confidence,
        rows=len(weights),
        effective_sample_size=float(weights.sum() ** 2 / (weights @ weights)),
        supported=sample.has_support and sample.unlogged < alpha,
        notes=log.table.notes,
    )


class _WeightedLog:
    """A log with its importance weights: the target probability over the logging probability."""

    def __init__(
        self, log: BanditLog, probabilities: csc_array, low: float, high: float, alpha: float
    ) -> None:
        self._reward, self._low, self._high = log.reward, low, high
        row = log.context if probabilities.shape[0] > 1 else np.zeros_like(log.context)
        self.weights: Floats = np.ravel(probabilities[row, log.arm]) / log.probability
        if not self.weights.any():
            raise BellmarkError(
                "In no row of the log would the policy have played the logged arm, so the log "
                "says nothing about it. Log more decisions, with a policy that explores."
            )
        # The largest weight that a row could have had, though perhaps none did.
        rarest = np.ones(len(log.arms))
        np.minimum.at(rarest, log.arm, log.probability)
        self._max_weight = float((probabilities.max(axis=0).toarray() / rarest).max())
        self.unlogged = max(0.0, 1 - float(np.ravel(probabilities.sum(axis=1))[row].mean()))
        # Weights average 1, minus the mass on arms that the logging policy could not play.
        most = upper_bound(self.weights, self._max_weight, _SUPPORT_ALPHA)
        self.has_support = most + self.unlogged > 1 - 1e-6
        fallback_alpha = alpha * _FALLBACK_SHARE if self.has_support else alpha
        self._alpha = alpha - fallback_alpha
        # Neither end of this interval depends on any limit to the weights.
        self._fallback = (
            low + lower_bound(self.weights * (log.reward - low), 0.0, fallback_alpha),
            high - lower_bound(self.weights * (high - log.reward), 0.0, fallback_alpha),
        )

    def estimate(self, played: Floats, expected: Floats) -> Estimate:
        """Return the doubly robust estimate for a reward model.

        `played` predicts the logged arm's reward, and `expected` the policy's. The three
        estimators differ only in these predictions.
        """
        terms = expected + self.weights * (self._reward - played)
        mean, (low, high) = float(terms.mean()), self._fallback
        if self.has_support:
            least = expected.min() + self._max_weight * min(self._low - played.max(), 0)
            most = expected.max() + self._max_weight * max(self._high - played.min(), 0)
            less = self.unlogged * max(expected.max() - self._low, 0)
            more = self.unlogged * max(self._high - expected.min(), 0)
            low = max(low, lower_bound(terms, least, self._alpha) - less)
            high = min(high, upper_bound(terms, most, self._alpha) + more)
        ends = np.clip([min(low, high, mean), max(low, high, mean)], self._low, self._high)
        return Estimate(mean, (float(ends[0]), float(ends[1])))


def _reward_range(rewards: Floats, given: Any) -> tuple[float, float]:
    least, most = float(rewards.min()), float(rewards.max())
    if given is None:
        # A log in which nothing has been clicked yet must still allow for a click.
        return (least, most) if least < most else (min(least, 0.0), max(most, 0.0) if most else 1.0)
    if np.shape(given) != (2,):
        raise BellmarkError(f"reward_range is {given!r}. Give two numbers, such as (0, 1).")
    return (
        checked_number("The low end of reward_range", given[0], at_most=least),
        checked_number("The high end of reward_range", given[1], at_least=most),
    )
