"""The parts of states and actions, as positions along an axis."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.label_parts import LabelPart
from bellmark.plotting.style import label_text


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
