"""The running means of a learner's losses, entropy and other diagnostics.

During an iteration each `TrainableWeights` holds its own means, so they pass through compiled loops
and branches with the networks. Between iterations the driver holds them, apart from what is learnt.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bellmark.deep.algorithms.base import DeepLearner, LearnerState
from bellmark.deep.backend.libraries import jax
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.model import is_weights

Means = tuple[Array, ...]  # `diagnostics` of each `TrainableWeights`, or empty to record nothing


def start_means(learner: DeepLearner, state: LearnerState) -> Means:
    shape = 2, len(learner.diagnostics)
    return tuple(np.zeros(shape, np.float32) for it in _parts(state)[0] if is_weights(it))


def recording(
    state: LearnerState, means: Means, learn: Callable[[LearnerState], LearnerState]
) -> tuple[LearnerState, Means]:
    """Return `learn(state)`, and the means with all that it recorded."""
    if not means:
        return learn(state), means
    return _exchange(learn(_exchange(state, means)[0]), [None] * len(means))


def read_means(names: Sequence[str], means: Means) -> dict[str, float]:
    """Return the mean of each diagnostic, or NaN if it has not been recorded."""
    mean, count = np.array(means, float).reshape(len(means), 2, len(names)).swapaxes(0, 1)
    with np.errstate(invalid="ignore"):
        merged = (mean * count).sum(axis=0) / count.sum(axis=0)
    return dict(zip(names, merged.tolist(), strict=True))


def _exchange(state: LearnerState, means: Sequence[Array]) -> tuple[LearnerState, Means]:
    """Put these means in the networks, and return those that were there."""
    (parts, structure), new = _parts(state), iter(means)
    networks = structure.unflatten(
        it._replace(diagnostics=next(new)) if is_weights(it) else it for it in parts
    )
    return state._replace(networks=networks), tuple(
        it.diagnostics for it in parts if is_weights(it)
    )


def _parts(state: LearnerState) -> tuple[list[Any], Any]:
    return jax.tree.flatten(state.networks, is_leaf=is_weights)
