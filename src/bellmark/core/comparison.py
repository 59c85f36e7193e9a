"""What `compare` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bellmark.core.arrays import Floats, Integers

if TYPE_CHECKING:
    import polars as pl

CONFIDENCE = 0.95
_RESAMPLES = 2_000
_HEADLINES = ("regret", "error", "score", "mean_return", "mean_reward")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """How several algorithms did on one problem, each over the same number of seeds."""

    steps: Integers  # [checkpoints]
    # By algorithm and then by measure, [seeds, checkpoints]. NaN stands for no figure.
    results: Mapping[str, Mapping[str, Floats]]

    @property
    def measures(self) -> list[str]:
        return list(next(iter(self.results.values())))

    @property
    def headline(self) -> str:
        """The measure that best says how well an algorithm did."""
        return headline(next(iter(self.results.values())))

    @property
    def seed_count(self) -> int:
        return len(next(iter(self.results.values()))[self.headline])

    @cached_property
    def curves(self) -> "pl.DataFrame":
        """A row for each algorithm and checkpoint: each measure's mean and its 95% interval."""
        import polars as pl

        draws = _resampled_counts(self.seed_count)
        frames = []
        for algorithm, measures in self.results.items():
            columns = {"algorithm": np.full(len(self.steps), algorithm), "step": self.steps}
            for name, results in measures.items():
                names = name, f"{name}_low", f"{name}_high"
                columns |= zip(names, _mean_and_interval(results, draws), strict=True)
            frames.append(pl.DataFrame(columns, nan_to_null=True))
        return pl.concat(frames)

    def to_frame(self) -> "pl.DataFrame":
        """Return the rows of `curves` for the last checkpoint: one for each algorithm."""
        return self.curves.filter(step=self.steps[-1])

    def __repr__(self) -> str:
        return (
            f"<Comparison: {', '.join(self.results)}; {self.seed_count:,} seeds, "
            f"{self.steps[-1]:,} steps>"
        )


def headline(measures: Mapping[str, Floats]) -> str:
    """Name the most telling of the measures that have any figure."""
    return next(
        name for name in _HEADLINES if name in measures and not np.isnan(measures[name]).all()
    )


def _resampled_counts(seeds: int) -> Floats:
    """Return how often each seed is drawn in each resample, [resamples, seeds]."""
    drawn = np.random.default_rng(0).integers(seeds, size=(_RESAMPLES, seeds))
    return np.array([np.bincount(row, minlength=seeds) for row in drawn], np.float64)


def _mean_and_interval(results: Floats, draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the mean over seeds and its percentile bootstrap interval."""
    finite, infinite = np.isfinite(results), results == np.inf
    weights = np.vstack([np.ones(len(results)), draws])
    counted = len(results) if finite.all() else weights @ finite
    with np.errstate(invalid="ignore"):
        means = weights @ np.where(finite, results, 0.0) / counted
    if infinite.any():  # Without a discount, a policy that never ends has infinite regret.
        means[weights @ infinite > 0] = np.inf
    ordered = np.sort(means[1:], axis=0)  # Resamples with no figure come last.
    last = np.count_nonzero(~np.isnan(ordered), axis=0) - 1
    tail = (last * (1 - CONFIDENCE) / 2).astype(int)
    low, high = np.take_along_axis(ordered, np.array([tail, last - tail]), axis=0)
    # One seed says nothing about the spread.
    alone = np.count_nonzero(~np.isnan(results), axis=0) < 2
    return means[0], np.where(alone, np.nan, low), np.where(alone, np.nan, high)
