"""Measuring how much a log's actions vary where its observations do not."""

import numpy as np

from bellmark.deep.backend.portable import Array
from bellmark.deep.replay.transitions import Transition, take_rows

_QUERIES, _CANDIDATES, _NEIGHBOURS = 400, 40_000, 3
_SAME_VISIT = 10  # Steps this close in time may share an action only because it was held.
_LONGEST_VISIT = 0.2  # So may all of an episode, if it is at most this share of the log.
_CATEGORY_DISTANCE = 10.0  # between two values of a discrete feature, at least


def action_breadth(log: Transition) -> float:
    """Return about 0 if the observation decides the action, and 1 if they are independent.

    It compares a step's action with those at the nearest observations, and with those anywhere.
    Only the most similar of a few counts, so a sharp switch in a policy is not taken for noise.
    The observations must be normalised. Images have no useful distance, and give 1.
    """
    if log.observation.images or len(log.action) < 10 * _SAME_VISIT:
        return 1.0
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(log.action))[:_CANDIDATES]
    continuous, discrete, _, _ = take_rows(log.observation, rows)
    parts = continuous, None if discrete is None else _CATEGORY_DISTANCE * discrete
    points = np.concatenate([it for it in parts if it is not None], axis=1)
    squares, actions = (points**2).sum(axis=1), log.action[rows]
    episodes = np.cumsum(log.elapsed == 0)[rows]
    near = anywhere = 0.0
    for query in range(min(_QUERIES, len(rows))):
        distances = squares - 2 * (points @ points[query])
        distances[np.abs(rows - rows[query]) <= _SAME_VISIT] = np.inf
        if (is_same := episodes == episodes[query]).mean() <= _LONGEST_VISIT:
            distances[is_same] = np.inf
        nearest = np.argpartition(distances, _NEIGHBOURS)[:_NEIGHBOURS]
        others = rng.integers(len(rows), size=(20, _NEIGHBOURS))
        near += _difference(actions[nearest], actions[query]).min()
        anywhere += _difference(actions[others], actions[query]).min(axis=1).mean()
    return min(float(near / anywhere), 1.0) if anywhere else 0.0


def _difference(actions: Array, action: Array) -> Array:
    is_real = actions.dtype.kind == "f"
    return ((actions - action) ** 2 if is_real else actions != action).sum(axis=-1)
