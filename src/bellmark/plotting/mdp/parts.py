"""The parts of states and actions, as positions along an axis."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from bellmark.core.arrays import Bools, Floats, Integers
from bellmark.core.label_parts import LabelPart
from bellmark.plotting.style import label_text

MAX_NAMES = 16  # along an axis or a colour bar


class Part(NamedTuple):
    name: str
    positions: Floats  # [labels]: NaN for a label that has no such part
    categories: list[str] | None = None  # Where a part is not numeric, positions index these.

    @classmethod
    def of(cls, part: LabelPart) -> "Part":
        if part.numbers is not None:
            return cls(label_text(part.name), part.numbers)
        known = dict.fromkeys(value for value in part.values if value is not None)
        places = {value: place for place, value in enumerate(known)}
        positions = np.array([places.get(value, np.nan) for value in part.values], float)
        return cls(label_text(part.name), positions, [*map(label_text, known)])

    @property
    def levels(self) -> Floats:
        """The distinct positions, in rising order."""
        return np.unique(self.positions[~np.isnan(self.positions)])

    @property
    def is_geometric(self) -> bool:
        """Whether the values are far more evenly spaced on a logarithmic axis."""
        levels = self.levels
        return len(levels) > MAX_NAMES and levels[0] > 0 and levels[-1] > 10 * np.median(levels)

    @property
    def edges(self) -> Floats:
        """The edges of cells that are centred on the levels."""
        centres = np.log(self.levels) if self.is_geometric else self.levels
        gaps = np.diff(centres) if len(centres) > 1 else np.ones(1)
        padded = np.concatenate([centres[:1] - gaps[0], centres, centres[-1:] + gaps[-1]])
        edges: Floats = (padded[1:] + padded[:-1]) / 2
        return np.exp(edges) if self.is_geometric else edges

    def take(self, rows: Integers | Bools) -> "Part":
        return self._replace(positions=self.positions[rows])

    def text(self, level: float) -> str:
        if self.categories:
            return self.categories[int(level)]
        return f"{level + 0.0:.{4 if level % 1 and abs(level) < 1e4 else 15}g}".replace("-", "−")

    def set_scale(self, axis: Axis, set_scale: Callable[[Any], object]) -> None:
        if self.is_geometric:
            set_scale("log")
            axis.set_major_formatter("{x:g}")

    def set_ticks(self, axis: Axis, most: int = MAX_NAMES) -> None:
        """Write at most `most` of the categories along an axis, and whole numbers as such."""
        levels = self.levels
        if self.categories:
            levels = levels[:: math.ceil(len(levels) / most) or 1]
            names = [*map(self.text, levels)]
            is_crowded = axis.axis_name == "x" and sum(map(len, names)) > 2.5 * most  # type: ignore[attr-defined]
            slanted: dict[str, Any] = {
                "rotation": 90 if len(names) > 20 else 40,
                "ha": "right",
                "rotation_mode": "anchor",
            }
            axis.set_ticks(levels, labels=names, **(slanted if is_crowded else {}))
        elif axis.get_scale() == "linear" and not (levels % 1).any():
            steps = [1, 2, 5, 10]
            axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=steps))
