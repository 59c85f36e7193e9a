"""Observation normalisation from running statistics."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.core.simulator import Namespace
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.observations import Observation
from bellmark.deep.networks.running_statistics import RunningMeanStd

_MAX_Z_SCORE = 6.0  # Larger z-scores are compressed or clipped.
_MIN_THRESHOLD = 0.5  # standard deviations
# The ratio of mean absolute deviation to standard deviation is 0.8 for a normal distribution and
# 0.71 for a Laplace distribution. Below this, most of the variance comes from rare outliers.
_HEAVY_TAILED = 0.6
_ROUNDING = 4  # Variation within this many machine epsilons of the mean is not scaled up fully.
_PHASE_IN_STEPS = 2**15
_SETTLED_COUNT = 2**21  # The samples that the scaling of a trained policy counts as.
# The ratio of standard deviation to robust scale is below 2 for a normal distribution. Above this,
# outliers have inflated the former so much that ordinary values look alike.
_INFLATED = 8.0
_MAX_ROBUST_Z_SCORE = 4.0
_MAX_LOG_RATIO = 2.0  # An outlier counts as at most e**2 times the robust scale.
_MAX_IMBALANCE = 0.8  # A reference value outside the 10th to 90th percentiles is replaced.


class Compressed(NamedTuple):
    """Standardises each feature, and compresses outliers logarithmically to keep them distinct.

    Outliers can inflate the standard deviation until ordinary values look alike. Such a feature
    also gets a clipped robust z-score: its offset from a typical value, the reference, divided by
    the geometric mean of the offsets that are not zero.

    To keep a network near its training distribution, a feature that has never varied has no effect,
    one that starts to vary late is phased in, and each is clipped near its observed range.
    """

    mean: Array  # [features], as are all but the last two. Its dtype is used for the arithmetic.
    std: Array
    absolute_deviation: Array
    age: Array  # steps since the feature first varied
    low: Array  # the observed range
    high: Array
    floor: Array  # that range, widened by its own width on each side
    ceiling: Array
    scale: Array  # 1 / std, once the feature is phased in
    threshold: Array  # the z-score at which compression starts
    slope: Array  # just beyond the threshold
    reference: Array  # The next four describe the samples since this one was chosen.
    compared: Array  # their number
    differing: Array  # the number that differ from it
    imbalance: Array  # the mean sign of their offsets
    log_offset: Array  # the mean logarithm of the offsets that are not zero
    robust_scale: Array  # 1 / their geometric mean
    robust_weight: Array  # from 0 to 1, and 0 unless `std` is inflated
    constant_indices: Array  # [discrete parts]: a part's only value so far, or -1 if it has varied
    count: Array

    @classmethod
    def start(cls, continuous: int, discrete: int, dtype: Any) -> "Compressed":
        zeros = {name: np.zeros(continuous, dtype) for name in cls._fields}
        low, high = np.full(continuous, np.inf, dtype), np.full(continuous, -np.inf, dtype)
        unknown = np.full(discrete, -1, np.int32)
        return cls(**zeros)._replace(low=low, high=high, constant_indices=unknown, count=dtype(0))

    def update(self, xp: Namespace, batch: Observation) -> "Compressed":
        if batch.discrete is None:
            return self._update_continuous(xp, batch.continuous)
        first = xp.where(self.count > 0, self.constant_indices, batch.discrete[0])
        constant = xp.where((batch.discrete == first).all(axis=0), first, -1)
        continuous = batch.discrete[:, :0] if batch.continuous is None else batch.continuous
        return self._update_continuous(xp, continuous)._replace(constant_indices=constant)

    def apply(self, xp: Namespace, observation: Observation) -> Observation:
        continuous, discrete, images, mask = observation
        if continuous is not None:
            clipped = xp.minimum(xp.maximum(self._cast(xp, continuous), self.floor), self.ceiling)
            scores = self._compress(xp, (clipped - self.mean) * self.scale)
            if xp is not np or np.count_nonzero(self.robust_weight):
                robust = (clipped - self.reference) * self.robust_scale
                scores = scores + self.robust_weight * _clip(xp, robust, _MAX_ROBUST_Z_SCORE)
            continuous = _float32(xp, scores)
        if discrete is not None:
            discrete = xp.where(self.constant_indices < 0, discrete, self.constant_indices)
        return Observation(continuous, discrete, images, mask)

    def origin_and_slope(self) -> tuple[Array, Array]:
        """Return a value among each feature's ordinary ones, and the scaling's slope there."""
        origin = np.where(self.robust_weight > 0, self.reference, self.mean)
        return origin, self.scale + self.robust_weight * self.robust_scale

    def shifted(self, origin: Array) -> "Compressed":
        """Return the scaling for features from which `origin` has been subtracted."""
        positions = "mean", "floor", "ceiling", "reference"
        return self._replace(**{name: getattr(self, name) - origin for name in positions})

    def settled(self) -> "Compressed":
        """Return the same scaling, with statistics that new samples hardly move.

        They are derived from the fields that `apply` reads, since a saved policy has no others.
        """
        third, count = (self.ceiling - self.floor) / 3, np.float64(_SETTLED_COUNT)
        robust_scale = np.where(self.robust_scale > 0, self.robust_scale, 1)
        phase = np.minimum(self.scale * self.std, 1)
        inflation = _INFLATED / np.maximum(1 - self.robust_weight / np.maximum(phase, 1e-9), 1e-9)
        share = np.minimum(inflation / np.maximum(self.std * robust_scale, 1e-9), 1)
        return self._replace(
            absolute_deviation=self.slope * _HEAVY_TAILED * self.std,
            age=phase * _PHASE_IN_STEPS,
            low=self.floor + third,
            high=self.ceiling - third,
            compared=np.full_like(phase, count),
            differing=share * count,
            imbalance=np.zeros_like(phase),
            log_offset=-np.log(robust_scale),
            count=count,
        )

    def _update_continuous(self, xp: Namespace, continuous: Array) -> "Compressed":
        continuous = self._cast(xp, continuous)
        # Starting from the first sample, not 0, preserves small changes around a large mean.
        mean = xp.where(self.count > 0, self.mean, continuous[0])
        mean, std, count = RunningMeanStd(mean, self.std, self.count).update(
            xp, continuous, min_relative_std=_ROUNDING * np.finfo(mean.dtype).eps
        )
        low = xp.minimum(self.low, continuous.min(axis=0))
        high = xp.maximum(self.high, continuous.max(axis=0))
        width = high - low
        age = (self.age + len(continuous)) * (width > 0)
        change = xp.abs(continuous - mean) - self.absolute_deviation
        absolute_deviation = self.absolute_deviation + change.sum(axis=0) / count
        # This slope maps rare outliers to about 3, however rare they are.
        slope = xp.minimum(absolute_deviation / (_HEAVY_TAILED * std), 1)
        phase = xp.minimum(age / xp.minimum(count, _PHASE_IN_STEPS), 1)
        updated = self._replace(
            mean=mean,
            std=std,
            absolute_deviation=absolute_deviation,
            age=age,
            low=low,
            high=high,
            floor=low - width,
            ceiling=high + width,
            scale=phase / std,
            threshold=xp.maximum(_MAX_Z_SCORE * slope**2, _MIN_THRESHOLD),
            slope=slope,
            count=count,
        )
        return updated._update_robust(xp, continuous, phase)

    def _update_robust(self, xp: Namespace, continuous: Array, phase: Array) -> "Compressed":
        keep = (self.compared > 0) & self._is_usable(xp, self.imbalance)
        reference = xp.where(keep, self.reference, continuous[-1])
        offsets = continuous - reference
        signs = xp.sign(offsets)
        differs = xp.abs(signs)
        compared = self.compared * keep + len(continuous)
        earlier = self.differing * keep
        differing = earlier + differs.sum(axis=0)
        imbalance = self.imbalance + (signs - self.imbalance).sum(axis=0) / compared
        rounding = _ROUNDING * np.finfo(offsets.dtype).eps * xp.abs(reference) + 1e-15
        log_ratios = xp.log(xp.abs(offsets) + rounding) - self.log_offset
        change = differs * xp.where(earlier > 0, xp.minimum(log_ratios, _MAX_LOG_RATIO), log_ratios)
        log_offset = self.log_offset + change.sum(axis=0) / xp.maximum(differing, 1)
        robust_scale = xp.exp(-log_offset)
        # The last factor discounts a scale that comes from few of the samples.
        inflation = self.std * robust_scale * (differing / self.count)
        weight = phase * (1 - _INFLATED / xp.maximum(inflation, _INFLATED))
        return self._replace(
            reference=reference,
            compared=compared,
            differing=differing,
            imbalance=imbalance,
            log_offset=log_offset,
            robust_scale=robust_scale,
            robust_weight=weight * self._is_usable(xp, imbalance),
        )

    def _is_usable(self, xp: Namespace, imbalance: Array) -> Array:
        """Tell where the reference is no outlier itself, or the network already depends on it."""
        return (xp.abs(imbalance) < _MAX_IMBALANCE) | (self.robust_weight > 0)

    def _compress(self, xp: Namespace, z_scores: Array) -> Array:
        magnitudes = xp.abs(z_scores)
        if xp is np and not np.count_nonzero(magnitudes > self.threshold):
            return z_scores
        linear = xp.minimum(magnitudes, self.threshold)
        tail = _MAX_Z_SCORE * xp.log(1 + (magnitudes - linear) * (self.slope / _MAX_Z_SCORE))
        return xp.sign(z_scores) * (linear + tail)

    def _cast(self, xp: Namespace, continuous: Array) -> Array:
        return xp.asarray(continuous, self.mean.dtype if xp is np else xp.float32)


class Clipped(NamedTuple):
    """Standardises each feature in float32, and clips outliers."""

    mean: Array
    std: Array
    count: Array

    def update(self, xp: Namespace, batch: Observation) -> "Clipped":
        return Clipped(*RunningMeanStd(*self).update(xp, _float32(xp, batch.continuous)))

    def apply(self, xp: Namespace, observation: Observation) -> Observation:
        continuous = (_float32(xp, observation.continuous) - self.mean) / self.std
        return Observation(_clip(xp, continuous, _MAX_Z_SCORE), *observation[1:])

    def settled(self) -> "Clipped":
        return self._replace(count=np.float32(_SETTLED_COUNT))


Scaling = Compressed | Clipped


def normalise(xp: Namespace, scaling: Scaling | None, observation: Observation) -> Observation:
    """Return observations as a network takes them: normalised if there is a scaling, in float32."""
    if scaling is not None:
        return scaling.apply(xp, observation)
    if observation.continuous is None:
        return observation
    return Observation(_float32(xp, observation.continuous), *observation[1:])


def _clip(xp: Namespace, scores: Array, limit: float) -> Array:
    return xp.minimum(xp.maximum(scores, -limit), limit)


def _float32(xp: Namespace, continuous: Array) -> Array:
    return xp.asarray(continuous, xp.float32)
