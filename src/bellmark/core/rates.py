"""What a continuous-time model holds besides the rows of its jump chain."""

from typing import NamedTuple

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.rows import Rows


class Rates(NamedTuple):
    """The rates that define a continuous-time model, exactly as the user gave them.

    The model's `rows` are then its jump chain: an outcome is an event, with its probability of
    being the next one and its lump reward. A pair with no events has one outcome, which leads back
    to its state at a rate of 0.
    """

    event_rate: Floats  # [outcomes]
    reward_rate: Floats  # [pairs]: earned per unit of time. Costs are negated.

    def totals(self, rows: Rows, pairs: slice = slice(None)) -> Floats:
        """Return the sum of each pair's event rates."""
        first, stop, _ = pairs.indices(len(rows.reward))
        edges = rows.first_outcome[first : stop + 1]
        return np.add.reduceat(self.event_rate[edges[0] : edges[-1]], edges[:-1] - edges[0])

    def rewards_per_time(self, rows: Rows, pairs: slice = slice(None)) -> Floats:
        """Return each pair's expected reward per unit of time, lump rewards included."""
        return self.reward_rate[pairs] + self.totals(rows, pairs) * rows.reward[pairs]


def accrued(rate: Floats, duration: Floats | float) -> Floats:
    """Return `rate * duration`, which is 0 at a rate of 0 even if the duration is infinite."""
    return rate * np.where(rate == 0, 0.0, duration)
