"""A distribution over a model's states."""

import numpy as np

from bellmark.core.arrays import Floats
from bellmark.core.labels import Label, Labels


class StateDistribution(dict[Label, float]):
    """A dict of the states with positive probability. Any other state of the model gives 0."""

    def __init__(self, states: Labels, array: Floats) -> None:
        possible = np.flatnonzero(array > 0)
        if isinstance(states.items, np.ndarray):
            labels = iter(states.with_items(states.items[possible]))
        else:
            labels = map(states.__getitem__, possible.tolist())
        super().__init__(zip(labels, array[possible].tolist(), strict=True))
        self.states = states
        self.array = array  # in the order of `states`

    def __missing__(self, state: Label) -> float:
        return float(self.array[self.states.index(state)])
