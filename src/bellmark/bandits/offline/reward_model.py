"""The reward model of the doubly robust estimator."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csc_array

from bellmark.bandits.offline.logs import BanditLog
from bellmark.core.arrays import Floats, Integers

_FOLDS = 5
_PRIOR_ROWS = 10  # the strength of each arm's shrinkage towards the pooled model


def cross_fit(
    log: BanditLog, probabilities: csc_array, low: float, high: float
) -> tuple[Floats, Floats]:
    """Predict each row's reward for the arm played, and under the target policy.

    Each arm has a ridge regression on the context, shrunk towards the pooled one. No row is
    predicted by a model that was fitted to it, since that would bias the correction.
    """
    design = np.hstack([np.ones((len(log.contexts), 1)), log.features])
    fold = np.arange(len(log.arm)) % _FOLDS
    centre = (low + high) / 2
    pooled = _fit(design, log.context, log.reward - centre, fold, intercept_penalty=1e-9)
    pooled[0] += centre
    residual = log.reward - (design @ pooled)[log.context, fold]
    played, expected = np.empty(len(fold)), np.zeros((len(design), _FOLDS))
    for arm, rows in enumerate(_rows_by_arm(log)):
        own = _fit(design, log.context[rows], residual[rows], fold[rows], _PRIOR_ROWS)
        weights, cells = pooled + own, slice(*probabilities.indptr[arm : arm + 2])
        played[rows] = (design[log.context[rows]] @ weights)[np.arange(len(rows)), fold[rows]]
        if cells.stop > cells.start:
            where = probabilities.indices[cells] if probabilities.shape[0] > 1 else slice(None)
            predicted = (design[where] @ weights).clip(low, high)
            expected[where] += probabilities.data[cells, None] * predicted
    unlogged = 1 - probabilities.sum(axis=1).reshape(-1, 1)
    expected += unlogged * (design @ pooled).clip(low, high)
    return played.clip(low, high), expected[log.context, fold]


def _rows_by_arm(log: BanditLog) -> Iterator[Integers]:
    yield from np.split(np.argsort(log.arm, kind="stable"), np.bincount(log.arm).cumsum()[:-1])


def _fit(
    design: Floats, context: Integers, target: Floats, fold: Integers, intercept_penalty: float
) -> Floats:
    """Return [features, folds]: for each fold, the weights fitted to the other folds' rows."""
    size = design.shape[1]
    grams, moments = np.empty((_FOLDS, size, size)), np.empty((_FOLDS, size, 1))
    for number in range(_FOLDS):
        rows = design[context[fold == number]]
        grams[number], moments[number, :, 0] = rows.T @ rows, target[fold == number] @ rows
    penalty = np.diag([intercept_penalty] + [_PRIOR_ROWS + size] * (size - 1))
    weights = np.linalg.solve(grams.sum(axis=0) - grams + penalty, moments.sum(axis=0) - moments)
    return weights[:, :, 0].T.astype(np.float64)
