"""The user's own functions, which also say what happens between the nodes of a grid."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from bellmark.core.labels import Label


class Dynamics(ABC):
    @abstractmethod
    def draw_start(self, rng: np.random.Generator, start: Label | None = None) -> Label:
        """Return a first state, from a start like the builders' or else from the model's."""

    @abstractmethod
    def actions(self, state: Label, time: int) -> Sequence[Label]:
        """Return the legal actions: none in a terminal state."""

    @abstractmethod
    def draw_step(
        self, state: Label, action: Label, time: int, rng: np.random.Generator
    ) -> tuple[Label, float]:
        """Return a next state, and the reward or cost as the user gave it."""
