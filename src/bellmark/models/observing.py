"""What an environment shows of a partially observed model."""

import numpy as np

from bellmark.core.labels import Label
from bellmark.core.pomdp import POMDP


def observation_position(pomdp: POMDP, observation: Label) -> int:
    """Return an observation's number. None, unless the model has it, comes after all the others."""
    if observation is None and None not in pomdp.observations.items:
        return len(pomdp.observations)
    return pomdp.observations.index(observation)


def observation_label(pomdp: POMDP, position: int) -> Label:
    return pomdp.observations[position] if position < len(pomdp.observations) else None


def offers_every_action(pomdp: POMDP) -> bool:
    """Return whether the actions on offer are the same whatever the belief."""
    return len(pomdp.mdp.pair_action) == np.count_nonzero(pomdp.is_live) * len(pomdp.actions)
