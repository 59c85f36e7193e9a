"""The interface of the deep drivers, and the errors that stop them."""

from itertools import compress
from typing import Any, Protocol

import numpy as np

from bellmark.core.errors import BellmarkError
from bellmark.core.simulator import Namespace
from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.backend.portable import Array
from bellmark.deep.diagnostics import Means
from bellmark.deep.replay.transitions import EpisodeTotals, Transition, flatten_batch

DATA_ERRORS = (
    "a reward that is not finite in 32 bits",
    "an observation that is not finite in 32 bits",
    "an observation that is outside its space",
    "an action mask that allows no action. Allow one, or end the episode",
)


class Driver(Protocol):
    """Runs a learner's training loop, for one seed or several.

    An iteration collects one rollout and learns from it. The result does not depend on how the
    iterations are divided among calls of `advance`.
    """

    learner: DeepLearner
    train_state: Any  # everything that a checkpoint saves as arrays
    means: Means  # of the learner's diagnostics, since the trainer last cleared them

    @property
    def iterations(self) -> int: ...

    def advance(self, iterations: int) -> None: ...

    def episode_totals(self, clear: bool = False) -> list[EpisodeTotals]: ...

    def states(self) -> list[LearnerState]:
        """Wait for pending updates, and return each seed's state."""

    def get_env_state(self) -> Any:
        """Return, as plain values, what resuming in mid-episode needs besides `train_state`."""

    def set_env_state(self, env_state: Any) -> bool:
        """Restore that state. Return False if the episodes had to be restarted."""


def find_data_errors(xp: Namespace, learner: DeepLearner, rollout: Transition) -> Array:
    """Return a flag for each of `DATA_ERRORS`: whether it occurs in the rollout."""
    not_finite = outside = empty_mask = False
    for continuous, discrete, images, _ in rollout.observation, rollout.next_observation:
        for part in continuous, *images:
            if part is not None and part.dtype.kind == "f":
                not_finite |= ~xp.isfinite(xp.asarray(part, xp.float32)).all()
        if discrete is not None:
            outside |= (discrete < 0).any()
    if rollout.observation.mask is not None:
        mask, valid = flatten_batch((rollout.observation.mask, rollout.valid))
        empty_mask = (learner.actions.allows_nothing(xp, mask) & valid).any()
    return xp.array([~xp.isfinite(rollout.reward).all(), not_finite, outside, empty_mask])


def check_finite(learner: DeepLearner, state: LearnerState, iterations: int) -> None:
    weights = learner.actor_weights(state.networks)
    if not (np.isfinite(state.loss).all() and np.isfinite(weights).all()):
        raise training_error(learner, iterations)


def stopped_at(learner: DeepLearner, step: int) -> str:
    return f"Learning by {learner.config.name} stopped at step {step:,}"


def training_error(learner: DeepLearner, iterations: int, data_errors: Array = ()) -> BellmarkError:
    """Return the error for one of `DATA_ERRORS`, or else for a loss that is not finite."""
    stop = stopped_at(learner, iterations * learner.round_steps)
    if error := next(compress(DATA_ERRORS, data_errors), None):
        return BellmarkError(f"{stop}: the problem gave {error}.")
    return BellmarkError(
        f"{stop}: the loss is not finite. Try a smaller step_size, and check the size of the "
        "rewards and observations."
    )
