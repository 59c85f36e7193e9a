"""A named quantity that a model tracks beside its reward, such as lost sales or fuel."""

from typing import NamedTuple

from bellmark.core.arrays import Floats


class Measure(NamedTuple):
    amount: Floats  # [pairs]: the expected amount in one step, as the user gave it, never negated
    error: float = 0.0  # How far rounding may have moved any amount from its true mean.
