"""A request for a decision, once it has been checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bellmark.bandits.checks import MAX_FEATURES
from bellmark.bandits.features.vocabulary import Encoded, Features, NewEntries
from bellmark.core.arrays import Floats
from bellmark.core.labels import Label

Context = ArrayLike | Features | None
Offer = Iterable[Label] | Mapping[Label, Features]
_POSITIONS = list(map(str, range(MAX_FEATURES)))  # the names of the features in a list


@dataclass(slots=True)
class Request:
    context: Floats | Features | None
    arms: list[Label] | None  # None for all the active ones
    features: list[Features]  # of each arm, or empty
    encoded: Encoded | None = None  # None if nothing needs it
    new: NewEntries | None = None

    @property
    def numbers(self) -> Floats | None:
        """The context, if it is a list."""
        return self.context if isinstance(self.context, np.ndarray) else None

    def narrowed(self, arm: Label, index: int) -> "Request":
        """Return the request for just one of its arms."""
        encoded = self.encoded and self.encoded.of_arm(index)
        return Request(self.context, [arm], self.features[index : index + 1], encoded, self.new)


def by_name(context: Floats | Features | None) -> Features:
    if isinstance(context, np.ndarray):
        return dict(zip(_POSITIONS, context.tolist(), strict=False))
    return context or {}
