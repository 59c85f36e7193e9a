"""Fitting the observation normalisation to a whole dataset at once."""

import numpy as np

from bellmark.deep.networks.input_scaling import Compressed, Scaling
from bellmark.deep.networks.observations import Observation

_MIN_RESOLVED = 1 / 3  # the share of values that a robust z-score must tell apart, to be of use


def fit_scaling(scaling: Scaling | None, log: Observation) -> Scaling | None:
    """Return the scaling updated by a log, or unchanged if it already covers the log's range."""
    if not isinstance(scaling, Compressed):
        return scaling if scaling is None or scaling.count else scaling.update(np, log)
    if (features := log.continuous) is not None:  # `update` takes the last row as a typical one.
        median = np.quantile(features, [0.5], axis=0, method="lower")
        log = log._replace(continuous=np.concatenate([features, median]))
    fitted = scaling.update(np, log)
    ranges = ((it.low, it.high, it.constant_indices) for it in (scaling, fitted))
    if scaling.count:
        return scaling if all(map(np.array_equal, *ranges)) else fitted
    if features is None:
        return fitted
    # A controller that converges leaves values of every size down to rounding. Its large values
    # are no outliers, and a robust z-score would turn the feature into its sign.
    z_scores = np.abs(features - fitted.reference) * fitted.robust_scale
    keep = ((z_scores > 0.1) & (z_scores < 4)).mean(axis=0) > _MIN_RESOLVED
    return fitted._replace(
        log_offset=np.where(keep, fitted.log_offset, np.log(fitted.std)),
        robust_scale=np.where(keep, fitted.robust_scale, 1 / fitted.std),
        robust_weight=fitted.robust_weight * keep,
    )
