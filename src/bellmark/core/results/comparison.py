"""The result of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.learning.registry import Algorithm
from bellmark.core.objective import Objective
from bellmark.core.results.resampling import in_model, led_by_origin
from bellmark.core.system.forks import fork_safe

if TYPE_CHECKING:
    import polars as pl

CONFIDENCE = 0.95
_RESAMPLES = 1_000
_HEADLINES = ("regret", "regret_bound", "error", "score", "mean_return", "mean_reward")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """The learning curves of several algorithms on one problem, over the same number of seeds.

    Attributes:
        steps: The step of each evaluation point.
        results: By algorithm and then by metric, an array of [seeds, evaluation points]. A missing
            value is NaN.
        algorithms: The configs, by the same labels.
        seeds: The seeds of each algorithm's runs.
        grid: The settings that were varied. Each has a column in the DataFrames.
        discounts: By label, the discount to learn with, if it was varied.
        problem: The problem's name.
        objective: The objective for which all runs are scored.
        origin: Describes the log that the model was estimated from, if any.
    """

    steps: Integers
    results: Mapping[str, Mapping[str, Floats]]
    algorithms: Mapping[str, Algorithm] = field(default_factory=dict)
    seeds: tuple[int, ...] = ()
    grid: tuple[str, ...] = ()
    discounts: Mapping[str, float] = field(default_factory=dict)
    problem: str = ""
    objective: Objective | None = None
    origin: str = ""
    widened: bool = True  # Whether the intervals are widened for a small number of seeds.

    @property
    def measures(self) -> list[str]:
        return list(next(iter(self.results.values())))

    @property
    def headline(self) -> str:
        """The name of the main metric: the one that best shows how well an algorithm did."""
        return headline(next(iter(self.results.values())))

    @property
    def seed_count(self) -> int:
        return len(next(iter(self.results.values()))[self.headline])

    @property
    def scoring(self) -> str:
        """Say how runs that learnt with different discounts are compared, if any did."""
        if not self.discounts:
            return ""
        text = "Each run learnt with its own discount. Rewards and returns are not discounted"
        is_exact = {"regret", "regret_bound"}.intersection(self.measures)
        return text + (f", and regret is for one objective: {self.objective}." if is_exact else ".")

    @cached_property
    def curves(self) -> "pl.DataFrame":
        """A row per algorithm and evaluation point: each metric's mean and its 95% interval."""
        return self._frame(slice(None))

    def to_frame(self) -> "pl.DataFrame":
        """Return the rows of `curves` for the last evaluation point: one for each algorithm."""
        return self._frame(slice(-1, None))

    def curve_of(self, label: str) -> "pl.DataFrame":
        """Return one algorithm's rows of `curves`."""
        return self.curves.slice(list(self.results).index(label) * len(self.steps), len(self.steps))

    @fork_safe
    def _frame(self, shown: slice) -> "pl.DataFrame":
        import polars as pl

        steps, weights, frames = self.steps[shown], _resampled_counts(self.seed_count), []
        for algorithm, measures in self.results.items():
            columns = {"algorithm": np.full(len(steps), algorithm), "step": steps}
            for name, results in measures.items():
                names = name, f"{name}_low", f"{name}_high"
                statistics = _mean_and_interval(results[:, shown].T, weights, self.widened)
                columns |= zip(names, statistics, strict=True)
            frames.append(pl.DataFrame(columns, nan_to_null=True))
        varied = [
            self._setting(name).gather(np.repeat(range(len(frames)), len(steps)))
            for name in self.grid
        ]
        frame = pl.concat(frames).select("algorithm", *varied, pl.exclude("algorithm"))
        return led_by_origin(frame, self.origin)

    def _setting(self, name: str) -> "pl.Series":
        """Return each algorithm's value of a setting: as text, unless all are numbers or flags."""
        import polars as pl

        if name == "discount" and self.discounts:
            return pl.Series(name, [self.discounts[label] for label in self.algorithms])
        values = [getattr(config, name, None) for config in self.algorithms.values()]
        if not all(isinstance(value, int | float | None) for value in values):
            values = [None if value is None else str(value) for value in values]
        return pl.Series(name, values, strict=False)

    def __repr__(self) -> str:
        return (
            f"<Comparison{in_model(self.origin)}: {', '.join(self.results)}; "
            f"{self.seed_count:,} seeds, {self.steps[-1]:,} steps>"
        )


def headline(measures: Mapping[str, Floats]) -> str:
    """Return the name of the main metric, among those that have any value."""
    return next(
        name for name in _HEADLINES if name in measures and not np.isnan(measures[name]).all()
    )


def _resampled_counts(seeds: int) -> Floats:
    """Return how often each seed is drawn in each resample, [seeds, 1 + resamples].

    The first column takes each seed once.
    """
    rng, counts = np.random.default_rng(0), np.ones((1 + _RESAMPLES, seeds))
    for row in counts[1:]:
        row[:] = np.bincount(rng.integers(seeds, size=seeds), minlength=seeds)
    return counts.T


def _mean_and_interval(
    results: Floats, weights: Floats, widened: bool
) -> tuple[Floats, Floats, Floats]:
    """Return the mean of each row, and its bootstrap interval, widened where seeds are few."""
    finite, infinite = np.isfinite(results), results == np.inf
    counted = len(weights) if finite.all() else finite @ weights
    with np.errstate(invalid="ignore"):
        means = np.where(finite, results, 0.0) @ weights / counted
    if infinite.any():  # Without a discount, a policy that never ends has infinite regret.
        means[infinite @ weights > 0] = np.inf
    ordered = np.sort(means[:, 1:])  # Resamples with no value come last.
    last = np.count_nonzero(~np.isnan(ordered), axis=1) - 1
    tail, rows = (last * (1 - CONFIDENCE) / 2).astype(int), np.arange(len(results))
    low, high = ordered[rows, tail], ordered[rows, last - tail]
    mean, factor = means[:, 0], _widening_factor(np.count_nonzero(~np.isnan(results), axis=1))
    factor = factor if widened else np.sign(factor)
    with np.errstate(invalid="ignore"):
        low, high = (
            np.where(np.isinf(mean) & (factor > 0), end, mean + factor * (end - mean))
            for end in (low, high)
        )
    return mean, low, high


def _widening_factor(seeds: Integers) -> Floats:
    """Return how much wider Student's interval is than a bootstrap's. For one seed it is NaN."""
    from scipy.special import ndtri, stdtrit

    level, freedom = (1 + CONFIDENCE) / 2, np.where(seeds > 1, seeds - 1, np.nan)
    return np.asarray(np.sqrt(seeds / freedom) * stdtrit(freedom, level) / ndtri(level))
