"""The description of a problem that a deep learner is built for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.actions import Actions
from bellmark.deep.networks.architectures import Network
from bellmark.deep.networks.observations import Encoder
from bellmark.envs.goals import GoalRules


@dataclass(frozen=True, kw_only=True)
class DeepTask:
    """What a learner knows about its problem: the spaces, the discount and how it is run."""

    encoder: Encoder
    actions: Actions
    discount: float
    time_limit: int | None = None  # the most steps in an episode, where that is known
    masked: bool = False
    stacked: bool = False  # Observations are frame stacks that shift by one frame at each step.
    compiled: bool = False  # The simulator is compiled into the training loop.
    network: Network | None = None
    first_images: tuple[Array, ...] = ()  # of an episode, each as a batch of one
    goals: GoalRules | None = None  # only while learning with hindsight
    logged_rows: int = 0  # of a dataset, with which the replay buffer starts

    @property
    def float_type(self) -> Any:
        """The dtype in which continuous observations are stored and normalised."""
        return np.float32 if self.compiled else self.encoder.float_type
