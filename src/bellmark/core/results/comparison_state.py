"""A comparison in progress: what was asked for, and the runs that have finished."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.learning.registry import Algorithm
from bellmark.core.objective import Objective
from bellmark.core.results.comparison import Comparison
from bellmark.core.results.run import RunSpec

Metrics = Mapping[str, Floats]  # [seeds, evaluation points] each
Part = tuple[Sequence[int], Metrics]  # of one variant: some seeds, and their metrics


class Variant(NamedTuple):
    """What is run once for each seed."""

    config: Algorithm
    discount: float | None = None  # to learn with, if the comparison varies it


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ComparisonState:
    variants: Mapping[str, Variant]  # by label. Two labels may have one variant.
    seeds: tuple[int, ...]
    steps: Integers  # [evaluation points]
    grid: tuple[str, ...]
    objective: Objective | None
    spec: RunSpec
    problem: Any  # As for a `Run`.
    origin: str = ""  # As for a `Comparison`.
    parts: dict[Variant, list[Part]] = field(default_factory=dict)

    @property
    def distinct(self) -> list[Variant]:
        return list(dict.fromkeys(self.variants.values()))

    def add(self, variant: Variant, seeds: Sequence[int], metrics: Metrics) -> None:
        self.parts.setdefault(variant, []).append((seeds, metrics))

    def remaining_seeds(self, variant: Variant) -> list[int]:
        """Return the seeds that a variant has still to be run with."""
        done = {seed for seeds, _ in self.parts.get(variant, ()) for seed in seeds}
        return [seed for seed in self.seeds if seed not in done]

    def runs_left(self) -> int:
        return sum(len(self.remaining_seeds(variant)) for variant in self.distinct)

    def finished_runs(self) -> dict[str, Part]:
        """Return each label's finished runs in the seeds' order, with the shared metrics."""
        joined = {one: self._in_order(parts) for one, parts in self.parts.items() if parts}
        found = {label: joined[one] for label, one in self.variants.items() if one in joined}
        names = [list(metrics) for _, metrics in found.values()] or [[]]
        shared = [name for name in names[0] if all(name in own for own in names)]
        return {
            label: (seeds, {name: metrics[name] for name in shared})
            for label, (seeds, metrics) in found.items()
        }

    def comparison(self) -> Comparison:
        """Return the result, once no run is left."""
        return Comparison(
            steps=self.steps,
            results={label: metrics for label, (_, metrics) in self.finished_runs().items()},
            algorithms={label: it.config for label, it in self.variants.items()},
            discounts={label: it for label, (_, it) in self.variants.items() if it is not None},
            seeds=self.seeds,
            grid=self.grid,
            problem=self.spec.name,
            objective=self.objective,
            origin=self.origin,
        )

    def _in_order(self, parts: list[Part]) -> Part:
        row_of = {seed: row for row, seed in enumerate(it for seeds, _ in parts for it in seeds)}
        seeds = [seed for seed in self.seeds if seed in row_of]
        if len(parts) == 1 and seeds == list(row_of):
            return parts[0]
        rows, names = [row_of[seed] for seed in seeds], parts[0][1]
        for _, metrics in parts:  # Those that were loaded may have fewer.
            names = {name: metrics[name] for name in names if name in metrics}
        return seeds, {name: np.concatenate([it[name] for _, it in parts])[rows] for name in names}
